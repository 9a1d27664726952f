"""Kubernetes' concepts, with no I/O: objects, paths, kinds, annotations and schemas."""
