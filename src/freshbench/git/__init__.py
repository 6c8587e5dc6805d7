"""Reads git repositories without writing to them or running any of their code."""

from freshbench.git.repository import GitError, Repository, TreeEntry
from freshbench.git.repository import TreeEntry as Entry  # forward  # noqa: F401

__all__ = ["GitError", "Repository", "TreeEntry"]
