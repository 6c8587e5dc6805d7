# forward
# ruff: noqa
from freshbench.model.validation import (
    MAX_IN_A_FLAG,
    HUNK_LEFT_OUT,
    STATEMENT_LEFT_OUT,
    _LEFT_OUT,
    Survivor,
    MutationScore,
    Rewrite,
    OverspecificityCheck,
)
