"""Downloading the source archive of a package that publishes no wheel."""

import hashlib
from datetime import datetime
from typing import Any

import httpx
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidSdistFilename, parse_sdist_filename
from packaging.version import Version

from freshbench.host.web import http_client
from freshbench.model.errors import InfrastructureError

MAX_MB = 50
_REMEDY = "Check the network, and that the default package index has the package and serves JSON."


def download_sdist(index: str, name: str, versions: SpecifierSet, as_of: datetime) -> tuple[str, bytes] | None:
    """The name and content of the newest one that was public at `as_of`, checked against the index's hash.

    uv has just seen the package, so an index that lists none of its files is at fault.
    """
    try:
        with http_client(index, follow_redirects=True, timeout=120) as client:
            page = client.get(f"{index.rstrip('/')}/{name}/", headers={"Accept": "application/vnd.pypi.simple.v1+json"})
            listed = page.raise_for_status().json()["files"]
            if not listed:
                raise InfrastructureError(f"The package index lists no file of {name}.", _REMEDY)
            files = {v: file for file in listed if (v := _version(file, as_of))}
            version = max(versions.filter(files), default=None)
            if version is None:
                return None
            file = files[version]
            content = client.get(page.url.join(file["url"])).raise_for_status().content
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as error:
        raise InfrastructureError(f"Cannot download the source of {name}: {type(error).__name__}.", _REMEDY) from None
    if hashlib.sha256(content).hexdigest() != file.get("hashes", {}).get("sha256"):
        raise InfrastructureError(f"{file['filename']} does not match the index's hash.", "Run the build again.")
    return file["filename"].rpartition("/")[2], content


def _version(file: dict[str, Any], as_of: datetime) -> Version | None:
    uploaded = file.get("upload-time")
    if file.get("yanked") or not uploaded or datetime.fromisoformat(uploaded) > as_of:
        return None
    try:
        return parse_sdist_filename(file["filename"])[1] if file.get("size", 0) <= MAX_MB * 2**20 else None
    except InvalidSdistFilename:
        return None
