"""Reads what an agent did, and tells where it looked for the answer and where it was shown it."""

from freshbench.formats.answer import Answer
from freshbench.trajectory.auditing import audit_trajectories

__all__ = ["Answer", "audit_trajectories"]
