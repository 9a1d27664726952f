"""Makes plans from manifests and live objects. Nothing here writes to the cluster."""
