"""Looks for the answer to a task wherever a solver or an agent could have read it."""

from freshbench.audit.subjects import AUDIT_VERSION, Additions, audit_folder, audit_image, audit_stack, read_additions
from freshbench.formats.answer import Answer

__all__ = ["AUDIT_VERSION", "Additions", "Answer", "audit_folder", "audit_image", "audit_stack", "read_additions"]
