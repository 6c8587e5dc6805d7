"""The `reveal` command, and the part of `verify` that checks that a release leaks no task of a holdout."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from freshbench.git import Repository
from freshbench.git.mirror import locate, open_mirror
from freshbench.host.leftovers import scratch_in
from freshbench.model.audit import Finding, NotChecked
from freshbench.model.errors import InputError
from freshbench.model.record import Record
from freshbench.pipeline.release.snapshots import SnapshotSources
from freshbench.release.holdout import commitment_faults, named_in_manifest
from freshbench.release.holdout_leaks import HoldoutLeakSearch, history_from_snapshots
from freshbench.release.manifest import Release
from freshbench.release.series import ReleaseSeries
from freshbench.store import Workspace
from freshbench.store.files import write_record
from freshbench.store.places import require_outside_releases


def reveal(workspace: Workspace, version: str, out: Path) -> Release:
    """Copies the holdout of `version` to `out`. Its tasks may join the frontier from then on."""
    with workspace.writing():
        series = ReleaseSeries(workspace.releases)
        if version not in series.holdout_versions:
            raise InputError(
                f"No release {version!r} here has a holdout.",
                f"Releases with a holdout: {', '.join(series.holdout_versions) or 'none'}.",
            )
        if out.exists():
            raise InputError(f"{out} exists already.", "Give --out a new folder.")
        require_outside_releases(out)
        holdout = series.holdout(version)
        _require_earlier_revealed(series, holdout)
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        with scratch_in(out.absolute().parent) as scratch:
            shutil.copytree(series.holdouts_folder / version, Path(scratch, "copy")).rename(out)
        write_record(series.reveal_marker(version), Record())
        return holdout


def _require_earlier_revealed(series: ReleaseSeries, holdout: Release) -> None:
    """The snapshots of one holdout can contain the answers of an earlier one."""
    version = holdout.manifest.version
    search = HoldoutLeakSearch(holdout.tasks, series.mirrors())
    for earlier in series.holdout_versions[: series.holdout_versions.index(version)]:
        if not series.reveal_marker(earlier).exists() and search.suspects(*series.holdout(earlier).tasks):
            raise InputError(
                f"The holdout of {version} would leak tasks of the holdout of {earlier}, which is still private.",
                f"Run `freshbench reveal {earlier} --out DIR` first.",
            )


def check_holdouts(
    release: Release, revealed: Release | None, root: Path, sources: SnapshotSources
) -> Iterator[Finding | NotChecked]:
    """Checks the release against its own holdout, and against each earlier holdout that is still private.

    `revealed` is the release's own holdout, if the user has given it.
    """
    manifest = release.manifest
    if not manifest.holdouts:
        return
    workspaces = [Workspace(root)]
    if release.path and release.path.absolute().parent.name == "releases":
        workspaces.append(Workspace(release.path.absolute().parent.parent))
    all_series = [ReleaseSeries(workspace.releases) for workspace in workspaces]

    # Each pair is a public release and a holdout that it must not leak.
    pairs: list[tuple[Release, Release]] = []
    for version in manifest.holdouts:
        stored, series = _find_holdout(version, release, all_series)
        if version != manifest.version:
            if any(candidate.reveal_marker(version).exists() for candidate in all_series):
                continue
            if stored:
                pairs.append((release, stored))
            else:
                reason = (
                    "only the maintainer's workspace can tell whether it is private, and whether this release leaks it"
                )
                yield NotChecked(location=f"the holdout of {version}", reason=reason)
            continue
        holdout = revealed or stored
        if holdout is None:
            yield NotChecked(location="the holdout", reason="give its revealed folder with --holdout")
            continue
        if revealed is None:
            yield from commitment_faults(manifest, holdout.manifest)
        pairs.append((release, holdout))
        try:
            earlier = ReleaseSeries(series.folder, before=version).releases() if series else []
        except InputError as error:
            yield NotChecked(location="the holdout against earlier releases", reason=error.cause)
        else:
            pairs += [(public, holdout) for public in earlier if public.manifest.sequence < manifest.sequence]

    mirrors = [mirror for series in all_series for mirror in series.mirrors()]
    bundles = [path for path in (release.path, sources.bundle) if path and path.is_file()]
    for public, holdout in pairs:
        yield from named_in_manifest(public.manifest, holdout)
        with TemporaryDirectory() as scratch:
            # Only clones on this machine are read, because a check without --deep uses no network.
            local = [open_mirror(name, Path(scratch)).repo for name in sources.repos if isinstance(locate(name), Path)]
            found = list(_leaks(public, holdout, [*mirrors, *local], {}))
            if any(isinstance(item, NotChecked) for item in found):
                folders = [workspace.layers for workspace in workspaces]
                history, heads = history_from_snapshots(public.tasks, folders, bundles, Path(scratch))
                found = list(_leaks(public, holdout, [*mirrors, *local, history], heads))
        yield from found


def _find_holdout(
    version: str, release: Release, all_series: Sequence[ReleaseSeries]
) -> tuple[Release, ReleaseSeries] | tuple[None, None]:
    """The workspace of another benchmark may have a holdout of the same name, which is skipped."""
    for series in all_series:
        try:
            holdout = series.holdout(version)
        except InputError:
            continue
        if version == release.manifest.version:
            belongs = holdout.manifest.holdout_of == release.manifest.named
        else:
            belongs = holdout.canary == release.canary
        if belongs:
            return holdout, series
    return None, None


def _leaks(
    public: Release, holdout: Release, clones: Sequence[Repository], heads: Mapping[str, str]
) -> Iterator[Finding | NotChecked]:
    search = HoldoutLeakSearch(public.tasks, clones, heads)
    where = f"the holdout of {holdout.manifest.version}"
    version = public.manifest.version
    unknown = set[str]()
    for task in holdout.tasks:
        leaks = search.leaks_of(task)
        unknown |= leaks.unknown
        if leaks.certain:
            names = ", ".join(sorted(leaks.certain))
            evidence = f"Its fix or tests are in the snapshot or row of these tasks of {version}: {names}."
            yield Finding(kind="holdout", location=f"{task.id} in {where}", evidence=evidence)
    if unknown:
        yield NotChecked(
            location=f"{where} against {len(unknown)} snapshots of {version}",
            reason="their git history is not here; give a clone with --repo, or the snapshots with --bundle or --deep",
        )
