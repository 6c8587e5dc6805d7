"""Writes the entries of freshbench.toml as text."""

import json
import re
import textwrap
from collections.abc import Mapping

from freshbench.formats.terminal import plain

_COMMENT_WIDTH = 118
_MOST_COMMENT_LINES = 4


def quoted(text: str) -> str:
    """JSON's escapes are TOML's. Whatever else is not printable is escaped too."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in written)


def comment_lines(text: str) -> list[str]:
    """The text may come from a repository, so no character of it can end the comment."""
    lines = textwrap.wrap(" ".join(plain(text).split()), _COMMENT_WIDTH, max_lines=_MOST_COMMENT_LINES)
    return [f"# {line}" for line in lines]


def setting_lines(settings: Mapping[str, object]) -> list[str]:
    return [f"{_key(key)} = {_value(value)}" for key, value in settings.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_]+", name) else quoted(name)


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(setting_lines(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)
