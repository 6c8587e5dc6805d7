# forward
# ruff: noqa
from freshbench.model.errors import some
