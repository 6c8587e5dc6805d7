# forward
# ruff: noqa
from freshbench.grade import (
    Verdict,
    Grade,
    grade,
    judge,
    verdict_inputs,
    bed_of,
    limits_of,
    VERDICT_VERSION,
    MAX_PATCH_MB,
)
