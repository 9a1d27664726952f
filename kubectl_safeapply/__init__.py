"""kubectl apply that keeps secret values out of metadata."""
