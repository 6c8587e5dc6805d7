"""Reading text, tables, diffs and compressed files."""
