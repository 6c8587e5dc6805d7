"""Build a new git repository that holds a base commit's ancestors and nothing else.

Ancestry alone decides what goes in. Dates only choose where the layer that tasks share ends.
"""

import hashlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from freshbench.ecosystems.base import CommitTree, Context
from freshbench.git.repository import SUBMODULE, GitError, Repository, TreeEntry
from freshbench.host.leftovers import scratch_in
from freshbench.model.snapshot import TESTBED, Layer
from freshbench.sandbox import Archive

GIT = f"{TESTBED}/.git"
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n[gc]\n\tauto = 0\n"
_CONFIG += b"[user]\n\tname = solver\n\temail = solver@localhost\n"
# Files are written exactly as they are stored, and git must not expect them converted.
_ATTRIBUTES = b"* -text -eol -filter -ident -working-tree-encoding\n"
# Whichever index git uses, a Git LFS file then reads as its pointer, and stays out of every diff.
_LFS_CONFIG = b'[filter "pointer"]\n\tclean = git cat-file blob HEAD:%f\n'
_FIXED_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (
        ("NAME", "freshbench"),
        ("EMAIL", "freshbench@localhost"),
        ("DATE", "2000-01-01T00:00:00Z"),
    )
}


@dataclass(frozen=True)
class GitHistory:
    head: str
    shared: Layer | None
    """The history up to the quarter of the base commit. Every task with the same starting point uses it."""
    own: list[str]
    """The objects that are not in the shared layer, as rows for `git pack-objects`."""
    objects: frozenset[str]
    """Every object that the snapshot may hold."""
    tags: dict[str, str]
    notes: tuple[str, ...]

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(sorted(self.objects)).encode()).hexdigest()


def plan_history(context: Context, tree: CommitTree, full: bool) -> GitHistory:
    repo, base = tree.repo, tree.commit
    if full:
        head = base
        tags = ancestor_tags(repo, base)
        shared_head = _last_before_quarter(tree)
    else:
        head = repo.run("commit-tree", "-m", "Initial commit", f"{base}^{{tree}}", env=_FIXED_IDENTITY).decode().strip()
        tags = dict.fromkeys(_nearest_tag(repo, base), head)
        shared_head = None
    everything, missing = _objects(repo, head)
    older = _objects(repo, shared_head)[0] if shared_head else {}

    def make() -> Layer:
        rows = list(older.values())
        return context.layers.write("history", [GIT], lambda archive: _add_pack(archive, repo, rows), writable=True)

    notes = [f"The clone lacks {missing} of the history's files, so the snapshot does too."] if missing else []
    return GitHistory(
        head=head,
        shared=context.cached_layer(("history", shared_head, len(older)), make) if shared_head else None,
        own=[row for oid, row in everything.items() if oid not in older],
        objects=frozenset(everything),
        tags=tags,
        notes=tuple(notes),
    )


def _objects(repo: Repository, commit: str) -> tuple[dict[str, str], int]:
    """Return each reachable object's row for `git pack-objects`, and how many objects the clone lacks."""
    rows = repo.run("rev-list", "--objects", "--missing=print", commit).decode("latin-1").split("\n")[:-1]
    return {row[:40]: row for row in rows if row[0] != "?"}, sum(row[0] == "?" for row in rows)


def _last_before_quarter(tree: CommitTree) -> str | None:
    date = tree.date
    quarter = date.replace(month=date.month - (date.month - 1) % 3, day=1, hour=0, minute=0, second=0)
    rows = map(str.split, tree.repo.text("rev-list", "--first-parent", "--timestamp", tree.commit).splitlines())
    return next((commit for time, commit in rows if int(time) < quarter.timestamp()), None)


def ancestor_tags(repo: Repository, base: str) -> dict[str, str]:
    """Return the commit of each tag on an ancestor. Annotations are left out: they may have been written later."""
    shape = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    ancestors = set(repo.text("rev-list", base).split())
    rows = (row.split(" ") for row in repo.text("for-each-ref", shape, "refs/tags").split("\n") if row)
    return {row[0]: oid for row in rows for oid in row[1:] if oid in ancestors}


def _nearest_tag(repo: Repository, base: str) -> list[str]:
    try:
        return [repo.text("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", base)]
    except GitError:
        return []


def _add_pack(archive: Archive, repo: Repository, rows: Sequence[str]) -> None:
    if not rows:
        return
    # pack-objects moves its files from the repository's own folder, so this must be on the same disk.
    with scratch_in(repo.git_dir) as folder:
        listing = "".join(f"{row}\n" for row in rows).encode("latin-1")
        repo.run("pack-objects", "-q", "--threads=1", "--delta-base-offset", f"{folder}/pack", stdin=listing)
        for file in sorted(Path(folder).iterdir()):
            if file.suffix in (".pack", ".idx"):
                archive.add_tree(file, f"{GIT}/objects/pack/{file.name}")


def add_checkout(archive: Archive, tree: CommitTree, history: GitHistory, lfs_paths: Sequence[str]) -> None:
    """Add .git and the work tree, except `lfs_paths`, whose content a lower layer has."""
    repo = tree.repo
    archive.add(f"{GIT}/HEAD", b"ref: refs/heads/main\n")
    archive.add(f"{GIT}/config", _CONFIG + (_LFS_CONFIG if lfs_paths else b""))
    archive.add(f"{GIT}/info/attributes", _ATTRIBUTES + b"".join(map(_as_pointer, lfs_paths)))
    archive.add(f"{GIT}/refs/heads/main", f"{history.head}\n".encode())
    tags = "".join(f"{commit} refs/tags/{name}\n" for name, commit in sorted(history.tags.items()))
    archive.add(f"{GIT}/packed-refs", tags.encode())
    _add_pack(archive, repo, history.own)

    left_out = set(lfs_paths)
    absent = add_files(archive, repo, [entry for entry in tree.entries if entry.path not in left_out], TESTBED)

    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder}
        repo.run("read-tree", history.head, env=env)
        if skipped := [*absent, *lfs_paths]:
            paths = "".join(f"{path}\0" for path in skipped).encode(errors="surrogateescape")
            repo.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths, env=env)
        archive.add_tree(Path(folder, "index"), f"{GIT}/index")


def add_files(archive: Archive, repo: Repository, entries: Sequence[TreeEntry], folder: str) -> list[str]:
    """Returns the paths that the clone lacks. `git archive` is not used, because it obeys export attributes."""
    absent = []
    files = [entry for entry in entries if entry.mode != SUBMODULE]
    for entry, (_, content) in zip(files, repo.blobs(entry.oid for entry in files), strict=True):
        path = f"{folder}/{entry.path}"
        if content is None:
            absent.append(entry.path)
        elif entry.mode == "120000":
            archive.add_link(path, content.decode(errors="surrogateescape"))
        else:
            archive.add(path, content, executable=entry.mode == "100755")
    for entry in entries:
        if entry.mode == SUBMODULE:
            archive.add_folder(f"{folder}/{entry.path}")
    return absent


def _as_pointer(path: str) -> bytes:
    """A line of attributes for exactly this path: escaped as a pattern, and then quoted as in C."""
    pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", path.encode())
    return b'"/%s" filter=pointer\n' % re.sub(rb"[^\w./-]", lambda found: b"\\%03o" % found[0][0], pattern)
