"""Follows stored absolute paths after the project's folder has been moved or copied."""

import os
from pathlib import Path
from typing import NamedTuple

from freshbench.store.config_file import with_paths
from freshbench.store.files import write_file
from freshbench.store.toml import M


class Move(NamedTuple):
    before: Path | None
    """Where the workspace was when a record was written. None if the record does not say."""
    now: Path

    def text(self, name: str) -> str:
        """A path, a pattern or `hf:PATH` that moved with the workspace is followed. Anything else stays."""
        scheme = name[:3] if name.lower().startswith("hf:") else ""
        path = Path(name.removeprefix(scheme))
        if self.before == self.now or not path.is_absolute():
            return name
        if self.before:
            places = [Path(os.path.normpath(self.now / os.path.relpath(path, self.before)))]
        else:
            # The project's folder is unknown, so each end of the path is tried beside the workspace.
            ends = (path.parts[start:] for start in range(1, len(path.parts)))
            places = [self.now.parent.joinpath(*end) for end in ends if os.path.exists(self.now.parent / end[0])]
        found = min(places, key=_missing_parts, default=path)
        is_copied = self.before is not None and os.path.exists(found)
        return f"{scheme}{found}" if is_copied or _missing_parts(found) < _missing_parts(path) else name

    def path(self, path: Path) -> Path:
        return Path(self.text(str(path)))

    def config(self, section: M) -> M:
        return with_paths(section, lambda _, name: self.text(name))


def borrow_from(mirror: Path, clone: Path) -> None:
    """Point a mirror at the clone's new place, if the objects that it borrows are no longer where they were."""
    alternates = mirror / "objects/info/alternates"
    if alternates.is_file() and not os.path.exists(alternates.read_bytes().rstrip(b"\n")):
        for objects in (clone / ".git/objects", clone / "objects"):
            if objects.is_dir():
                write_file(alternates, os.fsencode(objects) + b"\n")
                return


def _missing_parts(path: Path) -> int:
    """A pattern never exists, but the folders above it do."""
    return sum(not os.path.exists(part) for part in (path, *path.parents))
