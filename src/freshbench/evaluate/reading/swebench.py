# forward
# ruff: noqa
from freshbench.evaluate.result_rows import (
    SWEBENCH_LOG as LOG,
    swebench_rows as reported,
    swebench_log_row as unreported,
)
