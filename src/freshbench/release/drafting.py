# forward
# ruff: noqa
from freshbench.release.draft import PublishOptions as Orders
from freshbench.release.draft import draft_release as draft
