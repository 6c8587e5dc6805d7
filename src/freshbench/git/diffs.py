# forward
# ruff: noqa
from freshbench.git.repository import ABSENT, SUBMODULE, Span, FileEdit, read_edits, blob_sizes, file_patches, _empty_tree, patches_give
