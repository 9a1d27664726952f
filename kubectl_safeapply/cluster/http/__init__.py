"""Requests over TLS, with retries. It knows nothing of Kubernetes' objects."""
