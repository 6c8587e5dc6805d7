"""Undoes what another harness's patch did to the paths that git ignores, such as node_modules.

Run as a program, it restores them from the listing on its standard input.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
from typing import Any

from built_files import built_files
from linked_files import has_digest

LISTING = ".git/ignored-files.json"
"""freshbench/seal/ignored_files.py writes it."""


def read_listing() -> dict[str, Any]:
    """`links` has the target and `files` the digest of each path. `built` names what the snapshot's build wrote."""
    listing: dict[str, Any] = {"links": {}, "files": {}}
    if os.path.exists(LISTING):
        with open(LISTING, encoding="utf-8") as file:
            listing = json.load(file)
    return {**listing, "built": built_files()}


def changed_ignored_files(listing: dict[str, Any]) -> list[str]:
    """The regular files that were edited or removed. There is no copy to restore them from."""
    return sorted(path for path, digest in listing["files"].items() if not has_digest(path, digest))


def restore(listing: dict[str, Any]) -> None:
    """Git must have restored the other paths, so that no link of the submission's lies above these."""
    links = listing["links"]
    kept = {*listing["files"], *listing["built"]} - links.keys()
    for path in map(os.fsdecode, subprocess.check_output(["git", "ls-files", "-z", "--others"]).split(b"\0")[:-1]):
        if path not in kept and not (os.path.islink(path) and os.readlink(path) == links.get(path)):
            _remove(path)
    for path, target in links.items():
        if not os.path.islink(path):
            _remove(path)
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            os.symlink(target, path)


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    with contextlib.suppress(OSError):
        os.removedirs(os.path.dirname(path.rstrip("/")))


if __name__ == "__main__":
    restore(json.load(sys.stdin))
