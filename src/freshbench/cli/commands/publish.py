"""`freshbench publish`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options

if TYPE_CHECKING:
    from freshbench.model.config import Config, ReleaseSettings
    from freshbench.release.publishing import PublishResult

Push = Annotated[str | None, typer.Option(metavar="REGISTRY/NAME", help="Push the snapshots there first.")]

AnchorSize = Annotated[int | None, typer.Option(metavar="N", help="Tasks to draw, where an anchor is drawn.")]

Months = Annotated[int | None, typer.Option(metavar="N", help="The length of the frontier's window.")]

Cap = Annotated[int | None, typer.Option(metavar="N", help="The most frontier tasks of one repository.")]

Holdout = Annotated[float | None, typer.Option(metavar="SHARE", help="Keep this share of the new tasks private.")]


def command(
    version: Annotated[str, typer.Argument(help="A name such as 2026.1.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    anchor_size: AnchorSize = None,
    new_anchor: Annotated[
        bool, typer.Option("--new-anchor", help="Draw the anchor anew. Old scores lose their link.")
    ] = False,
    frontier_months: Months = None,
    frontier_cap: Cap = None,
    holdout: Holdout = None,
    push: Push = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it with its snapshots as one file.")
    ] = None,
    config: options.ConfigFile = None,
    html: options.Html = None,
) -> None:
    """Example: freshbench publish 2026.1 --push registry.example.com/team/bench"""
    import freshbench
    from freshbench.cli.output import emit, say
    from freshbench.cli.progress import shown
    from freshbench.cli.settings import settings_for_release
    from freshbench.model.errors import FreshbenchError, InfrastructureError
    from freshbench.pipeline.release import push as shipping
    from freshbench.pipeline.release.select import find_release
    from freshbench.store import Workspace

    settings = _with_flags(
        settings_for_release(config, workspace), anchor_size, frontier_months, frontier_cap, holdout, push, None
    )
    if bundle:
        shipping.check_bundle_path(bundle)
    with shown() as progress:
        release = freshbench.publish(version, workspace, settings=settings, new_anchor=new_anchor, progress=progress)
        if bundle:
            store = Workspace.open(workspace)
            try:
                with store.sandboxes():
                    shipping.bundle(store, find_release(store, version), bundle, progress)
            except (FreshbenchError, OSError) as error:
                cause = f"{version} is published, but its bundle was not written. {error}"
                raise InfrastructureError(cause, f"Then run `freshbench bundle {version} FILE`.") from None
    if html:
        from freshbench.cli.report.pages import write_release

        write_release(find_release(Workspace(workspace), version), html)
    if json:
        emit(release)
    else:
        say(published(release))


def _with_flags(config: "Config", *flags: object) -> "ReleaseSettings":
    from freshbench.model.config import ReleaseSettings
    from freshbench.store.config_file import checked

    given = {key: value for key, value in zip(ReleaseSettings.model_fields, flags, strict=True) if value is not None}
    return checked({"release": {**dict(config.release), **given}}, "The options").release


def partly_read(workspace: Path) -> list[str]:
    from freshbench.store import Workspace

    return [build.repo for build in Workspace.open(workspace).builds() if build.partial]


def published(release: "PublishResult") -> str:
    verb = "Published" if release.created else "Already published:"
    lines = [
        f"{verb} {release.version} at {release.path} (tasks: {release.tasks}, digest: {release.digest[:16]})",
        f"Anchor: {release.anchor}. Frontier: {release.frontier}."
        + (f" Private: {release.holdout}." if release.holdout else ""),
        *_about_holdouts(release),
    ]
    if release.anchor_drawn_in not in (None, release.version):
        lines.append(f"The anchor is that of {release.anchor_drawn_in}; only `publish --new-anchor` draws another.")
    if release.registry:
        lines.append(f"Its snapshots are at {release.registry}.")
    if left := sum(one.sets == ("frontier",) and one.reason == "aged_out" for one in release.retired):
        lines.append(f"Aged out of the frontier: {left}.")
    for one in release.retired:
        if one.sets != ("frontier",) or one.reason != "aged_out":
            lines.append(f"Retired from the {' and the '.join(one.sets)} as {one.reason}: {one.id}. {one.detail}")
    if release.left_out:
        lines.append(
            f"Accepted, but beyond the frontier's window or cap: {len(release.left_out)}. The manifest lists them."
        )
    return "\n".join(lines)


def _about_holdouts(release: "PublishResult") -> Iterator[str]:
    if release.holdout_share and not release.holdout:
        yield (
            "This release has no holdout. A holdout needs two or more new tasks that are not waiting, "
            "and one of them must be newer than every public task of its repository."
        )
    for version in dict.fromkeys(name for task in release.waiting for name in task.holdouts):
        repos = Counter(task.repo for task in release.waiting if version in task.holdouts)
        counts = ", ".join(f"{count} of {repo}" for repo, count in sorted(repos.items()))
        yield (
            f"Waiting, because their snapshots or rows would show the holdout of {version}: {counts}. "
            f"They join the first release after `freshbench reveal {version} --out DIR`."
        )
    if release.holdout:
        yield (
            "Later tasks of the same repositories will show this holdout, and so will wait for it. "
            f"Run `freshbench reveal {release.version} --out DIR` before the release that should take them."
        )
