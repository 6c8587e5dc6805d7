"""Build the layer of the files that a commit only points to: the trees of its submodules, and its Git LFS files."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from freshbench.ecosystems.base import Context, is_utf8_path, seal_version
from freshbench.git.addresses import AddressPolicy, Unavailable
from freshbench.git.lfs import Pointer, download, find_local, lfs_pointers, lfs_server
from freshbench.git.mirror import origin_of
from freshbench.git.repository import SUBMODULE, Repository, TreeEntry, blob_sizes, read_edits
from freshbench.git.submodules import cloned_submodules, find_commit, places_of, submodule_urls
from freshbench.model.change import Change
from freshbench.model.errors import Rejection, some
from freshbench.model.record import Value
from freshbench.model.snapshot import TESTBED, Layer
from freshbench.model.status import Reason
from freshbench.sandbox.layers import Archive, UnsafePath
from freshbench.seal.git_history import GIT, add_files

LINKED_VERSION = 1
LISTING = f"{GIT}/linked-files.json"
"""The layer's submodules and the digests of its files, with which an exported grader notices edits."""
MAX_LFS_FILE_MB = 50
MAX_LFS_MB = 250
MAX_SUBMODULES_MB = 500
MAX_SUBMODULES = 200
"""With the nested ones. A local sandbox holds its work tree in memory, so the other limits are low."""


class LinkedFiles(Value):
    layers: tuple[Layer, ...] = ()
    """There is one, unless it would be empty."""
    lfs_paths: tuple[str, ...] = ()
    """The paths of the commit's own pointers whose content is in the layer."""
    notes: tuple[str, ...] = ()
    """What is not in the layer, and why."""


def linked_files(context: Context, repo: Repository, commit: str) -> LinkedFiles:
    """Call it on the machine that opened the mirror. What was unavailable is tried again at the next call."""
    entries = repo.entries(commit)
    submodules = [entry for entry in entries if entry.mode == SUBMODULE]
    pointers = lfs_pointers(repo, commit, entries)
    if not submodules and not pointers:
        return LinkedFiles()

    def make() -> LinkedFiles:
        collector = _Collector(repo)
        try:
            layer = context.layers.write("linked", [TESTBED], lambda into: collector.fill(into, commit), writable=True)
        except UnsafePath as path:
            raise Rejection(Reason.ENVIRONMENT, f"The path {str(path)!r} leads out of its folder.") from None
        layers = (layer,) if collector.digests else ()
        return LinkedFiles(layers=layers, lfs_paths=collector.lfs_paths, notes=tuple(collector.notes))

    def is_final(made: LinkedFiles) -> bool:
        return not made.notes and context.layers.has(*made.layers)

    inputs = seal_version(), LINKED_VERSION, ascii((submodules, pointers))
    return context.steps.once("linked", inputs, LinkedFiles, make, is_final)


def require_editable(entries: Sequence[TreeEntry], source_files: Sequence[str]) -> None:
    """No diff of a work tree has the files in a submodule's folder, so a solver could not submit such a fix."""
    for mode, _, folder in entries:
        if mode == SUBMODULE and any(f"{path}/".startswith(f"{folder}/") for path in source_files):
            raise Rejection(Reason.ENVIRONMENT, f"The fix replaces the submodule {folder!r} with source files.")


def notes_on_change(repo: Repository, change: Change) -> list[str]:
    """A patch holds only the new pointer, so validation finds the tests that pass without the new content."""
    span = change.base_commit, change.fix_commit
    edits = read_edits(repo, [span])[span]
    moved = [repr(edit.path) for edit in edits if edit.new_mode == SUBMODULE]
    pointers = lfs_pointers(repo, change.fix_commit, repo.entries(change.fix_commit))
    changed = [repr(edit.path) for edit in edits if edit.path in pointers]
    notes = [f"The change moves or adds submodules, whose new files no run has: {some(moved)}."] if moved else []
    return notes + ([f"The change writes Git LFS files, which stay pointers: {some(changed)}."] if changed else [])


