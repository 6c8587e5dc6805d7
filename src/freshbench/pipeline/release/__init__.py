"""The entry points of the commands that publish, check and distribute releases."""
