"""The `verify` command: checks a release's digests and holdouts, and can repeat each task's validation and audit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from freshbench.git.mirror import locate, open_mirror
from freshbench.git.repository import Repository
from freshbench.model.audit import Finding, NotChecked
from freshbench.model.errors import InputError
from freshbench.model.record import Value
from freshbench.model.release import Recheck
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.recheck import recheck_tasks
from freshbench.pipeline.release.select import find_release
from freshbench.pipeline.release.snapshots import RunnableTask, SnapshotSources, fetch_or_rebuild
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.release.bundle import bundle_faults
from freshbench.release.holdout import HoldoutLeakSearch, commitment_faults, history_from_snapshots, named_in_manifest
from freshbench.release.integrity import DamagedReleaseError, unfit_tasks
from freshbench.release.manifest import Release
from freshbench.release.series import ReleaseSeries
from freshbench.store import Workspace


@dataclass(frozen=True)
class DeepCheck:
    """How `verify --deep` repeats validation and audit."""

    runtime: str = "auto"
    runs: int = 3
    jobs: int | None = None


class VerifyResult(Value):
    ok: bool
    """True if there is no finding and every test run was conclusive."""
    version: str | None = None
    digest: str | None = None
    tasks: int = 0
    revalidated: int = 0
    rebuilt: int = 0
    revealed: int = 0
    findings: tuple[Finding, ...] = ()
    not_checked: tuple[NotChecked, ...] = ()


def verify(
    name: str,
    root: Path,
    *,
    digest: str | None = None,
    revealed: str | None = None,
    sources: SnapshotSources | None = None,
    depth: DeepCheck | None = None,
    progress: Progress,
) -> VerifyResult:
    """`revealed` names the release's revealed holdout. Without `depth`, this uses no network and keeps no file."""
    if digest is not None:
        digest = digest.strip().lower().removeprefix("sha256:")
        if not re.fullmatch("[0-9a-f]{12,64}", digest):
            raise InputError(f"{digest!r} is not a digest.", "Give 12 to 64 hexadecimal digits.")
    sources = sources or SnapshotSources()
    runnable: list[RunnableTask] = []
    results: list[Recheck] = []
    try:
        release = find_release(Workspace(root), name)
        holdout = None if revealed is None else find_release(Workspace(root), revealed)
        faults = list(_static_faults(release, holdout, digest, sources.bundle))
        if depth and not faults:
            runnable, results = _check_deeply(Workspace.create(root), release, sources, depth, progress)
        # This comes last, because a deep check has fetched the snapshots by now.
        holdout_items = list(_check_holdouts(release, holdout, root, sources))
    except DamagedReleaseError as error:
        return VerifyResult(ok=False, findings=tuple(error.findings))

    items: list[Finding | NotChecked] = [*faults]
    if depth is None or faults:
        reason = "the release has faults" if depth else "they need --deep"
        items.append(NotChecked(location="validation and audit", reason=reason))
    if depth and holdout:
        items.append(
            NotChecked(location="validation and audit of the holdout", reason="verify its folder as a release")
        )
    items += holdout_items
    for task, result in zip(runnable, results, strict=True):
        items += _recheck_items(task, result)
    findings = tuple(item for item in items if isinstance(item, Finding))
    passed = sum(result.validation.result == "passed" for result in results)
    return VerifyResult(
        ok=not findings and passed == len(results),
        version=release.manifest.version,
        digest=release.manifest.digest,
        tasks=len(release.tasks),
        revalidated=passed,
        rebuilt=sum(task.is_rebuilt for task in runnable),
        revealed=len(holdout.tasks) if holdout and not findings else 0,
        findings=findings,
        not_checked=tuple(item for item in items if isinstance(item, NotChecked)),
    )


def _static_faults(
    release: Release, holdout: Release | None, digest: str | None, bundle: Path | None
) -> Iterator[Finding]:
    """The faults that show without running anything, beyond the damage that opening the release finds."""
    yield from unfit_tasks(release)
    if release.path and not release.path.is_dir():
        yield from bundle_faults(release.path, release)
    if bundle and bundle != release.path:
        yield from bundle_faults(bundle, release)
    if digest is not None and not release.manifest.digest.startswith(digest):
        yield Finding(kind="digest", location="the release", evidence=f"Its digest is not {digest}.")
    if holdout:
        yield from commitment_faults(release.manifest, holdout.manifest)
        yield from unfit_tasks(holdout)


def _check_deeply(
    workspace: Workspace, release: Release, sources: SnapshotSources, depth: DeepCheck, progress: Progress
) -> tuple[list[RunnableTask], list[Recheck]]:
    runtime = runtime_of(workspace, depth.runtime)
    progress.say(f"Runtime: {runtime.name}")
    with workspace.sandboxes():
        runnable = fetch_or_rebuild(workspace, release, release.tasks, sources, runtime, progress)
        tasks = [item.task for item in runnable]
        return runnable, recheck_tasks(workspace, tasks, runtime, runs=depth.runs, jobs=depth.jobs, progress=progress)


def _recheck_items(task: RunnableTask, result: Recheck) -> Iterator[Finding | NotChecked]:
    if task.differing:
        reason = f"a rebuilt snapshot was checked in its place, which differs in: {', '.join(task.differing)}"
        yield NotChecked(location=f"{result.id}: the published snapshot", reason=reason)
    if result.validation.result == "failed":
        yield Finding(kind="validation", location=result.id, evidence=result.validation.detail)
    if result.validation.result == "inconclusive":
        yield NotChecked(location=f"{result.id}: validation", reason=result.validation.detail)
    for leak in result.audit.findings:
        yield leak.model_copy(update={"location": f"{result.id}: {leak.location}"})
    for gap in result.audit.not_checked:
        yield gap.model_copy(update={"location": f"{result.id}: {gap.location}"})


def _check_holdouts(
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
