"""Releases: accepted tasks as an immutable, versioned folder."""

from freshbench.release.manifest import check_version
from freshbench.release.write import PublishResult, publish

__all__ = ["PublishResult", "check_version", "publish"]
