"""Fixes against the history of their own repository before the cutoff."""

from collections.abc import Sequence
from datetime import datetime

from freshbench.git import Repository
from freshbench.model.screening import FLAGGED, Match, Screening
from freshbench.model.task import Task
from freshbench.screen.blobs import MAX_DOCUMENT_BYTES, Blobs
from freshbench.screen.fixes import Fix, read_fixes
from freshbench.screen.newer_copies import newer_copies
from freshbench.screen.ngrams.excerpt import excerpt
from freshbench.screen.ngrams.grams import CHANNEL, GRAM_WORDS
from freshbench.screen.ngrams.scan import Source, find_sources
from freshbench.screen.ngrams.verdict import Finding, gravest
from freshbench.screen.ngrams.views import View
from freshbench.screen.old_files import OldFile, old_files

SCREEN_VERSION = "3"
"""Results are cached under it: raise it with any change here or in `overlap` that can alter one."""

_MOST_MATCHES = 5


def screen_history(repo: Repository, tasks: Sequence[Task], *, tip: str, before: datetime) -> dict[str, Screening]:
    """By task id. Each task needs its candidate, and none affects the result of another."""
    if not tasks:
        return {}
    fixes = read_fixes(repo, tasks)
    history = _History(repo, tip, before)
    sources = iter(find_sources([fix.views[view] for fix in fixes for view in View], history.blobs.texts()))
    results, copies = {}, newer_copies(repo, tasks, fixes, tip=tip, since=before)
    for task, fix in zip(tasks, fixes, strict=True):
        findings = [Finding.of(view, len(fix.views[view]), next(sources)) for view in View]
        results[task.id] = history.screening(fix, gravest(findings)).model_copy(
            update={"dated_until": task.change.solution_date, "newer_copy": copies.get(task.id)}
        )
    return results


class _History:
    def __init__(self, repo: Repository, tip: str, before: datetime) -> None:
        self._repo = repo
        self._before = before
        files = old_files(repo, tip, before)
        distinct: dict[str, OldFile] = {}
        for file in files:
            distinct.setdefault(file.oid, file)
        self._documents = list(distinct.values())
        self.blobs = Blobs(repo, list(distinct))
        lost = {self._documents[number].oid for number in self.blobs.missing | self.blobs.too_large}
        self._paths_with_gaps = {file.path for file in files if file.oid in lost}

    def screening(self, fix: Fix, finding: Finding) -> Screening:
        skipped = {
            "skipped_binary": len(self.blobs.binary),
            "skipped_missing": len(self.blobs.missing),
            "skipped_too_large": len(self.blobs.too_large),
        }
        documents = len(self._documents) - sum(skipped.values())
        flagged = finding.verdict in FLAGGED
        doubt = "" if flagged else self._doubt(fix, finding, documents)
        shown = finding.sources[:_MOST_MATCHES] if flagged else ()
        return Screening(
            verdict="too_small" if doubt else finding.verdict,
            corpus="history",
            before=self._before,
            documents=documents,
            skipped=sum(skipped.values()),
            matches=tuple(self._match(finding, source) for source in shown),
            method={
                "version": SCREEN_VERSION,
                "gram_words": GRAM_WORDS,
                "max_document_bytes": MAX_DOCUMENT_BYTES,
                "channel": f"{CHANNEL}/{finding.view}",
                "matched": finding.matched,
                "total": finding.total,
                **skipped,
                **({"not_judged": doubt} if doubt else {}),
            },
        )

    def _doubt(self, fix: Fix, finding: Finding, documents: int) -> str:
        """Why finding nothing proves nothing, if that is so."""
        if not documents:
            return "the repository has no readable text from before the cutoff"
        if len(self.blobs.missing) > documents:
            return "most of the history is missing from the clone"
        # Restored code is nearly always in an old version of the same file.
        for path in fix.paths:
            if path in fix.unread or path in self._paths_with_gaps:
                return f"a version of {_printable(path)} is missing from the clone or over the size limit"
        return "the fix has too little new text" if finding.verdict == "too_small" else ""

    def _match(self, finding: Finding, source: Source) -> Match:
        file = self._documents[source.document]
        line, text = excerpt(self._repo.run("cat-file", "blob", file.oid), source.grams)
        return Match(
            location=f"{file.commit[:12]}:{_printable(file.path)}:{line}",
            channel=f"{CHANNEL}/{finding.view}",
            containment=round(len(source.grams) / finding.total, 4),
            matched=len(source.grams),
            total=finding.total,
            excerpt=text,
        )


def _printable(path: str) -> str:
    """A name that is not UTF-8 cannot be stored as JSON."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
