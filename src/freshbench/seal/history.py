"""A new git repository that holds a base commit's past and nothing else.

What goes in is decided by ancestry alone. Dates only choose where the shared part ends.
"""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from freshbench.git import GitError, Repository
from freshbench.host.leftovers import scratch_in
from freshbench.model.snapshot import TESTBED, Layer
from freshbench.sandbox import Archive
from freshbench.seal.context import Context
from freshbench.seal.project import Project

GIT = f"{TESTBED}/.git"
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n[gc]\n\tauto = 0\n"
_CONFIG += b"[user]\n\tname = solver\n\temail = solver@localhost\n"
# Files are written exactly as they are stored, and git must not expect them converted.
_ATTRIBUTES = b"* -text -eol -filter -ident -working-tree-encoding\n"
_NOBODY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (
        ("NAME", "freshbench"),
        ("EMAIL", "freshbench@localhost"),
        ("DATE", "2000-01-01T00:00:00Z"),
    )
}


@dataclass(frozen=True)
class History:
    head: str
    shared: Layer | None
    """The history up to the quarter of the base commit. Every task with the same starting point uses it."""
    own: list[str]
    objects: frozenset[str]
    """All that the snapshot may hold."""
    tags: dict[str, str]
    notes: tuple[str, ...]

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(sorted(self.objects)).encode()).hexdigest()


def plan_history(context: Context, project: Project, full: bool) -> History:
    repo, base = project.repo, project.commit
    if full:
        head, tags, anchor = base, ancestor_tags(repo, base), _anchor(project)
    else:
        head = repo.run("commit-tree", "-m", "Initial commit", f"{base}^{{tree}}", env=_NOBODY).decode().strip()
        tags, anchor = dict.fromkeys(_nearest_tag(repo, base), head), None
    everything, missing = _objects(repo, head)
    older = _objects(repo, anchor)[0] if anchor else {}

    def make() -> Layer:
        rows = list(older.values())
        return context.layers.write("history", [GIT], lambda archive: _add_pack(archive, repo, rows), writable=True)

    notes = [f"The clone lacks {missing} of the history's files, so the snapshot does too."] if missing else []
    submodules = [entry.path for entry in project.entries if entry.mode == "160000"]
    notes += [f"The submodule {path!r} is left empty." for path in submodules]
    return History(
        head=head,
        shared=context.layer(("history", anchor, len(older)), make) if anchor else None,
        own=[row for oid, row in everything.items() if oid not in older],
        objects=frozenset(everything),
        tags=tags,
        notes=tuple(notes),
    )


def _objects(repo: Repository, commit: str) -> tuple[dict[str, str], int]:
    """Each object under a commit with its row for pack-objects, whose path helps it find deltas."""
    rows = repo.run("rev-list", "--objects", "--missing=print", commit).decode("latin-1").split("\n")[:-1]
    return {row[:40]: row for row in rows if row[0] != "?"}, sum(row[0] == "?" for row in rows)


def _anchor(project: Project) -> str | None:
    date = project.date
    quarter = date.replace(month=date.month - (date.month - 1) % 3, day=1, hour=0, minute=0, second=0)
    rows = map(str.split, project.repo.text("rev-list", "--first-parent", "--timestamp", project.commit).splitlines())
    return next((commit for time, commit in rows if int(time) < quarter.timestamp()), None)


def ancestor_tags(repo: Repository, base: str) -> dict[str, str]:
    """Tags of ancestors, by name alone: an annotation may have been written later."""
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


def add_checkout(archive: Archive, project: Project, history: History) -> None:
    """The work tree, straight from the tree's objects: `git archive` would obey export-ignore and export-subst."""
    repo = project.repo
    archive.add(f"{GIT}/HEAD", b"ref: refs/heads/main\n")
    archive.add(f"{GIT}/config", _CONFIG)
    archive.add(f"{GIT}/info/attributes", _ATTRIBUTES)
    archive.add(f"{GIT}/refs/heads/main", f"{history.head}\n".encode())
    tags = "".join(f"{commit} refs/tags/{name}\n" for name, commit in sorted(history.tags.items()))
    archive.add(f"{GIT}/packed-refs", tags.encode())
    _add_pack(archive, repo, history.own)

    absent = []
    files = [entry for entry in project.entries if entry.mode != "160000"]
    for entry, (_, content) in zip(files, repo.blobs(entry.oid for entry in files), strict=True):
        path = f"{TESTBED}/{entry.path}"
        if content is None:
            absent.append(entry.path)
        elif entry.mode == "120000":
            archive.add_link(path, content.decode(errors="surrogateescape"))
        else:
            archive.add(path, content, executable=entry.mode == "100755")
    for entry in project.entries:
        if entry.mode == "160000":
            archive.add_folder(f"{TESTBED}/{entry.path}")

    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder}
        repo.run("read-tree", history.head, env=env)
        if absent:
            paths = "".join(f"{path}\0" for path in absent).encode(errors="surrogateescape")
            repo.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths, env=env)
        archive.add_tree(Path(folder, "index"), f"{GIT}/index")
