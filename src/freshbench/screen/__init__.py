"""The stage that asks whether a fix is new: against older history, and against the other tasks."""

from freshbench.screen.duplicates import near_duplicates
from freshbench.screen.history import SCREEN_VERSION, screen_history

__all__ = ["SCREEN_VERSION", "near_duplicates", "screen_history"]
