"""Turns a row of an issue file into an issue or a pull request, whichever tracker named its columns."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from freshbench.formats.rows import TIME_ZONE, FileRow, column_key, quoted
from freshbench.mine.issues.references import KEY, ReferenceParser, parse_issue_url
from freshbench.model.dates import Bounds, day_comes_first, read_instant, show
from freshbench.model.errors import InputError, storable
from freshbench.model.tracker import IssueRef, Post, PullCommit, PullRequest, Revision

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
FIX_COMMIT = ("commit", "commits", "fixcommit", "fixedincommit", "mergecommit", "sha")
FIX_PULL = ("pullrequest", "pullrequests", "pr", "pr#", "prnumber", "mergerequest", "mr")
FIX_EITHER = ("fixedby",)
ONLY_OF_PULLS = ("mergedat", "closingissuesreferences", "headrefname", "baserefname", "sourcebranch", "isdraft")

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


class _Cell(NamedTuple):
    place: str
    name: str
    """The column's name as the file writes it."""
    value: Any

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value).strip()

    @property
    def is_nothing(self) -> bool:
        return not self.text or _NOTHING.fullmatch(self.text) is not None

    @property
    def items(self) -> list[Any]:
        """The value as a list without nulls. GraphQL puts a list under "nodes"."""
        value = self.value.get("nodes", self.value) if isinstance(self.value, dict) else self.value
        return [item for item in (value if isinstance(value, list) else [value]) if item is not None]

    def fault(self, what: str, remedy: str) -> InputError:
        return InputError(f"{self.place}, {quoted(self.name.strip())}: {what}", remedy)


class IssueRow:
    """A CSV row or a JSON object. A spreadsheet may repeat a column, so each name has a list of cells."""

    def __init__(self, row: FileRow) -> None:
        pairs = list(zip(row.names, row.values, strict=True))
        item = dict(pairs)
        error = item.get("message") or item.get("errors") or item.get("errorMessages")
        if row.is_json and error and len(item) <= 4:
            cause = f"{row.place} is a tracker's error, and not an issue: {quoted(error)}."
            raise InputError(cause, "Export the issues again.")
        if isinstance(item.get("fields"), dict):  # Jira keeps everything but the key there.
            pairs += item["fields"].items()
        self.place = row.place
        self.cells: dict[str, list[_Cell]] = {}
        for name, value in pairs:
            self.cells.setdefault(column_key(name), []).append(_Cell(row.place, name, value))
        self._url = next(filter(None, (parse_issue_url(cell.text) for cell in self.filled(*URL))), None)
        self.is_pull_request = self._url.pull if self._url else self._has_marks_of_a_pull_request()
        self.remedy = f"Export them with: {ASK_FOR_PULLS}" if self.is_pull_request else SHAPE
        self.ref = self._own_ref()

    def has(self, *names: str) -> bool:
        return any(name in self.cells for name in names)

    def filled(self, *names: str) -> list[_Cell]:
        return [cell for name in names for cell in self.cells.get(name, ()) if cell.text]

    def first(self, *names: str) -> _Cell | None:
        """The cell of the first of these columns that is filled."""
        for cell, *others in filter(None, map(self.filled, names)):
            if any(other.value != cell.value for other in others):
                raise cell.fault("it is given twice, with different values.", "Keep one of them.")
            return cell
        return None

    def value(self, *names: str) -> Any:
        cell = self.first(*names)
        return cell.value if cell else None

    def _has_marks_of_a_pull_request(self) -> bool:
        """GitHub's REST API lists pull requests among the issues."""
        marks = [cell.value for cell in self.filled("pullrequest", "ispullrequest", "mergecommit")]
        return (
            self.has(*ONLY_OF_PULLS)
            or any(mark is True or isinstance(mark, dict) for mark in marks)
            or any(cell.text.lower() in ("pull request", "pr") for cell in self.filled("kind", "type"))
            or self.value("state") == "MERGED"
        )

    def _own_ref(self) -> IssueRef:
        """A tracker's `id` is often a database id, so a number or a URL is preferred."""
        url = self._url
        cell = self.first(*NUMBER) if url or self.has(*NUMBER) else self.first(*ID)
        if url and (cell is None or url.ref.key.startswith("!")):
            return url.ref
        if cell is None:
            raise InputError(f"{self.place} has no number or key.", self.remedy)
        ref = _ref(cell.value)
        if not ref:
            raise cell.fault(f"{quoted(cell.value)} is neither a number nor a key such as PROJ-12.", self.remedy)
        if self.has("sourcebranch") and not self.has("headrefname") and self.has("iid", "mrid"):
            return IssueRef(repo=ref.repo, key=f"!{ref.key}")
        return IssueRef(repo=url.ref.repo, key=ref.key) if url and ref.key.isdigit() else ref


