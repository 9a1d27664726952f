"""The three-way merge, comparison of objects, and managedFields. Nothing here does I/O."""
