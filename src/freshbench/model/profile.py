"""What kind of task it is, for choosing and grouping tasks."""

from typing import Literal

from freshbench.model.record import Value

Category = Literal["bug_fix", "feature", "performance", "security", "deprecation", "refactor", "other"]


class Size(Value):
    """Of the fix's source files."""

    files: int
    hunks: int
    added: int
    removed: int
    label: Literal["small", "medium", "large"]


class Profile(Value):
    category: Category
    category_from: str
    """In words, such as 'label "bug"'."""
    size: Size
    licence: str | None
    """An SPDX expression. None where none was recognised."""
    licence_from: str = ""
