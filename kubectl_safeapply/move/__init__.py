"""`--move-to-secrets`: moves credentials from workloads and ConfigMaps into Secrets."""
