"""Reads and edits test files for control runs, once the hidden tests are in the work tree."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from typing import Any

MAX_FILE_BYTES = 2 * 2**20
MAX_CHARACTERS = 16 * 2**20


def tracked(pattern: str) -> list[str]:
    """The paths of the base commit that match."""
    paths = map(os.fsdecode, subprocess.check_output(["git", "ls-files", "-z"]).split(b"\0")[:-1])
    return [path for path in paths if re.fullmatch(pattern, path, re.DOTALL)]


def read(first: list[str], pattern: str) -> dict[str, str]:
    """The files in `first`, then the other test files. Links, large files and all that is not UTF-8 are left out."""
    texts = {}
    room = MAX_CHARACTERS
    for path in dict.fromkeys([*first, *tracked(pattern)]):
        with contextlib.suppress(OSError, UnicodeDecodeError):
            if path.isprintable() and not os.path.islink(path) and os.path.getsize(path) <= min(MAX_FILE_BYTES, room):
                texts[path] = _text(path)
                room -= len(texts[path])
    return texts


def edit(edits: list[dict[str, Any]]) -> None:
    """The last edit in a file is made first, so that the offsets of the others still hold."""
    for change in sorted(edits, key=lambda change: -change["start"]):
        path = change["path"]
        # A submission can put a file or a link in place of a folder of tests. Its control test then does not fail.
        with contextlib.suppress(OSError, UnicodeDecodeError):
            text = _text(path)
            with open(path, "w", encoding="utf-8", newline="") as file:
                file.write(text[: change["start"]] + change["text"] + text[change["end"] :])


def _text(path: str) -> str:
    with open(path, encoding="utf-8", newline="") as file:
        return file.read()
