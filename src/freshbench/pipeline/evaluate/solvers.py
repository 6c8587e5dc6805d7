"""From the options of `run` to a solver, and to the name of the whole system."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from freshbench.evaluate.agents import mini
from freshbench.evaluate.agents.command import CommandAgent
from freshbench.evaluate.agents.handover import Handover
from freshbench.evaluate.agents.masking import Masks
from freshbench.evaluate.agents.trial import Solver
from freshbench.model.dates import period_end, show
from freshbench.model.errors import InputError
from freshbench.model.network import NetworkPolicy
from freshbench.model.record import digest_of
from freshbench.model.results import RESULTS, Budget, Setup
from freshbench.model.snapshot import HOME, TESTBED
from freshbench.pipeline.evaluate.run_agent import folder_of
from freshbench.pipeline.release.select import Selection
from freshbench.release.cutoffs import known_models, look_up
from freshbench.release.identity import installed_grader
from freshbench.sandbox import Runtime
from freshbench.store import Workspace
from freshbench.store.places import require_outside_releases


def handover(
    env: Sequence[str],
    secrets: Sequence[str],
    secret_files: Sequence[Path],
    files: Sequence[Path],
    scratch: Path,
    answers: Sequence[Path],
) -> Handover:
    given = Handover()
    for variable in (*env, *secrets):
        given.add_variable(variable, secret=variable in secrets)
    for path in secret_files:
        given.add_secret_file(path)
    given.add_files(sorted(set(files)), scratch / "files.tar", answers)
    return given


def solver_of(
    command: str,
    model: str | None,
    budget: Budget,
    configs: Sequence[str],
    given: Handover,
    network: NetworkPolicy,
    logs: Sequence[str],
) -> Solver:
    if command.strip().lower() == mini.NAME:
        if logs:
            raise InputError(f"{mini.NAME} keeps its log outside the sandbox.", "Leave --trajectory out.")
        return Solver(mini.MiniAgent(model, budget, configs), given, network)
    if configs or budget.cost is not None or budget.steps is not None:
        raise InputError(
            f"--max-cost, --max-steps and --mini-config are for --agent {mini.NAME}.",
            "Another agent can be held only to --time-limit. Put its own limits in its command.",
        )
    paths = [posixpath.normpath(posixpath.join(TESTBED, HOME + p[1:] if p[:2] == "~/" else p)) for p in logs]
    if wide := next((path for path in paths if path.strip("/") in ("", TESTBED[1:], "job")), None):
        raise InputError(f"--trajectory names all of {wide}.", "Name the file or folder of the agent's log.")
    return Solver(CommandAgent(command, model, budget, Masks(given.secrets)), given, network, paths)


def cutoff_for(given: str | None, model: str | None, table: Path | None) -> datetime | None:
    known = look_up(model, known_models(table)) if model and given is None else None
    return period_end(given) if given is not None else period_end(known.cutoff) if known else None


def setup_of(
    solver: Solver,
    selection: Selection,
    runtime: Runtime,
    name: str | None,
    harness: str | None,
    cutoff: datetime | None,
) -> Setup:
    agent, manifest = solver.agent, selection.edition.manifest
    # The name of a model may well be among the variables that are masked on a guess.
    mask = Masks([*solver.given.secrets, *agent.secrets]).text
    inputs = digest_of(solver.given.identity, solver.logs)
    described = f"{agent.harness}, given {inputs[:8]}" if solver.given.identity else agent.harness
    fields: dict[str, Any] = {
        "system": mask(name or agent.model or harness or " ".join(agent.harness.split())[:60]),
        "model": agent.model and mask(agent.model),
        "harness": mask(harness or described),
        "budget": agent.budget,
        "network": solver.network.mode,
        "allowed": tuple(map(str, solver.network.allow)),
        "runtime": runtime.name,
        "slice": selection.digest,
    }
    return Setup(
        **fields,
        release=manifest.digest if selection.edition.path else None,
        release_version=manifest.version if selection.edition.path else None,
        graded_by=installed_grader(),
        cutoff=cutoff,
        run=digest_of(fields, agent.identity, inputs),
    )


def as_begun(workspace: Workspace, selection: Selection, setup_for: Callable[[Selection], Setup]) -> Selection:
    """The list of a stored run that began before some of its tasks were left out, so that no trial is paid for twice.

    A report leaves those tasks out of the score.
    """
    if not selection.left_out or folder_of(workspace, setup_for(selection)).exists():
        return selection
    for path in sorted(workspace.runs.glob(f"*/{RESULTS}")):
        rows = path.read_bytes()
        dropped = [proven for proven in selection.left_out if proven.id.encode() in rows]
        earlier = Selection(selection.edition, sorted([*selection.tasks, *dropped], key=lambda proven: proven.id))
        if folder_of(workspace, setup_for(earlier)) == path.parent:
            return earlier
    return selection


def with_earlier_cutoff(setup: Setup, workspace: Workspace) -> Setup:
    """For a call without --cutoff. The cutoff is no part of a run's digest, so resuming must not forget it."""
    path = folder_of(workspace, setup) / RESULTS
    if not path.exists():
        return setup
    # A damaged file is about to be written anew.
    with path.open("rb") as file, suppress(ValidationError):
        stated = Setup.model_validate_json(file.readline()).cutoff
        return setup.model_copy(update={"cutoff": max(filter(None, [stated, setup.cutoff]), default=None)})
    return setup


def cautions(setup: Setup, selection: Selection) -> Iterator[str]:
    yield f"Runtime: {setup.runtime}"
    if setup.network == "open":
        yield "The network is open, so every success is counted apart as retrieval-assisted."
    dates = [selection.edition.dated(proven).change.first_public_at for proven in selection.tasks]
    if setup.cutoff and (older := sum(date < setup.cutoff for date in dates)):
        yield (
            f"Tasks that were public before the model's cutoff, {show(setup.cutoff)}: {older} of {len(dates)}. "
            "`report` leaves them out when it compares this system with another."
        )
    if setup.model and not setup.cutoff:
        yield f"No cutoff is known for {setup.model}. Give --cutoff, so that `report` can tell which tasks are fresh."


def require_free(out: Path, setup: Setup) -> None:
    """Before any money is spent. Only an earlier state of the same run is replaced."""
    require_outside_releases(out)
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise InputError(f"Cannot write {out}.", "Give --out a file in a folder that exists.")
    if out.exists():
        with out.open("rb") as file:
            if (start := file.read(2**20)) and setup.run.encode() not in start:
                raise InputError(f"{out} holds something other than this run's results.", "Give --out a new file.")
