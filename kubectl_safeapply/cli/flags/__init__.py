"""The flags that commands share, with a class for each group of flags."""
