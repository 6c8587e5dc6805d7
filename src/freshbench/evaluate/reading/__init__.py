# forward
# ruff: noqa
from freshbench.evaluate.reading.files import read_results, read_tasks
from freshbench.evaluate.result_rows import ResultRow as Row, TaskInfo as Known
