# forward
# ruff: noqa
from freshbench.release.integrity import require_fit
