# forward
# ruff: noqa
from freshbench.sandbox.layers import MTIME, WRITABLE, Archive, UnsafePath
