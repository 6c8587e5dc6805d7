"""The commands that publish, check and hand out releases."""
