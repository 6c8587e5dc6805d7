# forward
# ruff: noqa
from freshbench.formats.swebench_tasks import SHAPE, _COLUMNS, _FORMAT, task_rows, _text
