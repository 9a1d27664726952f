"""What the commands in scripts/ and the tests are built from. None of it is shipped."""
