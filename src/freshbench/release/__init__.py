"""Accepted tasks as an immutable, versioned folder."""

from freshbench.release.publishing import Release, publish
from freshbench.release.version import check_version

__all__ = ["Release", "check_version", "publish"]
