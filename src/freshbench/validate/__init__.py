"""Finds a task's FAIL_TO_PASS and PASS_TO_PASS tests, and checks that they tell right fixes from wrong ones."""

from freshbench.validate.fail_to_pass import VALIDATE_VERSION, validate
from freshbench.validate.flakiness import repeat

__all__ = ["VALIDATE_VERSION", "repeat", "validate"]
