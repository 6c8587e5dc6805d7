# forward
# ruff: noqa
from freshbench.evaluate.result_columns import COLUMNS, ResultCells as Cells, lowered
