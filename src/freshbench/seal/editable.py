"""Installing the project so that its imports lead to the work tree."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.parser import HeaderParser
from pathlib import Path

from freshbench.model.errors import Rejection
from freshbench.model.snapshot import PROJECT, TESTBED, VENV
from freshbench.sandbox import Archive
from freshbench.seal.context import Reply
from freshbench.seal.declared import setup_arguments
from freshbench.seal.installed import install_wheel
from freshbench.seal.project import Project, table
from freshbench.seal.wheels import Builder

# By then setuptools, flit, hatchling and poetry could all make editable wheels.
_EDITABLE_SINCE = datetime(2023, 1, 1, tzinfo=UTC)
_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)


@dataclass(frozen=True)
class Editable:
    name: str
    folder: Path
    metadata: str | None
    """None if the project could not be built, and is only put on the path."""
    generated: tuple[Reply, ...] = ()
    notes: tuple[str, ...] = ()

    def add_to(self, archive: Archive) -> None:
        if (self.folder / "bin").is_dir():
            archive.add_tree(self.folder / "bin", f"{PROJECT}/bin")
        archive.add_tree(self.folder, f"{PROJECT}/lib", lambda path: path != f"{PROJECT}/lib/bin")


def install_editable(builder: Builder, project: Project, checkout: Sequence[Path], scratch: Path) -> Editable:
    folder = scratch / "project"
    packaged = {"build-system", "project"} & set(project.pyproject) or "setup.py" in project.files
    if not packaged:
        return _on_the_path(project, folder, "The repository is not a package, so it is only put on the path.")
    # Build tools stay outside the snapshot, so ones newer than the commit give nothing away.
    builder = dataclasses.replace(builder, as_of=max(builder.as_of, _EDITABLE_SINCE))
    try:
        name, reply = builder.build(project.pyproject, checkout)
        (scratch / name).write_bytes(reply.read(f"wheel/{name}"))
        install_wheel(builder.uv, scratch / name, folder, f"{VENV}/bin/python")
    except Rejection as failure:
        last = failure.log.strip().rpartition("\n")[2][:300]
        note = f"The project is only put on the path, as it could not be installed. {failure.detail} {last}"
        return _on_the_path(project, scratch / "path", note.strip())
    # Released copies of the repository's other packages are left out, so these must be found in the work tree.
    _point_to([root for root in project.import_roots if root.startswith(tuple(project.nested))], folder)
    metadata = next(folder.glob("*.dist-info/METADATA")).read_text(encoding="utf-8", errors="replace")
    return Editable(HeaderParser().parsestr(metadata)["Name"], folder, metadata, (reply,))


def _on_the_path(project: Project, folder: Path, note: str) -> Editable:
    folder.mkdir()
    _point_to(project.import_roots or [""], folder)
    names = (
        table(project.pyproject, "project").get("name"),
        table(project.pyproject, "tool", "poetry").get("name"),
        table(project.ini("setup.cfg"), "metadata").get("name"),
        setup_arguments(project).get("name"),
        max(project.modules, key=lambda module: len(project.modules[module]), default=None),
    )
    name = next((name for name in names if isinstance(name, str) and _NAME.fullmatch(name)), "unnamed-project")
    return Editable(name, folder, None, notes=(note,))


def _point_to(roots: Sequence[str], folder: Path) -> None:
    lines = (f"{TESTBED}/{root}".rstrip("/") + "\n" for root in roots if root.isprintable())
    if text := "".join(lines):
        (folder / "work-tree.pth").write_text(text, encoding="utf-8")
