"""Reads an exported file of issues (JSON, JSON Lines or CSV), for private trackers and for offline work."""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from freshbench.formats.rows import quoted
from freshbench.formats.text import read_text
from freshbench.mine.issues import file_rows as fields
from freshbench.mine.issues.file_rows import DateReader, Entries, IssueCell, IssueRow, read_entries
from freshbench.mine.issues.references import ReferenceParser
from freshbench.model.dates import Bounds
from freshbench.model.errors import InputError, storable
from freshbench.model.tracker import FetchResult, IssueRef, Post, PullCommit, PullRequest, Revision, UnreadIssue

MAX_FILE_MB = 100
# The default limits of common exports: the count, a field that identifies the export, and the advice to give.
_LIMITS = (
    (30, "createdAt", "where gh stops by default. Export all with: {again}"),
    (30, "html_url", "one page of GitHub's API. Use gh api --paginate."),
    (20, "web_url", "one page of GitLab's API. Use glab api --paginate."),
    (1000, "Issue key", "where Jira's export may stop. Export the rest too, and join the files."),
)
_ONLY_OF_PULLS = ("mergedat", "closingissuesreferences", "headrefname", "baserefname", "sourcebranch", "isdraft")


class IssueFile:
    """An issue source that reads and checks the whole file at once. `name` is the mined repository's name."""

    def __init__(self, path: Path, *, name: str) -> None:
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise InputError(f"{path} is a workbook.", "Save the sheet of issues as CSV.")
        self._source = storable(path.name)
        found = read_entries(read_text(path, MAX_FILE_MB), storable(str(path)))
        refs = [fields.own_ref(row, _remedy(row)) for row in found.entries]
        self._names = _names(name.lower(), refs)
        reader = _RowReader(found.entries, ReferenceParser(self._names))
        self._posts: dict[IssueRef, Post] = {}
        places: dict[IssueRef, str] = {}
        for row, ref in zip(found.entries, refs, strict=True):
            post = reader.read(row, ref)
            if self._posts.setdefault(post.ref, post) != post:
                first = places[post.ref].rpartition(", ")[2]
                raise InputError(f"{row.place} gives {post.ref} again, and differs from {first}.", "Keep one of them.")
            places.setdefault(post.ref, row.place)
        self._gaps = list(self._find_gaps(found, name))

    def fetch(self, since: datetime) -> FetchResult:
        """Everything in the file, because an issue of any age may belong to a new change."""
        posts = self._posts.values()
        return FetchResult(
            source=self._source,
            state="partial" if self._gaps else "complete",
            problem=" ".join(self._gaps),
            names=self._names,
            pull_requests=tuple(post for post in posts if isinstance(post, PullRequest)),
            issues=tuple(post for post in posts if not isinstance(post, PullRequest)),
        )

    def look_up(self, refs: Collection[IssueRef]) -> FetchResult:
        why = f"is not in {self._source}"
        return FetchResult(
            source=self._source,
            state="complete",
            names=self._names,
            issues=tuple(self._posts[ref] for ref in refs if ref in self._posts),
            missing=tuple(UnreadIssue(ref=ref, why=why, for_good=True) for ref in refs if ref not in self._posts),
        )

    def _find_gaps(self, found: Entries, name: str) -> Iterator[str]:
        """A sentence for each sign that the export is incomplete."""
        entries = found.entries
        source = self._source
        again = fields.ASK_FOR_PULLS if all(map(_is_pull_request, entries)) else fields.ASK_FOR_ISSUES
        names = {cell.name for cells in entries[0].cells.values() for cell in cells}
        states = {str(cell.value).strip().lower() for row in entries for cell in row.cells.get("state", ())}
        limits = [words for count, field, words in _LIMITS if len(entries) == count and field in names]
        if found.total > len(self._posts):
            yield f"{source} holds {len(self._posts)} of {found.total} entries. Export every page."
        elif found.goes_on:
            yield f"{source} ends with a page that says that another follows. Export every page."
        elif limits:
            yield f"{source} has exactly {len(entries):,} entries, which is {limits[0].format(again=again)}"
        elif states and states <= {"open", "opened"}:
            yield f"{source} has only open entries, and fixed issues are closed. Export those too: --state all."
        if all(ref.repo for ref in self._posts):
            other = next(iter(self._posts)).repo
            yield f"{source} is about {other}, and not {name}. If they are one repository, set its `name` to {other}."


def _names(name: str, refs: Sequence[IssueRef]) -> tuple[str, ...]:
    """The repository's names. A fork, a moved repository or a bare clone keeps the last part of its name."""
    repos = {ref.repo for ref in refs if ref.repo.rpartition("/")[2] == name.rpartition("/")[2]}
    return (name, *repos) if len(repos) == 1 and name not in repos else (name,)


def _is_pull_request(row: IssueRow) -> bool:
    """Whether the row is a pull request. GitHub's REST API lists pull requests among the issues."""
    url = fields.own_url(row)
    if url:
        return url.pull
    marks = [cell.value for cell in row.filled("pullrequest", "ispullrequest", "mergecommit")]
    return (
        row.has(*_ONLY_OF_PULLS)
        or any(mark is True or isinstance(mark, dict) for mark in marks)
        or any(str(cell.value).strip().lower() in ("pull request", "pr") for cell in row.filled("kind", "type"))
        or row.value("state") == "MERGED"
    )


def _remedy(row: IssueRow) -> str:
    return f"Export them with: {fields.ASK_FOR_PULLS}" if _is_pull_request(row) else fields.SHAPE


