"""What a person must do about a finding."""

from collections.abc import Iterable

from kubectl_safeapply.results import Finding, Remedy

# In the order in which to do them.
REMEDIES: dict[Remedy, str] = {
    "encrypt": "encrypt the file with sops, or take it out of the repository",
    "restrict": "if the role should not read this Secret, take that right away",
    "move": "apply it with --move-to-secrets, which says why if a value can't move",
    "edit": "take it out by hand, in the manifest or the tool that writes it",
    "replace pods": "finish the rollout: resume it, lower its partition or, with OnDelete, "
    "delete the pods",
    "scrub": "run `kubectl safeapply scrub`",
    "scrub --history": "run `kubectl safeapply scrub --history`",
    "delete": "use `kubectl delete` on the leftover that holds it, unless something reads that",
}
ROTATE = "rotate each value, as it may have been read"


def remedies_for(findings: Iterable[Finding]) -> list[Remedy]:
    needed = {place.remedy for each in findings for place in each.places}
    return [remedy for remedy in REMEDIES if remedy in needed]
