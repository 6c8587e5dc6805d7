"""Tell from the files that a build opened which edits call for another build."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator

from freshbench.ecosystems.base import ScriptOutput
from freshbench.ecosystems.python.project import COMPILED_LANGUAGE, PythonProject
from freshbench.ecosystems.python.wheels import BuiltWheel
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import TESTBED

MANY_MODULES = 5
"""Fewer are not worth the build that would show whether they matter."""
_MODULE = (".py", ".pyi")
_NO_CODE = "! This module is blanked out.\n"


def opened_files(project: PythonProject, wheel: BuiltWheel) -> dict[str, int] | None:
    """How often the build opened each tracked file, or None if the sandbox could not tell."""
    counts = wheel.output.answer.get("opened")
    if not isinstance(counts, dict):
        return None
    return {path: counts[path] for path in project.files if isinstance(counts.get(path), int)}


def copied_modules(project: PythonProject, wheel: BuiltWheel) -> set[str]:
    """The modules that the build opened only to copy or hash them.

    Such a step opens all modules in a folder equally often, and one that is also run or read is opened more often.
    A compiler may do the same. So the build is repeated with their text blanked out, and must give the same products.
    """
    package = wheel.settings["folder"].removeprefix(f"{TESTBED}/")
    groups = defaultdict[object, set[str]](set)
    for path, count in (opened_files(project, wheel) or {}).items():
        if path.endswith(_MODULE):
            groups[path.removeprefix(package).partition("/")[0], count].add(path)
    modules = max(groups.values(), key=len, default=set())
    if len(modules) < MANY_MODULES:
        return set()
    try:
        before, after = _products(wheel.output), _products(wheel.repeat(dict.fromkeys(modules, _NO_CODE)))
    except Rejection:
        return set()
    tracked = {path.partition("/")[0] for path in project.within(package).files}

    def is_spare_copy(name: str) -> bool:
        """A copy in a package or in the wheel is what gets imported. One in a build folder is not."""
        top = name.removeprefix(f"files/{package}").partition("/")[0]
        return name.startswith(f"files/{package}") and top not in tracked and after.get(name) == _NO_CODE.encode()

    changed = (name for name in {*before, *after} if before.get(name) != after.get(name))
    return modules if all(map(is_spare_copy, changed)) else set()


def _products(output: ScriptOutput) -> dict[str, bytes]:
    """The code that a build has made, in the work tree and in its wheel."""
    names = (f"files/{name}" for name in output.names("files") if name.endswith((".so", *_MODULE)))
    found = {name: output.read(name) for name in names}
    for wheel in output.names("wheel"):
        with zipfile.ZipFile(io.BytesIO(output.read(f"wheel/{wheel}"))) as archive:
            found |= {f"wheel/{name}": archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}
    return found


def sources_pattern(files: Collection[str], used: Collection[str]) -> str:
    """Matches compiled languages, the `used` ones among the `files`, and new files that a wildcard would add to those.

    A new file counts beside a used one with the same suffix, and below a folder whose files of that suffix are all
    used. A new module counts only in the second case, because most builds read some module, such as setup.py.
    """
    unused = defaultdict[tuple[str, str], list[str]](list)
    mixed: set[tuple[str, str]] = set()
    for path in sorted({*files} - {*used}):
        unused[_folder(path), _same_suffix(path)].append(_escaped(posixpath.basename(path)))
        mixed.update((folder, _same_suffix(path)) for folder in _folders_above(path))

    def pattern(path: str) -> str:
        names = _same_suffix(path)
        for folder in _folders_above(path):
            if (folder, names) not in mixed:
                return f"{_escaped(folder)}(?:.*/)?{names}"
        if path.endswith(_MODULE):
            return _escaped(path)
        others = unused[_folder(path), names]
        return _escaped(_folder(path)) + (rf"(?!(?:{'|'.join(others)})\Z)" if others else "") + names

    rest = (path for path in used if not re.fullmatch(COMPILED_LANGUAGE, path, re.DOTALL))
    return "|".join([COMPILED_LANGUAGE, *sorted(set(map(pattern, rest)))])


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _folders_above(path: str) -> Iterator[str]:
    """From the outermost, without the top of the repository."""
    return (path[: slash.end()] for slash in re.finditer("/", path))


def _same_suffix(path: str) -> str:
    _, dot, suffix = posixpath.basename(path).rpartition(".")
    return rf"[^/]*\.{_escaped(suffix)}" if dot else "[^/.]+"


def _escaped(text: str) -> str:
    """The pattern is stored, so it spells out the bytes that are not UTF-8."""
    return re.escape(text).encode(errors="backslashreplace").decode()
