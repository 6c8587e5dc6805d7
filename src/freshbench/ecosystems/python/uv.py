"""Run uv on the host to resolve, download and unpack wheels. It is never allowed to build or run a package."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from uv import find_uv_bin

from freshbench.ecosystems.base import Context
from freshbench.ecosystems.python.chosen_requirements import marker_values
from freshbench.ecosystems.toolchain import GLIBC
from freshbench.host.no_remote import allows_remote
from freshbench.model.errors import InfrastructureError, Rejection, refuse_if_disk_was_full
from freshbench.model.status import Reason

PAGE_SECONDS = 600
RECHECK_SECONDS = 1
RESOLVE_SECONDS = 1200
"""uv may try versions for hours when requirements conflict. A download has no such limit."""
_HOST_FAULT = re.compile(r"Failed to (fetch|download)|could not be queried|network was disabled|uv\.toml")
# A refusal rejects a task and is cached, so a failure that does not match this counts as an infrastructure error.
_REFUSAL = re.compile(r"No solution found|(Failed to|Couldn't) parse|wheel is invalid|invalid package format")
# uv goes back to older versions when it cannot get a package or its metadata, and only its log says so.
_SKIPPED = re.compile(r"No compatible version found for: (\w[\w.-]*)|`(\w[\w.-]*==[\w.+!]+)` has \w+ metadata")
_UNREADABLE = re.compile(r"`\S+` has an invalid package format.*")
_ABSENT = re.compile(r"not found in the package registry|there (are no versions|is no version) of|has \w+ metadata")
_LOGGED = re.compile(r"(DEBUG|INFO|WARN) |warning: The requested")
# uv writes the second form when the interpreter's path is long or has a space.
_SHEBANG = re.compile(rb"#![^\n]*python[^\n/]*\n|#!/bin/sh\n'''exec' [^\n]*\n' '''\n")
_REMEDY = "Check the network, uv's settings and its cache folder, or set UV_DEFAULT_INDEX to a mirror."


class UvRefusal(Exception):
    """uv understood the request and cannot meet it."""


class _UvResult(NamedTuple):
    output: str
    log: str
    refusal: str | None

    def require_met(self) -> str:
        if self.refusal is not None:
            raise UvRefusal(self.refusal)
        return self.output


@dataclass(frozen=True)
class Uv:
    python: str
    platform: str
    wheels: Path
    """The folder of wheels that we built from sdists. They have no upload date, so each date needs its own folder."""
    note_gap: Callable[[str], None] = lambda _: None
    """Called with each package or version that a lock had to skip because a working index lacks it."""

    def lock(
        self, requirements: Sequence[str], constraints: Sequence[str], excluded: Collection[str], as_of: datetime
    ) -> str:
        """Resolve, then ask the index about each package that uv skipped, and repeat if the index has it after all."""
        files = {"in.txt": requirements, "constraints.txt": constraints, "excludes.txt": sorted(excluded)}
        line = [
            *("pip", "compile", "in.txt", "-c", "constraints.txt", "--excludes", "excludes.txt"),
            *("--exclude-newer", as_of.isoformat(), "--generate-hashes", "--no-header", "--no-annotate"),
            *self._target(),
            *_cpu_builds("\n".join(constraints)),
        ]
        checked: set[str] = set()
        misreported: set[str] = set()
        while True:
            renewed = [f"--refresh-package={request.partition('==')[0]}" for request in misreported]
            answer = _run([*line, *renewed], files, cache_pages=not renewed)
            unreadable = _UNREADABLE.search(answer.log)
            if unreadable:
                raise InfrastructureError(f"The package index sent a damaged wheel: {unreadable[0]}", _REMEDY)
            skipped = {name or version for name, version in _SKIPPED.findall(answer.log)}
            unsteady = ", ".join(sorted(skipped & misreported))
            if unsteady:
                raise InfrastructureError(f"The package index gives changing answers for {unsteady}.", "Try later.")
            if skipped <= checked:
                return answer.require_met()
            for request in sorted(skipped - checked):
                if is_served(request, cache_pages=True):
                    continue
                # An index that is down, or at a wrong address, may report every package as not found.
                if not is_served("pytest"):
                    raise InfrastructureError(
                        "The package index does not even have pytest.",
                        "Try again later, or check UV_DEFAULT_INDEX, PIP_INDEX_URL and uv's settings.",
                    )
                time.sleep(RECHECK_SECONDS)
                if is_served(request):
                    misreported.add(request)
                else:
                    self.note_gap(request)
            checked |= skipped

    def download_sizes(self, lock: str) -> dict[str, int]:
        """The bytes of each locked package's wheel, or 0 if the index does not say."""
        line = ["pip", "compile", "in.txt", "--no-deps", "--format", "pylock.toml", *self._target()]
        packages = tomllib.loads(_run(line, {"in.txt": [lock]}, cache_pages=True).output).get("packages", [])
        return {
            row["name"]: max((file.get("size", 0) for file in row.get("wheels", [])), default=0) for row in packages
        }

    def dependents(self, requirements: Sequence[str], lock: str, excluded: Collection[str]) -> dict[str, list[str]]:
        """For each package of the lock of these requirements, the packages that require it."""
        files = {"in.txt": requirements, "lock.txt": [lock], "excludes.txt": sorted(excluded)}
        line = [
            "pip",
            "compile",
            "in.txt",
            "-c",
            "lock.txt",
            "--excludes",
            "excludes.txt",
            "--annotation-style",
            "line",
        ]
        text = _run([*line, *self._target()], files, cache_pages=True).output
        return {name: via.split(", ") for name, via in re.findall(r"(?m)^([\w.-]+)==.*# via (.*)", text)}

    def install_lock(self, lock: str, folder: Path, interpreter: str) -> None:
        """`interpreter` is the path of the Python that will run the installed scripts."""
        try:
            self._install(
                ["--require-hashes", "-r", "lock.txt", *_cpu_builds(lock)], {"lock.txt": [lock]}, folder, interpreter
            )
        except UvRefusal as refusal:
            if "No solution found" in str(refusal):
                # The lock is a solution, so the index has lost a part of it since.
                raise InfrastructureError(f"The package index lacks a locked package: {refusal}", _REMEDY) from None
            raise Rejection(Reason.ENVIRONMENT, "The locked packages cannot be installed.", str(refusal)) from None

    def install_wheel(self, wheel: Path, folder: Path, interpreter: str) -> None:
        try:
            self._install(["--no-index", "--no-cache", str(wheel)], {}, folder, interpreter)
        except UvRefusal as refusal:
            raise Rejection(Reason.ENVIRONMENT, "The project's wheel cannot be installed.", str(refusal)) from None

    def _install(self, what: Sequence[str], files: Mapping[str, Sequence[str]], folder: Path, interpreter: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        options = ["--no-deps", "--target", str(folder), "--link-mode", "copy", "--no-compile-bytecode"]
        _run(["pip", "install", *options, *self._target(), *what], files).require_met()
        _relocate(folder, interpreter)

    def _target(self) -> list[str]:
        machine = marker_values(self.python, self.platform)["platform_machine"]
        platform = f"{machine}-manylinux_{GLIBC.replace('.', '_')}"
        self.wheels.mkdir(parents=True, exist_ok=True)
        return [
            *("--python-version", self.python, "--python-platform", platform),
            *("--only-binary", ":all:", "--find-links", self.wheels.as_uri()),
        ]


def _cpu_builds(pins: str) -> list[str]:
    """The options with which uv finds the CPU builds of PyTorch among these pins. Their index has no upload dates."""
    names = re.findall(r"(?m)^([\w.-]+)==\S+\+cpu\b", pins)
    undated = [f"--exclude-newer-package={name}=false" for name in names]
    mirror = os.environ.get("FRESHBENCH_TORCH_INDEX", "").rstrip("/")
    if mirror or not names:
        return [*undated, *(f"--find-links={mirror}/{name}/" for name in names)]
    if not allows_remote():
        raise InfrastructureError(
            "The tests need PyTorch, and FRESHBENCH_NO_REMOTE rules out the index of its CPU builds.",
            "Set FRESHBENCH_TORCH_INDEX to a mirror of that index, or add torch to the recipe's `exclude_packages`.",
        )
    return [*undated, "--torch-backend=cpu"]


def _relocate(folder: Path, interpreter: str) -> None:
    """Remove all that depends on the host, so that the same lock gives the same layer on any machine."""
    (folder / ".lock").unlink(missing_ok=True)
    for script in folder.glob("bin/*"):
        if script.is_file() and not script.is_symlink():
            text = script.read_bytes()
            shebang = _SHEBANG.match(text)
            if shebang:
                script.write_bytes(f"#!{interpreter}\n".encode() + text[shebang.end() :])
    for record in folder.glob("*.dist-info/RECORD"):
        record.write_bytes(re.sub(rb"(?m)^bin/([^,\n]*),.*$", rb"../../../bin/\1,,", record.read_bytes()))


class IndexGaps:
    """The packages that the index lacked when a lock was made.

    An index that lacks a package for a while answers as it does for a package that never existed. So each build asks
    for the recorded packages again, and all locks are remade once the index has one of them.
    """

    def __init__(self, folder: Path) -> None:
        self._open = folder / "open"
        self._filled = folder / "filled"

    def note(self, request: str) -> None:
        """`request` is a package's name, or NAME==VERSION."""
        self._open.mkdir(parents=True, exist_ok=True)
        (self._open / request).touch()

    @cached_property
    def filled(self) -> int:
        """How many gaps the index has filled so far."""
        with suppress(InfrastructureError):  # If the index is down, the gaps stay open.
            for gap in sorted(self._open.glob("*")):
                if is_served(gap.name):
                    self._filled.mkdir(exist_ok=True)
                    with suppress(FileNotFoundError):  # Another thread was quicker.
                        gap.rename(self._filled / uuid.uuid4().hex)
        return len(list(self._filled.glob("*")))


_GAPS = WeakKeyDictionary[Context, IndexGaps]()


def index_gaps(context: Context) -> IndexGaps:
    """Each context has one `IndexGaps`, so that a build asks the index only once."""
    return _GAPS.setdefault(context, IndexGaps(context.steps.folder / "index-gaps"))


def index_url() -> str:
    """The default index, as uv is configured on this machine."""
    text = _run(["pip", "compile", "in.txt", "--emit-index-url", "--no-header"], {"in.txt": []}).output
    found = re.search(r"^--index-url (\S+)", text, re.MULTILINE)
    if found is None:
        raise InfrastructureError("uv names no package index.", "Set UV_DEFAULT_INDEX.")
    return found[1]


def is_served(request: str, *, cache_pages: bool = False) -> bool:
    """Whether the index has a package, or readable metadata for NAME==VERSION.

    With `cache_pages`, the answer comes from the cached page that the next lock will read.
    """
    line = ["pip", "compile", "in.txt", "--no-deps", "--only-binary", ":all:", "--prerelease", "allow"]
    answer = _run(line if cache_pages else [*line, "--no-cache"], {"in.txt": [request]}, cache_pages=cache_pages)
    return not _ABSENT.search(answer.refusal or "")


def _page_cache_settings(env: dict[str, str]) -> list[str]:
    """Return a uv.toml that caches the index's pages. Behind a mirror, uv might otherwise fetch them for every lock.

    uv accepts no such setting for an index that a variable names, so that variable is removed from `env`.
    """
    if {"UV_NO_CONFIG", "UV_CONFIG_FILE", "UV_INDEX_URL"} & set(env):
        return []
    if re.fullmatch(r"https?://[!-~]+", env.get("UV_DEFAULT_INDEX", "")):
        url, role = env.pop("UV_DEFAULT_INDEX"), "default"
    else:
        url, role = index_url(), "explicit"
    kept = f'"max-age={PAGE_SECONDS}"'
    return [
        *("[[index]]", 'name = "freshbench"', f"url = {json.dumps(url, ensure_ascii=False)}", f"{role} = true"),
        f"cache-control = {{ api = {kept}, files = {kept} }}",
    ]


def _run(args: Sequence[str], files: Mapping[str, Sequence[str]], *, cache_pages: bool = False) -> _UvResult:
    env = {**os.environ, "UV_NO_INSTALLER_METADATA": "1", "UV_NO_WRAP": "1", "RUST_LOG": "uv_resolver=debug"}
    if "PIP_INDEX_URL" in env and not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & set(env):
        env["UV_DEFAULT_INDEX"] = env["PIP_INDEX_URL"]
    for name in ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE_NEWER"):
        env.pop(name, None)
    if cache_pages:
        files = {**files, "uv.toml": _page_cache_settings(env)}
    # An empty folder, so that no project's settings are found.
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in files.items():
            Path(folder, name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        try:
            done = subprocess.run(
                [find_uv_bin(), *args, "-v", "--python", sys.executable, "--no-python-downloads", "--color", "never"],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
                timeout=RESOLVE_SECONDS if "compile" in args else None,
            )
        except subprocess.TimeoutExpired:
            raise InfrastructureError(
                f"uv did not finish resolving the requirements in {RESOLVE_SECONDS} s.",
                "Check the package index, or narrow the versions with the recipe's `packages`.",
            ) from None
    if done.returncode == 0:
        return _UvResult(done.stdout, done.stderr, None)
    message = "\n".join(line for line in done.stderr.splitlines() if not _LOGGED.match(line))
    refuse_if_disk_was_full(message)
    if "has no publish time" in message or "missing an upload date" in message:
        raise InfrastructureError(
            "The package index gives no upload dates, so packages cannot be locked as of a commit's date.",
            "Set UV_DEFAULT_INDEX to an index that does.",
        )
    if done.returncode not in (1, 2) or _HOST_FAULT.search(message) or not _REFUSAL.search(message):
        raise InfrastructureError(f"uv could not get packages: {message.strip()[-1000:]}", _REMEDY)
    return _UvResult("", done.stderr, message)
