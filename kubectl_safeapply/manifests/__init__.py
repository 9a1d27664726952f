"""Files, URLs, kustomize and sops in; objects out."""
