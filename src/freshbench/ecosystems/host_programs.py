"""Runs a package manager on the host to download dependencies. It gets a manifest of ours, and builds nothing."""

import os
import re
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from freshbench.ecosystems.base import Context
from freshbench.model.errors import InfrastructureError, refuse_if_disk_was_full
from freshbench.model.snapshot import Layer

DOWNLOAD_SECONDS = 900


def unpack_programs(context: Context, layer: Layer, wanted: re.Pattern[str], folder: Path) -> Path:
    """Unpacks the matching files of a layer from conda-forge, and returns the folder that stands for its root."""
    with tarfile.open(context.layers.existing(layer.digest)) as tar:
        tar.extractall(folder, (member for member in tar if wanted.fullmatch(member.name)), filter="tar")
    return folder / layer.roots[0][1:]


def run_on_host(
    command: Sequence[str | Path], folder: Path, env: Mapping[str, str], remedy: str
) -> subprocess.CompletedProcess[str]:
    """The user's own variables and settings apply, so that mirrors, proxies and logins work as they usually do."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=DOWNLOAD_SECONDS,
            check=False,
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise InfrastructureError(f"{Path(command[0]).name} could not get the dependencies: {error}", remedy) from None
    refuse_if_disk_was_full(done.stderr)
    done.stderr = without_addresses(done.stderr)
    return done


def without_addresses(log: str) -> str:
    """A log is stored with the task, and a mirror's address may be private or hold a token."""
    log = re.sub(r"\b((?:getaddrinfo|connect) E[A-Z_]+) \S+", r"\1 <address>", log)
    return re.sub(r"\b[a-z][a-z+]*://[^\s`'\")]*[^\s`'\"):,.]", "<address>", log)
