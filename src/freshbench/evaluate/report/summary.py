# forward
# ruff: noqa
from freshbench.evaluate.score_report import (
    _TRIAL_PROBLEMS,
    _EXPECTED_SETTINGS,
    ScoreReport,
    report_of,
    _single_system_conclusion,
    _unchecked_freshness,
    _warnings,
    _score_warnings,
    _trial_warnings,
    _setup_warnings,
)
