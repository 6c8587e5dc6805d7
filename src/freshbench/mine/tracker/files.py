# forward
# ruff: noqa
from freshbench.mine.issues.files import MAX_FILE_MB, _LIMITS, IssueFile, _names
