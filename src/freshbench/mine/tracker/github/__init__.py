"""Merged pull requests and their issues, from GitHub's GraphQL API or from what an earlier run saved of it."""

from freshbench.mine.tracker.github.tracker import github_tracker

__all__ = ["github_tracker"]
