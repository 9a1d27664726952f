"""The commands that show or rewrite records: `scrub`, `rekey` and the last-applied commands.

A record is the manifest in an object's last-applied annotation. A stripped record has placeholders
for its sensitive values. A sealed record also has an envelope, which holds the values encrypted.
"""
