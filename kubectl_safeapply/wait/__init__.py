"""`--wait-ready`, and the wait between waves."""
