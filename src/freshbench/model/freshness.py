# forward
# ruff: noqa
from freshbench.model.dates import PublicDate, Gate
