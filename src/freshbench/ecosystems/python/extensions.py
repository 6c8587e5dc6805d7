"""Give a snapshot with compiled code the command that compiles it again after an edit."""

import io
import json
import posixpath
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from freshbench.ecosystems.base import is_utf8_path
from freshbench.ecosystems.python.project import COMPILED_LANGUAGE, PythonProject
from freshbench.ecosystems.python.wheels import BuiltWheel
from freshbench.host.shipped_files import scripts
from freshbench.model.snapshot import PROJECT, PYTHON, REBUILD, TESTBED
from freshbench.sandbox import Archive

_BUILD_INPUT = (
    rf"{COMPILED_LANGUAGE}(?:\.\w+)?|.*\.(?:inc|inl|ipp|tpp|def|[iylSs]|ll|yy|rl|re|pyf|cmake|mk|j2|jinja)"
    r"|(?:.*/)?(?:Cargo\.(?:toml|lock)|CMakeLists\.txt|Makefile|meson(?:\.build|\.options|_options\.txt))"
)
_FOLDER = f"{PROJECT}/build"
_SHARED_LIBRARY = re.compile(r"(.*?)(\.(cpython-[^.]*|abi3))?\.so")


def compiled_outputs(wheel: BuiltWheel) -> list[str]:
    """The paths in a snapshot of the extension modules and programs that a build has made."""
    found = [f"{TESTBED}/{name}" for name in wheel.output.names("files") if _SHARED_LIBRARY.fullmatch(name)]
    with zipfile.ZipFile(io.BytesIO(wheel.content)) as archive:
        for name in archive.namelist():
            if ".data/scripts/" in name and archive.read(name).startswith(b"\x7fELF"):
                found.append(f"{PROJECT}/bin/{name.rpartition('/')[2]}")
            elif ".data/" not in name and _SHARED_LIBRARY.fullmatch(name):
                found.append(f"{PROJECT}/lib/{name}")
    return found


@dataclass(frozen=True)
class Extensions:
    project: PythonProject
    wheels: Sequence[BuiltWheel]
    """The builds that compiled something."""

    @cached_property
    def sources(self) -> str:
        """Matches the compiled sources, the scripts that the build ran, and modules that Cython or mypyc compiled."""
        outputs = (posixpath.basename(output) for wheel in self.wheels for output in compiled_outputs(wheel))
        modules = {_SHARED_LIBRARY.sub(r"\1.py", name) for name in outputs}
        shadowed = [path for path in self.project.files if posixpath.basename(path) in modules]
        used = [str(path) for wheel in self.wheels for path in wheel.output.answer.get("inputs", ())]
        others = {*shadowed, *(path.removeprefix(f"{TESTBED}/") for path in used)} & self.project.files.keys()
        named = sorted(path for path in others if is_utf8_path(path) and not re.fullmatch(_BUILD_INPUT, path))
        return "|".join([_BUILD_INPUT, *map(re.escape, named)])

    def add_rebuild_command(self, archive: Archive) -> None:
        packages = [{**wheel.settings, "extensions": compiled_outputs(wheel)} for wheel in self.wheels]
        settings = {"work_tree": TESTBED, "sources": self.sources, "packages": packages}
        archive.add(f"{_FOLDER}/packages.json", json.dumps(settings, indent=1).encode())
        archive.add(f"{_FOLDER}/compiled-from.json", self._stamp().encode())
        for name in ("rebuild.py", "compiling.py", "hooks.py"):
            archive.add(f"{_FOLDER}/{name}", scripts("sealing")[name])
        command = f"#!/bin/sh\nexec {PYTHON}/bin/python -BESs {_FOLDER}/rebuild.py\n"
        archive.add(f"{PROJECT}/bin/{REBUILD}", command.encode(), executable=True)

    def _stamp(self) -> str:
        """What `source_ids` of graders/sealing/compiling.py gives for the base commit."""
        files = self.project.files
        return json.dumps({path: files[path] for path in files if re.fullmatch(self.sources, path, re.DOTALL)})
