"""Build wheels in a sandbox, from the work tree or from an sdist. The build tools never enter a snapshot."""

import hashlib
import io
import re
import shutil
import tarfile
import tempfile
import tomllib
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidSdistFilename, parse_sdist_filename
from packaging.version import Version

from freshbench.ecosystems.base import Context, ScriptOutput, lock_version
from freshbench.ecosystems.python.chosen_requirements import ChosenRequirements, applicable, marker_values
from freshbench.ecosystems.python.lock import PackageLock, resolve_lock
from freshbench.ecosystems.python.project import strings, table
from freshbench.ecosystems.python.uv import Uv, index_gaps, index_url
from freshbench.ecosystems.toolchain import compile_bytecode
from freshbench.host.web import http_client
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.snapshot import PYTHON, Layer, Stack
from freshbench.model.status import Reason
from freshbench.sandbox import Archive
from freshbench.store.files import locked, write_file

# What these backends always ask for once they are running. Offering it at once saves a round.
_ASKED_FOR = {"hatchling.build": ["editables~=0.3"], "pdm.backend": ["editables"]}
_WHEEL = re.compile(r"\w[\w.+!-]*\.whl", re.ASCII)
_NO_PROJECT = "no-such-project"
_TOOLS = "/opt/build-tools"
MAX_SDIST_MB = 50
_REMEDY = "Check the network, and that the default package index has the package and serves JSON."


@dataclass(frozen=True)
class WheelBuilder:
    context: Context
    stack: Stack
    """The system and the interpreter."""
    uv: Uv
    as_of: datetime
    building: tuple[str, ...] = ()
    """The sdists that are being built, so that a build which depends on itself is noticed."""

    @property
    def lock_version(self) -> object:
        return lock_version(index_gaps(self.context).filled)

    def lock(self, wanted: ChosenRequirements, pins: Mapping[str, str], project: str = _NO_PROJECT) -> PackageLock:
        inputs = (self.lock_version, self.uv.python, self.uv.platform, wanted, pins, project, self.as_of)
        return self.context.steps.once("lock", inputs, PackageLock, lambda: self._resolve(wanted, pins, project))

    def _resolve(self, wanted: ChosenRequirements, pins: Mapping[str, str], project: str) -> PackageLock:
        """uv is offered no wheel from an earlier build, so a lock does not depend on what was built before."""
        with tempfile.TemporaryDirectory() as folder:
            uv = replace(self.uv, wheels=Path(folder), note_gap=index_gaps(self.context).note)
            return resolve_lock(uv, wanted, pins, project, self.as_of, partial(self._from_sdist, uv.wheels))

    def restore(self, text: str) -> PackageLock:
        """Check a published lock, and rebuild the wheels that were built from sdists for it."""
        pinned = tuple(re.findall(r"^[\w.-]+==[^\s;]+", text, re.MULTILINE))
        stray = re.search(r"^(?![\w.-]+==|\s+--hash=|\s*$).*", text, re.MULTILINE)
        if stray:
            raise Rejection(Reason.ENVIRONMENT, f"The lock has a line that is no pinned package: {stray[0][:200]}")
        if pinned:
            with suppress(Rejection):  # The lock omits the project itself, so it may not resolve.
                self._resolve(ChosenRequirements(required=pinned), {}, _NO_PROJECT)
        return PackageLock(text=text)

    def build(
        self, pyproject: dict[str, Any], archives: Sequence[Path] = (), sdist: tuple[str, bytes] | None = None
    ) -> tuple[str, ScriptOutput]:
        """Build an editable wheel of the work tree in `archives`, or a wheel of `sdist`. Return its name and files."""
        system = table(pyproject, "build-system")
        backend = str(system.get("build-backend") or "setuptools.build_meta:__legacy__")
        provided = [*strings(system.get("requires")), *_ASKED_FOR.get(backend, [])]
        if "build-backend" not in system:
            provided = ["setuptools", "wheel", *provided]
        failure = f"The build backend {backend} fails."
        for _ in range(3):
            options = {
                "backend": backend,
                "backend_path": strings(system.get("backend-path")),
                "provided": provided,
                "tools": _TOOLS,
                "sdist": f"/job/{sdist[0]}" if sdist else None,
            }
            output = self.context.run_script(
                "backend.py",
                options,
                self.stack.plus(self._tools(provided)),
                failure=failure,
                files=dict([sdist] if sdist else []),
                archives=archives,
            )
            wheels = [name for name in output.names("wheel") if _WHEEL.fullmatch(name)]
            if wheels:
                return wheels[0], output
            provided += strings(output.answer.get("needs"))
        raise Rejection(Reason.ENVIRONMENT, failure, f"It keeps asking for more: {provided}")

    def _tools(self, requirements: Sequence[str]) -> Layer:
        lines = applicable(requirements, marker_values(self.uv.python, self.uv.platform))
        tools = self.lock(ChosenRequirements(required=tuple(sorted(set(map(str, lines))))), {})

        def make() -> Layer:
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary, "tools")
                self.uv.install_lock(tools.text, folder, f"{PYTHON}/bin/python")
                compiled = compile_bytecode(self.context, self.stack, folder, _TOOLS)

                def fill(archive: Archive) -> None:
                    archive.add_tree(folder, _TOOLS)
                    compiled.copy_files(archive, _TOOLS)

                return self.context.layers.write("build tools", [_TOOLS], fill)

        inputs = "build tools", self.lock_version, self.uv.python, self.uv.platform, tools.text
        return self.context.cached_layer(inputs, make)

    def _from_sdist(self, offered: Path, name: str, versions: SpecifierSet) -> str | None:
        sdist = None if name in self.building else download_sdist(index_url(), name, versions, self.as_of)
        if sdist is None:
            return None
        builder = replace(self, building=(*self.building, name))
        try:
            wheel, output = builder.build(_pyproject_of(*sdist), sdist=sdist)
        except Rejection:
            return None
        kept = self.uv.wheels / wheel
        with locked(self.uv.wheels.with_suffix(".lock")):
            if not kept.exists():
                write_file(kept, output.read(f"wheel/{wheel}"))
        shutil.copy(kept, offered)
        return f"{name} has no wheel, so one was built from {sdist[0]}."


