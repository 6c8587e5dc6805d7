# forward
# ruff: noqa
from freshbench.git.history import existed_before, _reachable
