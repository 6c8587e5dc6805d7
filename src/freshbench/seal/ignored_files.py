"""Lists what a snapshot has in its work tree beside the checkout, so that an exported grader can restore it."""

import hashlib
import json
import tarfile
from collections.abc import Container
from pathlib import Path

from freshbench.model.snapshot import TESTBED
from freshbench.sandbox.layers import Archive
from freshbench.seal.git_history import GIT

LISTING = f"{GIT}/ignored-files.json"
"""graders/exported/ignored_files.py reads it."""


def add_listing(archive: Archive, additions: Path, checked_out: Container[str]) -> None:
    """`additions` is an archive, and `checked_out` holds the names of the checkout's members."""
    links, files = {}, {}
    with tarfile.open(additions) as tar:
        for member in tar:
            path = f"/{member.name}".removeprefix(f"{TESTBED}/")
            # The grader removes all bytecode.
            if path.startswith("/") or member.name in checked_out or "__pycache__" in path.split("/"):
                continue
            if member.issym():
                links[path] = member.linkname
            elif content := tar.extractfile(member):
                files[path] = hashlib.sha256(content.read()).hexdigest()
    if links or files:
        archive.add(LISTING, json.dumps({"links": links, "files": files}, sort_keys=True).encode())
