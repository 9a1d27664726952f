"""From a kubeconfig, flags, a pod or an ApiClient to a connection and its credentials."""
