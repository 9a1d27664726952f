"""What is set up once: the admission policies, the shim and key files."""
