"""Splits an export of issues into rows, whichever tracker made it, and reads their keys, fix commits and dates."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from freshbench.formats.rows import TIME_ZONE, FileRow, RowFormat, column_key, parse_rows, quoted
from freshbench.mine.issues.references import KEY, IssueUrl, parse_issue_url
from freshbench.model.dates import Bounds, day_comes_first, read_instant, show
from freshbench.model.errors import InputError
from freshbench.model.tracker import IssueRef

# The column names of each field, in order of preference, as `column_key` writes them.
NUMBER = ("identifier", "number", "iid", "issuekey", "key", "issuenumber", "idreadable")
URL = ("htmlurl", "weburl", "url", "issueurl", "link")
ID = ("#", "issue#", "issueno", "no", "issue", "ticket", "issueid", "ticketid", "bugid", "id")
CREATED = (
    *("createdat", "created", "createdon", "createddate", "datecreated", "creationdate", "creationtime"),
    *("opened", "openedat", "openedon", "dateopened", "reported", "reportedon"),
)
TITLE = ("title", "summary", "subject")
BODY = ("body", "description", "details", "text")
LABELS = ("labels", "label", "tags", "issuetype", "type")
EDITED = ("lasteditedat", "lastedited", "editedat", "edited")
UPDATED = ("updatedat", "updated")
MERGED = ("mergedat",)
FIX_COMMIT = ("commit", "commits", "fixcommit", "fixedincommit", "mergecommit", "sha")
FIX_PULL = ("pullrequest", "pullrequests", "pr", "pr#", "prnumber", "mergerequest", "mr")
FIX_EITHER = ("fixedby",)

ASK_FOR_ISSUES = (
    "gh issue list --state all --limit 10000 "
    "--json number,title,body,createdAt,labels,url,closedByPullRequestsReferences"
)
ASK_FOR_PULLS = (
    "gh pr list --state merged --limit 10000 "
    "--json number,title,body,createdAt,labels,url,mergedAt,mergeCommit,closingIssuesReferences"
)
SHAPE = f'Each issue needs a "number" and a "created" date. To export them from GitHub: {ASK_FOR_ISSUES}'

_KEY = re.compile(
    rf"(?:(?P<repo>[\w.-]+(?:/[\w.-]+)+)(?=#)|gh-(?=\d))?#? ?0*(?P<number>[1-9]\d{{0,8}})(?:[.,]00?)?|(?P<key>{KEY})",
    re.IGNORECASE | re.ASCII,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,'\s]\d{3})+")
_HASH = re.compile(r"(?:https?://\S+/commits?/)?([0-9a-f]{7,40})/?", re.IGNORECASE)
_FILLER = re.compile(r"(?<![^\s,;])(?:(?:pr|mr|commit|and)\b:?|pr(?=\d))", re.IGNORECASE)
_NOTHING = re.compile(r"-+|[\u2013\u2014?]|n/?a|#n/a|none|null|nan|no|false|tbd", re.IGNORECASE)
_CLOCK_ERROR = timedelta(days=1)
_WRAPPERS = {"issues", "items", "pullrequests", "mergerequests", "nodes", "edges", "node", "values", "results"}
_WRAPPERS |= {"data", "repository", "records"}
_REQUIRED_COLUMNS = (*NUMBER, *URL, *ID), (*CREATED, "date")
_FORMAT = RowFormat(SHAPE, limit_mb=100, csv_columns=(*_REQUIRED_COLUMNS, TITLE, BODY))
_MARKUP = re.compile(r"[\s\ufeff]*<(?:!doctype|html|\?xml)", re.IGNORECASE)


class IssueCell(NamedTuple):
    name: str
    """The column's name as the file writes it."""
    value: Any

    @property
    def is_empty(self) -> bool:
        return self.value is None or (isinstance(self.value, str) and not self.value.strip())

    @property
    def zone(self) -> str:
        match = TIME_ZONE.search(self.name.lower().replace("_", " "))
        return match[0] if match else ""


