# forward
# ruff: noqa
from freshbench.release.publisher import PublishOptions, draft_release
