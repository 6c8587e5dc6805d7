"""Repairs the damage that harnesses do to a diff, where the diff has only one possible reading."""

from __future__ import annotations

import re
import subprocess
from typing import Callable

_FILE = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_STUB = re.compile(rb"^Binary files .* differ$", re.MULTILINE)
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@.*\n", re.MULTILINE)
_OLD_PATH = re.compile(rb"^--- a/([^\t\n]+)", re.MULTILINE)


def without_binary_stubs(patch: bytes, is_protected: Callable[[bytes], bool]) -> tuple[bytes, dict[bytes, bool]]:
    """Without --binary, git writes a stub that has no content. Returns the rest, and whether each stub is a removal.

    The stub of an edit to a source file stays and fails the patch, because nobody knows what that edit breaks.
    """
    rest = []
    stubs = {}
    for section in _FILE.split(patch):
        if section.startswith(b"diff --git ") and _STUB.search(section):
            path = _git("apply", "--numstat", "-z", stdin=section).rstrip(b"\0").split(b"\t", 2)[-1]
            is_removal = b"\ndeleted file mode " in section and _base_file(path) is not None
            if path and (is_removal or b"\nnew file mode " in section or is_protected(path)):
                stubs[path] = is_removal
                continue
        rest.append(section)
    return b"".join(rest), stubs


def with_trimmed_end_restored(patch: bytes) -> bytes:
    """Stripping a diff takes its last newline, and any whitespace that ends the context of its last hunk."""
    patch += b"" if patch.endswith(b"\n") else b"\n"
    section = _FILE.split(patch)[-1]
    if b"\nGIT binary patch\n" in section:
        return patch + b"\n"
    hunks, paths = list(_HUNK.finditer(section)), _OLD_PATH.findall(section)
    base = _base_file(paths[-1]) if hunks and paths else None
    if base is None:
        return patch
    start, old_count, new_count = (int(number or 1) for number in hunks[-1].groups())
    body = section[hunks[-1].end() :].split(b"\n")[:-1]
    old_lines = base.split(b"\n")[start - 1 :][:old_count]
    seen = sum(line[:1] in (b"", b" ", b"-") for line in body)
    lost = old_lines[seen:]
    new_seen = sum(line[:1] in (b"", b" ", b"+") for line in body)
    if not body or seen > len(old_lines) or new_count - new_seen != len(lost) or b"".join(lost).strip():
        return patch
    last = body[-1]
    if last[:1] in (b" ", b"-") and last[1:] == old_lines[seen - 1].rstrip():
        last = last[:1] + old_lines[seen - 1]
    return patch[: -len(body[-1]) - 1] + b"\n ".join([last, *lost]) + b"\n"


def _base_file(path: bytes) -> bytes | None:
    shown = subprocess.run([b"git", b"cat-file", b"blob", b"HEAD:" + path.replace(b"\0", b"")], capture_output=True)
    return shown.stdout if shown.returncode == 0 else None


def _git(*args: str, stdin: bytes) -> bytes:
    return subprocess.run(["git", *args], input=stdin, capture_output=True).stdout
