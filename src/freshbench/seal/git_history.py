"""Build a new git repository that holds a base commit's ancestors and nothing else.

Ancestry alone decides what goes in. Dates only choose where the layer that tasks share ends.
"""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from freshbench.ecosystems.base import CommitTree, Context
from freshbench.git.repository import GitError, Repository
from freshbench.host.leftovers import scratch_in
from freshbench.model.snapshot import TESTBED, Layer
from freshbench.sandbox import Archive

GIT = f"{TESTBED}/.git"
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n[gc]\n\tauto = 0\n"
_CONFIG += b"[user]\n\tname = solver\n\temail = solver@localhost\n"
# Files are written exactly as they are stored, and git must not expect them converted.
_ATTRIBUTES = b"* -text -eol -filter -ident -working-tree-encoding\n"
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
    submodules = [entry.path for entry in tree.entries if entry.mode == "160000"]
    notes += [f"The submodule {path!r} is left empty." for path in submodules]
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


def add_checkout(archive: Archive, tree: CommitTree, history: GitHistory) -> None:
    """Add .git and the work tree. It is read from git's objects, because `git archive` obeys export attributes."""
    repo = tree.repo
    archive.add(f"{GIT}/HEAD", b"ref: refs/heads/main\n")
    archive.add(f"{GIT}/config", _CONFIG)
    archive.add(f"{GIT}/info/attributes", _ATTRIBUTES)
    archive.add(f"{GIT}/refs/heads/main", f"{history.head}\n".encode())
    tags = "".join(f"{commit} refs/tags/{name}\n" for name, commit in sorted(history.tags.items()))
    archive.add(f"{GIT}/packed-refs", tags.encode())
    _add_pack(archive, repo, history.own)

    absent = []
    files = [entry for entry in tree.entries if entry.mode != "160000"]
    for entry, (_, content) in zip(files, repo.blobs(entry.oid for entry in files), strict=True):
        path = f"{TESTBED}/{entry.path}"
        if content is None:
            absent.append(entry.path)
        elif entry.mode == "120000":
            archive.add_link(path, content.decode(errors="surrogateescape"))
        else:
            archive.add(path, content, executable=entry.mode == "100755")
    for entry in tree.entries:
        if entry.mode == "160000":
            archive.add_folder(f"{TESTBED}/{entry.path}")

    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder}
        repo.run("read-tree", history.head, env=env)
        if absent:
            paths = "".join(f"{path}\0" for path in absent).encode(errors="surrogateescape")
            repo.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths, env=env)
        archive.add_tree(Path(folder, "index"), f"{GIT}/index")
