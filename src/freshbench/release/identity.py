# forward
# ruff: noqa
from freshbench.release.manifest import content_digest
from freshbench.release.manifest import stable_digest
from freshbench.release.manifest import list_digest
from freshbench.release.manifest import installed_grader
