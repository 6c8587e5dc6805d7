"""Reads git repositories without writing to them or running any of their code."""

from freshbench.git.repository import GitError, Repository, TreeEntry  # forward  # noqa: F401
