"""Checking a release, for someone who may have nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from freshbench.model.audit import Finding, NotChecked
from freshbench.model.lineage import Recheck
from freshbench.model.record import Value
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.fetch_snapshots import Places, Supplied, supply
from freshbench.pipeline.release.privacy import check_privacy
from freshbench.pipeline.release.recheck import recheck_all
from freshbench.pipeline.release.select import find_release
from freshbench.pipeline.sandboxes import default_jobs, runtime_of
from freshbench.release import holdout
from freshbench.release.bundle import bundle_faults
from freshbench.release.checking import Damaged, unsound
from freshbench.release.edition import Release
from freshbench.store import Workspace


@dataclass(frozen=True)
class Depth:
    """How to repeat validation and audit."""

    runtime: str = "auto"
    runs: int = 3
    jobs: int | None = None
    places: Places = field(default_factory=Places)


class Verified(Value):
    ok: bool
    """No finding, and every run came to a result."""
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
    bundle: Path | None = None,
    repos: Sequence[str] = (),
    depth: Depth | None = None,
    progress: Progress,
) -> Verified:
    """Without `depth`, only temporary files are written, and no network is used."""
    try:
        edition = find_release(Workspace(root), name)
        private = None if revealed is None else find_release(Workspace(root), revealed)
        manifest, findings = edition.manifest, list(unsound(edition))
        for path in dict.fromkeys(filter(None, [edition.path, bundle])):
            findings += () if path == edition.path and path.is_dir() else bundle_faults(path, edition)
        if digest is not None and not manifest.digest.startswith(digest):
            findings.append(Finding(kind="digest", location="the release", evidence=f"Its digest is not {digest}."))
        if private:
            findings += [*holdout.mismatches(manifest, private.manifest), *unsound(private)]
        gaps, supplied, results = list(_gaps(private, depth, findings)), list[Supplied](), list[Recheck]()
        if depth and not findings:
            supplied, results = _deeply(Workspace.create(root), edition, depth, progress)
        # Last, since a deep check has fetched the snapshots by now.
        privacy = list(check_privacy(edition, private, root, bundle, repos))
    except Damaged as found:
        return Verified(ok=False, findings=tuple(found.findings))
    findings += [item for item in privacy if isinstance(item, Finding)]
    gaps += [item for item in privacy if isinstance(item, NotChecked)]
    findings += _findings(results)
    return Verified(
        ok=not findings and all(one.validation.result == "passed" for one in results),
        version=manifest.version,
        digest=manifest.digest,
        tasks=len(manifest.tasks),
        revalidated=sum(one.validation.result == "passed" for one in results),
        rebuilt=sum(one.is_rebuilt for one in supplied),
        revealed=len(private.tasks) if private and not findings else 0,
        findings=tuple(findings),
        not_checked=(*gaps, *_deep_gaps(supplied, results)),
    )


def _deeply(
    workspace: Workspace, edition: Release, depth: Depth, progress: Progress
) -> tuple[list[Supplied], list[Recheck]]:
    runtime = runtime_of(workspace, depth.runtime)
    progress.say(f"Runtime: {runtime.name}")
    with workspace.sandboxes():
        supplied = supply(workspace, edition, edition.tasks, depth.places, runtime, progress)
        tasks, jobs = [one.task for one in supplied], depth.jobs or default_jobs()
        return supplied, recheck_all(workspace, tasks, runtime, runs=depth.runs, jobs=jobs, progress=progress)


def _gaps(private: Release | None, depth: Depth | None, findings: Sequence[Finding]) -> Iterator[NotChecked]:
    if depth is None or findings:
        yield NotChecked(
            location="validation and audit", reason="the release has faults" if depth else "they need --deep"
        )
    if depth and private:
        yield NotChecked(location="validation and audit of the holdout", reason="verify its folder as a release")


def _findings(results: Sequence[Recheck]) -> Iterator[Finding]:
    for one in results:
        if one.validation.result == "failed":
            yield Finding(kind="validation", location=one.id, evidence=one.validation.detail)
        yield from (leak.model_copy(update={"location": f"{one.id}: {leak.location}"}) for leak in one.audit.findings)


def _deep_gaps(supplied: Sequence[Supplied], results: Sequence[Recheck]) -> Iterator[NotChecked]:
    for one, result in zip(supplied, results, strict=True):
        if one.differing:
            reason = f"a rebuilt snapshot was checked in its place, which differs in: {', '.join(one.differing)}"
            yield NotChecked(location=f"{result.id}: the published snapshot", reason=reason)
        if result.validation.result == "inconclusive":
            yield NotChecked(location=f"{result.id}: validation", reason=result.validation.detail)
        yield from (
            gap.model_copy(update={"location": f"{result.id}: {gap.location}"}) for gap in result.audit.not_checked
        )
