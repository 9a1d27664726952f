"""URLs, proxies and network faults, which both the cluster connection and downloads need."""
