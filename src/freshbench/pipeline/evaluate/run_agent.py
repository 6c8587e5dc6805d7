"""`freshbench run`: builds the agent from its options, names the run, and starts or resumes its trials."""

import posixpath
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from freshbench.evaluate.agents.inputs import AgentInputs
from freshbench.evaluate.agents.mini_swe_agent import MINI_SWE_AGENT, MiniSweAgent
from freshbench.evaluate.agents.secret_masks import SecretMasks
from freshbench.evaluate.agents.session import CommandAgent
from freshbench.evaluate.agents.trial import ConfiguredAgent
from freshbench.model.dates import period_end, show
from freshbench.model.errors import InputError
from freshbench.model.network import NO_NETWORK, NetworkPolicy
from freshbench.model.record import digest_of
from freshbench.model.results import RESULTS, RunSetup, TrialBudget, TrialResult
from freshbench.model.snapshot import HOME, TESTBED
from freshbench.pipeline.evaluate.task_lists import TaskOptions
from freshbench.pipeline.evaluate.trials import TrialRunner, run_folder, write_results
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.select import Selection
from freshbench.pipeline.sandboxes import default_jobs, runtime_of
from freshbench.release.manifest import installed_grader
from freshbench.release.model_cutoffs import known_models, look_up
from freshbench.sandbox import Runtime
from freshbench.store import Workspace
from freshbench.store.places import require_outside_releases


@dataclass(frozen=True, kw_only=True)
class RunOptions(TaskOptions):
    """The options of `freshbench run`, whose help describes them."""

    agent: str
    budget: TrialBudget
    trials: int = 1
    network: NetworkPolicy = NO_NETWORK
    files: Sequence[Path] = ()
    env: Sequence[str] = ()
    secrets: Sequence[str] = ()
    secret_files: Sequence[Path] = ()
    trajectories: Sequence[str] = ()
    name: str | None = None
    model: str | None = None
    harness: str | None = None
    cutoff: str | None = None
    models: Path | None = None
    mini_config: Sequence[str] = ()
    retry_crashed: bool = False
    out: Path | None = None


class AgentRun(NamedTuple):
    results: list[TrialResult]
    folder: Path
    new_trials: int
    """The number of trials that this call ran. The others were already stored."""


def run_agent(options: RunOptions, progress: Progress) -> AgentRun:
    """Each finished step is stored, so a second call with the same options resumes the run."""
    with tempfile.TemporaryDirectory() as scratch:
        selection = options.select(progress)
        hold_answers = [options.workspace, selection.release.path, options.snapshots.bundle]
        inputs = _agent_inputs(options, Path(scratch), [path for path in hold_answers if path])
        agent = configure_agent(options, inputs)
        workspace = Workspace.create(options.workspace)
        runtime = runtime_of(workspace, options.runtime)
        runtime.check_policy(options.network)

        setup_for = partial(_run_setup, options, agent, runtime, _cutoff(options, agent.agent.model))
        selection = _selection_of_stored_run(workspace, selection, setup_for)
        setup = setup_for(selection)
        if options.cutoff is None:
            setup = _with_stored_cutoff(setup, workspace)
        if options.out:
            _require_writable(options.out, setup)
        progress.say(f"Runtime: {setup.runtime}")
        for warning in _warnings(setup, selection):
            progress.say(warning)

        runner = TrialRunner(workspace, selection, agent, setup, runtime, progress)
        jobs = options.jobs or default_jobs()
        results = runner.run(options.trials, options.snapshots, jobs, retry_crashed=options.retry_crashed)
    if options.out:
        write_results(options.out, results)
    return AgentRun(results, runner.folder, runner.new_trials)


def _agent_inputs(options: RunOptions, scratch: Path, forbidden: Sequence[Path]) -> AgentInputs:
    inputs = AgentInputs()
    for variable in (*options.env, *options.secrets):
        inputs.add_variable(variable, secret=variable in options.secrets)
    for path in options.secret_files:
        inputs.add_secret_file(path)
    inputs.add_files(sorted(set(options.files)), scratch / "files.tar", forbidden)
    return inputs


def configure_agent(options: RunOptions, inputs: AgentInputs) -> ConfiguredAgent:
    budget = options.budget
    if options.agent.strip().lower() == MINI_SWE_AGENT:
        if options.trajectories:
            raise InputError(f"{MINI_SWE_AGENT} keeps its log outside the sandbox.", "Leave --trajectory out.")
        return ConfiguredAgent(MiniSweAgent(options.model, budget, options.mini_config), inputs, options.network)
    if options.mini_config or budget.cost is not None or budget.steps is not None:
        raise InputError(
            f"--max-cost, --max-steps and --mini-config are for --agent {MINI_SWE_AGENT}.",
            "Only --time-limit applies to other agents. Put any other limits in the agent's command.",
        )
    log_paths = list(map(_log_path, options.trajectories))
    agent = CommandAgent(options.agent, options.model, budget, SecretMasks(inputs.secrets))
    return ConfiguredAgent(agent, inputs, options.network, log_paths)


