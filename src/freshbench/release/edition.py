# forward
# ruff: noqa
from freshbench.release.manifest import Release
