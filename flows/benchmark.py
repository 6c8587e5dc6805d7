"""The flows that prefect.yaml deploys. They are part of the package, so a worker needs freshbench installed."""

from freshbench.pipeline.deployed import reaudit_flow, refresh_flow, slice_flow

__all__ = ["reaudit_flow", "refresh_flow", "slice_flow"]
