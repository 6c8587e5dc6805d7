"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

WORKSPACE = Path(".freshbench")
CONFIG = Path("freshbench.toml")


def _page(path: Path | None) -> Path | None:
    if path:
        from freshbench.store.places import require_free_page

        require_free_page(path)
    return path


Workspace = Annotated[
    Path, typer.Option(envvar="FRESHBENCH_WORKSPACE", metavar="DIR", help="The folder that holds the state.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", callback=_page, help="Also write it as one page.")]
Runtime = Annotated[str | None, typer.Option(metavar="auto|docker|local", help="Where code runs. auto prefers Docker.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Sandboxes at a time. Default: one a core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the slow parts on this Dask cluster.")]
Via = Annotated[
    str | None, typer.Option(metavar="REGISTRY/NAME", help="Move its layers through this private repository.")
]
Cutoff = Annotated[
    str | None,
    typer.Option(metavar="DATE", help="The last period that a model may have seen: 2025-12-31, 2025-12, 2025-Q4."),
]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="The last period to mine.")]
Corpus = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="JSON Lines, Parquet, a folder, REPO@DATE or hf:OWNER/NAME. Repeatable."),
]
Column = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Search only this column of a corpus's rows. Repeatable.")
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The settings. Default: ./freshbench.toml.")
]
MarginDays = Annotated[
    int | None, typer.Option(min=0, max=3650, metavar="N", help="Keep this many days clear of the cutoff.")
]
GateOn = Annotated[str | None, typer.Option(metavar="anything|solution", help="What must be newer than the cutoff.")]
_RELEASE = "A version in the workspace, a release's folder, or a bundle."
ReleaseName = Annotated[str, typer.Argument(metavar="RELEASE", help=_RELEASE)]
Release = Annotated[str | None, typer.Option("--release", metavar="RELEASE", help=_RELEASE)]
Slice = Annotated[str | None, typer.Option("--slice", metavar="SLICE", help="A slice's file, or its digest's start.")]
Bundle = Annotated[Path | None, typer.Option(metavar="FILE", help="Take the snapshots from this bundle.")]
Registry = Annotated[str | None, typer.Option(metavar="REGISTRY/NAME", help="Pull the snapshots from there.")]
Clones = Annotated[
    list[str] | None, typer.Option("--repo", metavar="REPO", help="Rebuild missing snapshots from it. Repeatable.")
]
Models = Annotated[Path | None, typer.Option(metavar="FILE", help="More cutoffs. Default: ./freshbench-models.toml.")]
Results = Annotated[
    list[Path] | None, typer.Option(metavar="PATH", help="Results to calibrate on. Default: the workspace's runs.")
]
Systems = Annotated[
    list[str] | None, typer.Option("--system", metavar="NAME", help="Only this system's results. Repeatable.")
]
TaskName = Annotated[str, typer.Argument(metavar="TASK_OR_COMMIT", help="A task id or a commit, or its start.")]


def many(metavar: str, what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=f"{what} Repeatable.")
    return option


def runtime_name(given: str | None) -> str:
    return one_of(given or "auto", "--runtime", "auto", "docker", "local")


def one_of(given: str, flag: str, *names: str) -> str:
    if (name := given.strip().lower()) not in names:
        raise typer.BadParameter(f"{given!r} is not {', '.join(names[:-1])} or {names[-1]}.", param_hint=flag)
    return name
