"""Audits agents' logs for attempts to look up the answer, and for outputs that exposed it. Start with audit_logs.py."""

from freshbench.trajectory.audit_logs import audit_trajectories

__all__ = ["audit_trajectories"]