class PostReader:
    """Reads the rows of one file. It decides from a whole column whether the day or the month comes first."""

    def __init__(self, rows: Sequence[IssueRow], parser: ReferenceParser) -> None:
        self._rows = rows
        self._parser = parser
        self._orders: dict[str, bool | None] = {}

    def read(self, row: IssueRow) -> Post:
        # A bare "date" beside an empty creation date is the date of something else.
        cell = row.first(*CREATED) if row.has(*CREATED) else row.first("date")
        if not cell:
            raise InputError(f"{row.place}: {row.ref} has no creation date.", row.remedy)
        created, latest = self._date(cell)
        # A future date shows that the column is misread, as 25/12/30 can be.
        if created > datetime.now(UTC) + _CLOCK_ERROR:
            what = f"{quoted(cell.value)} reads as {show(created)} at the earliest, which is in the future."
            raise cell.fault(what, "Write each date with all of its year first, as in 2025-12-31.")
        edit = self._optional_date(row.first(*EDITED))
        post = Post(
            ref=self._parser.normal(row.ref),
            kind="pull request" if row.is_pull_request else "issue",
            created_at=created,
            titles=_revisions(_text(row, TITLE), created, edit),
            bodies=_revisions(_text(row, BODY), created, edit),
            edits_known=row.has(*EDITED) or (created == latest and row.value(*UPDATED) == cell.value),
            labels=tuple(dict.fromkeys(_labels(row))),
            fixed_by=() if row.is_pull_request else tuple(dict.fromkeys(self._fixed_by(row))),
        )
        merged = self._optional_date(_merge_date(row)) if row.is_pull_request else None
        if not merged:
            return post
        return PullRequest(
            **dict(post),
            merged_at=merged.earliest,
            closes=tuple(map(self._parser.normal, _linked(row, "closingissuesreferences"))),
            commits=tuple(self._commits(row)),
            merge_commit=_merge_commit(row),
        )

    def _fixed_by(self, row: IssueRow) -> Iterator[str]:
        for fix in (*_linked(row, "closedbypullrequestsreferences"), *_written_fixes(row)):
            if isinstance(fix, str):
                yield fix
            elif not self._parser.normal(fix).repo:
                yield f"#{fix.number}"

    def _commits(self, row: IssueRow) -> Iterator[PullCommit]:
        cell = row.first("commits")
        if cell is None or not isinstance(cell.value, list | dict):  # the REST API gives only their count
            return
        for item in cell.items:
            match item.get("commit", item) if isinstance(item, dict) else item:
                case {"oid": str(oid), "authoredDate": authored, "committedDate": committed, **rest}:
                    yield PullCommit(
                        oid=_hash(cell._replace(value=oid)),
                        subject=storable(str(rest.get("messageHeadline") or "")),
                        authored_at=self._date(_Cell(row.place, "authoredDate", authored)).earliest,
                        committed_at=self._date(_Cell(row.place, "committedDate", committed)).earliest,
                    )
                case _:
                    raise cell.fault(f"{quoted(item)} lacks its hash or its dates.", f"{row.remedy},commits")

    def _optional_date(self, cell: _Cell | None) -> Bounds | None:
        """Some versions of gh write the year 1 for no date."""
        return None if cell is None or cell.is_nothing or cell.text.startswith("0001-01-01") else self._date(cell)

    def _date(self, cell: _Cell) -> Bounds:
        column = column_key(cell.name)
        if column not in self._orders:
            self._orders[column] = _day_first([other for row in self._rows for other in row.filled(column)])
        zone = TIME_ZONE.search(cell.name.lower().replace("_", " "))
        try:
            return read_instant(cell.text[:100], day_first=self._orders[column], zone=zone[0] if zone else "")
        except InputError as error:
            raise cell.fault(error.cause, error.remedy) from None


