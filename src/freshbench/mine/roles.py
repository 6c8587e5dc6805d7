# forward
# ruff: noqa
from freshbench.mine.file_roles import _FLAGS, _PROSE, _NEWS, _CHANGELOG, _SUPPORT, is_changelog, is_source
