# forward
# ruff: noqa
from freshbench.evaluate.result_table import tabulate
