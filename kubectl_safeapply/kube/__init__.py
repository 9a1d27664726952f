"""Kubernetes' own notions, as pure code: objects, paths, kinds, annotations and schemas."""
