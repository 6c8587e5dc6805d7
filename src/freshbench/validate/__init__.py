"""Find the tests that tell the reference from the base, and prove that they do so every time."""

from freshbench.validate.stage import VALIDATE_VERSION, validate

__all__ = ["VALIDATE_VERSION", "validate"]
