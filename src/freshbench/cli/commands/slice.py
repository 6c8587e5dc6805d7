"""`freshbench slice`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def command(
    after: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last period that the model may have seen.")
    ] = None,
    model: Annotated[list[str] | None, options.many("NAME", "Take the cutoff that its maker states.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The last period to include.")] = None,
    margin_days: options.MarginDays = None,
    gate_on: options.GateOn = None,
    sets: Annotated[list[str] | None, typer.Option("--set", metavar="anchor|frontier", help="Only this set.")] = None,
    repo: Annotated[list[str] | None, options.many("NAME", "Only this repository.")] = None,
    category: Annotated[list[str] | None, options.many("NAME", "Such as bug_fix or feature.")] = None,
    difficulty: Annotated[
        list[str] | None, options.many("easy|medium|hard", "By the size of the reference fix.")
    ] = None,
    release: options.Release = None,
    models: options.Models = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: under slices/ in the workspace.")] = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    purpose: Annotated[
        str | None,
        typer.Option(
            metavar="regression|frontier|gate",
            help="Tasks that are mostly passed, that separate the best systems, or that lie near --threshold.",
        ),
    ] = None,
    threshold: Annotated[float | None, typer.Option(metavar="SHARE", help="A gate's pass rate. Default: 0.5.")] = None,
    results: options.Results = None,
    system: options.Systems = None,
) -> None:
    """Example: freshbench slice --model gpt-4.1 --set frontier"""
    from freshbench.cli.output import emit, say
    from freshbench.pipeline.release.slice import described, filters_of, make_slice

    def split(values: list[str] | None) -> list[str]:
        return [part for value in values or () for part in value.split(",")]

    lists = {"sets": sets, "repos": repo, "categories": category, "difficulties": difficulty}
    gate = {
        "margin_days": margin_days or 0,
        "gate_on": options.one_of(gate_on or "anything", "--gate-on", "anything", "solution"),
    }
    aim = _purpose(purpose, threshold, system or [], results or [])
    filters = filters_of(
        after, model or [], models, until, **gate, **aim, **{key: split(value) for key, value in lists.items()}
    )
    made, path = make_slice(workspace, release, filters, out, results or ())
    if json:
        emit({**made.model_dump(), "path": path.absolute()})
    else:
        say("\n".join(described(made)))
        say(f"Saved as {path}. Next: freshbench grade PREDICTIONS --slice {out or made.digest[:16]}")


def _purpose(given: str | None, threshold: float | None, systems: list[str], results: list[Path]) -> dict[str, object]:
    purpose = None if given is None else options.one_of(given, "--purpose", "regression", "frontier", "gate")
    if threshold is not None and not (purpose == "gate" and 0 <= threshold <= 1):
        raise typer.BadParameter("It is a share from 0 to 1, for --purpose gate.", param_hint="--threshold")
    if (systems or results) and not purpose:
        raise typer.BadParameter("--results and --system need one.", param_hint="--purpose")
    return {"purpose": purpose, "systems": systems, **({} if threshold is None else {"threshold": threshold})}
