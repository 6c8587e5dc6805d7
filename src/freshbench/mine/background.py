"""Adds to each change what is known beyond its own commits: other dates, its issues, and what was written about it."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from freshbench.git import Repository
from freshbench.git.diffs import read_edits
from freshbench.git.history import Commit
from freshbench.mine import messages
from freshbench.mine.changes import pull_number
from freshbench.mine.dating import Elsewhere
from freshbench.mine.graph import Landing
from freshbench.mine.passages import draft, gather
from freshbench.mine.tracker.linking import Linked, Linker, Work
from freshbench.model.freshness import PublicDate
from freshbench.model.task import Task
from freshbench.model.tracker import Missing, Ref
from freshbench.statement import solutions_in, template_lines


class Background:
    def __init__(
        self,
        repo: Repository,
        tip: str,
        elsewhere: Elsewhere,
        linker: Linker,
        landed: Mapping[Landing, datetime],
        changelogs: Mapping[Landing, Mapping[str, str]],
    ) -> None:
        """`changelogs` has an entry for each landing that has a candidate."""
        self._repo, self._elsewhere = repo, elsewhere
        self._template = template_lines(repo, tip)
        self._works = {landing: self._work(landing, at, changelogs.get(landing, {})) for landing, at in landed.items()}
        self._linked = dict(zip(self._works, linker.link(list(self._works.values())), strict=True))
        described = (commit for landing in changelogs for commit in self._commits(landing))
        self._edits = read_edits(repo, (commit.span for commit in described if not commit.is_merge))

    def dated(self, task: Task, landing: Landing) -> Task:
        linked, number = self._linked[landing], self._works[landing].number
        if linked.pull_request:
            number = linked.pull_request.ref.key.removeprefix("!")
        change = task.change.seen([*self._elsewhere.sightings(landing, number), *linked.sightings])
        if task.candidate and linked.issues:
            change = change.seen(solutions_in(linked.issues, self._repo, change, task.candidate))
        tracking = linked.tracking.model_copy(update={"unread": tuple(self._unread(linked))})
        change = change.seen_earlier(self._own_number(landing)).model_copy(update={"pull_number": number})
        return task.updated(change=change, tracking=tracking).bounded_by_issue_numbers()

    def _own_number(self, landing: Landing) -> Iterator[PublicDate]:
        """A squash is dated when it lands, so only its number shows that the pull request was open long before."""
        number = self._works[landing].number
        is_read = any(link.ref == Ref(key=number or "") for link in self._linked[landing].tracking.links)
        if number is None or is_read:
            return
        is_pull = messages.lands_pull_request(landing.last) or self._elsewhere.pull_number(landing, number) == number
        opened_by = self._elsewhere.opened_by(number)
        if is_pull and opened_by:
            yield PublicDate.by_number(f"pull request #{number}", opened_by, solution=True)

    def described(self, task: Task, landing: Landing) -> Task:
        assert task.candidate
        linked = self._linked[landing]
        passages = gather(
            task.change,
            task.candidate,
            issues=linked.issues,
            pull_request=linked.pull_request,
            commits=[(one, [edit.path for edit in self._edits.get(one.span, ())]) for one in self._commits(landing)],
            changelog=self._works[landing].changelog,
            template=self._template,
        )
        return task.updated(passages=passages, candidate=draft(task.candidate, passages))

    def _work(self, landing: Landing, landed_at: datetime, changelog: Mapping[str, str]) -> Work:
        named = pull_number(landing)
        number = self._elsewhere.pull_number(landing, named) or named
        return Work(landing.commits, self._elsewhere.branch(landing, number), changelog, number, landed_at)

    def _commits(self, landing: Landing) -> Sequence[Commit]:
        """A merge's title comes first. A rebased series is a copy of its branch, which so adds nothing."""
        *earlier, last = landing.commits
        if last.is_merge:
            return [last, *earlier]
        return landing.commits if earlier else [last, *self._works[landing].branch]

    def _unread(self, linked: Linked) -> Iterator[Missing]:
        for missing in linked.tracking.unread:
            ours = not missing.ref.repo and missing.ref.key.isdigit()
            bound = self._elsewhere.opened_by(missing.ref.key) if ours else None
            yield missing.model_copy(update={"opened_by": bound}) if bound else missing
