# forward
# ruff: noqa
from freshbench.release.retirement import Reassessment as Standing
from freshbench.release.retirement import reassess as standing_of
