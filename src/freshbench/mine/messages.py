# forward
# ruff: noqa
from freshbench.mine.commit_messages import (
    _FORGE,
    _NUMBER_SUFFIX,
    _PULL_REQUEST,
    _PULL_NUMBER,
    _PULL_REQUEST_SOURCE,
    _BRANCH_MERGE,
    _REMOTE_PREFIX,
    _TRUNK,
    _LONG_LIVED,
    BranchMerge,
    branch_merge,
    pull_request_source,
    is_trunk,
    is_long_lived,
    without_number,
    number,
    pull_number,
    by_github,
    by_forge,
    lands_pull_request,
)
