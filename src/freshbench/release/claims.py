# forward
# ruff: noqa
from freshbench.release.card import check_results as claims
