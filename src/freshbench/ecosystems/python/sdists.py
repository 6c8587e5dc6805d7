"""Download the sdist of a package that has no wheel, and read its build settings."""

import hashlib
import io
import re
import tarfile
import tomllib
import zipfile
from datetime import datetime
from typing import Any

import httpx
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidSdistFilename, parse_sdist_filename
from packaging.version import Version

from freshbench.host.web import http_client
from freshbench.model.errors import InfrastructureError

MAX_SDIST_MB = 50
_REMEDY = "Check the network, and that the default package index has the package and serves JSON."


def pyproject_of(name: str, content: bytes) -> dict[str, Any]:
    wanted = re.compile(r"[^/]+/pyproject\.toml")
    try:
        if name.endswith(".zip"):
            with zipfile.ZipFile(io.BytesIO(content)) as zipped:
                return tomllib.loads(zipped.read(next(filter(wanted.fullmatch, zipped.namelist()))).decode())
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            file = tar.extractfile(next(filter(wanted.fullmatch, tar.getnames())))
            return tomllib.load(file) if file else {}
    except (StopIteration, ValueError, KeyError, tarfile.TarError, zipfile.BadZipFile):
        return {}


def download_sdist(index: str, name: str, versions: SpecifierSet, as_of: datetime) -> tuple[str, bytes] | None:
    """Return the name and content of the newest sdist that was public at `as_of`, checked against the index's hash.

    uv has just seen the package, so an index that lists none of its files is at fault.
    """
    try:
        with http_client(index, follow_redirects=True, timeout=120) as client:
            page = client.get(f"{index.rstrip('/')}/{name}/", headers={"Accept": "application/vnd.pypi.simple.v1+json"})
            listed = page.raise_for_status().json()["files"]
            if not listed:
                raise InfrastructureError(f"The package index lists no file of {name}.", _REMEDY)
            files = {_usable_version(file, as_of): file for file in listed}
            version = max(versions.filter(filter(None, files)), default=None)
            if version is None:
                return None
            file = files[version]
            content = client.get(page.url.join(file["url"])).raise_for_status().content
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as error:
        raise InfrastructureError(f"Cannot download the source of {name}: {type(error).__name__}.", _REMEDY) from None
    if hashlib.sha256(content).hexdigest() != file.get("hashes", {}).get("sha256"):
        raise InfrastructureError(f"{file['filename']} does not match the index's hash.", "Run the build again.")
    return file["filename"].rpartition("/")[2], content


def _usable_version(file: dict[str, Any], as_of: datetime) -> Version | None:
    uploaded = file.get("upload-time")
    if file.get("yanked") or not uploaded or datetime.fromisoformat(uploaded) > as_of:
        return None
    try:
        return parse_sdist_filename(file["filename"])[1] if file.get("size", 0) <= MAX_SDIST_MB * 2**20 else None
    except InvalidSdistFilename:
        return None
