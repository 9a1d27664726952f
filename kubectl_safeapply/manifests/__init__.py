"""Reads Kubernetes objects from files, URLs, kustomize and sops."""
