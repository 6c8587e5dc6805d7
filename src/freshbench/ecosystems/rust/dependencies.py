"""Decides which versions of which crates a snapshot holds, and keeps published copies of the project out of it."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from freshbench.ecosystems.base import InstallRequest
from freshbench.ecosystems.crates import Crate, CrateSet, dependencies, locked_crates, resolved
from freshbench.ecosystems.rust.toolchain import downloading_layer
from freshbench.ecosystems.rust.workspace import Package, Workspace, parsed_toml, table, tables
from freshbench.model.errors import Rejection, some
from freshbench.model.snapshot import PROJECT, TESTBED
from freshbench.model.status import Reason

STAND_INS = f"{PROJECT}/stand-ins"
_EXACT = re.compile(r"([\w-]+) (=\d+\.\d+\.\d+[\w.+-]*)(?: sha256:([0-9a-f]{64}))?", re.ASCII)


def crate_sets(
    request: InstallRequest, base: Workspace, fixed: Workspace, rust_version: str
) -> tuple[list[CrateSet], datetime]:
    """The exact crates of the base, and those of the fix if they differ. No crate is later than the date."""
    if request.locked:
        found = [(each, request.as_of) for each in sets_in(request.locked.lock)]
    else:
        found = list(_sets_of(request, base, request.as_of, rust_version))
        if (fixed.declared, _lock_of(fixed)) != (base.declared, _lock_of(base)):
            found += _sets_of(request, fixed, max(request.as_of, fixed.tree.date), rust_version)
    return list(dict.fromkeys(each for each, _ in found if each.crates)), max(date for _, date in found)


def lock_text(sets: Sequence[CrateSet]) -> str:
    def line(crate: Crate) -> str:
        return f"{crate.name} {crate.versions}{f' sha256:{crate.checksum}' if crate.checksum else ''}\n"

    return "\n".join("".join(map(line, sorted(each.crates))) for each in sets)


def sets_in(lock: str) -> Iterator[CrateSet]:
    for block in lock.split("\n\n"):
        rows = filter(None, map(_EXACT.fullmatch, block.split("\n")))
        yield CrateSet(frozenset(Crate(row[1], row[2], checksum=row[3] or "") for row in rows), None)


def added_crates(base: Workspace, fixed: Workspace) -> tuple[str, ...]:
    """What a solver is told: the crates that the fix declares and the base does not, each as NAME@VERSIONS."""
    before, after = ({f"{crate.name}@{crate.versions}" for crate in each.declared} for each in (base, fixed))
    return tuple(sorted(after - before))


def removed_crates(base: Workspace, fixed: Workspace) -> tuple[str, ...]:
    """The crates that the code of a changed package can no longer use, and their features as NAME/FEATURE."""

    def usable(workspace: Workspace, package: Package) -> set[str]:
        crates = list(workspace.crates_of(package, for_tests=False))
        rows = (row for row in dependencies({**package.manifest, "workspace": None}) if not row[0].startswith("dev"))
        names = {str(details.get("package", name)) for _, name, details in rows}
        return names | {f"{crate.name}/{feature}" for crate in crates for feature in crate.features}

    removed: set[str] = set()
    for package in (each for each in fixed.changed if each.folder in base.packages):
        removed |= usable(base, base.packages[package.folder]) - usable(fixed, package)
    return tuple(sorted(name for name in removed if name.rpartition("/")[0] not in removed))


def _lock_of(workspace: Workspace) -> frozenset[Crate]:
    return frozenset(locked_crates(parsed_toml(workspace.tree.text(workspace.lock_file or ""))))


def _sets_of(
    request: InstallRequest, workspace: Workspace, date: datetime, rust_version: str
) -> Iterator[tuple[CrateSet, datetime]]:
    _refuse_other_sources(workspace)
    locked = _lock_of(workspace)
    yield CrateSet(locked, None), request.as_of
    lock = parsed_toml(workspace.tree.text(workspace.lock_file or ""))
    if {crate.name for crate in workspace.declared} <= {str(row.get("name")) for row in tables(lock, "package")}:
        return
    context, cargo = request.context, downloading_layer(request)
    # Some crate has a release on most days. With the start of the month, a month's tasks share their layers.
    month = date.replace(day=1, hour=0, minute=0, second=0)
    # If all versions of that time have been yanked since, Cargo takes none of them.
    later = [(month + timedelta(days=31 * months)).replace(day=1) for months in (1, 2, 4, 8, 16, 32)]
    dates = [month, date, *later]
    for as_of in dates:
        try:
            yield resolved(context, cargo, workspace.declared, as_of, rust_version), as_of
        except Rejection as rejection:
            if as_of != month and ("yanked" not in rejection.log or as_of == dates[-1]):
                raise
        else:
            return


def _refuse_other_sources(workspace: Workspace) -> None:
    patches = {"dependencies": {**table(workspace.root.manifest, "patch", "crates-io")}}
    manifests = (patches, workspace.root.manifest, *(member.manifest for member in workspace.members))
    rows = (row for manifest in manifests for row in dependencies(manifest))
    names = sorted(
        {name for _, name, details in rows if details.keys() & {"git", "registry"} and "path" not in details}
    )
    if names:
        raise Rejection(
            Reason.ENVIRONMENT,
            f"These crates come from a git repository or another registry, which is not supported: {some(names)}. "
            "Give the repository a recipe with `image`, `test_command` and `junit`.",
        )


class PublishedCopies:
    """Releases of the project's own crates that its dependencies ask for. The work tree takes their place."""

    def __init__(self, workspace: Workspace, fixed: Workspace, sets: Sequence[CrateSet]) -> None:
        self._workspace = workspace
        self.own = {*workspace.published, *fixed.published}
        self.crates = sorted({Crate(*crate[:2]) for each in sets for crate in each.crates if crate.name in self.own})
        # Nothing can replace a crate that only the fix has. Cargo refuses a second patch for the same package.
        replaceable = workspace.published.keys() - {package.name for package in workspace.patches}
        self._replaced = [crate for crate in self.crates if crate.name in replaceable]

    @property
    def config(self) -> str:
        """The lines for Cargo's settings."""
        folders = {self._folder(crate): crate.name for crate in self._replaced}
        return "".join(
            f"patch.crates-io.copy{number} = {{ package = {json.dumps(name)}, path = {json.dumps(folder)} }}\n"
            for number, (folder, name) in enumerate(folders.items())
        )

    @property
    def files(self) -> dict[str, str]:
        """Where the tree's version is not one that was asked for, a crate of that version exports the tree's items."""
        files = {}
        for crate in (crate for crate in self._replaced if self._folder(crate).startswith(STAND_INS)):
            package = self._workspace.published[crate.name]
            lines = [
                f"package = {{ name = {json.dumps(crate.name)}, version = {json.dumps(crate.versions[1:])}, "
                'edition = "2018" }',
                f'lib = {{ name = {json.dumps(package.library)}, path = "lib.rs" }}',
                f"dependencies.work_tree = {{ package = {json.dumps(crate.name)}, "
                f"path = {json.dumps(_in_tree(package))}, default-features = false }}",
                *(f"features.{json.dumps(name)} = {json.dumps([f'work_tree/{name}'])}" for name in package.features),
            ]
            files[f"{self._folder(crate)}/Cargo.toml"] = "\n".join([*lines, ""])
            files[f"{self._folder(crate)}/lib.rs"] = "#![no_std]\npub use work_tree::*;\n"
        return files

    def _folder(self, crate: Crate) -> str:
        package = self._workspace.published[crate.name]
        version = self._workspace.setting(package, "version")
        is_compatible = _series(version) == _series(crate.versions[1:]) and "-" not in version
        if is_compatible or version == crate.versions[1:]:
            return _in_tree(package)
        return f"{STAND_INS}/{crate.name}-{crate.versions[1:]}"


def _in_tree(package: Package) -> str:
    return f"{TESTBED}/{package.folder}".rstrip("/")


def _series(version: str) -> str:
    """Versions are compatible if they agree up to their first number that is not zero."""
    found = re.match(r"(?:0\.)*\d+", version)
    return found[0] if found else version
