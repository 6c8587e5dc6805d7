"""The command that reports on results."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def command(
    results: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or folders of results, or one release. Default: the workspace's runs."),
    ] = None,
    html: options.Html = None,
    whole: Annotated[bool, typer.Option("--all", help="Also print every pair, breakdown and task.")] = False,
    system: options.Systems = None,
    slice_name: options.Slice = None,
    release: options.Release = None,
    tasks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="All the tasks, with any repo, date, category and statement.")
    ] = None,
    cutoff: Annotated[list[str] | None, options.many("[SYSTEM=]DATE", "The last period that it may have seen.")] = None,
    models: options.Models = None,
    tokenizer: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A tokenizer.json. Without one, tokens are estimated.")
    ] = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench report a.jsonl b.csv --html report.html"""
    from freshbench.cli.output import emit, say
    from freshbench.cli.report.text import lines_of
    from freshbench.evaluate.report import report_of
    from freshbench.evaluate.tokens import Counter
    from freshbench.pipeline.evaluate.report import Scope, set_cutoffs, table_of
    from freshbench.pipeline.release.select import names_release
    from freshbench.store import Workspace

    store, paths = Workspace(workspace), results or []
    if named := next((path for path in paths if names_release(store, path)), None):
        _release_page(named, len(paths), workspace, html, json=json)
        return
    counter = Counter(tokenizer)
    table = table_of(store, paths, Scope(slice_name, release, tasks, system or ()))
    set_cutoffs(table, cutoff or (), models)
    made = report_of(table, counter)
    if html:
        from freshbench.cli.report.pages import write_report

        write_report(made, html)
    if json:
        emit(made)
    else:
        say("\n".join(lines_of(made, whole=whole)))
        if html:
            say(f"Wrote {html}")


def _release_page(name: Path, count: int, workspace: Path, html: Path | None, *, json: bool) -> None:
    from freshbench.cli.output import emit, say
    from freshbench.cli.report.pages import write_release
    from freshbench.model.errors import InputError
    from freshbench.pipeline.release.select import find_release
    from freshbench.store import Workspace

    if count > 1 or not html:
        raise InputError(
            f"{name} is a release, and holds no results.",
            "For its page, give it alone with --html FILE. To report results on it, name it with --release.",
        )
    edition = find_release(Workspace(workspace), str(name))
    write_release(edition, html)
    if json:
        emit({**dict(edition.manifest.named), "tasks": len(edition.tasks), "page": html.absolute()})
    else:
        say(f"Wrote {html}, the page of the release {edition.manifest.version}.")
