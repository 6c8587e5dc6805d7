"""Renames a helper of Go's hidden tests if a submission declares the same name, which its author could not know."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

SUFFIX = "OfTheTests"
_CLASH = re.compile(r"(?m)^(\S+\.go):\d+:\d+: (\w+) redeclared in this block\n\s+(\S+\.go):\d+:\d+: other declaration")
# Comments, strings and names after a dot are matched only so that they are passed over.
_TOKEN = re.compile(r"""//.*|/\*[\s\S]*?\*/|`[^`]*`|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\.\.\.|\.?\w+""")


def rename_clashing_helpers(compiler_output: str, test_files: Sequence[str]) -> bool:
    """Returns whether anything was renamed. A test keeps its name, or a submission could supply its own."""
    names = {
        name
        for first, name, second in _CLASH.findall(compiler_output)
        if first.endswith("_test.go") != second.endswith("_test.go")
        if not name.startswith(("Test", "Fuzz", "Example"))
    }
    for path in (path for path in test_files if names and not os.path.islink(path)):
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            text = file.read()
        with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(_TOKEN.sub(lambda token: token.group() + SUFFIX * (token.group() in names), text))
    return bool(names)
