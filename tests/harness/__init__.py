"""What the tests share: a real cluster, canaries and the scan for them."""
