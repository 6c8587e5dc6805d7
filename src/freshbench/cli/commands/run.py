"""The command that runs an agent."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options
from freshbench.cli.network import Allow, Network

if TYPE_CHECKING:
    from freshbench.model.results import Result

Texts = list[str] | None


def command(
    agent: Annotated[str, typer.Option(metavar="COMMAND", help="A shell command for the sandbox, or mini-swe-agent.")],
    slice_name: options.Slice = None,
    release: options.Release = None,
    trials: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Runs on each task.")] = 1,
    time_limit: Annotated[
        str, typer.Option("--time-limit", "--timeout", metavar="TIME", help="For one trial: 90, 90s, 30m or 2h.")
    ] = "30m",
    network: Network = "none",
    allow: Allow = None,
    file: Annotated[list[Path] | None, options.many("PATH", "Copy a file or folder to /job/files.")] = None,
    env: Annotated[Texts, options.many("NAME[=VALUE]", "Pass a variable.")] = None,
    secret: Annotated[Texts, options.many("NAME", "Pass a variable, and mask it in all that is kept.")] = None,
    secret_file: Annotated[list[Path] | None, options.many("FILE", "Copy a file of keys, and mask them.")] = None,
    trajectory: Annotated[Texts, options.many("PATH", "Where in the sandbox the agent writes its log.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The system's name in reports.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model that the agent uses.")] = None,
    harness: Annotated[str | None, typer.Option(metavar="NAME", help="Its name and version. Default: COMMAND.")] = None,
    cutoff: options.Cutoff = None,
    models: options.Models = None,
    max_cost: Annotated[float | None, typer.Option(min=0, max=1e6, metavar="USD", help="For mini-swe-agent.")] = None,
    max_steps: Annotated[int | None, typer.Option(min=0, metavar="N", help="For mini-swe-agent.")] = None,
    mini_config: Annotated[Texts, options.many("FILE|KEY=VALUE", "Settings of mini-swe-agent.")] = None,
    retry_crashed: Annotated[
        bool, typer.Option("--retry-crashed", help="Repeat the trials in which the agent failed and changed nothing.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the results there.")] = None,
    bundle: options.Bundle = None,
    registry: options.Registry = None,
    repo: options.Clones = None,
    runtime: options.Runtime = None,
    jobs: options.Jobs = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench run --agent solve.sh --file solve.sh --slice 1a2b3c4d --trials 3"""
    import tempfile

    from freshbench.cli.output import emit, say
    from freshbench.cli.progress import shown
    from freshbench.model.network import NetworkPolicy
    from freshbench.model.results import RESULTS, Budget
    from freshbench.pipeline.evaluate import solvers
    from freshbench.pipeline.evaluate.run_agent import Trials, as_lines
    from freshbench.pipeline.release.fetch_snapshots import Places
    from freshbench.pipeline.release.select import select
    from freshbench.pipeline.sandboxes import default_jobs, runtime_of
    from freshbench.store import Workspace
    from freshbench.store.files import write_file

    policy = NetworkPolicy.parse(network, allow or ())
    budget = Budget(seconds=_seconds(time_limit), cost=max_cost, steps=max_steps)
    if release is None and slice_name is None and bundle:
        release = str(bundle)
    with tempfile.TemporaryDirectory() as scratch, shown() as progress:
        selection = select(Workspace(workspace), slice_name, release, progress)
        answers = [workspace, *filter(None, [selection.edition.path, bundle])]
        given = solvers.handover(env or (), secret or (), secret_file or (), file or (), Path(scratch), answers)
        solver = solvers.solver_of(agent, model, budget, mini_config or (), given, policy, trajectory or ())
        store = Workspace.create(workspace)
        sandbox = runtime_of(store, options.runtime_name(runtime))
        sandbox.check_policy(policy)
        end = solvers.cutoff_for(cutoff, solver.agent.model, models)
        setup_for = partial(solvers.setup_of, solver, runtime=sandbox, name=name, harness=harness, cutoff=end)
        selection = solvers.as_begun(store, selection, setup_for)
        setup = setup_for(selection)
        if cutoff is None:
            setup = solvers.with_earlier_cutoff(setup, store)
        if out:
            solvers.require_free(out, setup)
        for line in solvers.cautions(setup, selection):
            progress.say(line)
        work = Trials(store, selection, solver, setup, trials)
        places = Places(bundle, registry, repo or ())
        results = work.run(places, sandbox, jobs or default_jobs(), progress, retry=retry_crashed)
    if out:
        write_file(out, as_lines(results))
    if json:
        emit(results)
    else:
        say("\n".join(_summary(results, work.folder, work.ran)))
        say(f"Next: freshbench report {out or work.folder / RESULTS}")
    raise typer.Exit(3 if any(one.status in ("error", "not_run") for one in results) else 0)


def _seconds(text: str) -> int:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(s|sec|m|min|h|)", text.strip().lower(), re.ASCII)
    seconds = round(float(found[1]) * {"m": 60, "h": 3600}.get(found[2][:1], 1)) if found else 0
    if not 1 <= seconds <= 86_400:
        raise typer.BadParameter(f"{text!r} is not a time from 1s to 24h.", param_hint="--time-limit")
    return seconds


def _summary(results: Sequence["Result"], folder: Path, ran: int) -> Iterator[str]:
    from freshbench.cli.output import columns
    from freshbench.evaluate.agents.command import HOW_TO_PASS
    from freshbench.evaluate.agents.exposure import EXPOSURE

    def remarks(one: "Result") -> str:
        kinds = dict.fromkeys(finding.kind for finding in one.findings)
        return ", ".join([*["out of time"] * one.timed_out, *["crashed"] * one.crashed, *kinds])

    yield columns((one.instance_id, f"trial {one.trial}", one.status, remarks(one)) for one in results) + "\n"
    first, counts = results[0], Counter[str](one.status for one in results)
    others = "".join(f", {counts[k]} {k}" for k in ("tampered", "patch_failed", "error", "not_run") if counts[k])
    yield f"{first.system}: {counts['resolved']} of {len(results)} trials resolved{others}. Run just now: {ran}."
    yield f"Tasks {first.slice[:16]}, grader {first.graded_by[:16]}, network {first.network}. Logs: {folder}"
    if exposed := sum(row.resolved and any(finding.kind == EXPOSURE for finding in row.findings) for row in results):
        yield f"In {exposed} of the resolved trials the agent could read the answer. They count as assisted."
    if failed := next((one for one in results if one.status == "error"), None):
        yield f"Run it again to finish. The first error: {failed.detail}"
    if crashed := [one for one in results if one.crashed]:
        log = folder / crashed[0].instance_id / str(crashed[0].trial) / "stderr.log"
        yield f"Trials in which the agent failed and changed nothing: {len(crashed)}. See {log}"
        yield f"{HOW_TO_PASS} After an outage, use --retry-crashed."