def _pyproject_of(name: str, content: bytes) -> dict[str, Any]:
    wanted = re.compile(r"[^/]+/pyproject\.toml")
    try:
        if name.endswith(".zip"):
            with zipfile.ZipFile(io.BytesIO(content)) as zipped:
                return tomllib.loads(zipped.read(next(filter(wanted.fullmatch, zipped.namelist()))).decode())
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            file = tar.extractfile(next(filter(wanted.fullmatch, tar.getnames())))
            return tomllib.load(file) if file else {}
    except (StopIteration, ValueError, KeyError, tarfile.TarError, zipfile.BadZipFile):
        return {}


def download_sdist(index: str, name: str, versions: SpecifierSet, as_of: datetime) -> tuple[str, bytes] | None:
    """Return the name and content of the newest sdist that was public at `as_of`, checked against the index's hash.

    uv has just seen the package, so an index that lists none of its files is at fault.
    """
    try:
        with http_client(index, follow_redirects=True, timeout=120) as client:
            page = client.get(f"{index.rstrip('/')}/{name}/", headers={"Accept": "application/vnd.pypi.simple.v1+json"})
            listed = page.raise_for_status().json()["files"]
            if not listed:
                raise InfrastructureError(f"The package index lists no file of {name}.", _REMEDY)
            files = {_usable_version(file, as_of): file for file in listed}
            version = max(versions.filter(filter(None, files)), default=None)
            if version is None:
                return None
            file = files[version]
            content = client.get(page.url.join(file["url"])).raise_for_status().content
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as error:
        raise InfrastructureError(f"Cannot download the source of {name}: {type(error).__name__}.", _REMEDY) from None
    if hashlib.sha256(content).hexdigest() != file.get("hashes", {}).get("sha256"):
        raise InfrastructureError(f"{file['filename']} does not match the index's hash.", "Run the build again.")
    return file["filename"].rpartition("/")[2], content


def _usable_version(file: dict[str, Any], as_of: datetime) -> Version | None:
    uploaded = file.get("upload-time")
    if file.get("yanked") or not uploaded or datetime.fromisoformat(uploaded) > as_of:
        return None
    try:
        return parse_sdist_filename(file["filename"])[1] if file.get("size", 0) <= MAX_SDIST_MB * 2**20 else None
    except InvalidSdistFilename:
        return None
