"""URLs and proxies, which both the cluster connection and downloads need."""
