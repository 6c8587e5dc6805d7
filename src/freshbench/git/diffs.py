"""Asks git for the diffs between commits. No path is passed to git, so no path can be read as an option."""

import hashlib
import tempfile
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from freshbench.formats.diffs import file_sections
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
    """The edits of many spans, from one call. Only trees are read, so a missing blob does no harm."""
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
    """The size of each object in bytes. An object that the clone lacks is left out."""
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
    # A file that becomes a symbolic link has two sections with the same first line.
    by_header = groupby(file_sections(patch), lambda section: section[: section.index(b"\n")])
    files = [b"".join(sections) for _, sections in by_header]
    return dict(zip(names, files, strict=True))


def _empty_tree(like: str) -> str:
    """The id of the empty tree, which git knows without storing it. `like` is any id from the same repository."""
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"tree 0\0").hexdigest()


def patches_give(repo: Repository, base: str, patches: Iterable[str], commit: str | None = None) -> bool:
    """Apply `patches` in turn to `base` in a private index, and say whether the result is the tree of `commit`.

    Raises GitError if a patch does not apply. Without a `commit`, nothing else is checked.
    """
    with tempfile.TemporaryDirectory(prefix="freshbench-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        repo.run("read-tree", base, env=env)
        for patch in patches:
            repo.run("apply", "--cached", "--whitespace=nowarn", stdin=patch.encode(), env=env)
        return commit is None or not repo.run(
            "diff-index", "--cached", "--raw", "--ignore-submodules=none", commit, "--", env=env
        )
