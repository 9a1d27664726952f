"""From manifests and live objects to plans. Nothing here writes to the cluster."""