class _Collector:
    """Walks a commit and its submodules within the limits."""

    def __init__(self, mirror: Repository) -> None:
        self.notes: list[str] = []
        self.lfs_paths: tuple[str, ...] = ()
        self.digests: dict[str, str] = {}
        self._mirror = mirror
        self._origin = origin_of(mirror)
        self._policy = AddressPolicy(self._origin.host)
        self._store = mirror.git_dir / "linked"
        self._clones = [clone for git_dir in self._origin.git_dirs for clone in cloned_submodules(git_dir)]
        self._submodules = self._submodule_bytes = self._lfs_bytes = 0

    def fill(self, archive: Archive, commit: str) -> None:
        repo, places = self._mirror, self._origin.places
        entries = repo.entries(commit)
        self.lfs_paths = self._add_lfs_files(archive, repo, commit, entries, places, "")
        self._add_submodules(archive, repo, commit, entries, places, "")
        submodules = [entry.path for entry in entries if entry.mode == SUBMODULE]
        archive.add(LISTING, json.dumps({"submodules": submodules, "files": self.digests}).encode())

    def _add_submodules(
        self,
        archive: Archive,
        parent: Repository,
        commit: str,
        entries: Sequence[TreeEntry],
        parent_places: Sequence[Path | str],
        prefix: str,
    ) -> None:
        urls = submodule_urls(parent, commit)
        for _, oid, name in (entry for entry in entries if entry.mode == SUBMODULE):
            path = prefix + name
            places = places_of(urls.get(name, ""), parent_places)
            try:
                repo, files = self._open_submodule(oid, places)
            except Unavailable as cause:
                self.notes.append(f"The submodule {path!r} is left empty: {cause}.")
                continue
            self.digests |= {f"{path}/{file.path}": file.oid for file in files if file.mode != SUBMODULE}
            # The first entry for a path wins, so content comes before its pointer.
            self._add_lfs_files(archive, repo, oid, files, places, f"{path}/")
            add_files(archive, repo, files, f"{TESTBED}/{path}")
            self._add_submodules(archive, repo, oid, files, places, f"{path}/")

    def _open_submodule(self, commit: str, places: Sequence[Path | str]) -> tuple[Repository, list[TreeEntry]]:
        self._submodules += 1
        if self._submodules > MAX_SUBMODULES:
            raise Unavailable(f"there are more than {MAX_SUBMODULES} submodules")
        repo = find_commit(commit, self._clones, places, self._policy, self._store / "modules")
        entries = repo.entries(commit)
        if any({".git", ".", ".."} & set(entry.path.lower().split("/")) for entry in entries):
            raise Unavailable("it has a path that git would not check out")
        blobs = [entry.oid for entry in entries if entry.mode != SUBMODULE]
        size = sum(map(blob_sizes(repo, blobs).__getitem__, blobs))
        if self._submodule_bytes + size > MAX_SUBMODULES_MB * 2**20:
            raise Unavailable(f"the submodules would have more than {MAX_SUBMODULES_MB} MB")
        self._submodule_bytes += size
        return repo, entries

    def _add_lfs_files(
        self,
        archive: Archive,
        repo: Repository,
        commit: str,
        entries: Sequence[TreeEntry],
        places: Sequence[Path | str],
        prefix: str,
    ) -> tuple[str, ...]:
        """Returns the paths that were added."""
        pointers = lfs_pointers(repo, commit, entries)
        causes = self._over_the_limits(pointers)
        git_dirs = [*self._origin.git_dirs, repo.git_dir, self._store]
        files = {pointer: find_local(pointer, git_dirs) for path, pointer in pointers.items() if path not in causes}
        missing = [pointer for pointer, file in files.items() if file is None]
        try:
            failed = download(missing, lfs_server(repo, commit, places), self._policy, self._store) if missing else {}
        except Unavailable as cause:
            failed = dict.fromkeys(missing, str(cause))
        causes |= {path: failed[pointer] for path, pointer in pointers.items() if pointer in failed}

        added = [entry for entry in entries if entry.path in pointers and entry.path not in causes]
        for mode, _, path in added:
            file = files[pointers[path]] or pointers[path].path_in(self._store)
            archive.add(f"{TESTBED}/{prefix}{path}", file.read_bytes(), executable=mode == "100755")
            self.digests[prefix + path] = pointers[path].oid
        by_cause = defaultdict(list)
        for path, why in causes.items():
            by_cause[why].append(repr(prefix + path))
        self.notes += [f"Git LFS pointers are left at {some(paths)}: {why}." for why, paths in by_cause.items()]
        return tuple(entry.path for entry in added)

    def _over_the_limits(self, pointers: Mapping[str, Pointer]) -> dict[str, str]:
        """The smallest files are taken first."""
        causes = {}
        for path, pointer in sorted(pointers.items(), key=lambda item: item[1].size):
            if not is_utf8_path(path):
                causes[path] = "its path is not UTF-8"
            elif pointer.size > MAX_LFS_FILE_MB * 2**20:
                causes[path] = f"it has more than {MAX_LFS_FILE_MB} MB"
            elif self._lfs_bytes + pointer.size > MAX_LFS_MB * 2**20:
                causes[path] = f"the Git LFS files would have more than {MAX_LFS_MB} MB"
            else:
                self._lfs_bytes += pointer.size
        return causes
