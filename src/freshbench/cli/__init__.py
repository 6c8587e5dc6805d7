"""The command line. command_table.py lists the commands, and commands/ holds one module for each."""

from freshbench.cli.entry_point import app, main

__all__ = ["app", "main"]
