"""Bundles: a release and its snapshots in one tar file for offline use, which is also an OCI image layout."""

import json
import tarfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from gzip import BadGzipFile
from hashlib import sha256
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from freshbench.formats.compression import chunks_of
from freshbench.host.leftovers import replacing, sweep
from freshbench.model.audit import Finding
from freshbench.model.errors import InputError
from freshbench.release.integrity import DamagedReleaseError, damage, open_release
from freshbench.release.manifest import Release
from freshbench.sandbox import Archive, Layers
from freshbench.sandbox.oci import MANIFEST_TYPE, Blob

MAX_RELEASE_GB = 16
_RELEASE = "release"
_BLOBS = "blobs/sha256"
_PATH_CLASHES = NotADirectoryError, FileExistsError, IsADirectoryError
_BROKEN_ARCHIVE = tarfile.TarError, EOFError, zlib.error, LZMAError, BadGzipFile, *_PATH_CLASHES


def write_bundle(release: Release, release_folder: Path, layers: Layers, path: Path) -> None:
    """The same release always gives the same bytes."""
    sweep(path.parent)
    with replacing(path) as partial_path, Archive(partial_path) as archive:
        archive.add_tree(release_folder, f"/{_RELEASE}")
        for name, content in _oci_files(release).items():
            archive.add(f"/{name}", content)
        for name, blob in _layer_blobs(release).items():
            archive.add_tree(layers.existing(name), f"/{_BLOBS}/{blob.sha256}")


def open_bundle(path: Path) -> Release:
    with TemporaryDirectory() as folder, _open_archive(path) as archive:
        room = MAX_RELEASE_GB << 30
        for name, member in _members(archive):
            if name.parts[0] != _RELEASE or len(name.parts) == 1:
                continue
            room -= member.size
            if ".." in name.parts or not member.isreg() or room < 0:
                fault = f"is not a plain file of a release of up to {MAX_RELEASE_GB} GB"
                raise DamagedReleaseError(path, [damage(str(name), fault)])
            target = Path(folder, *name.parts[1:])
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(_chunks(archive, member))
        try:
            return replace(open_release(Path(folder)), path=path)
        except DamagedReleaseError as error:
            raise DamagedReleaseError(path, error.findings) from None


def bundle_faults(path: Path, release: Release) -> Iterator[Finding]:
    """Checks the images in a bundle. `open_bundle` checks the release's own folder."""
    expected = {name: Blob.of(content).sha256 for name, content in _oci_files(release).items()}
    expected |= {f"{_BLOBS}/{blob.sha256}": blob.sha256 for blob in _layer_blobs(release).values()}
    with _open_archive(path) as archive:
        for name, member in _members(archive):
            if name.parts[0] == _RELEASE:
                continue
            digest = sha256()
            for chunk in _chunks(archive, member):
                digest.update(chunk)
            expected_digest = expected.pop(str(name), None)
            if expected_digest != digest.hexdigest():
                yield damage(str(name), "was changed" if expected_digest else "was added")
    yield from (damage(name, "is missing") for name in expected)


def collect_layers(
    wanted: Mapping[str, Blob], folders: Sequence[Path], bundles: Sequence[Path], layers: Layers
) -> dict[str, Blob]:
    """Copies wanted layers into `layers` from other folders of layers and from bundles. Returns those still missing."""
    missing = {name: blob for name, blob in wanted.items() if not layers.matches(name, blob.sha256)}
    for source in map(Layers, folders):
        for name, blob in list(missing.items()):
            # A base system's archive may be stored under either of its digests.
            stored = [source.path(key) for key in (name, blob.sha256) if source.matches(key, blob.sha256)]
            if stored:
                with stored[0].open("rb") as file:
                    if layers.receive(name, blob.sha256, blob.size, chunks_of(file)):
                        del missing[name]
    for path in bundles:
        by_member = {f"{_BLOBS}/{blob.sha256}": name for name, blob in missing.items()}
        if not by_member:
            break
        with _open_archive(path) as archive:
            for member_name, member in _members(archive):
                name = by_member.pop(str(member_name), "")
                if name:
                    blob = missing.pop(name)
                    if not layers.receive(name, blob.sha256, blob.size, _chunks(archive, member)):
                        raise DamagedReleaseError(path, [damage(str(member_name), "was changed")])
    return missing


def _layer_blobs(release: Release) -> dict[str, Blob]:
    return {name: blob for image in release.images().values() for name, blob in image.layers.items()}


def _oci_files(release: Release) -> dict[str, bytes]:
    """Every file of the OCI image layout but the layers."""
    manifests = []
    blobs = {}
    for tag, image in {image.tag: image for image in release.images().values()}.items():
        descriptor = Blob.of(image.manifest).descriptor(MANIFEST_TYPE)
        manifests.append({**descriptor, "annotations": {"org.opencontainers.image.ref.name": tag}})
        for content in (image.manifest, image.config):
            blobs[f"{_BLOBS}/{Blob.of(content).sha256}"] = content
    index = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
    return {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}', "index.json": index, **blobs}


@contextmanager
def _open_archive(path: Path) -> Iterator[tarfile.TarFile]:
    """A user may have compressed the bundle."""
    try:
        if not path.is_file() or not tarfile.is_tarfile(path):
            raise InputError(
                f"{path} is not a bundle.", "Give a release's folder, or a file that `freshbench bundle` wrote."
            )
        with tarfile.open(path) as archive:
            yield archive
    except _BROKEN_ARCHIVE:
        raise DamagedReleaseError(path, [damage("the archive", "is cut short or damaged")]) from None


def _members(archive: tarfile.TarFile) -> Iterator[tuple[PurePosixPath, tarfile.TarInfo]]:
    for member in archive:
        name = PurePosixPath(member.name)
        if name.parts and not member.isdir():
            yield name, member


def _chunks(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    if member.isreg():
        yield from chunks_of(archive.extractfile(member))
