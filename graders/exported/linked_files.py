"""Finds edits of submodules and Git LFS files, which another harness may have made and which git cannot see or undo."""

from __future__ import annotations

import hashlib
import json
import os

LISTING = ".git/linked-files.json"
"""freshbench/seal/linked_layer.py writes it."""
SHA256_DIGITS = 64


def changed_linked_files() -> list[str]:
    """The paths that were edited or removed. Files that were added to a submodule, as by a build, are deleted."""
    if not os.path.exists(LISTING):
        return []
    with open(LISTING, encoding="utf-8") as file:
        listing = json.load(file)
    changed = sorted(path for path, digest in listing["files"].items() if not _has_digest(path, digest))
    if not changed:
        for submodule in listing["submodules"]:
            _remove_unlisted(submodule, listing["files"])
    return changed


def _remove_unlisted(submodule: str, listed: dict[str, str]) -> None:
    for parent, folders, files in os.walk(submodule):
        folders[:] = [name for name in folders if name != "__pycache__"]  # The grader removes these.
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        for path in {f"{parent}/{name}" for name in (*files, *links)}.difference(listed):
            os.unlink(path)


def _has_digest(path: str, digest: str) -> bool:
    """`digest` is the SHA-256 of a Git LFS file, or else the id of a blob."""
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
