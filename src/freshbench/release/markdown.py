"""Markdown in which text from a repository stays text."""

import re
from collections.abc import Iterable, Sequence

# Markup, HTML, mathematics, and the marks from which a renderer makes a link of its own accord.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def literal(text: str) -> str:
    """For use within a line or a table's cell."""
    one_line = "".join(character if character.isprintable() else " " for character in text)
    return _ACTIVE.sub(r"\\\g<0>", one_line)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
