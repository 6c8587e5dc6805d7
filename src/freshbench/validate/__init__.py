"""Find the tests that tell the reference from the base, and prove that they do so every time."""

from freshbench.validate.battery import BATTERY_VERSION, battery
from freshbench.validate.stage import VALIDATE_VERSION, validate

__all__ = ["BATTERY_VERSION", "VALIDATE_VERSION", "battery", "validate"]
