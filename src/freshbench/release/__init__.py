"""Releases: accepted tasks as an immutable, versioned folder."""

from freshbench.release.manifest import check_version  # forward  # noqa: F401
from freshbench.release.publisher import PublishResult, publish  # forward  # noqa: F401
