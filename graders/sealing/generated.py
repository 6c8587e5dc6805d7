"""Send out the files that a build wrote into the work tree. Run as a script, it runs the build step first."""

from __future__ import annotations

import json
import os
import subprocess
import sys

from outbox import Outbox, orders

LINKED_FILES = ".git/linked-files.json"
"""freshbench/seal/linked_layer.py writes it."""


def send_generated(outbox: Outbox) -> None:
    """Changes to tracked files are left behind: the work tree must equal the base commit."""
    for name in sorted(_untracked()):
        if "__pycache__" not in name.split("/") and not name.endswith("/"):
            outbox.add_file(name, "files/" + name)


def _untracked() -> set[str]:
    """Git looks into the folder of a submodule only if its index does not have that submodule."""
    found = _ls_files("--others", GIT_INDEX_FILE="/nonexistent/index") - _ls_files("--cached")
    if os.path.exists(LINKED_FILES):
        with open(LINKED_FILES, encoding="utf-8") as file:
            found.difference_update(json.load(file)["files"])
    return found


def _ls_files(option: str, **env: str) -> set[str]:
    listed = subprocess.check_output(["git", "ls-files", option, "-z"], env={**os.environ, **env})
    return set(map(os.fsdecode, listed.split(b"\0")[:-1]))


def main() -> None:
    outbox = Outbox()
    status = subprocess.call(orders()["command"], shell=True)
    if status != 0:
        sys.exit(f"the build step exited with status {status}")
    send_generated(outbox)
    outbox.close({})


if __name__ == "__main__":
    main()
