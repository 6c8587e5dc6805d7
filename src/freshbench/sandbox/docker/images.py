"""Make Docker images from a snapshot's layers. No Dockerfile runs, so an image holds only those layers."""

import json
import tarfile
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError

from freshbench.model.errors import InfrastructureError
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Base, Stack
from freshbench.sandbox.base_archives import base_archive
from freshbench.sandbox.docker.containers import scratch_container
from freshbench.sandbox.docker.engine import connect, engine_errors, find_image, pull
from freshbench.sandbox.layers import MTIME, Archive, Layers, file_sha256
from freshbench.sandbox.oci import container_settings, image_configuration

_CHECKED = "org.freshbench.checked"
"""The label of an image whose layers were checked against their digests. An image without it is made again."""


def export_base(layers: Layers, label: str, base: Base) -> None:
    """Get the files of a base image from the engine, unless they are here and intact."""
    if not base.is_image or layers.can_start(base):
        return
    try:
        api = connect()
    except InfrastructureError as error:
        raise InfrastructureError(
            f"There is no verified copy of the files of {base.reference}, and only Docker can make one. {error.cause}",
            error.remedy,
        ) from None
    Images(api, layers, label).export(base)


def image_name(label: str, stack: Stack) -> str:
    return f"freshbench/{label}:{stack.digest[:24]}"


class Images:
    def __init__(self, api: docker.APIClient, layers: Layers, label: str) -> None:
        self.api = api
        self.layers = layers
        self.label = label
        self._lock = threading.RLock()
        with engine_errors("describe itself"):
            # The classic store loads an image whose lower layers it has already, in a tenth of the time
            # of a commit. containerd's store wants every layer in the archive.
            self.loads_increments = "io.containerd.snapshotter" not in str(api.info().get("DriverStatus"))

    def name(self, stack: Stack) -> str:
        return image_name(self.label, stack)

    def ensure(self, stack: Stack) -> str:
        name = self.name(stack)
        with self._lock, engine_errors("make an image"):
            found = find_image(self.api, name)
            if found is None or _CHECKED not in (found["Config"].get("Labels") or {}):
                self._make(stack, name)
                if found:
                    self._remove_if_unnamed(found["Id"])
        return name

    def export(self, base: Base) -> None:
        """Put a base image's files among the layers, where the local runtime finds them."""
        image = self.ensure(Stack(base=base))
        with engine_errors(f"export {base.reference}"), self.layers.scratch() as path:
            with scratch_container(self.api, image, ["true"], self.label) as container:
                export_files(self.api, container, path)
            # An earlier export may be the one that a release names, so it stays, under its own digest.
            earlier = self.layers.path(base.digest)
            if earlier.exists() and not self.layers.matches(base.digest, file_sha256(path)):
                self.layers.keep(earlier)
            self.layers.keep(path, base.digest)

    def _remove_if_unnamed(self, image: str) -> None:
        """An image that other images are built on is removed with the last of them."""
        with suppress(APIError):
            if not self.api.inspect_image(image).get("RepoTags"):
                self.api.remove_image(image)

    def _make(self, stack: Stack, name: str) -> None:
        parent: str | None = None
        top: str | None = None
        if stack.layers:
            # Lower layers get images of their own, without variables, so that all their users share them.
            parent = self.ensure(Stack(base=stack.base, layers=stack.layers[:-1]))
            top = stack.layers[-1].digest
        elif not stack.base.is_image or self._has_only_the_files(stack.base):
            top = stack.base.digest
        else:
            parent = self._base_image(stack.base)
        config = container_settings(stack, self.label)
        config["Labels"][_CHECKED] = "true"
        if parent is None or self.loads_increments:
            self._load(name, parent, top, stack.base, config)
        else:
            self._commit(name, parent, top, config)

    def _has_only_the_files(self, base: Base) -> bool:
        return self._find(base) is None and self.layers.can_start(base)

    def _find(self, base: Base) -> str | None:
        """Return the base's id in this engine. Docker's two image stores use different ids, but one pinned name."""
        found = find_image(self.api, f"sha256:{base.digest}")
        if found is None and base.origin == "registry" and "@" in base.reference:
            found = find_image(self.api, base.reference)
        return str(found["Id"]) if found and f"{found['Os']}/{found['Architecture']}" == base.platform else None

    def _base_image(self, base: Base) -> str:
        if self._find(base) is None and base.origin == "registry":
            pull(self.api, base.reference, base.platform)
        image = self._find(base)
        if image is None:
            raise InfrastructureError(
                f"The base image {base.reference} ({base.digest[:12]}) is not in this Docker engine.",
                "Load that image, or build again in a new workspace.",
            )
        return image

    def _load(self, name: str, parent: str | None, top: str | None, base: Base, config: dict[str, Any]) -> None:
        ids = list(self.api.inspect_image(parent)["RootFS"]["Layers"]) if parent else []
        if top:
            ids.append(f"sha256:{base_archive(base, self.layers).sha256 if top == base.digest else top}")
        image = image_configuration(base.platform, config, ids)
        config_file = f"{digest_of(image)}.json"
        manifest = [{"Config": config_file, "RepoTags": [name], "Layers": [f"{id[7:]}.tar" for id in ids]}]
        with tempfile.TemporaryDirectory() as folder:
            bundle = Path(folder, "image.tar")
            with Archive(bundle) as archive:
                archive.add("/manifest.json", json.dumps(manifest).encode())
                archive.add(f"/{config_file}", json.dumps(image).encode())
                if top:
                    archive.add_tree(self.layers.existing(top), f"/{ids[-1][7:]}.tar")
            with bundle.open("rb") as file:
                for message in self.api.load_image(file):
                    if "error" in message:
                        raise APIError(message["error"])

    def _commit(self, name: str, parent: str, top: str | None, config: dict[str, Any]) -> None:
        options = {"entrypoint": [""], "working_dir": "/", "use_config_proxy": False}
        with scratch_container(self.api, parent, ["true"], self.label, **options) as container:
            if top:
                with self.layers.existing(top).open("rb") as file:
                    self.api.put_archive(container, "/", file)
            repository, _, tag = name.partition(":")
            self.api.commit(container, repository, tag, conf=config)


def export_files(api: docker.APIClient, container: str, path: Path) -> None:
    """The dates of the folders and empty files that Docker adds are reset, so that every export has the same bytes."""
    with tempfile.TemporaryFile(dir=path.parent) as exported:
        exported.writelines(api.export(container))
        exported.seek(0)
        with tarfile.open(fileobj=exported) as source, tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as target:
            for member in source:
                if not (member.isreg() and member.size):
                    member.mtime = MTIME
                member.pax_headers = {key: text for key, text in member.pax_headers.items() if not key.endswith("time")}
                target.addfile(member, source.extractfile(member) if member.isreg() else None)
