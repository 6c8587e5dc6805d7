# forward
# ruff: noqa
from freshbench.pipeline.release.snapshots import SnapshotSources as Places
from freshbench.pipeline.release.snapshots import RunnableTask as Supplied
from freshbench.pipeline.release.snapshots import fetch_or_rebuild as supply
from freshbench.pipeline.release.snapshots import require_published_snapshots as require_here
