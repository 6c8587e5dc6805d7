"""How much source a fix changes."""

from collections.abc import Sequence
from typing import Literal

from freshbench.mine.split import FilePatch
from freshbench.model.profile import Size

# The most files, and lines added or removed, that each label allows.
_LIMITS: tuple[tuple[Literal["small", "medium"], int, int], ...] = (("small", 1, 20), ("medium", 4, 100))


def size_of(source: Sequence[FilePatch]) -> Size:
    added, removed = (sum(len(file.lines(sign)) for file in source) for sign in "+-")
    fitting = [label for label, files, lines in _LIMITS if len(source) <= files and added + removed <= lines]
    return Size(
        files=len(source),
        hunks=sum(file.text.count("\n@@ ") for file in source),
        added=added,
        removed=removed,
        label=fitting[0] if fitting else "large",
    )
