"""The one path by which any patch is tested: the reference, the empty patch and every submission."""

from freshbench.grade.predictions import Prediction, read_predictions
from freshbench.grade.runs import Run, TestBed, grader_digest
from freshbench.grade.tampering import FAILING
from freshbench.grade.verdict import VERDICT_VERSION, Grade, grade, judge, limits_of

__all__ = [
    "FAILING",
    "VERDICT_VERSION",
    "Grade",
    "Prediction",
    "Run",
    "TestBed",
    "grade",
    "grader_digest",
    "judge",
    "limits_of",
    "read_predictions",
]
