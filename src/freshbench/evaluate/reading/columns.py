# forward
# ruff: noqa
from freshbench.evaluate.result_columns import choose_columns
