"""`freshbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.evaluate.report.sections import text_lines
from freshbench.model.errors import InputError
from freshbench.pipeline.evaluate.report import ReportOptions, report_results
from freshbench.pipeline.release.select import find_release, names_release
from freshbench.store import Workspace


def command(
    results: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or folders of results, or one release. The default is the workspace's runs."),
    ] = None,
    html: options.Html = None,
    with_details: Annotated[bool, typer.Option("--all", help="Also print every pair, breakdown and task.")] = False,
    system: options.Systems = None,
    slice_name: options.Slice = None,
    release: options.Release = None,
    tasks: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score on the tasks in this file, which may also date and describe them."),
    ] = None,
    cutoff: Annotated[
        list[str] | None, options.many("[SYSTEM=]DATE", "The last period that a system may have seen in training.")
    ] = None,
    models: options.Models = None,
    tokenizer: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Count tokens with this tokenizer.json instead of estimating.")
    ] = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Reads the output of `run` or `grade`, reports of SWE-bench's harness, or any CSV or JSON file with the columns
    system, instance_id and resolved. Two systems are compared only on tasks that are newer than both their cutoffs.
    Given a release and --html, it writes a page about that release instead.

    Example: freshbench report a.jsonl b.csv --html report.html
    """
    paths = results or []
    if any(names_release(Workspace(workspace), path) for path in paths):
        _release_page(Workspace(workspace), paths, html, json=json)
        return
    request = ReportOptions(
        workspace=workspace,
        results=paths,
        systems=system or (),
        slice=slice_name,
        release=release,
        tasks=tasks,
        cutoffs=cutoff or (),
        models=models,
        tokenizer=tokenizer,
        html=html,
    )
    report = report_results(request)
    if json:
        emit(report)
        return
    say("\n".join(text_lines(report, with_details=with_details)))
    if html:
        say(f"Wrote {html}")


def _release_page(workspace: Workspace, paths: list[Path], html: Path | None, *, json: bool) -> None:
    name = next(path for path in paths if names_release(workspace, path))
    if len(paths) > 1 or not html:
        raise InputError(
            f"{name} is a release, and holds no results.",
            "For its page, give it alone with --html FILE. To report results on it, name it with --release.",
        )
    from freshbench.cli.release_page import write_release_page  # It imports matplotlib, which is slow.

    release = find_release(workspace, str(name))
    write_release_page(release, html)
    if json:
        emit({**dict(release.manifest.named), "tasks": len(release.tasks), "page": html.absolute()})
    else:
        say(f"Wrote {html}, the page of the release {release.manifest.version}.")
