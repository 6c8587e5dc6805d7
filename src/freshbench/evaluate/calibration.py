# forward
# ruff: noqa
from freshbench.evaluate.report.task_statistics import (
    tasks_for_purpose as fit_for,
    describe_purpose as rule_of,
    saturated_tasks as saturated,
    systems_with_verdicts,
)
