"""Reading a text file however an editor saved it."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from freshbench.model.errors import InputError

_SPACE = re.compile(r"[\s\ufeff]*")


def decode(data: bytes, errors: str = "strict") -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors)
    return data.decode("utf-8-sig", errors)


def read_text(path: Path, limit_mb: int, errors: str = "strict") -> str:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit_mb * 2**20
            data = b"" if too_large else file.read(limit_mb * 2**20 + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if too_large or len(data) > limit_mb * 2**20:
        raise InputError(f"{path} is over the limit of {limit_mb} MB.", "Check that it is the right file, or split it.")
    try:
        return decode(data, errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8.", "Save the file as UTF-8.") from None


def json_values(text: str, decoder: json.JSONDecoder) -> Iterator[Any]:
    """One after another, however they are spread over lines."""
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield value


def strict_decoder(twice: Callable[[str], str]) -> json.JSONDecoder:
    """It refuses an object that gives one key two values. `twice` words the cause for that key."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value and found[key] != value:
                raise InputError(twice(key), "Keep one of them.")
        return found

    return json.JSONDecoder(object_pairs_hook=unique)


def json_documents(text: str, path: Path, shape: str) -> Iterator[Any]:
    """Of JSON or JSON Lines. `shape` is the remedy for anything else."""
    try:
        yield from json_values(text, strict_decoder(lambda key: f"{path} gives {key!r} twice in one object."))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}).", shape) from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} holds a value too deep or too long to read.", shape) from None