def _log_path(given: str) -> str:
    path = posixpath.normpath(posixpath.join(TESTBED, HOME + given[1:] if given.startswith("~/") else given))
    if path.strip("/") in ("", TESTBED[1:], "job"):
        raise InputError(f"--trajectory names all of {path}.", "Name the file or folder of the agent's log.")
    return path


def _cutoff(options: RunOptions, model: str | None) -> datetime | None:
    if options.cutoff is not None:
        return period_end(options.cutoff)
    known = look_up(model, known_models(options.models)) if model else None
    return period_end(known.cutoff) if known else None


def _run_setup(
    options: RunOptions, configured: ConfiguredAgent, runtime: Runtime, cutoff: datetime | None, selection: Selection
) -> RunSetup:
    agent, inputs = configured.agent, configured.inputs
    # `possible_secrets` are not masked here, because the model's name may well be among them.
    mask = SecretMasks([*inputs.secrets, *agent.secrets]).text
    inputs_digest = digest_of(inputs.identity, configured.log_paths)
    default_harness = f"{agent.harness}, given {inputs_digest[:8]}" if inputs.identity else agent.harness
    identifying: dict[str, Any] = {
        "system": mask(options.name or agent.model or options.harness or " ".join(agent.harness.split())[:60]),
        "model": agent.model and mask(agent.model),
        "harness": mask(options.harness or default_harness),
        "budget": agent.budget,
        "network": configured.network.mode,
        "allowed": tuple(map(str, configured.network.allow)),
        "runtime": runtime.name,
        "slice": selection.digest,
    }
    release = selection.release
    return RunSetup(
        **identifying,
        release=release.manifest.digest if release.path else None,
        release_version=release.manifest.version if release.path else None,
        graded_by=installed_grader(),
        cutoff=cutoff,
        run=digest_of(identifying, agent.identity, inputs_digest),
    )


def _selection_of_stored_run(
    workspace: Workspace, selection: Selection, setup_for: Callable[[Selection], RunSetup]
) -> Selection:
    """If a run began before some of its tasks were left out, resume it on its original list, so no trial is repeated.

    A report still leaves those tasks out of the score.
    """
    if not selection.left_out or run_folder(workspace, setup_for(selection)).exists():
        return selection
    for path in sorted(workspace.runs.glob(f"*/{RESULTS}")):
        rows = path.read_bytes()
        dropped = [task for task in selection.left_out if task.id.encode() in rows]
        original = Selection(selection.release, sorted([*selection.tasks, *dropped], key=lambda task: task.id))
        if run_folder(workspace, setup_for(original)) == path.parent:
            return original
    return selection


def _with_stored_cutoff(setup: RunSetup, workspace: Workspace) -> RunSetup:
    """The cutoff is not part of a run's digest, so a run that is resumed without --cutoff must not lose it."""
    path = run_folder(workspace, setup) / RESULTS
    if not path.exists():
        return setup
    # A damaged file is ignored, because it is about to be rewritten.
    with path.open("rb") as file, suppress(ValidationError):
        stored = RunSetup.model_validate_json(file.readline()).cutoff
        return setup.model_copy(update={"cutoff": max(filter(None, [stored, setup.cutoff]), default=None)})
    return setup


def _warnings(setup: RunSetup, selection: Selection) -> Iterator[str]:
    if setup.network == "open":
        yield "The network is open, so every success is counted separately as retrieval-assisted."
    if setup.cutoff:
        dates = [selection.release.dated(task).change.first_public_at for task in selection.tasks]
        older = sum(date < setup.cutoff for date in dates)
        if older:
            yield (
                f"Tasks that were public before the model's cutoff, {show(setup.cutoff)}: {older} of {len(dates)}. "
                "`report` leaves them out when it compares this system with another."
            )
    elif setup.model:
        yield f"No cutoff is known for {setup.model}. Give --cutoff, so that `report` can tell which tasks are fresh."


def _require_writable(out: Path, setup: RunSetup) -> None:
    """Check --out before any money is spent. Only earlier results of the same run may be overwritten."""
    require_outside_releases(out)
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise InputError(f"Cannot write {out}.", "Give --out a file in a folder that exists.")
    if out.exists():
        with out.open("rb") as file:
            start = file.read(2**20)
        if start and setup.run.encode() not in start:
            raise InputError(f"{out} holds something other than this run's results.", "Give --out a new file.")
