# forward
# ruff: noqa
from freshbench.model.release import SetName
from freshbench.model.release import SETS
from freshbench.model.release import RetirementReason as Cause
from freshbench.model.release import ReleasePolicy as Policy
from freshbench.model.release import PendingRetirement as Notice
from freshbench.model.release import Retirement
from freshbench.model.release import DateCorrection as Correction
from freshbench.model.release import Revalidation as Repetition
from freshbench.model.release import Recheck