class IssueRow:
    """A CSV row or a JSON object. A spreadsheet may repeat a column, so each name has a list of cells."""

    def __init__(self, place: str, pairs: list[tuple[str, Any]]) -> None:
        self.place = place
        self.cells: dict[str, list[IssueCell]] = {}
        for name, value in pairs:
            self.cells.setdefault(column_key(name), []).append(IssueCell(name, value))

    def has(self, *names: str) -> bool:
        return any(name in self.cells for name in names)

    def filled(self, *names: str) -> list[IssueCell]:
        return [cell for name in names for cell in self.cells.get(name, ()) if not cell.is_empty]

    def first(self, *names: str) -> IssueCell | None:
        """The cell of the first of these columns that is filled."""
        name = next((name for name in names if self.filled(name)), None)
        if not name:
            return None
        cell, *others = self.filled(name)
        if any(other.value != cell.value for other in others):
            raise self.fault(cell, "it is given twice, with different values.", "Keep one of them.")
        return cell

    def value(self, *names: str) -> Any:
        cell = self.first(*names)
        return cell.value if cell else None

    def fault(self, cell: IssueCell, what: str, remedy: str) -> InputError:
        return InputError(f"{self.place}, {quoted(cell.name.strip())}: {what}", remedy)


class Entries(NamedTuple):
    entries: list[IssueRow]
    total: int = 0
    """How many entries the tracker has in all, if the file says so."""
    goes_on: bool = False
    """Whether the file's last page says that another page follows."""


def read_entries(text: str, name: str) -> Entries:
    if _MARKUP.match(text):
        raise InputError(f"{name} is a web page or XML.", "Export the issues as JSON, JSON Lines or CSV.")
    total = 0
    goes_on = False

    def unwrap(page: Any) -> Iterator[Any]:
        nonlocal total, goes_on
        goes_on = _has_next_page(page)
        stated = page.get("total_count", page.get("total")) if isinstance(page, dict) else None
        if type(stated) is int:
            total = max(total, stated)
        return _issues_in(page)

    entries = [_entry(row) for row in parse_rows(text, name, _FORMAT, unwrap)]
    if not entries:
        raise InputError(f"{name} holds no issue.", SHAPE)
    return Entries(entries, total, goes_on)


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


def _entry(row: FileRow) -> IssueRow:
    cells = list(zip(row.names, row.values, strict=True))
    item = dict(cells)
    error = item.get("message") or item.get("errors") or item.get("errorMessages")
    if row.is_json and error and len(item) <= 4:
        cause = f"{row.place} is a tracker's error, and not an issue: {quoted(error)}."
        raise InputError(cause, "Export the issues again.")
    if isinstance(item.get("fields"), dict):  # Jira keeps everything but the key there.
        cells += item["fields"].items()
    return IssueRow(row.place, cells)


def is_nothing(cell: IssueCell) -> bool:
    return cell.is_empty or _NOTHING.fullmatch(str(cell.value).strip()) is not None


def own_url(row: IssueRow) -> IssueUrl | None:
    return next(filter(None, (parse_issue_url(str(cell.value)) for cell in row.filled(*URL))), None)


def own_ref(row: IssueRow, remedy: str) -> IssueRef:
    """The row's own number or key. A tracker's `id` is often a database id, so a number or a URL is preferred."""
    url = own_url(row)
    cell = row.first(*NUMBER)
    if url and (cell is None or url.key.startswith("!")):
        return IssueRef(repo=url.repo, key=url.key)
    if cell is None and not row.has(*NUMBER):
        cell = row.first(*ID)
    if cell is None:
        raise InputError(f"{row.place} has no number or key.", remedy)
    ref = _ref(cell.value)
    if not ref:
        raise row.fault(cell, f"{quoted(cell.value)} is neither a number nor a key such as PROJ-12.", remedy)
    if row.has("sourcebranch") and not row.has("headrefname") and row.has("iid", "mrid"):
        return IssueRef(repo=ref.repo, key=f"!{ref.key}")
    return IssueRef(repo=url.repo, key=ref.key) if url and ref.key.isdigit() else ref


