"""Turns the entries of a file into issues and pull requests."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from freshbench.formats.rows import quoted
from freshbench.mine.tracker import columns, keys
from freshbench.mine.tracker.columns import Cell, Entry
from freshbench.mine.tracker.dating import Dating
from freshbench.mine.tracker.spelling import Spelling
from freshbench.model.dates import Bounds
from freshbench.model.errors import InputError, storable
from freshbench.model.tracker import Post, PullCommit, PullRequest, Ref, Revision

_ONLY_OF_PULLS = ("mergedat", "closingissuesreferences", "headrefname", "baserefname", "sourcebranch", "isdraft")


def is_pull_request(entry: Entry) -> bool:
    """GitHub's REST API lists them among the issues."""
    if url := keys.own_address(entry):
        return url.pull
    marks = [cell.value for cell in entry.filled("pullrequest", "ispullrequest", "mergecommit")]
    return (
        entry.has(*_ONLY_OF_PULLS)
        or any(mark is True or isinstance(mark, dict) for mark in marks)
        or any(str(cell.value).strip().lower() in ("pull request", "pr") for cell in entry.filled("kind", "type"))
        or entry.value("state") == "MERGED"
    )


def remedy(entry: Entry) -> str:
    return f"Export them with: {columns.ASK_FOR_PULLS}" if is_pull_request(entry) else columns.SHAPE


def ref_of(entry: Entry) -> Ref:
    if not (ref := keys.own_ref(entry, remedy(entry))):
        raise InputError(f"{entry.place} has no number or key.", remedy(entry))
    return ref


class Posts:
    def __init__(self, entries: Sequence[Entry], spelling: Spelling) -> None:
        self._dating = Dating(entries)
        self._spelling = spelling

    def read(self, entry: Entry, ref: Ref) -> Post:
        # A bare "date" beside an empty creation date is that of something else.
        if not (cell := entry.first(*columns.CREATED if entry.has(*columns.CREATED) else ["date"])):
            raise InputError(f"{entry.place}: {ref} has no creation date.", remedy(entry))
        created = self._dating.past(entry, cell)
        edit = self._date(entry, entry.first(*columns.EDITED))
        untouched = created.earliest == created.latest and entry.value(*columns.UPDATED) == cell.value
        fields: dict[str, Any] = {
            "ref": self._own(ref),
            "created_at": created.earliest,
            "titles": _revisions(_text(entry, columns.TITLE), created, edit),
            "bodies": _revisions(_text(entry, columns.BODY), created, edit),
            "edits_known": entry.has(*columns.EDITED) or untouched,
            "labels": tuple(dict.fromkeys(_labels(entry))),
        }
        if not is_pull_request(entry):
            return Post(**fields, fixed_by=tuple(dict.fromkeys(self._fixed_by(entry))))
        if merged_at := self._merged_at(entry):
            closes = tuple(map(self._own, keys.linked(entry, "closingissuesreferences")))
            commits = tuple(self._commits(entry))
            return PullRequest(
                **fields, merged_at=merged_at, merge_commit=_landed(entry), commits=commits, closes=closes
            )
        return Post(**fields, kind="pull request")

    def _own(self, ref: Ref) -> Ref:
        return self._spelling.ref(ref.repo, ref.key)

    def _date(self, entry: Entry, cell: Cell | None) -> Bounds | None:
        """Some versions of gh write the year 1 for no date."""
        if cell is None or keys.is_nothing(cell) or str(cell.value).startswith("0001-01-01"):
            return None
        return self._dating.read(entry, cell)

    def _fixed_by(self, entry: Entry) -> Iterator[str]:
        for fix in keys.fixes(entry):
            if isinstance(fix, str):
                yield fix
            elif not self._own(fix).repo:
                yield f"#{fix.key.removeprefix('!')}"

    def _merged_at(self, entry: Entry) -> datetime | None:
        cell = entry.first(*columns.MERGED)
        if isinstance(inner := entry.value("pullrequest"), dict):
            cell = Cell("merged_at", inner.get("merged_at"))
        elif not entry.has(*columns.MERGED) and entry.has("mergecommit", "commits", "closingissuesreferences"):
            raise InputError(f'{entry.place} is a pull request without "mergedAt".', remedy(entry))
        merged = self._date(entry, cell)
        return merged.earliest if merged else None

    def _commits(self, entry: Entry) -> Iterator[PullCommit]:
        cell = entry.first("commits")
        if cell is None or not isinstance(cell.value, list | dict):  # the REST API gives only their count
            return
        for item in keys.listed(cell.value):
            match item.get("commit", item) if isinstance(item, dict) else item:
                case {"oid": str(oid), "authoredDate": authored, "committedDate": committed, **rest}:
                    yield PullCommit(
                        oid=_hash(entry, Cell(cell.name, oid)),
                        subject=storable(str(rest.get("messageHeadline") or "")),
                        authored_at=self._commit_date(entry, Cell("authoredDate", authored)),
                        committed_at=self._commit_date(entry, Cell("committedDate", committed)),
                    )
                case _:
                    raise entry.fault(cell, f"{quoted(item)} lacks its hash or its dates.", f"{remedy(entry)},commits")

    def _commit_date(self, entry: Entry, cell: Cell) -> datetime:
        return self._dating.read(entry, cell).earliest


def _revisions(text: str | None, created: Bounds, edit: Bounds | None) -> tuple[Revision, ...]:
    """An edit is dated as late as it could be, so that one after the fix never passes for one before."""
    if edit is None:
        return (Revision(at=created.earliest, text=text),)
    return Revision(at=created.earliest, text=None), Revision(at=max(edit.latest, created.earliest), text=text)


def _text(entry: Entry, names: Sequence[str]) -> str | None:
    if not (cell := entry.first(*names)):
        return "" if entry.has(*names) else None
    if isinstance(cell.value, list | dict):
        raise entry.fault(
            cell, "it is not text.", "Export it as plain text; from Jira, as CSV or by version 2 of its API."
        )
    return storable(re.sub(r"\r\n?", "\n", str(cell.value)).strip())


def _labels(entry: Entry) -> Iterator[str]:
    for cell in entry.filled(*columns.LABELS):
        for item in re.split(r"[,;\n]", cell.value) if isinstance(cell.value, str) else keys.listed(cell.value):
            label = item.get("name", item.get("title")) if isinstance(item, dict) else item
            # GitLab gives each plain issue the type "issue".
            if (text := storable(str(label or "").strip())) and text.lower() != "issue":
                yield text


def _landed(entry: Entry) -> str | None:
    """GitLab gives a fast-forwarded merge request no merge commit, only its head."""
    cell = entry.first("mergecommit", "mergecommitsha", "squashcommitsha", "sha")
    if cell and isinstance(cell.value, dict):
        cell = Cell(cell.name, cell.value.get("oid"))
    return None if cell is None or keys.is_nothing(cell) else _hash(entry, cell)


def _hash(entry: Entry, cell: Cell) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}", text := str(cell.value).strip().lower()):
        raise entry.fault(cell, f"{quoted(cell.value)} is not a commit's hash.", "Give all 40 digits of it.")
    return text
