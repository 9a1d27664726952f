"""The admission policies that `guard` prints."""
