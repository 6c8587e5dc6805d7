"""Which new tasks a release keeps back: its holdout, and the tasks that would show a private one."""

from collections.abc import Sequence
from functools import cached_property

from freshbench.model.errors import InputError
from freshbench.model.record import Value
from freshbench.model.task import Task
from freshbench.release import holdout
from freshbench.release.disclosure import Disclosure
from freshbench.release.lineage import Lineage


class Waiting(Value):
    """An accepted task that joins a release once these holdouts are revealed."""

    id: str
    repo: str
    holdouts: tuple[str, ...]


class Withholding:
    def __init__(self, current: Sequence[Task], offered: Sequence[Task], lineage: Lineage | None) -> None:
        self._current, self._offered, self._lineage = current, offered, lineage
        unrevealed = lineage.unrevealed if lineage else []
        self._private = {edition.manifest.version: list(edition.tasks) for edition in unrevealed}

    def require_private(self) -> None:
        """A holdout that a published task shows is no secret, and a new release must not vouch for it."""
        for version, tasks in self._private.items():
            for task in tasks:
                if showing := sorted(self._disclosure.of(task).proven & self._published.keys()):
                    raise InputError(
                        f"The holdout of {version} is not private: "
                        f"the published task {showing[0]} shows the fix or the tests of {task.id}.",
                        f"Run `freshbench reveal {version} --out DIR`, and publish again. "
                        "Treat scores on that holdout as scores on public tasks.",
                    )

    def waiting(self, version: str = "", held: Sequence[Task] = ()) -> list[Waiting]:
        """For the earlier holdouts, and for `held`, which is that of `version`."""
        blocked = {
            name: set[str]().union(*(self._disclosure.suspects(task) for task in tasks))
            for name, tasks in {**self._private, version: held}.items()
        }
        blocked[version] -= {task.id for task in held}
        found = [
            Waiting(id=task.id, repo=task.repo, holdouts=tuple(name for name in blocked if task.id in blocked[name]))
            for task in self._offered
        ]
        return sorted((task for task in found if task.holdouts), key=lambda task: task.id)

    def pick(self, entering: Sequence[Task], planned: set[str], share: float, secret: str, version: str) -> list[Task]:
        """The holdout among `entering`. `planned` has the ids that the release would hold without one."""
        public = planned | self._published.keys()
        return holdout.pick(entering, share, secret, version, lambda task: self._disclosure.suspects(task) & public)

    @cached_property
    def _published(self) -> dict[str, Task]:
        if self._lineage is None or self._lineage.latest is None:
            return {}
        revealed = [edition for edition, is_revealed in self._lineage.private if is_revealed]
        tasks = [proven for edition in (*self._lineage.editions(), *revealed) for proven in edition.tasks]
        # The release that had a retired task may have been moved away.
        retired = {retirement.fix_commit for retirement in self._lineage.latest.manifest.retired}
        tasks += [task for task in self._current if task.change.fix_commit in retired]
        return {task.id: task for task in tasks}

    @cached_property
    def _disclosure(self) -> Disclosure:
        tasks = self._published | {task.id: task for task in self._offered}
        return Disclosure(tasks.values(), self._lineage.mirrors() if self._lineage else ())
