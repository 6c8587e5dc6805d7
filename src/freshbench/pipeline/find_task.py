"""Finding a change by its task id or by any of its commits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from freshbench.git import GitError, Repository
from freshbench.model.dates import period_end, show
from freshbench.model.errors import InputError
from freshbench.model.record import Value
from freshbench.model.snapshot import Snapshot
from freshbench.model.task import Task
from freshbench.pipeline.progress import Progress
from freshbench.store import Workspace

if TYPE_CHECKING:
    from freshbench.model.task import ValidTask
    from freshbench.release.edition import Release

SHORTEST = 4


class NotMined(Value):
    """A commit that belongs to no change of the window."""

    repo: str
    commit: str
    status: None = None
    detail: str


def find_sealed(workspace: Workspace, name: str) -> tuple[Task, Snapshot]:
    task = find(workspace, name)
    if isinstance(task, NotMined) or task.snapshot is None:
        raise InputError(f"{name} has no snapshot.", f"`freshbench show {name}` says why.")
    return task, task.snapshot


def find_in_release(workspace: Workspace, release: str, name: str) -> tuple["Release", "ValidTask"]:
    from freshbench.pipeline.release.select import find_release

    edition = find_release(workspace, release)
    found = released_id(list(edition.tasks), name, "that release")
    return edition, edition.dated(edition.by_id[found])


def find_released(workspace: Workspace, release: str, name: str) -> tuple[Task, Snapshot]:
    """Its snapshot is fetched if it is not here."""
    from freshbench.pipeline.release.fetch_snapshots import Places, require_here

    edition, proven = find_in_release(workspace, release, name)
    require_here(workspace, edition, [proven], Places(), Progress())
    return proven, proven.snapshot


def released_id(tasks: Sequence[Task], name: str, where: str) -> str:
    start = name.strip().lower()
    found = [task.id for task in tasks if any(key.startswith(start) for key in (task.id, *task.change.commits))]
    if len(start) < SHORTEST or not found:
        raise InputError(
            f"No task of {where} is called {name!r}.",
            "Give its id or its commit, as `freshbench list --release` shows them.",
        )
    if len(found) > 1:
        raise InputError(f"{name!r} fits {len(found)} tasks.", "Give more of it.")
    return found[0]


def find(workspace: Workspace, name: str) -> Task | NotMined:
    start = name.strip().lower()
    rows = [
        row
        for row in (workspace.rows() if len(start) >= SHORTEST else ())
        if any(key.startswith(start) for key in (row.id, *row.commits))
    ]
    if len(rows) > 1:
        some = ", ".join(row.id for row in rows[:5])
        raise InputError(f"{name!r} fits {len(rows)} changes, such as {some}.", "Give more of it.")
    if rows:
        return workspace.task(rows[0].id)
    for build in workspace.builds():
        repo = Repository(workspace.mirror(build))
        if (commit := repo.commit(name.strip())) is None:
            continue
        if not commit.startswith(start):  # A tag or a branch.
            return find(workspace, commit)
        date = period_end(repo.text("log", "-1", "--format=%cI", commit))
        try:
            repo.run("merge-base", "--is-ancestor", commit, build.tip)
        except GitError:
            detail = "It is not on the branch that was mined. If it was squashed or rebased, look up that commit."
        else:
            detail = f"It was committed at {show(date)}, and the last build's window runs {build.window}."
            if date in build.window:
                detail += " It landed outside that window, or the build was narrowed with --commit."
        return NotMined(repo=build.repo, commit=commit, detail=detail)
    raise InputError(
        f"No task or commit of this workspace is called {name!r}.",
        "`freshbench list --all` shows every change. `show` and `shell` take --release for a bundle.",
    )
