"""`freshbench export`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def command(
    kind: Annotated[str, typer.Option("--format", metavar="hf|swebench|harbor", help="The tool to write for.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    slice_name: options.Slice = None,
    release: options.Release = None,
    registry: Annotated[
        str | None, typer.Option(metavar="REGISTRY/NAME", help="Name the images by digest there.")
    ] = None,
    bundle: options.Bundle = None,
    push: Annotated[str | None, typer.Option(metavar="OWNER/NAME", help="Push an hf export to the Hub.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Make the dataset on the Hub public.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench export --format swebench --out swebench --slice 1a2b3c4d"""
    from freshbench.cli.output import emit, say
    from freshbench.cli.progress import shown
    from freshbench.model.errors import InputError
    from freshbench.pipeline.release import export as exporting
    from freshbench.pipeline.release.fetch_snapshots import Places
    from freshbench.pipeline.release.select import select
    from freshbench.release.exports import EXPORTERS, hf
    from freshbench.store import Workspace

    aliases = {"huggingface": "hf", "swe-bench": "swebench"}
    kind = options.one_of(aliases.get(kind.lower(), kind), "--format", *EXPORTERS)
    if push is not None and kind != "hf":
        raise InputError("Only an hf export can be pushed.", "Snapshots go to a registry with `freshbench push`.")
    with shown() as progress:
        selection = select(Workspace(workspace), slice_name, release, progress)
    is_whole = selection.edition.path and len(selection.tasks) == len(selection.edition.tasks)
    tag = selection.edition.manifest.version + ("" if is_whole else f"-{selection.digest[:12]}")

    def first(folder: Path) -> None:
        if push is not None:
            hf.push(folder, push, tag, public=public)

    with shown() as progress:
        done = exporting.export(workspace, selection, kind, out, Places(bundle, registry), progress, first)
    if json:
        emit({**done.model_dump(), "tag": push and tag})
        return
    pushed = f" Pushed to {push} as {tag}. The dataset is {'public' if public else 'private'}." if push else ""
    say(f"Wrote {out} (tasks: {done.tasks}, digest: {done.digest[:16]}).{pushed}")
    if done.images and not any("@" in image for image in done.images.values()):
        say("Its images are only in this Docker engine. If `freshbench clean` removes them, export again.")
    say("\n  - ".join(["What this harness does not keep:", *done.not_kept]))
