"""Finds the server and credentials in a kubeconfig, flags, a pod or an ApiClient."""
