# forward
# ruff: noqa
from freshbench.release.diff import diff_releases as differences