class _RowReader:
    """Turns the rows of a file into issues and pull requests."""

    def __init__(self, entries: Sequence[IssueRow], parser: ReferenceParser) -> None:
        self._dates = DateReader(entries)
        self._parser = parser

    def read(self, row: IssueRow, ref: IssueRef) -> Post:
        # A bare "date" beside an empty creation date is the date of something else.
        cell = row.first(*fields.CREATED) if row.has(*fields.CREATED) else row.first("date")
        if not cell:
            raise InputError(f"{row.place}: {ref} has no creation date.", _remedy(row))
        created = self._dates.past(row, cell)
        edit = self._date(row, row.first(*fields.EDITED))
        untouched = created.earliest == created.latest and row.value(*fields.UPDATED) == cell.value
        common: dict[str, Any] = {
            "ref": self._parser.normal(ref),
            "created_at": created.earliest,
            "titles": _revisions(_text(row, fields.TITLE), created, edit),
            "bodies": _revisions(_text(row, fields.BODY), created, edit),
            "edits_known": row.has(*fields.EDITED) or untouched,
            "labels": tuple(dict.fromkeys(_labels(row))),
        }
        if not _is_pull_request(row):
            return Post(**common, fixed_by=tuple(dict.fromkeys(self._fixed_by(row))))
        merged_at = self._merged_at(row)
        if merged_at:
            closes = tuple(map(self._parser.normal, fields.linked(row, "closingissuesreferences")))
            commits = tuple(self._commits(row))
            return PullRequest(
                **common, merged_at=merged_at, merge_commit=_merge_commit(row), commits=commits, closes=closes
            )
        return Post(**common, kind="pull request")

    def _date(self, row: IssueRow, cell: IssueCell | None) -> Bounds | None:
        """Some versions of gh write the year 1 for no date."""
        if cell is None or fields.is_nothing(cell) or str(cell.value).startswith("0001-01-01"):
            return None
        return self._dates.read(row, cell)

    def _fixed_by(self, row: IssueRow) -> Iterator[str]:
        for fix in fields.fixes(row):
            if isinstance(fix, str):
                yield fix
            elif not self._parser.normal(fix).repo:
                yield f"#{fix.key.removeprefix('!')}"

    def _merged_at(self, row: IssueRow) -> datetime | None:
        cell = row.first(*fields.MERGED)
        inner = row.value("pullrequest")
        if isinstance(inner, dict):
            cell = IssueCell("merged_at", inner.get("merged_at"))
        elif not row.has(*fields.MERGED) and row.has("mergecommit", "commits", "closingissuesreferences"):
            raise InputError(f'{row.place} is a pull request without "mergedAt".', _remedy(row))
        merged = self._date(row, cell)
        return merged.earliest if merged else None

    def _commits(self, row: IssueRow) -> Iterator[PullCommit]:
        cell = row.first("commits")
        if cell is None or not isinstance(cell.value, list | dict):  # the REST API gives only their count
            return
        for item in fields.listed(cell.value):
            match item.get("commit", item) if isinstance(item, dict) else item:
                case {"oid": str(oid), "authoredDate": authored, "committedDate": committed, **rest}:
                    yield PullCommit(
                        oid=_hash(row, IssueCell(cell.name, oid)),
                        subject=storable(str(rest.get("messageHeadline") or "")),
                        authored_at=self._dates.read(row, IssueCell("authoredDate", authored)).earliest,
                        committed_at=self._dates.read(row, IssueCell("committedDate", committed)).earliest,
                    )
                case _:
                    raise row.fault(cell, f"{quoted(item)} lacks its hash or its dates.", f"{_remedy(row)},commits")


def _revisions(text: str | None, created: Bounds, edit: Bounds | None) -> tuple[Revision, ...]:
    """An edit gets its latest possible date, so that an edit after the fix never passes for an earlier edit."""
    if edit is None:
        return (Revision(at=created.earliest, text=text),)
    return Revision(at=created.earliest, text=None), Revision(at=max(edit.latest, created.earliest), text=text)


def _text(row: IssueRow, names: Sequence[str]) -> str | None:
    cell = row.first(*names)
    if not cell:
        return "" if row.has(*names) else None
    if isinstance(cell.value, list | dict):
        remedy = "Export it as plain text; from Jira, as CSV or by version 2 of its API."
        raise row.fault(cell, "it is not text.", remedy)
    return storable(re.sub(r"\r\n?", "\n", str(cell.value)).strip())


def _labels(row: IssueRow) -> Iterator[str]:
    for cell in row.filled(*fields.LABELS):
        for item in re.split(r"[,;\n]", cell.value) if isinstance(cell.value, str) else fields.listed(cell.value):
            label = item.get("name", item.get("title")) if isinstance(item, dict) else item
            text = storable(str(label or "").strip())
            # GitLab gives each plain issue the type "issue".
            if text and text.lower() != "issue":
                yield text


def _merge_commit(row: IssueRow) -> str | None:
    """GitLab gives a fast-forwarded merge request no merge commit, only its head."""
    cell = row.first("mergecommit", "mergecommitsha", "squashcommitsha", "sha")
    if cell and isinstance(cell.value, dict):
        cell = IssueCell(cell.name, cell.value.get("oid"))
    return None if cell is None or fields.is_nothing(cell) else _hash(row, cell)


def _hash(row: IssueRow, cell: IssueCell) -> str:
    text = str(cell.value).strip().lower()
    if not re.fullmatch(r"[0-9a-f]{40}", text):
        raise row.fault(cell, f"{quoted(cell.value)} is not a commit's hash.", "Give all 40 digits of it.")
    return text
