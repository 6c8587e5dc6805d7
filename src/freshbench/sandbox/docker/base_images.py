"""Get a base system through Docker: a named image, Debian's image with our packages, or the user's Dockerfile."""

import os
import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import docker
from docker.utils import parse_repository_tag
from docker.utils.build import exclude_paths

from freshbench.formats.text import read_text
from freshbench.host.no_remote import is_loopback
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Base
from freshbench.sandbox.docker.containers import scratch_container
from freshbench.sandbox.docker.engine import engine_errors, find_image, pull
from freshbench.sandbox.docker.images import export_files
from freshbench.sandbox.layers import Layers, file_sha256
from freshbench.sandbox.oci import LABEL

MAX_CONTEXT_GB = 8
INSTALL_SECONDS = 1800
# The upgrade gives the image's own packages the versions that mmdebstrap would install on the same day.
_INSTALL = """
apt-get update -qq --error-on=any
apt-get upgrade -qq --no-install-recommends
apt-get install -qq --no-install-recommends "$@"
apt-get clean
rm -rf /var/lib/apt/lists/* /var/log/apt/* /var/log/dpkg.log
"""


def from_image(api: docker.APIClient, reference: str) -> Base:
    """Use the image that the engine has under this name, or else pull it."""
    with engine_errors(f"inspect {reference}"):
        image = find_image(api, reference)
        if image is None:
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


def context_digest(dockerfile: Path) -> str:
    """Return the digest of the Dockerfile and of its build context, without what .dockerignore excludes."""
    folder = dockerfile.parent
    ignore = folder / ".dockerignore"
    read_text(dockerfile, 1)  # It raises a clear error for a missing or unreadable file.
    lines = map(str.strip, read_text(ignore, 1).splitlines()) if ignore.exists() else ()
    rules = [line for line in lines if line and not line.startswith("#")]
    paths = [folder / name for name in sorted(exclude_paths(str(folder), rules, dockerfile.name))]
    private = next((path for path in paths if path.name in ("workspace.json", "freshbench.toml")), None)
    if private:
        raise InputError(
            f"{private} would be sent to the build of {dockerfile.name}, and could end up in a snapshot.",
            "Put the Dockerfile into a folder of its own, or list that in .dockerignore.",
        )
    if sum(path.lstat().st_size for path in paths) > MAX_CONTEXT_GB << 30:
        raise InputError(
            f"{folder} is over the limit of {MAX_CONTEXT_GB} GB.", "List what is not needed in .dockerignore."
        )
    return digest_of(dockerfile.name, [(ascii(path.relative_to(folder)), *_content(path)) for path in paths])


def _content(path: Path) -> tuple[int, str]:
    if path.is_symlink() or not path.is_file():
        return 0, ascii(os.readlink(path)) if path.is_symlink() else ""
    return path.stat().st_mode & 0o111, file_sha256(path)


def from_dockerfile(api: docker.APIClient, dockerfile: Path, digest: str, label: str) -> Base:
    name = f"freshbench/{label}:base-{digest[:19]}"
    log = deque[str](maxlen=30)
    with engine_errors(f"build {dockerfile}"):
        for image in _referenced_images(read_text(dockerfile, 1)):
            if find_image(api, image) is None:
                pull(api, image)
        options = {"tag": name, "dockerfile": dockerfile.name, "rm": True, "forcerm": True, "decode": True}
        for message in api.build(str(dockerfile.parent), labels={LABEL: label}, **options):  # type: ignore[arg-type]
            log.append(str(message.get("stream", "")))
            if "error" in message:
                cause = f"{dockerfile} does not build: {message['error']}\n{''.join(log)[-2000:]}"
                remedy = "Try it with `docker build`. If it needs BuildKit, build it yourself and set `image`."
                raise InputError(cause.strip(), remedy)
    return from_image(api, name).model_copy(
        update={"origin": "engine", "reference": f"{dockerfile.name} {digest[:12]}"}
    )


def _referenced_images(text: str) -> list[str]:
    """Return the images that a Dockerfile uses. We pull them ourselves, so that FRESHBENCH_NO_REMOTE applies."""
    text = re.sub(r"\\[ \t]*\r?\n", " ", text)
    flags = re.IGNORECASE | re.MULTILINE
    given = dict(re.findall(r"""^\s*ARG\s+(\w+)=["']?([^\s"']*)""", text, flags))
    text = re.sub(r"\$\{?(\w+)\}?", lambda found: given.get(found[1], found[0]), text)
    stages = {"scratch", *map(str.lower, re.findall(r"^\s*FROM\s.*\sAS\s+(\S+)", text, flags))}
    named = re.findall(r"^\s*(?:FROM\s+(?:--\S+\s+)*|COPY\s.*--from=)(\S+)", text, flags)
    return [name for name in dict.fromkeys(named) if name.lower() not in stages and not name.isdigit()]


def with_packages(api: docker.APIClient, reference: str, packages: Sequence[str], layers: Layers, label: str) -> Base:
    """Install packages in Debian's image. The result is an archive, so no snapshot depends on this engine."""
    image = from_image(api, reference)
    proxies = {f"{kind}_proxy": value for kind, value in getproxies_environment().items()}
    # A proxy on this machine's loopback can be reached only from this machine's own network.
    network = "host" if is_loopback(urlsplit(proxies.get("http_proxy", "")).hostname or "") else "default"
    image_id = f"sha256:{image.digest}"
    command = ["/bin/sh", "-ec", _INSTALL, "sh", *packages]
    env = {"DEBIAN_FRONTEND": "noninteractive", **proxies}
    host = api.create_host_config(network_mode=network, log_config=docker.types.LogConfig(type="json-file"))
    with (
        engine_errors(f"install packages in {reference}"),
        layers.scratch() as path,
        scratch_container(api, image_id, command, label, environment=env, host_config=host) as container,
    ):
        api.start(container)
        if api.wait(container, INSTALL_SECONDS)["StatusCode"] != 0:
            log = api.logs(container, tail=4).decode(errors="replace").strip()
            raise InfrastructureError(
                f"apt-get could not install {', '.join(packages)} in {reference}:\n{log}",
                "Check that containers can reach Debian's archive.",
            )
        export_files(api, container, path)
        made_of = f"{image.reference} with {', '.join(packages)}"
        return Base(origin="debian", reference=made_of, digest=layers.keep(path), platform=image.platform)
