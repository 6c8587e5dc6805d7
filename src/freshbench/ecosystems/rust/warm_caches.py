"""Compiles the base commit into two layers: the dependencies, which tasks share, and the workspace's own crates.

Cargo tells what is out of date by the files' dates, and all files of a snapshot have the same. So output of the
workspace must never come from another commit.
"""

import re
import shlex
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from freshbench.ecosystems.base import InstallRequest
from freshbench.ecosystems.build_cache import warm_cache_layer
from freshbench.ecosystems.rust.workspace import Package, Workspace, table
from freshbench.model.snapshot import BUILD_CACHE, TESTBED, Layer, Stack

TARGET = f"{BUILD_CACHE}/cargo"
_REPLACED_WHOLE = re.compile(r".*\.(?:rlib|rmeta|so|a|o)|.*/incremental/.*\.bin")
_EMPTY_THE_SOURCES = (
    r"""find . -name '*.rs' -type f -exec sh -c 'for file; do echo "fn main() { }" > "$file"; done' sh {} +"""
)


def may_link(member: tarfile.TarInfo) -> bool:
    """Compilers and linkers remove their old output. Cargo and build scripts write into theirs."""
    return bool(_REPLACED_WHOLE.fullmatch(member.name) or member.mode & 0o100)


@dataclass(frozen=True)
class WarmCaches:
    request: InstallRequest
    stack: Stack
    workspace: Workspace
    files: Mapping[str, str]
    """Cargo's settings, which the task's layer will hold."""
    packages: Sequence[Package]

    def build(self, options: Sequence[str], *, needs_tests: bool) -> tuple[Layer, Layer]:
        """Raises a Rejection unless the changed packages compile, with their tests if `needs_tests`."""
        shared = self.request.context.cached_layer(self._inputs(options), lambda: self._dependencies(options))
        steps = []
        for package, selection in self._selections(options):
            is_changed = package in self.workspace.changed
            if is_changed and needs_tests:
                steps.append(f"cargo test --no-run --tests {selection}")
            else:
                check = f"cargo build --profile test {selection}" if is_changed else "true"
                steps.append(f"{_as_far_as_possible(selection)} || {check}")
            # This compiles the library as doctests use it, and runs none.
            steps.append(f"RUSTDOC=true cargo test --doc {selection} 2> /dev/null || true")
        return shared, self._layer("project", steps, [shared])

    def _dependencies(self, options: Sequence[str]) -> Layer:
        """With empty sources, nothing of the project can get into the layer, even through a crate that uses it."""
        builds = [f"{_as_far_as_possible(selection)} || true" for _, selection in self._selections(options)]
        # Cargo's settings can patch in any package of the repository.
        names = {package.name for package in self.workspace.packages.values()}
        removal = f"mkdir -p {TARGET}; cd {TARGET}; {removal_of(names)}"
        return self._layer("dependencies", [*builds, removal], [], _EMPTY_THE_SOURCES)

    def _inputs(self, options: Sequence[str]) -> object:
        """Cargo checks each compiled crate before it uses it, so an input that is missing here costs only time."""
        tree = self.workspace.tree
        settings = [oid for path, oid in tree.files.items() if re.fullmatch(r"(?:.*/)?\.cargo/[^/]*", path)]
        selections = [selection for _, selection in self._selections(options)]
        profiles = repr(table(self.workspace.root.manifest, "profile"))
        return "cargo dependencies", self.stack.digest, selections, sorted(self.workspace.declared), profiles, settings

    def _selections(self, options: Sequence[str]) -> Iterator[tuple[Package, str]]:
        """Each package is compiled alone, as the grader does it, because the selection decides the features."""
        for package in self.packages:
            known = {f"{package.name}/{name}" for name in package.features} | package.features.keys()
            words = [word for word in options if not word.startswith("--features=")]
            listed = (word.partition("=")[2].split(",") for word in options if word not in words)
            features = ",".join(name for names in listed for name in names if name in known)
            spec = f"file://{quote(f'{TESTBED}/{package.folder}'.rstrip('/'))}#{package.name}"
            yield package, shlex.join(["-p", spec, *words, *([f"--features={features}"] if features else [])])

    def _layer(self, name: str, steps: Sequence[str], below: Sequence[Layer], first: str = "true") -> Layer:
        setup = [
            f'mkdir -p "$(dirname {shlex.quote(path)})"; printf %s {shlex.quote(text)} > {shlex.quote(path)}'
            for path, text in self.files.items()
        ]
        # Cargo runs a build script again if a file of its package changes, unless git ignores that file.
        setup += ["mkdir -p .git/info; echo Cargo.lock >> .git/info/exclude", first]
        command = "\n".join(["set -e", *setup, f"cd {shlex.quote(f'./{self.workspace.root.folder}')}", *steps])
        return warm_cache_layer(self.request, self.stack, name, command, below=below, may_link=may_link)


def removal_of(packages: Iterable[str]) -> str:
    """A command that removes their output from the target folder. With `build.target`, it is a level deeper."""
    units = " ".join(f".fingerprint/{shlex.quote(name)}-{'?' * 16}" for name in sorted(packages))
    return (
        'for found in */.fingerprint */*/.fingerprint; do [ -d "$found" ] || continue; (cd "./$found/.."; '
        f'for unit in {units}; do [ -d "$unit" ] || continue; '
        'rm -rf "$unit" build/*-"${unit##*-}" deps/*-"${unit##*-}"*; done; '
        "rm -rf incremental); done; find . -maxdepth 3 -type f ! -path '*/deps/*' -delete"
    )


def _as_far_as_possible(selection: str) -> str:
    """Cargo has `--keep-going` from version 1.74."""
    return f"cargo build --profile test --tests --keep-going {selection} || cargo test --no-run --tests {selection}"
