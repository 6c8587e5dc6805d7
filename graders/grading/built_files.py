"""Lists the files that the snapshot's own build wrote into the work tree. An exported grader has this file too."""

from __future__ import annotations

import os
import re


def built_files() -> list[str]:
    """freshbench/seal/snapshot.py hides each of them from git with a pattern of its own."""
    with open(".git/info/exclude", "rb") as file:
        patterns = [line for line in file.read().splitlines() if line.startswith(b"/")]
    return [os.fsdecode(re.sub(rb"\\(.)", rb"\1", pattern[1:])) for pattern in patterns]
