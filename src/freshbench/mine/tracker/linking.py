# forward
# ruff: noqa
from freshbench.mine.issues.linker import _AT_MERGE, ChangeToLink, LinkResult, Linker, _number, _rebased
