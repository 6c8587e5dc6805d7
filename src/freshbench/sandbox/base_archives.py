"""Make the archive of a base system without Docker: with mmdebstrap, or from a tar file that the user names."""

import os
import platform
import shutil
import subprocess
import tarfile
import tomllib
from pathlib import Path
from typing import Any

from freshbench.formats.compression import open_input
from freshbench.host.shipped_files import shipped
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.snapshot import Base
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.oci import Blob


def default_base() -> dict[str, Any]:
    return tomllib.loads(shipped("infra/base/base.toml").read_text())


def host_platform() -> str:
    return platform_of(platform.machine())


def platform_of(machine: str) -> str:
    return "linux/" + {"x86_64": "amd64", "aarch64": "arm64"}.get(machine.lower(), machine.lower())


def require_platform(base: Base, available: str) -> None:
    if base.platform != available:
        raise InfrastructureError(
            f"The snapshot is for {base.platform}, and this machine is {available}.",
            "Use a machine of the snapshot's platform.",
        )


def base_archive(base: Base, layers: Layers) -> Blob:
    """Return the digest and size of a base's archive. For an image, that digest differs from the image's id."""
    return Blob(sha256=layers.expected(base.digest), size=layers.existing(base.digest).stat().st_size)


def from_archive(path: Path, layers: Layers) -> Base:
    if not tarfile.is_tarfile(path):
        raise InputError(
            f"The base_image {path} is not a tar archive.",
            "Name an image, or a root file system packed with tar (plain, gzip, xz or bzip2).",
        )
    with layers.scratch() as plain:
        with open_input(path) as source, plain.open("wb") as target:
            shutil.copyfileobj(source.content, target)
        return Base(origin="archive", reference=path.name, digest=layers.keep(plain), platform=host_platform())


def from_debian(layers: Layers) -> Base:
    return bootstrap(layers, default_base(), "minbase", "the base system", "set base_image in freshbench.toml")


def require_mmdebstrap(what: str, otherwise: str) -> None:
    if shutil.which("mmdebstrap") is None:
        raise InfrastructureError(
            f"mmdebstrap is not installed. It makes {what} where no image can be used.",
            f"Run `sudo apt-get install mmdebstrap debian-archive-keyring`, or {otherwise}.",
        )


def bootstrap(layers: Layers, settings: dict[str, Any], variant: str, what: str, otherwise: str) -> Base:
    """Run mmdebstrap for the `suite` and `packages` of `settings`. `what` and `otherwise` go into error messages."""
    require_mmdebstrap(what, otherwise)
    with layers.scratch() as path:
        done = subprocess.run(
            [
                *("mmdebstrap", f"--variant={variant}", "--format=tar"),
                f"--include={','.join(settings['packages'])}",
                *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("man", "info", "locale")),
                # These two are copied from the host.
                '--customize-hook=rm -f "$1/etc/hostname" "$1/etc/resolv.conf"',
                *(settings["suite"], str(path)),
            ],
            env={**os.environ, "TMPDIR": "/var/tmp"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode != 0:
            log = "\n".join(done.stderr.decode(errors="replace").splitlines()[-8:])
            raise InfrastructureError(
                f"mmdebstrap could not make {what}:\n{log}",
                "It needs Debian's archive and keyring, and either root or uidmap with a range in /etc/subuid. "
                f"Or {otherwise}.",
            )
        reference = f"debian {settings['suite']}, made by mmdebstrap"
        return Base(origin="debian", reference=reference, digest=layers.keep(path), platform=host_platform())
