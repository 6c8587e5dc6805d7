"""Getting a base system: pulled and pinned, made from Debian's packages, or named by the user."""

import os
import platform
import shutil
import subprocess
import tarfile
import tomllib
from pathlib import Path
from typing import Any

import docker
from docker.auth import resolve_repository_name
from docker.errors import APIError, DockerException, NotFound
from docker.utils import parse_repository_tag

from freshbench.formats.compression import open_input
from freshbench.host.shipped import shipped
from freshbench.host.web import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.snapshot import Base
from freshbench.sandbox.engine import engine_errors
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


def pull(api: docker.APIClient, reference: str, for_platform: str | None = None) -> None:
    repository, tag = parse_repository_tag(reference)
    registry = resolve_repository_name(repository)[0]
    if not may_contact(registry if registry.endswith("]") else registry.rsplit(":", 1)[0]):
        raise InfrastructureError(
            f"{NO_REMOTE} is set, so {reference} cannot be pulled.", "Unset it, or load the image yourself."
        )
    try:
        for message in api.pull(repository, tag or "latest", stream=True, decode=True, platform=for_platform):
            if "error" in message:
                raise APIError(message["error"])
    except (DockerException, OSError) as error:
        raise InfrastructureError(
            f"Cannot pull {reference}: {getattr(error, 'explanation', None) or error}",
            "Check the image's name, and that `docker pull` can fetch it.",
        ) from None


def from_image(api: docker.APIClient, reference: str) -> Base:
    """The image that the engine has under that name, or else the registry's."""
    with engine_errors(f"inspect {reference}"):
        try:
            image = api.inspect_image(reference)
        except NotFound:
            pull(api, reference)
            image = api.inspect_image(reference)
    repository = parse_repository_tag(reference)[0]
    pinned = sorted(image.get("RepoDigests") or (), key=lambda name: not name.startswith(f"{repository}@"))
    return Base(
        origin="registry" if pinned else "engine",
        reference=pinned[0] if pinned else reference,
        digest=image["Id"].partition(":")[2],
        platform=f"{image['Os']}/{image['Architecture']}",
        env=dict(pair.partition("=")[::2] for pair in (image.get("Config") or {}).get("Env") or ()),
    )


def base_archive(base: Base, layers: Layers) -> Blob:
    """The files of an image lie under the image's id, which is not their digest."""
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
    """A root file system from the `suite` and `packages` of `settings`. The last two arguments word a failure."""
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
