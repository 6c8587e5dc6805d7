"""A file of issues as a tracker, for private trackers and for work offline."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from freshbench.formats.text import read_text
from freshbench.mine.tracker import columns
from freshbench.mine.tracker.entries import Entries, read_entries
from freshbench.mine.tracker.posts import Posts, is_pull_request, ref_of
from freshbench.mine.tracker.spelling import Spelling
from freshbench.model.errors import InputError, storable
from freshbench.model.tracker import Harvest, Missing, Post, PullRequest, Ref

MAX_FILE_MB = 100
# Where exports stop unless they are told otherwise: the count, a field that tells the export, and what to say.
_LIMITS = (
    (30, "createdAt", "where gh stops by default. Export all with: {again}"),
    (30, "html_url", "one page of GitHub's API. Use gh api --paginate."),
    (20, "web_url", "one page of GitLab's API. Use glab api --paginate."),
    (1000, "Issue key", "where Jira's export may stop. Export the rest too, and join the files."),
)


class IssueFile:
    """Reads and checks the whole file at once. `name` is the mined repository's."""

    def __init__(self, path: Path, *, name: str) -> None:
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise InputError(f"{path} is a workbook.", "Save the sheet of issues as CSV.")
        self._source = storable(path.name)
        found = read_entries(read_text(path, MAX_FILE_MB), storable(str(path)))
        refs = [ref_of(entry) for entry in found.entries]
        self._names = _names(name.lower(), refs)
        reader = Posts(found.entries, Spelling(self._names))
        self._posts: dict[Ref, Post] = {}
        places: dict[Ref, str] = {}
        for entry, ref in zip(found.entries, refs, strict=True):
            post = reader.read(entry, ref)
            if self._posts.setdefault(post.ref, post) != post:
                first = places[post.ref].rpartition(", ")[2]
                raise InputError(
                    f"{entry.place} gives {post.ref} again, and differs from {first}.", "Keep one of them."
                )
            places.setdefault(post.ref, entry.place)
        self._gaps = list(self._find_gaps(found, name))

    def harvest(self, since: datetime) -> Harvest:
        """All of it, since an issue of any age may belong to a new change."""
        posts = self._posts.values()
        return Harvest(
            source=self._source,
            state="partial" if self._gaps else "complete",
            problem=" ".join(self._gaps),
            names=self._names,
            pull_requests=tuple(post for post in posts if isinstance(post, PullRequest)),
            issues=tuple(post for post in posts if not isinstance(post, PullRequest)),
        )

    def look_up(self, refs: Collection[Ref]) -> Harvest:
        why = f"is not in {self._source}"
        return Harvest(
            source=self._source,
            state="complete",
            names=self._names,
            issues=tuple(self._posts[ref] for ref in refs if ref in self._posts),
            missing=tuple(Missing(ref=ref, why=why, for_good=True) for ref in refs if ref not in self._posts),
        )

    def _find_gaps(self, found: Entries, name: str) -> Iterator[str]:
        """Signs that the export left out what a change would name."""
        entries, source = found.entries, self._source
        again = columns.ASK_FOR_PULLS if all(map(is_pull_request, entries)) else columns.ASK_FOR_ISSUES
        names = {cell.name for cells in entries[0].cells.values() for cell in cells}
        states = {str(cell.value).strip().lower() for entry in entries for cell in entry.cells.get("state", ())}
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


def _names(name: str, refs: Sequence[Ref]) -> tuple[str, ...]:
    """A fork, a moved repository or a bare clone keeps the last part of its name."""
    repos = {ref.repo for ref in refs if ref.repo.rpartition("/")[2] == name.rpartition("/")[2]}
    return (name, *repos) if len(repos) == 1 and name not in repos else (name,)