def _day_first(column: Sequence[_Cell]) -> bool | None:
    examples: dict[bool | None, _Cell] = {}
    for cell in column:
        examples.setdefault(day_comes_first(cell.text), cell)
    examples.pop(None, None)
    if len(examples) > 1:
        first, second = examples.values()
        what = f"{quoted(second.value)} and {quoted(first.value)} put the day and the month in different orders."
        raise second.fault(what, "Write each date with the year first, as in 2025-12-31.")
    return next(iter(examples), None)


def _revisions(text: str | None, created: datetime, edit: Bounds | None) -> tuple[Revision, ...]:
    """An edit gets its latest possible date, so that an edit after the fix never passes for an earlier edit."""
    if edit is None:
        return (Revision(at=created, text=text),)
    return Revision(at=created, text=None), Revision(at=max(edit.latest, created), text=text)


def _text(row: IssueRow, names: Sequence[str]) -> str | None:
    cell = row.first(*names)
    if not cell:
        return "" if row.has(*names) else None
    if isinstance(cell.value, list | dict):
        raise cell.fault("it is not text.", "Export it as plain text; from Jira, as CSV or by version 2 of its API.")
    return storable(re.sub(r"\r\n?", "\n", cell.text))


def _labels(row: IssueRow) -> Iterator[str]:
    for cell in row.filled(*LABELS):
        for item in re.split(r"[,;\n]", cell.value) if isinstance(cell.value, str) else cell.items:
            label = item.get("name", item.get("title")) if isinstance(item, dict) else item
            text = storable(str(label or "").strip())
            # GitLab gives each plain issue the type "issue".
            if text and text.lower() != "issue":
                yield text


def _merge_date(row: IssueRow) -> _Cell | None:
    inner = row.value("pullrequest")
    if isinstance(inner, dict):
        return _Cell(row.place, "merged_at", inner.get("merged_at"))
    if not row.has("mergedat") and row.has("mergecommit", "commits", "closingissuesreferences"):
        raise InputError(f'{row.place} is a pull request without "mergedAt".', row.remedy)
    return row.first("mergedat")


def _merge_commit(row: IssueRow) -> str | None:
    """GitLab gives a fast-forwarded merge request no merge commit, only its head."""
    cell = row.first("mergecommit", "mergecommitsha", "squashcommitsha", "sha")
    if cell and isinstance(cell.value, dict):
        cell = cell._replace(value=cell.value.get("oid"))
    return None if cell is None or cell.is_nothing else _hash(cell)


def _hash(cell: _Cell) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{40}", cell.text):
        raise cell.fault(f"{quoted(cell.value)} is not a commit's hash.", "Give all 40 digits of it.")
    return cell.text.lower()


def _written_fixes(row: IssueRow) -> Iterator[IssueRef | str]:
    """The pull requests, and the hashes of the commits, that a person entered as the issue's fix."""
    for cell in row.filled(*FIX_COMMIT, *FIX_PULL, *FIX_EITHER):
        column = column_key(cell.name)
        text = "" if cell.is_nothing else " ".join(map(str, cell.items))
        for word in re.findall(r"[^\s,;]+", _FILLER.sub(" ", text)):
            commit = None if column in FIX_PULL else _HASH.fullmatch(word)
            pull = None if column in FIX_COMMIT else _ref(word.removeprefix("!"))
            if commit:
                yield commit[1].lower()
            elif pull and "-" not in pull.key:
                yield pull
            else:
                remedy = "Give a commit as 7 or more digits of its hash, and a pull request as #12."
                raise cell.fault(f"{quoted(word)} does not name what fixed the issue.", remedy)


def _linked(row: IssueRow, column: str) -> Iterator[IssueRef]:
    """The references in a column that holds one of GitHub's lists of issues or pull requests."""
    for cell in row.filled(column):
        for item in cell.items:
            ref = (_ref(item.get("url")) or _numbered(item)) if isinstance(item, dict) else _ref(item)
            if ref is None:
                raise cell.fault(f"{quoted(item)} has no number, or no valid repository.", "Export the file again.")
            yield ref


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
        return url.ref
    match = _KEY.fullmatch(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
    if not match:
        return None
    return IssueRef(repo=(match["repo"] or "").lower(), key=match["number"] or match["key"].upper())
