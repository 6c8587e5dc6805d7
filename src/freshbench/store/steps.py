# forward
# ruff: noqa
from freshbench.store.cache import V, StepCache
