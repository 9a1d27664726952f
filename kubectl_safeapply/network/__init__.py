"""URLs, proxies, trust and network faults, which both the cluster connection and downloads need."""
