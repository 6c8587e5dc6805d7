"""Tests inside source files. The host and the grader must agree on what they are, so both use the grader's code."""

from typing import TYPE_CHECKING

from freshbench.git.repository import Repository, patched_tree
from freshbench.host.shipped_files import grader_module
from freshbench.model.change import Candidate, Change

if TYPE_CHECKING:
    import inline_tests

    syntax = inline_tests
else:
    syntax = grader_module("inline_tests")


def tree_with(repo: Repository, change: Change, candidate: Candidate, patch: str) -> str:
    """A tree whose files of one of the candidate's two patches show none of the other's edits."""
    return patched_tree(repo, change.base_commit, [patch]) if candidate.shared_files else change.fix_commit
