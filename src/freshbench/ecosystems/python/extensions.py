"""Give a snapshot with compiled code the command that compiles it again after an edit."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from freshbench.ecosystems.python.build_inputs import copied_modules, opened_files, sources_pattern
from freshbench.ecosystems.python.project import COMPILED_LANGUAGE, PythonProject
from freshbench.ecosystems.python.wheels import BuiltWheel
from freshbench.host.shipped_files import scripts
from freshbench.model.snapshot import PROJECT, PYTHON, REBUILD, TESTBED
from freshbench.sandbox import Archive

_FOLDER = f"{PROJECT}/build"


@dataclass(frozen=True)
class Extensions:
    project: PythonProject
    wheels: Sequence[BuiltWheel]
    """The builds that compiled something."""

    @cached_property
    def _not_sources(self) -> set[str]:
        """What the builds opened to no effect, and files such as pyproject.toml, whose edits the grader ignores."""
        opened, used = set[str](), set[str]()
        for wheel in self.wheels:
            paths = {*(opened_files(self.project, wheel) or ())}
            opened |= paths
            used |= paths - copied_modules(self.project, wheel)
        return {path for path in opened if path not in used or self.project.layout.is_runner(path)}

    @cached_property
    def sources(self) -> str:
        """Matches the paths whose edit calls for another build. That is any path if a build could not be watched."""
        opened: set[str] = set()
        for wheel in self.wheels:
            counts = opened_files(self.project, wheel)
            if counts is None:
                return ".*"
            opened.update(counts)
        return sources_pattern(self.project.files, opened - self._not_sources)

    def add_rebuild_command(self, archive: Archive) -> None:
        settings = {
            "work_tree": TESTBED,
            "sources": self.sources,
            "not_sources": sorted(self._not_sources),
            "compiled_language": COMPILED_LANGUAGE,
            "generated": [name for wheel in self.wheels for name in wheel.output.names("files")],
            # No further build tool can be fetched, so the backend is not asked what it wants.
            "packages": [{**wheel.settings, "provided": None, "extensions": wheel.compiled} for wheel in self.wheels],
        }
        archive.add(f"{_FOLDER}/packages.json", json.dumps(settings, indent=1).encode())
        archive.add(f"{_FOLDER}/compiled-from.json", self._stamp().encode())
        for name in ("rebuild.py", "compiling.py", "hooks.py", "opened_files.py", "stray_programs.py"):
            archive.add(f"{_FOLDER}/{name}", scripts("sealing")[name])
        command = f"#!/bin/sh\nexec {PYTHON}/bin/python -BESs {_FOLDER}/rebuild.py\n"
        archive.add(f"{PROJECT}/bin/{REBUILD}", command.encode(), executable=True)

    def _stamp(self) -> str:
        """What `source_ids` of graders/sealing/rebuild.py gives for the base commit."""
        files = self.project.files
        return json.dumps({path: files[path] for path in files if re.fullmatch(self.sources, path, re.DOTALL)})