def listed(value: Any) -> list[Any]:
    """The value as a list without nulls. GraphQL puts a list under "nodes"."""
    if isinstance(value, dict) and "nodes" in value:
        value = value["nodes"]
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def linked(row: IssueRow, column: str) -> Iterator[IssueRef]:
    """The references in a column that holds one of GitHub's lists of issues or pull requests."""
    for cell in row.filled(column):
        for item in listed(cell.value):
            ref = (_ref(item.get("url")) or _numbered(item)) if isinstance(item, dict) else _ref(item)
            if ref is None:
                what = f"{quoted(item)} has no number, or no valid repository."
                raise row.fault(cell, what, "Export the file again.")
            yield ref


def fixes(row: IssueRow) -> Iterator[IssueRef | str]:
    """What fixed the issue: pull requests, and the hashes of commits."""
    yield from linked(row, "closedbypullrequestsreferences")
    for cell in row.filled(*FIX_COMMIT, *FIX_PULL, *FIX_EITHER):
        column = column_key(cell.name)
        text = "" if is_nothing(cell) else " ".join(map(str, listed(cell.value)))
        for word in re.findall(r"[^\s,;]+", _FILLER.sub(" ", text)):
            commit = None if column in FIX_PULL else _HASH.fullmatch(word)
            pull = None if column in FIX_COMMIT else _ref(word.removeprefix("!"))
            if commit:
                yield commit[1].lower()
            elif pull and "-" not in pull.key:
                yield pull
            else:
                remedy = "Give a commit as 7 or more digits of its hash, and a pull request as #12."
                raise row.fault(cell, f"{quoted(word)} does not name what fixed the issue.", remedy)


def _numbered(item: dict[str, Any]) -> IssueRef | None:
    match item:
        case {"number": number, "repository": {"name": name, "owner": {"login": owner}}}:
            return _ref(f"{owner}/{name}#{number}")
        case {"number": number, "repository": {"nameWithOwner": name}}:
            return _ref(f"{name}#{number}")
    return _ref(item.get("number"))


def _ref(value: Any) -> IssueRef | None:
    text = str(value)[:500].strip()
    url = parse_issue_url(text)
    if url:
        return IssueRef(repo=url.repo, key=url.key)
    match = _KEY.fullmatch(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
    if not match:
        return None
    return IssueRef(repo=(match["repo"] or "").lower(), key=match["number"] or match["key"].upper())


class DateReader:
    """Reads the dates of a file. It decides from a whole column whether the day or the month comes first."""

    def __init__(self, rows: Sequence[IssueRow]) -> None:
        self._rows = rows
        self._orders: dict[str, bool | None] = {}

    def read(self, row: IssueRow, cell: IssueCell) -> Bounds:
        column = column_key(cell.name)
        if column not in self._orders:
            self._orders[column] = self._day_first(column)
        try:
            return read_instant(str(cell.value)[:100], day_first=self._orders[column], zone=cell.zone)
        except InputError as error:
            raise row.fault(cell, error.cause, error.remedy) from None

    def past(self, row: IssueRow, cell: IssueCell) -> Bounds:
        """A date that must be past. A future date shows that the column is misread, as 25/12/30 can be."""
        bounds = self.read(row, cell)
        if bounds.earliest > datetime.now(UTC) + _CLOCK_ERROR:
            what = f"{quoted(cell.value)} reads as {show(bounds.earliest)} at the earliest, which is in the future."
            raise row.fault(cell, what, "Write each date with all of its year first, as in 2025-12-31.")
        return bounds

    def _day_first(self, column: str) -> bool | None:
        shown: dict[bool, str] = {}
        for row in self._rows:
            for cell in row.filled(column):
                order = day_comes_first(str(cell.value))
                if order is None:
                    continue
                other = shown.get(not order)
                if other is not None:
                    what = f"{quoted(cell.value)} and {other} put the day and the month in different orders."
                    raise row.fault(cell, what, "Write each date with the year first, as in 2025-12-31.")
                shown.setdefault(order, quoted(cell.value))
        return next(iter(shown), None)
