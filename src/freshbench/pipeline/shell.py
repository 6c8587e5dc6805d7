"""`freshbench shell`: runs a shell or a command in a task's snapshot, with the limits that an agent would have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from freshbench.grade import limits_of
from freshbench.model.config import Limits
from freshbench.model.errors import InputError
from freshbench.model.network import NO_NETWORK, NetworkPolicy
from freshbench.model.task import SealedTask, ValidTask
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.pipeline.workspace_queries import find_in_release, find_sealed
from freshbench.sandbox import Job, Outcome
from freshbench.store import Workspace


@dataclass(frozen=True, kw_only=True)
class ShellOptions:
    workspace: Path
    task: str
    """A task id or a commit, or a prefix of either."""
    command: Sequence[str] = ()
    release: str | None = None
    network: NetworkPolicy = NO_NETWORK
    runtime: str = "auto"
    capture: bool = False
    """Return the command's output instead of connecting it to the terminal."""


def run_shell(options: ShellOptions, warn: Callable[[str], None]) -> Outcome | int:
    """Returns the captured outcome, or else only the exit status."""
    workspace, task = _open_task(options)
    if options.capture and not options.command:
        raise InputError("--json needs a command to run.", "Add one after `--`.")
    limits = limits_of(task.validation) if isinstance(task, ValidTask) else Limits()
    runtime = runtime_of(workspace, options.runtime)
    # A shell starts the command, so that a command that does not exist fails in the same way in both runtimes.
    command = ["/bin/sh", "-c", 'exec "$@"', "sh", *(options.command or ["bash"])]

    def warn_of_refusals(refusals: Sequence[object]) -> None:
        for refusal in refusals:
            warn(f"Refused: {refusal}")

    with workspace.sandboxes():
        if options.network.mode == "open":
            warn("The network is open, so any work done here is retrieval-assisted.")
        if options.capture:
            return runtime.run(task.snapshot.stack, Job(command, limits, network=options.network))
        return runtime.shell(task.snapshot.stack, command, limits, options.network, warn_of_refusals)


def _open_task(options: ShellOptions) -> tuple[Workspace, SealedTask]:
    """The snapshot of a released task is fetched if the workspace does not have it."""
    if options.release is None:
        workspace = Workspace.open(options.workspace)
        return workspace, find_sealed(workspace, options.task)
    from freshbench.pipeline.release.snapshots import SnapshotSources, require_published_snapshots

    workspace = Workspace.create(options.workspace)
    release, task = find_in_release(workspace, options.release, options.task)
    require_published_snapshots(workspace, release, [task], SnapshotSources(), Progress())
    return workspace, task
