"""Everything that talks to the API server, and the configuration for it."""
