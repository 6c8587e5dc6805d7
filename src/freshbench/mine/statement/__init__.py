"""Problem statements: what they are made from, what is taken out and added, and whether they are fair."""

from freshbench.mine.statement.fix_lines import solutions_in
from freshbench.mine.statement.interface import without_interface
from freshbench.mine.statement.passages import changelog_of, draft, gather
from freshbench.mine.statement.stating import STATEMENT_VERSION, state
from freshbench.mine.statement.tidying import template_lines

__all__ = [
    "STATEMENT_VERSION",
    "changelog_of",
    "draft",
    "gather",
    "solutions_in",
    "state",
    "template_lines",
    "without_interface",
]
