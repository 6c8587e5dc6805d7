"""Reading repositories without writing to them or running anything of theirs."""

from freshbench.git.repository import Entry, GitError, Repository

__all__ = ["Entry", "GitError", "Repository"]
