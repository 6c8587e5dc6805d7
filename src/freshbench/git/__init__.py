"""Reads git repositories without writing to them or running any of their code."""

from freshbench.git.repository import GitError, Repository, TreeEntry

__all__ = ["GitError", "Repository", "TreeEntry"]
