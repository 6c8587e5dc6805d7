# forward
# ruff: noqa
from freshbench.pipeline.workspace_queries import (
    NotMined,
    WorkspaceStatus,
    find,
    find_in_release,
    find_sealed,
    released_id,
    workspace_status,
)
