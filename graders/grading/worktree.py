"""Puts a submission and the hidden tests into the work tree.

Each patch is applied to the base commit in an index of its own, so the two cannot conflict, a patch applies
whole or not at all, and git refuses any path that leads out of the tree.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile

ABSENT = b"000000"
RUNNER_MODULE = re.compile(rb"((?:.*?/)??)(_?pytest|pluggy|freshbench_\w+)([./].*)?", re.DOTALL)


class PatchFailed(Exception):
    pass


def lay_out(submission: str, hidden: str, protected: str) -> list[str]:
    """Returns the submission's paths that were discarded because the grader owns them."""
    with tempfile.TemporaryDirectory() as folder:
        index = os.path.join(folder, "index")
        try:
            theirs = _changes(submission, index)
        except subprocess.CalledProcessError as error:
            raise PatchFailed(error.stderr.decode(errors="replace").strip()[-2000:]) from None
        ours = _changes(hidden, index)
        owned = {path for path in theirs if re.fullmatch(protected, os.fsdecode(path), re.DOTALL) or _shadows(path)}
        kept = {path: entry for path, entry in theirs.items() if path not in owned and path not in ours}
        for changes in (kept, ours):
            _write(changes, index)
    # A change that the grader makes in the same way is not lost, so it is not reported.
    lost = [path for path in theirs if path not in kept and theirs[path] != ours.get(path)]
    return sorted(path.decode(errors="replace") for path in lost)


def _shadows(path: bytes) -> bool:
    """Whether a new top-level module could be imported in place of the runner, from a folder on the path."""
    match = RUNNER_MODULE.fullmatch(path)
    if match is None or not (match.group(3) or b"/").endswith((b"/", b".py", b".so")):
        return False
    folder, name = match.group(1), match.group(2)
    return not any(os.path.lexists(folder + known) for known in (b"__init__.py", name, name + b".py"))


def _git(index: str, *args: str, stdin: bytes = b"") -> bytes:
    env = {**os.environ, "GIT_INDEX_FILE": index}
    return subprocess.run(["git", *args], input=stdin, env=env, capture_output=True, check=True).stdout


def _changes(patch: str, index: str) -> dict[bytes, tuple[bytes, bytes]]:
    """The new mode and object of each path that the patch changes."""
    if os.path.getsize(patch) == 0:
        return {}
    _git(index, "read-tree", "HEAD")
    _git(index, "apply", "--cached", "--whitespace=nowarn", patch)
    fields = _git(index, "diff-index", "--cached", "--no-renames", "--no-abbrev", "-z", "HEAD").split(b"\0")
    rows = (head.split() for head in fields[0:-1:2])
    return {path: (row[1], row[3]) for row, path in zip(rows, fields[1::2])}


def _write(changes: dict[bytes, tuple[bytes, bytes]], index: str) -> None:
    for path, (mode, _) in changes.items():
        if mode == ABSENT:
            _remove(path)
    rows = b"".join(b"%s %s\t%s\0" % (*entry, path) for path, entry in changes.items() if entry[0] != ABSENT)
    if rows:
        if os.path.exists(index):
            os.unlink(index)
        _git(index, "update-index", "--add", "-z", "--index-info", stdin=rows)
        _git(index, "checkout-index", "--all", "--force")


def _remove(path: bytes) -> None:
    parent = os.path.abspath(os.path.dirname(path))
    if os.path.realpath(parent) != parent or not os.path.lexists(path):
        return
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.unlink(path)
    # An empty folder would still import, as a namespace package.
    if not os.listdir(parent):
        os.removedirs(parent)
