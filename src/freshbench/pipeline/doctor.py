"""Checks whether this machine can build tasks."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from freshbench.git.repository import run_git
from freshbench.host.no_remote import NO_REMOTE, may_contact
from freshbench.model.errors import FreshbenchError, InfrastructureError
from freshbench.model.record import Value
from freshbench.pipeline.proxy_image import proxy_source
from freshbench.sandbox.base_archives import require_mmdebstrap
from freshbench.sandbox.bubblewrap.runtime import check_bubblewrap
from freshbench.sandbox.docker.engine import connect

LEAST_GIT = (2, 34)
LEAST_DISK_GB = 3


class MachineCheck(Value):
    name: str
    ok: bool
    detail: str
    remedy: str = ""


class Diagnosis(Value):
    ready: bool
    runtime: str | None
    """What `auto` would choose."""
    findings: tuple[MachineCheck, ...]


def diagnose(workspace: Path) -> Diagnosis:
    """Contacts nothing but the Docker engine. A build needs no proxy, so `ready` does not depend on it."""
    checks: dict[str, Callable[[], str]] = {
        "git": _git,
        "docker": lambda: f"engine {connect().version()['Version']}",
        "local": _local,
        "mmdebstrap": _mmdebstrap,
        "disk": lambda: _disk(workspace),
        "proxy": proxy_source,
    }
    found = {name: _run_check(name, check) for name, check in checks.items()}
    runtime = next((name for name in ("docker", "local") if found[name].ok), None)
    has_base = found["mmdebstrap"].ok or (runtime == "docker" and may_contact("a registry"))
    ready = bool(runtime) and has_base and found["git"].ok and found["disk"].ok
    return Diagnosis(ready=ready, runtime=runtime, findings=tuple(found.values()))


def _run_check(name: str, check: Callable[[], str]) -> MachineCheck:
    try:
        return MachineCheck(name=name, ok=True, detail=check())
    except FreshbenchError as error:
        return MachineCheck(name=name, ok=False, detail=error.cause, remedy=error.remedy)


def _git() -> str:
    text = run_git("--version", env={}).decode().strip()
    if tuple(map(int, re.findall(r"\d+", text)[:2])) < LEAST_GIT:
        raise InfrastructureError(f"{text} is too old.", f"Install git {LEAST_GIT[0]}.{LEAST_GIT[1]} or later.")
    return text


def _local() -> str:
    check_bubblewrap()
    return "bubblewrap makes sandboxes"


def _mmdebstrap() -> str:
    require_mmdebstrap("the base system", f"use Docker with a registry and without {NO_REMOTE}")
    return "makes the base system where none can be pulled"


def _disk(workspace: Path) -> str:
    existing = next(path for path in (workspace.absolute(), *workspace.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK):
        raise InfrastructureError(f"{existing} is not writable.", "Choose another --workspace.")
    free = min(shutil.disk_usage(path).free for path in (existing, tempfile.gettempdir())) / 2**30
    if free < LEAST_DISK_GB:
        raise InfrastructureError(f"Only {free:.1f} GB is free.", f"Free at least {LEAST_DISK_GB} GB.")
    return f"{free:.0f} GB free"
