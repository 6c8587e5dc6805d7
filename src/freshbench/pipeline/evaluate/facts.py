# forward
# ruff: noqa
from freshbench.pipeline.evaluate.task_lists import metadata_of as facts_of, task_info_by_id as known_in
