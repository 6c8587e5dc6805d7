# forward
# ruff: noqa
from freshbench.cli.explain import (
    NOT_RUN,
    proof_rows,
    survivors,
    _cheat_suite,
    _overspecificity,
    _mutation_score,
    _ranges,
)
