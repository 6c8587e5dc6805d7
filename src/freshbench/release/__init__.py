"""Accepted tasks as an immutable, versioned folder."""

from freshbench.release.publishing import PublishResult, publish
from freshbench.release.version import check_version

__all__ = ["PublishResult", "check_version", "publish"]
