"""Reads a TOML file that people edit, such as the configuration or the review decisions."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from freshbench.formats.text import read_text
from freshbench.model.errors import InputError

MAX_DEPTH = 20
MOST_DOTS = 1000
"""tomllib takes quadratic time over a dotted key."""
_DOTTED = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){0,99}+"|'[^'\n]{0,99}+')[ \t]*+)++""")


def toml_text(file: Path, limit_mb: int) -> str:
    return re.sub(r"\r\n?", "\n", read_text(file, limit_mb))


def read_toml(file: Path, limit_mb: int, remedy: str) -> dict[str, Any]:
    text = toml_text(file, limit_mb)
    try:
        if any(run.count(".") > MOST_DOTS for run in _DOTTED.findall(text)):
            raise RecursionError(f"a key has over {MOST_DOTS} parts")
        data: dict[str, Any] = _plain_keys(tomllib.loads(text), file)
        # A message may quote any value, and Python refuses to print a number of thousands of digits.
        repr(list(values_in(data)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.", remedy) from None
    except ValueError:
        raise InputError(f"{file} holds a number too long to read.", "Shorten it, or put it in quotes.") from None
    return data


def values_in(value: object, depth: int = 0) -> Iterator[object]:
    if depth > MAX_DEPTH:
        raise RecursionError(f"it is nested over {MAX_DEPTH} deep")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_in(item, depth + 1)
    else:
        yield value


def plain_key(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def _plain_keys(value: Any, file: Path) -> Any:
    """Accepts keys in any letter case, with hyphens or underscores. Environment variables keep their names."""
    if isinstance(value, list):
        return [_plain_keys(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    plain: dict[str, Any] = {}
    for written, item in value.items():
        key = plain_key(written)
        if key in plain:
            raise InputError(f"{file} sets {key} twice, in two spellings.", "Keep one of them.")
        plain[key] = item if key == "env" else _plain_keys(item, file)
    return plain
