"""A task's category, size and licence, by which tasks are chosen and grouped."""

from typing import Literal

from freshbench.model.record import Value

Category = Literal["bug_fix", "feature", "performance", "security", "deprecation", "refactor", "other"]


class Size(Value):
    """The size of a fix's edits to source files."""

    files: int
    hunks: int
    added: int
    removed: int
    label: Literal["small", "medium", "large"]


class Profile(Value):
    category: Category
    category_from: str
    """What the category was chosen from, such as 'label "bug"'."""
    size: Size
    licence: str | None
    """An SPDX expression. None if no licence was recognised."""
    licence_from: str = ""
