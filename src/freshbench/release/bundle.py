"""A release and its snapshots in one file, for a machine with no network. It is also an OCI image layout."""

import json
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from gzip import BadGzipFile
from hashlib import sha256
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from freshbench.host.leftovers import replacing, sweep
from freshbench.model.audit import Finding
from freshbench.model.errors import InputError
from freshbench.release.checking import Damaged, damage, open_release
from freshbench.release.edition import Release
from freshbench.release.images import images_of
from freshbench.sandbox import Archive, Layers
from freshbench.sandbox.layers import CHUNK_BYTES
from freshbench.sandbox.oci import MANIFEST_TYPE, Blob

MAX_RELEASE_GB = 16
_RELEASE, _BLOBS = "release", "blobs/sha256"
_CLASHES = NotADirectoryError, FileExistsError, IsADirectoryError
_BROKEN = tarfile.TarError, EOFError, zlib.error, LZMAError, BadGzipFile, *_CLASHES


def write_bundle(edition: Release, layers: Layers, path: Path) -> None:
    """The same release gives the same bytes."""
    assert edition.path
    sweep(path.parent)
    with replacing(path) as partial_path, Archive(partial_path) as archive:
        archive.add_tree(edition.path, f"/{_RELEASE}")
        for name, content in _layout(edition).items():
            archive.add(f"/{name}", content)
        for name, blob in _layers(edition).items():
            archive.add_tree(layers.existing(name), f"/{_BLOBS}/{blob.sha256}")


def open_bundle(path: Path) -> Release:
    with TemporaryDirectory() as folder, _members(path) as members:
        room = MAX_RELEASE_GB << 30
        for name, member, archive in members:
            if name.parts[0] == _RELEASE and name.parts[1:]:
                if ".." in name.parts or not member.isreg() or (room := room - member.size) < 0:
                    raise Damaged(
                        path, [damage(str(name), f"is no plain file of a release of up to {MAX_RELEASE_GB} GB")]
                    )
                target = Path(folder, *name.parts[1:])
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    file.writelines(_chunks(archive, member))
        try:
            return replace(open_release(Path(folder)), path=path)
        except Damaged as found:
            raise Damaged(path, found.findings) from None


def bundle_faults(path: Path, edition: Release) -> Iterator[Finding]:
    """Of all but the release's own folder, which is checked when it is opened."""
    wanted = {name: Blob.of(content).sha256 for name, content in _layout(edition).items()}
    wanted |= {f"{_BLOBS}/{blob.sha256}": blob.sha256 for blob in _layers(edition).values()}
    with _members(path) as members:
        for name, member, archive in members:
            if name.parts[0] != _RELEASE:
                digest = sha256()
                for chunk in _chunks(archive, member):
                    digest.update(chunk)
                if (promised := wanted.pop(str(name), None)) != digest.hexdigest():
                    yield damage(str(name), "was changed" if promised else "was added")
    yield from (damage(name, "is missing") for name in wanted)


def take_layers(path: Path, wanted: Mapping[str, Blob], layers: Layers) -> None:
    """Those that it has, each held against its digest."""
    places = {f"{_BLOBS}/{blob.sha256}": (name, blob) for name, blob in wanted.items()}
    with _members(path) as members:
        for place, member, archive in members:
            if str(place) in places:
                name, blob = places[str(place)]
                if not layers.receive(name, blob.sha256, blob.size, _chunks(archive, member)):
                    raise Damaged(path, [damage(str(place), "was changed")])


def _layers(edition: Release) -> dict[str, Blob]:
    return {name: blob for image in images_of(edition).values() for name, blob in image.layers.items()}


def _layout(edition: Release) -> dict[str, bytes]:
    images = {image.tag: image for image in images_of(edition).values()}
    listed = [
        {**Blob.of(image.manifest).descriptor(MANIFEST_TYPE), "annotations": {"org.opencontainers.image.ref.name": tag}}
        for tag, image in images.items()
    ]
    small = (content for image in images.values() for content in (image.manifest, image.config))
    return {
        "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
        "index.json": json.dumps({"schemaVersion": 2, "manifests": listed}).encode(),
        **{f"{_BLOBS}/{Blob.of(content).sha256}": content for content in small},
    }


@contextmanager
def _members(path: Path) -> Iterator[Iterator[tuple[PurePosixPath, tarfile.TarInfo, tarfile.TarFile]]]:
    """It may have been compressed since."""
    try:
        if not path.is_file() or not tarfile.is_tarfile(path):
            raise InputError(
                f"{path} is not a bundle.", "Give a release's folder, or a file that `freshbench bundle` wrote."
            )
        with tarfile.open(path) as archive:
            named = ((PurePosixPath(member.name), member, archive) for member in archive if not member.isdir())
            yield (one for one in named if one[0].parts)
    except _BROKEN:
        raise Damaged(path, [damage("the archive", "is cut short or damaged")]) from None


def _chunks(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    if file := archive.extractfile(member) if member.isreg() else None:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
