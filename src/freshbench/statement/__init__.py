"""Writes a task's problem statement, and checks that it is fair. Start at writer.py."""

from freshbench.statement.writer import STATEMENT_VERSION, without_interface, write_statement  # forward  # noqa: F401
