# forward
# ruff: noqa
from freshbench.evaluate.result_rows import (
    SHAPE,
    TaskInfo as Known,
    ResultRow as Row,
    date_order,
    task_info_of as known_of,
    required,
    rows_of,
)
