"""HTTP for the cluster and for downloads: URLs, proxies, TLS, credentials and retries."""
