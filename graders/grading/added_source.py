"""Finds the new files of a submission that are source, although they are named like tests or like runner settings."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import Callable

_SETTINGS = re.compile(rb"conftest\.py|(?:site|user)customize\.py|tox\.ini|setup\.cfg|pyproject\.toml|\.?pytest\.\w+")
_DEFINES_TESTS = re.compile(rb"^\s*(?:(?:async +)?def +test|class +Test|(?:import|from) +(?:pytest|unittest)\b)", re.M)


def added_source(
    doubtful: Collection[bytes],
    source: Collection[bytes],
    read: Callable[[bytes], bytes],
    is_protected: Callable[[bytes], bool],
    test_files: Collection[bytes],
) -> set[bytes]:
    """Those of the `doubtful` new files that the submission's `source` names, and modules that hold no test.

    The second kind may be a plugin that the program discovers. If nothing imports it, it has no effect.
    """
    waiting = {path for path in doubtful if _may_be_source(path, is_protected, test_files)}
    modules = (path for path in waiting if not _SETTINGS.fullmatch(os.path.basename(path)))
    found = {path for path in modules if not _DEFINES_TESTS.search(read(path))}
    unread = [path for path in (*source, *found) if path.endswith(b".py")]
    while unread and waiting - found:
        text = read(unread.pop())
        named = {path for path in waiting - found if re.search(rb"\b%s\b" % re.escape(_name(path)), text)}
        found |= named
        unread += named
    return found


def _may_be_source(path: bytes, is_protected: Callable[[bytes], bool], test_files: Collection[bytes]) -> bool:
    folder, name = os.path.split(path)
    if is_protected(os.path.join(folder, b"module.py")):
        return False
    if not _SETTINGS.fullmatch(name):
        # A module would be imported in place of a folder of its name.
        return name.endswith(b".py") and not any(file.startswith(path[:-3] + b"/") for file in test_files)
    # Python reads such a file from a folder on its path, and pytest reads it from any folder above a test.
    parts = folder.split(b"/")
    above = (b"/".join(parts[:end]) for end in range(1, len(parts) + 1))
    is_in_package = any(os.path.exists(parent + b"/__init__.py") for parent in above if parent not in (b"", b"src"))
    return is_in_package and not any(file.startswith(folder + b"/") for file in test_files)


def _name(path: bytes) -> bytes:
    name = os.path.basename(path)
    return name[:-3] if name.endswith(b".py") else name
