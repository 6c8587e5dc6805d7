# forward
# ruff: noqa
from freshbench.mine.issues.file_fields import NUMBER
from freshbench.mine.issues.file_fields import URL
from freshbench.mine.issues.file_fields import ID
from freshbench.mine.issues.file_fields import CREATED
from freshbench.mine.issues.file_fields import TITLE
from freshbench.mine.issues.file_fields import BODY
from freshbench.mine.issues.file_fields import LABELS
from freshbench.mine.issues.file_fields import EDITED
from freshbench.mine.issues.file_fields import UPDATED
from freshbench.mine.issues.file_fields import MERGED
from freshbench.mine.issues.file_fields import FIX_COMMIT
from freshbench.mine.issues.file_fields import FIX_PULL
from freshbench.mine.issues.file_fields import FIX_EITHER
from freshbench.mine.issues.file_fields import ASK_FOR_ISSUES
from freshbench.mine.issues.file_fields import ASK_FOR_PULLS
from freshbench.mine.issues.file_fields import SHAPE
from freshbench.mine.issues.file_fields import IssueCell
from freshbench.mine.issues.file_fields import IssueRow
from freshbench.mine.issues.file_fields import IssueRow as Entry
