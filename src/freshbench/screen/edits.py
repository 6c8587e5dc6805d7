"""The files of a change, before and after it."""

from collections.abc import Sequence

from freshbench.formats.diffs import Hunk, hunks
from freshbench.git import Repository
from freshbench.git.diffs import SUBMODULE
from freshbench.model.change import Change
from freshbench.screen.blobs import Blobs
from freshbench.screen.ngrams.views import Edit

# With whitespace ignored, a re-indented line is not an added one. The rest overrides the clone's settings.
_DIFF = (
    *("diff", "--ignore-all-space", "--unified=0", "--inter-hunk-context=0", "--diff-algorithm=histogram"),
    *("--indent-heuristic", "--text", "--no-color", "--no-ext-diff", "--no-textconv"),
)


def tree_of(repo: Repository, commit: str) -> dict[str, str]:
    return {e.path: e.oid for e in repo.entries(commit) if e.mode != SUBMODULE} if commit else {}


def following_renames(repo: Repository, change: Change, base: dict[str, str], fixed: dict[str, str]) -> dict[str, str]:
    """The base tree, with each file that the change renames also under its new path. Its old text was not added."""
    if base.keys() <= fixed.keys() or fixed.keys() <= base.keys():
        return base
    options = "-r", "-z", "--name-status", "--find-renames", "--diff-filter=R", "--end-of-options"
    listing = repo.run("diff-tree", *options, change.base_commit, change.fix_commit)
    fields = listing.decode(errors="surrogateescape").split("\0")
    return base | {new: base[old] for old, new in zip(fields[1::3], fields[2::3], strict=True) if old in base}


def read_edits(
    repo: Repository, paths: Sequence[str], base: dict[str, str], fixed: dict[str, str]
) -> tuple[list[Edit], tuple[str, ...]]:
    """With the paths that could not be read."""
    oids = [tree[path] for path in paths if path in fixed for tree in (base, fixed) if path in tree]
    blobs = Blobs(repo, oids)
    texts: dict[str | None, bytes] = {oids[number]: text for number, text in blobs.texts()}
    lost = {oids[number] for number in blobs.missing | blobs.too_large}
    unread = tuple(path for path in paths if base.get(path) in lost or fixed.get(path) in lost)
    edits = []
    for path in paths:
        before, after = texts.get(base.get(path), b""), texts.get(fixed.get(path), b"")
        if not after or path in unread:
            continue
        if before:
            changed = tuple(hunks(repo.run(*_DIFF, base[path], fixed[path])))
        else:
            changed = (Hunk(range(0), range(after.count(b"\n") + 1)),)
        edits.append(Edit(path, before, after, changed))
    return edits, unread
