"""The one path by which any patch is tested: the reference, the empty patch, mutants, cheats and submissions."""

from freshbench.grade.predictions import Prediction, read_predictions
from freshbench.grade.test_bed import TestBed, TestRun, grader_digest
from freshbench.grade.verdict import VERDICT_VERSION, Grade, Verdict, bed_of, grade, judge, limits_of

__all__ = [
    "VERDICT_VERSION",
    "Grade",
    "Prediction",
    "TestBed",
    "TestRun",
    "Verdict",
    "bed_of",
    "grade",
    "grader_digest",
    "judge",
    "limits_of",
    "read_predictions",
]
