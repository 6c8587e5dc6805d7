"""Problem statements: what they are made from, what is taken out and added, and whether they are fair."""

from freshbench.statement.fix_lines import solutions_in
from freshbench.statement.interface import without_interface
from freshbench.statement.stating import STATEMENT_VERSION, state
from freshbench.statement.tidying import template_lines

__all__ = [
    "STATEMENT_VERSION",
    "solutions_in",
    "state",
    "template_lines",
    "without_interface",
]
