"""The names that trackers and people give to the fields of an issue, and an entry read by those names."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from freshbench.formats.rows import TIME_ZONE, column_key, quoted
from freshbench.model.errors import InputError

# Each in order of preference, as `plain` writes them.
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


class Cell(NamedTuple):
    name: str
    """As the file writes it."""
    value: Any

    @property
    def is_empty(self) -> bool:
        return self.value is None or (isinstance(self.value, str) and not self.value.strip())

    @property
    def zone(self) -> str:
        match = TIME_ZONE.search(self.name.lower().replace("_", " "))
        return match[0] if match else ""


@dataclass
class Entry:
    """A row or an object. A sheet may repeat a column."""

    place: str
    cells: dict[str, list[Cell]]

    @classmethod
    def of(cls, place: str, pairs: list[tuple[str, Any]]) -> "Entry":
        cells: dict[str, list[Cell]] = {}
        for name, value in pairs:
            cells.setdefault(column_key(name), []).append(Cell(name, value))
        return cls(place, cells)

    def has(self, *names: str) -> bool:
        return any(name in self.cells for name in names)

    def filled(self, *names: str) -> list[Cell]:
        return [cell for name in names for cell in self.cells.get(name, ()) if not cell.is_empty]

    def first(self, *names: str) -> Cell | None:
        if not (name := next((name for name in names if self.filled(name)), None)):
            return None
        cell, *others = self.filled(name)
        if any(other.value != cell.value for other in others):
            raise self.fault(cell, "it is given twice, with different values.", "Keep one of them.")
        return cell

    def value(self, *names: str) -> Any:
        cell = self.first(*names)
        return cell.value if cell else None

    def fault(self, cell: Cell, what: str, remedy: str) -> InputError:
        return InputError(f"{self.place}, {quoted(cell.name.strip())}: {what}", remedy)
