"""Checking that a release gives away no task of a holdout."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from freshbench.git import Repository
from freshbench.git.source import locate, open_source
from freshbench.model.audit import Finding, NotChecked
from freshbench.model.errors import InputError
from freshbench.release import holdout
from freshbench.release.disclosure import Disclosure
from freshbench.release.edition import Release
from freshbench.release.lineage import Lineage
from freshbench.release.snapshot_history import gather_history
from freshbench.store import Workspace


def check_privacy(
    edition: Release, given: Release | None, root: Path, bundle: Path | None, repos: Sequence[str]
) -> Iterator[Finding | NotChecked]:
    """Against its own holdout, and each earlier one that is still private. `given` is its own, if the user has it."""
    manifest = edition.manifest
    if not manifest.holdouts:
        return
    workspaces = [Workspace(root)]
    if edition.path and edition.path.absolute().parent.name == "releases":
        workspaces.append(Workspace(edition.path.absolute().parent.parent))
    lineages = [Lineage(workspace.releases) for workspace in workspaces]
    pairs: list[tuple[Release, Release]] = []
    for version in manifest.holdouts:
        is_own = version == manifest.version
        private, lineage = _find_holdout(version, edition, lineages)
        if is_own and private and not given:
            yield from holdout.mismatches(manifest, private.manifest)
        if is_own and given:
            private = given
        if not is_own and any(candidate.revealed(version).exists() for candidate in lineages):
            continue
        if private is None and is_own:
            yield NotChecked(location="the holdout", reason="its revealed folder is needed, with --holdout")
        elif private is None:
            reason = "only the maintainer's workspace can tell whether it is private, and whether this release shows it"
            yield NotChecked(location=f"the holdout of {version}", reason=reason)
        else:
            pairs.append((edition, private))
        if is_own and private and lineage:
            try:
                earlier = Lineage(lineage.releases, before=version).editions()
            except InputError as error:
                yield NotChecked(location="the holdout against earlier releases", reason=error.cause)
            else:
                pairs += [(public, private) for public in earlier if public.manifest.sequence < manifest.sequence]

    clones = [clone for lineage in lineages for clone in lineage.mirrors()]
    bundles = [path for path in (edition.path, bundle) if path and path.is_file()]
    for public, private in pairs:
        yield from holdout.named_in(public.manifest, private)
        with TemporaryDirectory() as scratch:
            # Only clones on this machine, as a check without --deep uses no network.
            local = [open_source(name, Path(scratch)).repo for name in repos if isinstance(locate(name), Path)]
            found = list(_shown(public, private, [*clones, *local], {}))
            if any(isinstance(item, NotChecked) for item in found):
                folders = [workspace.layers for workspace in workspaces]
                history, heads = gather_history(public.tasks, folders, bundles, Path(scratch))
                found = list(_shown(public, private, [*clones, *local, history], heads))
        yield from found


def _find_holdout(version: str, edition: Release, lineages: Sequence[Lineage]) -> tuple[Release | None, Lineage | None]:
    """A workspace of another benchmark may have a holdout of the same name."""
    for lineage in lineages:
        try:
            private = lineage.holdout(version)
        except InputError:
            continue
        is_own = version == edition.manifest.version
        if private.manifest.holdout_of == edition.manifest.named if is_own else private.canary == edition.canary:
            return private, lineage
    return None, None


def _shown(
    public: Release, private: Release, clones: Sequence[Repository], heads: dict[str, str]
) -> Iterator[Finding | NotChecked]:
    disclosure = Disclosure((proven for proven in public.tasks), clones, heads)
    where, unknown = f"the holdout of {private.manifest.version}", set[str]()
    for proven in private.tasks:
        showing = disclosure.of(proven)
        unknown |= showing.unknown
        if showing.proven:
            names = ", ".join(sorted(showing.proven))
            evidence = (
                f"Its fix or tests are in the snapshot or row of these tasks of {public.manifest.version}: {names}."
            )
            yield Finding(kind="holdout", location=f"{proven.id} in {where}", evidence=evidence)
    if unknown:
        yield NotChecked(
            location=f"{where} against {len(unknown)} snapshots of {public.manifest.version}",
            reason="their git history is not here; give a clone with --repo, or the snapshots with --bundle or --deep",
        )
