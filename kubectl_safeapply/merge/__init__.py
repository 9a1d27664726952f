"""Pure: the schema view, the three-way merge and field ownership."""
