"""Differences between commits. No path is ever passed to git, so none can be read as an option."""

import hashlib
import re
import tempfile
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from freshbench.git.repository import Repository

ABSENT = "000000"
SUBMODULE = "160000"

Span = tuple[str, str]
"""A base commit (empty for none) and a later commit."""


class FileEdit(NamedTuple):
    """How one path differs between two trees. A side that lacks the path has the mode `ABSENT`."""

    old_mode: str
    new_mode: str
    old_oid: str
    new_oid: str
    path: str

    @property
    def blobs(self) -> list[str]:
        sides = ((self.old_mode, self.old_oid), (self.new_mode, self.new_oid))
        return [oid for mode, oid in sides if mode not in (ABSENT, SUBMODULE)]


def read_edits(repo: Repository, spans: Iterable[Span]) -> dict[Span, list[FileEdit]]:
    """The edits of many spans in one call. It reads trees alone, so a missing blob does no harm."""
    edits: dict[Span, list[FileEdit]] = {span: [] for span in spans}
    if not edits:
        return edits
    output = repo.run(
        *("diff-tree", "--stdin", "--always", "--root", "-r", "-z", "--raw", "--no-renames"),
        "--ignore-submodules=none",
        stdin="".join(f"{commit} {base}".strip() + "\n" for base, commit in edits).encode(),
    )
    fields = iter(output.decode(errors="surrogateescape").split("\0")[:-1])
    lists = iter(edits.values())
    current: list[FileEdit] = []
    for field in fields:
        if field.startswith(":"):
            old_mode, new_mode, old_oid, new_oid, _ = field[1:].split()
            current.append(FileEdit(old_mode, new_mode, old_oid, new_oid, next(fields)))
        else:
            current = next(lists)
    return edits


def blob_sizes(repo: Repository, oids: Iterable[str]) -> dict[str, int]:
    """Leaves out those that the clone lacks."""
    output = repo.text("cat-file", "--batch-check", stdin="".join(f"{oid}\n" for oid in oids).encode())
    return {row[0]: int(row[2]) for row in map(str.split, output.splitlines()) if len(row) == 3}


def file_patches(repo: Repository, span: Span, *, renames: bool, binary: bool = False) -> dict[tuple[str, ...], bytes]:
    """The patch of each file, under its path or the two paths of its rename.

    `binary` writes every file in git's binary form, and not only those that git takes for binary.
    """
    output = repo.run(
        *(("-c", "diff.default.binary=true") if binary else ()),
        *("-c", "core.quotePath=true", "diff-tree", "-r", "-z", "--raw", "--patch", "--binary", "--abbrev=7"),
        *("--no-ext-diff", "--no-textconv", "--ignore-submodules=none"),
        *("--find-renames" if renames else "--no-renames", *span),
        # A repository's attributes could override the form that is asked for.
        env={"GIT_ATTR_SOURCE": _empty_tree(span[1])},
    )
    listing, _, patch = output.partition(b"\0\0")
    fields = iter(listing.decode(errors="surrogateescape").split("\0") if listing else ())
    names = [tuple(next(fields) for _ in range(2 if "R" in head else 1)) for head in fields]
    # Lines of content always carry a prefix, so only a header can match. A file that becomes a link
    # has two sections under one header.
    sections = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
    files = [b"".join(group) for _, group in groupby(sections, lambda text: text[: text.index(b"\n")])]
    return dict(zip(names, files, strict=True))


def _empty_tree(like: str) -> str:
    """Git knows this object without storing it. `like` is any id of the same repository."""
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"tree 0\0").hexdigest()


def patches_give(repo: Repository, base: str, patches: Iterable[str], commit: str | None = None) -> bool:
    """Apply `patches` in turn to `base` in a private index, and say whether that gives `commit`'s tree.

    Raises GitError when one does not apply, which is all that is checked without a `commit`.
    """
    with tempfile.TemporaryDirectory(prefix="freshbench-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        repo.run("read-tree", base, env=env)
        for patch in patches:
            repo.run("apply", "--cached", "--whitespace=nowarn", stdin=patch.encode(), env=env)
        return commit is None or not repo.run(
            "diff-index", "--cached", "--raw", "--ignore-submodules=none", commit, "--", env=env
        )
