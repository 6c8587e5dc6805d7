"""The flows that flows/prefect.yaml deploys. Each leaves a page among the artifacts of its run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from freshbench.model.errors import FreshbenchError, InputError
from freshbench.model.task import Task
from freshbench.pipeline.progress import Progress, outcome_of
from freshbench.pipeline.release.refresh import refresh
from freshbench.pipeline.release.select import find_release
from freshbench.pipeline.release.slice import described, filters_of, make_slice
from freshbench.pipeline.release.verify import Depth, verify
from freshbench.pipeline.settings import standing_settings
from freshbench.release.differences import differences
from freshbench.release.lineage import Lineage
from freshbench.release.markdown import literal, table
from freshbench.store import Workspace

MOST_ROWS = 500


class _Logged(Progress):
    def __init__(self) -> None:
        self._logger = get_run_logger()

    def say(self, message: str) -> None:
        self._logger.info("%s", message)

    def doing(self, activity: str, total: int | None = None) -> None:
        self.say(activity + f": {total} to do" * bool(total))

    def advance(self, task: Task | None = None) -> None:
        if task:
            self.say(f"{task.id}: {outcome_of(task)}")


@flow(name="freshbench-refresh")
def refresh_flow(
    workspace: str, config: str | None = None, version: str | None = None, until: str | None = None
) -> str:
    """Build what is new, check what stays, and publish. Without `config`, those that it was built with hold."""
    with _page("freshbench-refresh") as page:
        store = Workspace(Path(workspace))
        settings = standing_settings(store, Path(config) if config else None)
        done = refresh(
            settings.model_copy(update={"until": until or settings.until}), store.root, version, progress=_Logged()
        )
        release = done.release
        counts = {
            "Tasks": release.tasks,
            "Anchor": release.anchor,
            "Frontier": release.frontier,
            "Holdout": release.holdout,
            "Changes mined": done.mined,
            "Built": done.built,
            "Rechecked": done.rechecked,
            "Waiting for a holdout to be revealed": len(release.waiting),
        }
        page += [
            f"# Release {literal(release.version)}",
            f"Digest `{release.digest}`",
            table(list(counts), [list(counts.values())]),
        ]
        if done.previous:
            moved = differences(find_release(store, done.previous), find_release(store, release.version))
            for title, moves in (("Went", moved.removed), ("Came", moved.added)):
                rows = ((one.id, one.repo, ", ".join(one.sets), one.reason, one.detail) for one in moves)
                page += _section(
                    f"{title} since {done.previous}", ("Task", "Repository", "Sets", "Reason", "Detail"), rows
                )
        return release.digest


@flow(name="freshbench-slice")
def slice_flow(
    workspace: str,
    after: str | None = None,
    model: str | None = None,
    release: str | None = None,
    sets: list[str] | None = None,
    repos: list[str] | None = None,
    categories: list[str] | None = None,
    difficulties: list[str] | None = None,
    models_file: str | None = None,
) -> str:
    """Save the list of the tasks that are newer than a date, or than a model's cutoff."""
    with _page("freshbench-slice") as page:
        lists = {"sets": sets, "repos": repos, "categories": categories, "difficulties": difficulties}
        own = Path(models_file) if models_file else None
        filters = filters_of(after, [model] if model else [], own, None, **{k: v or () for k, v in lists.items()})
        made, path = make_slice(Path(workspace), release, filters)
        page += ["# Slice", *map(literal, [*described(made), f"It is saved as {path}."])]
        page += _section("Tasks", ("Task",), ((name,) for name in made.tasks))
        return made.digest


@flow(name="freshbench-reaudit")
def reaudit_flow(workspace: str, release: str | None = None, runtime: str = "auto", runs: int = 1) -> str:
    """Check every digest of a release, by default the latest, and repeat its validation and audit."""
    with _page("freshbench-reaudit") as page:
        root = Path(workspace)
        if not (
            names := [release] if release else [one.version for one in Lineage(Workspace(root).releases).manifests]
        ):
            raise InputError(f"{root} has no release.", "Publish one first.")
        found = verify(names[-1], root, depth=Depth(runtime=runtime, runs=runs), progress=_Logged())
        page += [f"# Audit of {literal(names[-1])}", f"Tasks validated again: {found.revalidated} of {found.tasks}."]
        page += _section(
            "Findings", ("Kind", "Where", "Evidence"), ((f.kind, f.location, f.evidence) for f in found.findings)
        )
        page += _section("Not checked", ("What", "Why"), ((gap.location, gap.reason) for gap in found.not_checked))
        if not found.ok:
            raise FreshbenchError(f"{names[-1]} does not pass.", "Look at the findings, and retire what is at fault.")
        return found.digest or ""


@contextmanager
def _page(key: str) -> Iterator[list[str]]:
    """A run that fails leaves its page too."""
    parts: list[str] = []
    try:
        yield parts
    except Exception as error:
        parts += ["## Failed", *map(literal, (str(error) or repr(error)).splitlines())]
        raise
    finally:
        if parts:
            create_markdown_artifact("\n\n".join(parts), key=key)


def _section(title: str, header: tuple[str, ...], rows: Iterable[Iterable[str]]) -> list[str]:
    cells = [list(map(literal, row)) for row in rows]
    more = [f"And {len(cells) - MOST_ROWS} more."] if len(cells) > MOST_ROWS else []
    return [f"## {literal(title)}", table(header, cells[:MOST_ROWS]) if cells else "None.", *more]
