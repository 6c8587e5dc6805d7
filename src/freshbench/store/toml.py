"""Reads a TOML file that people edit, such as the configuration or the review decisions, and explains its mistakes."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from freshbench.formats.text import read_text
from freshbench.model.errors import InputError
from freshbench.store.files import check_format

M = TypeVar("M", bound=BaseModel)
MAX_DEPTH = 20
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")
"""tomllib takes quadratic time and memory over a dotted key."""


def toml_text(file: Path, limit_mb: int) -> str:
    return re.sub(r"\r\n?", "\n", read_text(file, limit_mb))


def read_toml(file: Path, limit_mb: int, remedy: str) -> dict[str, Any]:
    text = toml_text(file, limit_mb)
    try:
        if _LONG_DOTTED_KEY.search(text):
            raise RecursionError(f"it is nested over {MAX_DEPTH} deep")
        data: dict[str, Any] = _plain_keys(tomllib.loads(text), file)
        # A message may quote any value, and Python refuses to print a number of thousands of digits.
        repr(list(values_in(data)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.", remedy) from None
    except ValueError:
        raise InputError(f"{file} holds a number too long to read.", "Shorten it, or put it in quotes.") from None
    if isinstance(data.get("format"), int):
        check_format(data["format"], file)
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


def checked(kind: type[M], data: dict[str, Any], place: str) -> M:
    """An error names `place`, the key at fault, and what is wanted there."""
    try:
        return kind.model_validate(data, extra="forbid")
    except ValidationError as error:
        raise _explained(kind, error.errors()[0], place) from None


def _explained(kind: type[BaseModel], error: ErrorDetails, place: str) -> InputError:
    names = [part for part in error["loc"] if isinstance(part, str)]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
    if error["type"] == "missing":
        return InputError(f"{place}: {key} is missing.", "Add it.")
    if error["type"] != "extra_forbidden":
        given = error["input"]
        wanted = error["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
        what = "does not fit together" if error["type"] == "value_error" and key.endswith("recipe") else None
        return InputError(f"{place}: {key} {what or f'cannot be {given!r:.100}'}.", f"{wanted[0].upper()}{wanted[1:]}.")
    keys = _keys(kind)
    here = [known[-1] for known in keys if list(known[:-1]) == names[:-1]]
    elsewhere = [known for known in keys if known[-1] == names[-1]]
    if elsewhere:
        table = ".".join(elsewhere[0][:-1])
        hint = f"It belongs under [{table}]." if table else "It belongs at the top, above the first [table]."
    else:
        hint = "".join(f"Did you mean {near}?" for near in difflib.get_close_matches(names[-1], here, 1))
    return InputError(f"{place}: unknown key {key}.", f"{hint} The keys there are: {', '.join(here)}.".strip())


def _keys(section: type[BaseModel]) -> list[tuple[str, ...]]:
    keys: list[tuple[str, ...]] = []
    for name, field in section.model_fields.items():
        keys.append((name,))
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [(name, *inner) for inner in _keys(kind)]
    return keys
