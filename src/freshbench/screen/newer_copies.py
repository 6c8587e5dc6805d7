"""Dates a fix by the code from after the cutoff that it restores or copies.

Such a fix is fresh for the build's cutoff, but not for a model whose training data ends after that code was written.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from freshbench.git import Repository
from freshbench.git.clocks import existed_before
from freshbench.model.errors import storable
from freshbench.model.freshness import PublicDate
from freshbench.model.screening import FLAGGED
from freshbench.model.task import Task
from freshbench.screen.blobs import Blobs
from freshbench.screen.fixes import Fix
from freshbench.screen.ngrams.scan import find_sources
from freshbench.screen.ngrams.verdict import Finding, gravest
from freshbench.screen.ngrams.views import View
from freshbench.screen.old_files import OldFile, commit_graph, file_versions


class _Version(NamedTuple):
    at: datetime
    file: OldFile


def newer_copies(
    repo: Repository, tasks: Sequence[Task], fixes: Sequence[Fix], *, tip: str, since: datetime
) -> dict[str, PublicDate]:
    """By task id, the first code written between `since` and its solution that screening would flag.

    Each month of history is read once for all later tasks, and again for each task of that month.
    """
    ends = {task.id: task.change.solution_date for task in tasks}
    fix_of = dict(zip(ends, fixes, strict=True))
    found: dict[str, PublicDate] = {}
    for _, group in groupby(_versions(repo, tip, since), lambda version: (version.at.year, version.at.month)):
        month = list(group)
        by_count: dict[int, dict[str, Fix]] = {}
        for name, end in ends.items():
            count = sum(version.at < end for version in month)
            if count and name not in found:
                by_count.setdefault(count, {})[name] = fix_of[name]
        for count, sought in by_count.items():
            found |= _copies(repo, sought, month[:count])
    return found


def _versions(repo: Repository, tip: str, since: datetime) -> list[_Version]:
    """Oldest first. A commit counts as no older than its parents, unless their date lies in the future."""
    dates, parents = commit_graph(repo, tip)
    now, recent = datetime.now(UTC).timestamp(), dict[str, int]()
    old = existed_before(dates, parents, since)
    for commit, date in dates.items():
        if commit not in old:
            recent[commit] = max(
                [
                    date,
                    int(since.timestamp()),
                    *(recent[p] for p in parents[commit] if p in recent and recent[p] <= now),
                ]
            )
    first: dict[str, _Version] = {}
    files = file_versions(repo, {commit: parents[commit] for commit in recent if recent[commit] <= now})
    for file in sorted(files, key=lambda file: (recent[file.commit], file.path, file.oid)):
        first.setdefault(file.oid, _Version(datetime.fromtimestamp(recent[file.commit], UTC), file))
    return list(first.values())


def _copies(repo: Repository, fixes: dict[str, Fix], versions: Sequence[_Version]) -> dict[str, PublicDate]:
    texts = Blobs(repo, [version.file.oid for version in versions]).texts()
    sources = iter(find_sources([fix.views[view] for fix in fixes.values() for view in View], texts))
    found = {}
    for name, fix in fixes.items():
        finding = gravest([Finding.of(view, len(fix.views[view]), next(sources)) for view in View])
        if finding.verdict in FLAGGED:
            at, file = versions[finding.sources[0].document]
            what = f"date of similar code in {file.commit[:12]}:{storable(file.path)}"
            found[name] = PublicDate(at=at, kind="copy", what=what)
    return found
