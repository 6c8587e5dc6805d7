# forward
# ruff: noqa
from freshbench.formats.rows import SHAPE, task_rows
