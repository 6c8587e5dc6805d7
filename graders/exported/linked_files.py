"""Finds edits of submodules and Git LFS files, which another harness may have made and which git cannot see or undo."""

from __future__ import annotations

import hashlib
import json
import os
from typing import Any

from built_files import built_files

LISTING = ".git/linked-files.json"
"""freshbench/seal/linked_layer.py writes it."""
SHA256_DIGITS = 64


def changed_linked_files() -> list[str]:
    """The paths that were edited or removed."""
    return sorted(path for path, digest in _listing()["files"].items() if not has_digest(path, digest))


def remove_added_files() -> None:
    """Deletes the files in submodules that the snapshot did not have."""
    listing = _listing()
    kept = {*listing["files"], *built_files()}
    for submodule in listing["submodules"]:
        for parent, folders, files in os.walk(submodule):
            folders[:] = [name for name in folders if name != "__pycache__"]  # The grader removes these.
            links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
            for path in {f"{parent}/{name}" for name in (*files, *links)} - kept:
                os.unlink(path)


def _listing() -> Any:
    if not os.path.exists(LISTING):
        return {"submodules": [], "files": {}}
    with open(LISTING, encoding="utf-8") as file:
        return json.load(file)


def has_digest(path: str, digest: str) -> bool:
    """`digest` is the SHA-256 of the content, or else the id of a blob."""
    if os.path.islink(path):
        content = os.readlink(os.fsencode(path))
    elif os.path.isfile(path):
        with open(path, "rb") as file:
            content = file.read()
    else:
        return False
    if len(digest) == SHA256_DIGITS:
        return hashlib.sha256(content).hexdigest() == digest
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest() == digest
