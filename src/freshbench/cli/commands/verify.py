"""`freshbench verify`."""

import re
from typing import Annotated

import typer

from freshbench.cli import options

_MOST_SHOWN = 30


def command(
    release: options.ReleaseName,
    deep: Annotated[bool, typer.Option("--deep", help="Also repeat each task's validation and audit.")] = False,
    digest: Annotated[
        str | None, typer.Option(metavar="HEX", help="The digest that it must have, or its start.")
    ] = None,
    holdout: Annotated[str | None, typer.Option(metavar="DIR", help="Its revealed holdout.")] = None,
    runs: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Test runs with the fix, and without.")] = 3,
    bundle: options.Bundle = None,
    registry: options.Registry = None,
    repo: options.Clones = None,
    runtime: options.Runtime = None,
    jobs: options.Jobs = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench verify bench-2026.1.tar --deep"""
    from freshbench.cli.output import columns, emit, say
    from freshbench.cli.progress import shown
    from freshbench.model.errors import InputError
    from freshbench.pipeline.release import verify as verifying
    from freshbench.pipeline.release.fetch_snapshots import Places

    digest = None if digest is None else digest.strip().lower().removeprefix("sha256:")
    if digest is not None and not re.fullmatch("[0-9a-f]{12,64}", digest):
        raise InputError(f"{digest!r} is not a digest.", "Give 12 to 64 hexadecimal digits.")
    depth = verifying.Depth(options.runtime_name(runtime), runs, jobs, Places(bundle, registry, repo or ()))
    with shown() as progress:
        found = verifying.verify(
            release,
            workspace,
            digest=digest,
            revealed=holdout,
            bundle=bundle,
            repos=repo or (),
            depth=depth if deep else None,
            progress=progress,
        )
    if json:
        emit(found)
    else:
        rows = [(one.kind, one.location, one.evidence[:300]) for one in found.findings]
        rows += [("not checked", one.location, one.reason[:300]) for one in found.not_checked]
        more = f"\nAnd {len(rows) - _MOST_SHOWN} more, which --json lists." * (len(rows) > _MOST_SHOWN)
        if rows:
            say(columns(rows[:_MOST_SHOWN]) + more)
        if found.ok:
            say(f"{found.version} is intact (tasks: {found.tasks}, digest: {found.digest}).")
        else:
            say("The release FAILS verification." if found.findings else "The verification came to no result.")
        if deep and found.version:
            say(
                f"Validated again: {found.revalidated} of {found.tasks}."
                + f" Rebuilt from the locks: {found.rebuilt}." * bool(found.rebuilt)
            )
        if found.revealed:
            say(f"The revealed tasks are the {found.revealed} that it promised.")
    raise typer.Exit(0 if found.ok else 1 if found.findings else 3)
