"""Reading a TOML file that people edit."""

import re
import tomllib
from pathlib import Path
from typing import Any

from freshbench.model.errors import InputError
from freshbench.model.text import read_text


def toml_text(file: Path, limit_mb: int) -> str:
    return re.sub(r"\r\n?", "\n", read_text(file, limit_mb))


def read_toml(file: Path, limit_mb: int, remedy: str) -> dict[str, Any]:
    try:
        data: dict[str, Any] = _plain_keys(tomllib.loads(toml_text(file, limit_mb)), file)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.", remedy) from None
    return data


def plain_key(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def _plain_keys(value: Any, file: Path) -> Any:
    """Keys in any letter case, with hyphens or underscores. Names of variables are left as they are."""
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
