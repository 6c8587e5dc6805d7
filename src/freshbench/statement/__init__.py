"""Writes a task's problem statement, and checks that it is fair. Start at writer.py."""

from freshbench.statement.interface_section import without_interface
from freshbench.statement.writer import STATEMENT_VERSION, write_statement

__all__ = ["STATEMENT_VERSION", "without_interface", "write_statement"]
