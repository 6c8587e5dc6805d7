"""uv on the host. It resolves, downloads and unpacks wheels; it is never allowed to build or run a package."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from uv import find_uv_bin

from freshbench.model.errors import InfrastructureError
from freshbench.seal.conda import GLIBC
from freshbench.seal.requirements import marker_values

PAGE_SECONDS = 600
_MACHINE = re.compile(r"Failed to (fetch|download)|could not be queried|network was disabled|No space left|uv\.toml")
# A refusal is stored as a verdict, so anything that is not known to be one counts as our own fault.
_REFUSAL = re.compile(r"No solution found|(Failed to|Couldn't) parse|wheel is invalid|invalid package format")


class Refused(Exception):
    """uv understood the request and cannot meet it."""


@dataclass(frozen=True)
class Uv:
    python: str
    platform: str
    wheels: Path
    """Wheels that we built from sdists, offered beside the index's. They carry no upload date, so the
    folder must hold only those made for one date."""

    def lock(self, requirements: Sequence[str], constraints: Sequence[str], excluded: str, as_of: datetime) -> str:
        files = {"in.txt": requirements, "constraints.txt": constraints, "excludes.txt": [excluded]}
        line = [
            *("pip", "compile", "in.txt", "-c", "constraints.txt", "--excludes", "excludes.txt"),
            *("--exclude-newer", as_of.isoformat(), "--generate-hashes", "--no-header", "--no-annotate"),
            *self._target(),
        ]
        try:
            return _run(line, files, keep_pages=True)
        except Refused as refusal:
            if "not found in the package registry" in str(refusal):
                _require_an_index()
            raise

    def install(self, lock: str, folder: Path) -> None:
        self._install(["--require-hashes", "-r", "lock.txt"], folder, {"lock.txt": [lock]})

    def install_wheel(self, wheel: Path, folder: Path) -> None:
        self._install(["--no-index", "--no-cache", str(wheel)], folder, {})

    def _install(self, what: Sequence[str], folder: Path, files: Mapping[str, Sequence[str]]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        options = ["--no-deps", "--target", str(folder), "--link-mode", "copy", "--no-compile-bytecode"]
        _run(["pip", "install", *options, *self._target(), *what], files)

    def _target(self) -> list[str]:
        machine = marker_values(self.python, self.platform)["platform_machine"]
        self.wheels.mkdir(parents=True, exist_ok=True)
        return [
            *(
                "--python-version",
                self.python,
                "--python-platform",
                f"{machine}-manylinux_{GLIBC.replace('.', '_')}",
            ),
            *("--only-binary", ":all:", "--find-links", self.wheels.as_uri()),
        ]


def index_url() -> str:
    """The default index, as uv is configured on this machine."""
    text = _run(["pip", "compile", "in.txt", "--emit-index-url", "--no-header"], {"in.txt": []})
    found = re.search(r"^--index-url (\S+)", text, re.MULTILINE)
    if found is None:
        raise InfrastructureError("uv names no package index.", "Set UV_DEFAULT_INDEX.")
    return found[1]


def _require_an_index() -> None:
    """One at a wrong address says of every package that it is not found."""
    try:
        _run(["pip", "compile", "in.txt", "--no-deps", "--only-binary", ":all:"], {"in.txt": ["pytest"]})
    except Refused:
        raise InfrastructureError(
            "The package index does not even have pytest.", "Check UV_DEFAULT_INDEX, PIP_INDEX_URL and uv's settings."
        ) from None


def _keeping_pages(env: dict[str, str]) -> list[str]:
    """Settings under which uv keeps the index's pages. Behind a mirror it may else ask again for each task and attempt.

    uv takes no such setting for an index that a variable names, so that index is moved out of `env`.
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


def _run(args: Sequence[str], files: Mapping[str, Sequence[str]], *, keep_pages: bool = False) -> str:
    env = {**os.environ, "UV_NO_INSTALLER_METADATA": "1", "UV_NO_WRAP": "1"}
    if "PIP_INDEX_URL" in env and not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & set(env):
        env["UV_DEFAULT_INDEX"] = env["PIP_INDEX_URL"]
    for name in ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE_NEWER"):
        env.pop(name, None)
    if keep_pages:
        files = {**files, "uv.toml": _keeping_pages(env)}
    # An empty folder, so that no project's settings are found.
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in files.items():
            Path(folder, name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        done = subprocess.run(
            [find_uv_bin(), *args, "--python", sys.executable, "--no-python-downloads", "--color", "never"],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if done.returncode == 0:
        return done.stdout
    message = "\n".join(line for line in done.stderr.splitlines() if not line.startswith("warning: The requested"))
    if "has no publish time" in message or "missing an upload date" in message:
        raise InfrastructureError(
            "The package index gives no upload dates, so packages cannot be locked as of a commit's date.",
            "Set UV_DEFAULT_INDEX to an index that does.",
        )
    if done.returncode not in (1, 2) or _MACHINE.search(message) or not _REFUSAL.search(message):
        raise InfrastructureError(
            f"uv could not get packages: {message.strip()[-1000:]}",
            "Check the network, uv's settings and its cache folder, or set UV_DEFAULT_INDEX to a mirror.",
        )
    raise Refused(message)
