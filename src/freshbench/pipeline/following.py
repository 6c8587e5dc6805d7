# forward
# ruff: noqa
from freshbench.pipeline.review import apply_decisions as follow_decisions
from freshbench.pipeline.review import apply_new_decisions as catch_up
from freshbench.pipeline.review import require_known_rejections
