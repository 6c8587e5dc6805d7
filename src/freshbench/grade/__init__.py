"""The one path by which any patch is tested: the reference, the empty patch and every submission."""

from freshbench.grade.predictions import Prediction, read_predictions
from freshbench.grade.runs import Run, TestBed, grader_digest
from freshbench.grade.verdict import Grade, grade, limits_of

__all__ = ["Grade", "Prediction", "Run", "TestBed", "grade", "grader_digest", "limits_of", "read_predictions"]
