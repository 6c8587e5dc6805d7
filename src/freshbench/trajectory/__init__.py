"""Audits agents' logs for attempts to look up the answer, and for outputs that exposed it. Start with audit_logs.py."""

from freshbench.formats.answer import Answer  # forward  # noqa: F401
from freshbench.trajectory.audit_logs import audit_trajectories

__all__ = ["audit_trajectories"]
