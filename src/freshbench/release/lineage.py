# forward
# ruff: noqa
from freshbench.release.series import ReleaseSeries as Lineage
