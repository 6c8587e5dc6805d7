"""Reads an exported file of issues (JSON, JSON Lines or CSV), and notices an export that is incomplete."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from freshbench.formats.rows import RowFormat, column_key, read_rows
from freshbench.mine.issues import file_columns as columns
from freshbench.mine.issues.file_columns import IssueRow, PostReader
from freshbench.mine.issues.references import ReferenceParser
from freshbench.model.errors import InputError, storable
from freshbench.model.tracker import FetchResult, IssueRef, Post, PullRequest, UnreadIssue

MAX_FILE_MB = 100
# The default limits of common exports: the count, a field that identifies the export, and the advice to give.
_LIMITS = (
    (30, "createdAt", "where gh stops by default. Export all with: {again}"),
    (30, "html_url", "one page of GitHub's API. Use gh api --paginate."),
    (20, "web_url", "one page of GitLab's API. Use glab api --paginate."),
    (1000, "Issue key", "where Jira's export may stop. Export the rest too, and join the files."),
)
_WRAPPERS = {"issues", "items", "pullrequests", "mergerequests", "nodes", "edges", "node", "values", "results"}
_WRAPPERS |= {"data", "repository", "records"}
_REQUIRED_COLUMNS = (*columns.NUMBER, *columns.URL, *columns.ID), (*columns.CREATED, "date")
_FORMAT = RowFormat(columns.SHAPE, MAX_FILE_MB, csv_columns=(*_REQUIRED_COLUMNS, columns.TITLE, columns.BODY))


class IssueFile:
    """An issue source that reads and checks the whole file at once. `name` is the mined repository's name."""

    def __init__(self, path: Path, *, name: str) -> None:
        self._source = storable(path.name)
        self._stated_total = 0
        self._has_next_page = False
        rows = list(map(IssueRow, read_rows(path, _FORMAT, self._unwrap)))
        if not rows:
            raise InputError(f"{storable(str(path))} holds no issue.", columns.SHAPE)
        self._names = _names(name.lower(), rows)
        reader = PostReader(rows, ReferenceParser(self._names))
        self._posts: dict[IssueRef, Post] = {}
        places: dict[IssueRef, str] = {}
        for row in rows:
            post = reader.read(row)
            if self._posts.setdefault(post.ref, post) != post:
                first = places[post.ref].rpartition(", ")[2]
                raise InputError(f"{row.place} gives {post.ref} again, and differs from {first}.", "Keep one of them.")
            places.setdefault(post.ref, row.place)
        self._gaps = list(self._find_gaps(rows, name))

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

    def _unwrap(self, page: Any) -> Iterator[Any]:
        """The entries of one page of an API. What the page says about the other pages is noted."""
        self._has_next_page = _has_next_page(page)
        total = page.get("total_count", page.get("total")) if isinstance(page, dict) else None
        if type(total) is int:
            self._stated_total = max(self._stated_total, total)
        return _issues_in(page)

    def _find_gaps(self, rows: Sequence[IssueRow], name: str) -> Iterator[str]:
        """A sentence for each sign that the export is incomplete."""
        source = self._source
        again = columns.ASK_FOR_PULLS if all(row.is_pull_request for row in rows) else columns.ASK_FOR_ISSUES
        names = {cell.name for cells in rows[0].cells.values() for cell in cells}
        states = {cell.text.lower() for row in rows for cell in row.cells.get("state", ())}
        limits = [words for count, field, words in _LIMITS if len(rows) == count and field in names]
        if self._stated_total > len(self._posts):
            yield f"{source} holds {len(self._posts)} of {self._stated_total} entries. Export every page."
        elif self._has_next_page:
            yield f"{source} ends with a page that says that another follows. Export every page."
        elif limits:
            yield f"{source} has exactly {len(rows):,} entries, which is {limits[0].format(again=again)}"
        elif states and states <= {"open", "opened"}:
            yield f"{source} has only open entries, and fixed issues are closed. Export those too: --state all."
        if all(ref.repo for ref in self._posts):
            other = next(iter(self._posts)).repo
            yield f"{source} is about {other}, and not {name}. If they are one repository, set its `name` to {other}."


def _names(name: str, rows: Sequence[IssueRow]) -> tuple[str, ...]:
    """The repository's names. A fork, a moved repository or a bare clone keeps the last part of its name."""
    repos = {row.ref.repo for row in rows if row.ref.repo.rpartition("/")[2] == name.rpartition("/")[2]}
    return (name, *repos) if len(repos) == 1 and name not in repos else (name,)


def _has_next_page(page: Any) -> bool:
    """Reads the marks of GraphQL and Jira. `gh api --paginate --slurp` gives a list of pages."""
    match page:
        case [*_, last]:
            return _has_next_page(last)
        case {"pageInfo": {"hasNextPage": True}} | {"isLast": False}:
            return True
        case dict():
            return any(_has_next_page(inner) for key, inner in page.items() if column_key(key) in _WRAPPERS)
    return False


def _issues_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _issues_in(item)
        return
    fields = {column_key(key): inner for key, inner in value.items()} if isinstance(value, dict) else {}
    if all(not fields.keys().isdisjoint(names) for names in _REQUIRED_COLUMNS):
        yield value
        return
    # The "repository" of an issue that lacks its date is a field, and not a wrapper.
    wrappers = _WRAPPERS - {"repository"} if len(fields) > 1 else _WRAPPERS
    inside = [inner for key, inner in fields.items() if key in wrappers and isinstance(inner, list | dict)]
    yield from _issues_in(inside) if inside else [value]
