"""Describe a snapshot as an OCI image.

The image's digest follows from the snapshot alone, so a release can name the image before it is pushed.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from freshbench.model.record import Value
from freshbench.model.snapshot import TESTBED, UID, Stack

LABEL = "org.freshbench.workspace"
"""Every container, network and image that we make has this label. Nothing without it is ever removed."""
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
RELEASED = "released"
"""The label's value on an image that belongs to no workspace."""
_EPOCH = "2000-01-01T00:00:00Z"


class Blob(Value):
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int

    @classmethod
    def of(cls, content: bytes) -> "Blob":
        return cls(sha256=hashlib.sha256(content).hexdigest(), size=len(content))

    def descriptor(self, media_type: str) -> dict[str, Any]:
        return {"mediaType": media_type, "digest": f"sha256:{self.sha256}", "size": self.size}


class OciImage(NamedTuple):
    tag: str
    manifest: bytes
    config: bytes
    layers: dict[str, Blob]
    """The keys are the names that `Layers` stores them under."""

    @property
    def digest(self) -> str:
        return f"sha256:{Blob.of(self.manifest).sha256}"


def container_settings(stack: Stack, label: str) -> dict[str, Any]:
    return {
        "User": f"{UID}:{UID}",
        "WorkingDir": TESTBED,
        "Env": [f"{key}={value}" for key, value in sorted(stack.env.items())],
        "Entrypoint": [],
        "Cmd": ["/bin/bash"],
        "Labels": {LABEL: label},
    }


def image_configuration(platform: str, config: Mapping[str, Any], diff_ids: list[str]) -> dict[str, Any]:
    return {
        "architecture": platform.partition("/")[2],
        "os": "linux",
        "created": _EPOCH,
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": diff_ids},
        "history": [{"created": _EPOCH, "created_by": "freshbench"} for _ in diff_ids],
    }


def blobs_of(stack: Stack, base: Blob | None) -> dict[str, Blob]:
    above = {layer.digest: Blob(sha256=layer.digest, size=layer.size) for layer in stack.layers}
    return {**({stack.base.digest: base} if base else {}), **above}


def image_of(stack: Stack, base: Blob) -> OciImage:
    """Layers stay uncompressed: the bytes of gzip vary with its library, and would change the digest."""
    layers = blobs_of(stack, base)
    ids = [f"sha256:{blob.sha256}" for blob in layers.values()]
    config = _json(image_configuration(stack.base.platform, container_settings(stack, RELEASED), ids))
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": Blob.of(config).descriptor("application/vnd.oci.image.config.v1+json"),
        "layers": [blob.descriptor("application/vnd.oci.image.layer.v1.tar") for blob in layers.values()],
    }
    return OciImage(stack.digest[:24], _json(manifest), config, layers)


def _json(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
