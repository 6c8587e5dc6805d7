"""Docker images made from our layers. No Dockerfile runs, so an image holds the layers and nothing else."""

import json
import tempfile
import threading
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound

from freshbench.model.errors import InfrastructureError
from freshbench.model.record import digest_of
from freshbench.model.snapshot import TESTBED, UID, Base, Stack
from freshbench.sandbox.archive import Archive, Layers
from freshbench.sandbox.base import pull
from freshbench.sandbox.engine import LABEL, engine_errors


class Images:
    def __init__(self, api: docker.APIClient, layers: Layers, label: str) -> None:
        self.api, self.layers, self.label = api, layers, label
        self._lock = threading.RLock()
        with engine_errors("describe itself"):
            # The classic store loads an image whose lower layers it has already, in a tenth of the time
            # of a commit. containerd's store wants every layer in the archive.
            self.loads_increments = "io.containerd.snapshotter" not in str(api.info().get("DriverStatus"))

    def name(self, stack: Stack) -> str:
        return f"freshbench/{self.label}:{stack.digest[:24]}"

    def ensure(self, stack: Stack) -> str:
        name = self.name(stack)
        with self._lock, engine_errors("make an image"):
            if self._inspect(name) is None:
                self._make(stack, name)
        return name

    def export(self, base: Base) -> None:
        """Put a base image's files among the layers, where the local runtime finds them."""
        image = self.ensure(Stack(base=base))
        with engine_errors(f"export {base.reference}"), self.layers.scratch() as path:
            container = self.api.create_container(image, ["true"], labels={LABEL: self.label})["Id"]
            try:
                with path.open("wb") as file:
                    file.writelines(self.api.export(container))
            finally:
                self.api.remove_container(container, v=True)
            path.replace(self.layers.path(base.digest))

    def _inspect(self, name: str) -> dict[str, Any] | None:
        try:
            return dict(self.api.inspect_image(name))
        except NotFound:
            return None

    def _make(self, stack: Stack, name: str) -> None:
        parent: str | None = None
        top: str | None = None
        if stack.layers:
            # Lower layers get images of their own, without variables, so that all their users share them.
            parent = self.ensure(Stack(base=stack.base, layers=stack.layers[:-1]))
            top = stack.layers[-1].digest
        elif stack.base.origin in ("archive", "debian"):
            top = stack.base.digest
        else:
            parent = self._base_image(stack.base)
        config = {
            "User": f"{UID}:{UID}",
            "WorkingDir": TESTBED,
            "Env": [f"{key}={value}" for key, value in stack.env.items()],
            "Entrypoint": [],
            "Cmd": ["/bin/bash"],
            "Labels": {LABEL: self.label},
        }
        if parent is None or self.loads_increments:
            self._load(name, parent, top, stack.base, config)
        else:
            self._commit(name, parent, top, config)

    def _base_image(self, base: Base) -> str:
        wanted = f"sha256:{base.digest}"
        if self._inspect(wanted) is None and base.origin == "registry":
            pull(self.api, base.reference)
        if self._inspect(wanted) is None:
            raise InfrastructureError(
                f"The base image {base.reference} ({base.digest[:12]}) is not in this Docker engine.",
                "Load that image, or build again in a new workspace.",
            )
        return wanted

    def _load(self, name: str, parent: str | None, top: str | None, base: Base, config: dict[str, Any]) -> None:
        ids = list(self.api.inspect_image(parent)["RootFS"]["Layers"]) if parent else []
        ids += [f"sha256:{top}"] if top else []
        image = {
            "architecture": base.platform.split("/")[1],
            "os": "linux",
            "created": "2000-01-01T00:00:00Z",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": ids},
            "history": [{"created": "2000-01-01T00:00:00Z", "created_by": "freshbench"} for _ in ids],
        }
        config_file = f"{digest_of(image)}.json"
        manifest = [{"Config": config_file, "RepoTags": [name], "Layers": [f"{id[7:]}.tar" for id in ids]}]
        with tempfile.TemporaryDirectory() as folder:
            bundle = Path(folder, "image.tar")
            with Archive(bundle) as archive:
                archive.add("/manifest.json", json.dumps(manifest).encode())
                archive.add(f"/{config_file}", json.dumps(image).encode())
                if top:
                    archive.add_tree(self.layers.existing(top), f"/{top}.tar")
            with bundle.open("rb") as file:
                for message in self.api.load_image(file):
                    if "error" in message:
                        raise APIError(message["error"])

    def _commit(self, name: str, parent: str, top: str | None, config: dict[str, Any]) -> None:
        container = self.api.create_container(
            parent,
            ["true"],
            entrypoint=[""],
            working_dir="/",
            labels=config["Labels"],
            use_config_proxy=False,
        )["Id"]
        try:
            if top:
                with self.layers.existing(top).open("rb") as file:
                    self.api.put_archive(container, "/", file)
            repository, _, tag = name.partition(":")
            self.api.commit(container, repository, tag, conf=config)
        finally:
            self.api.remove_container(container, v=True, force=True)
