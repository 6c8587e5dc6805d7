"""Screening: is a task's fix new, or is it in the repository's older history, a training corpus or another task?"""

from freshbench.screen.duplicates import near_duplicates
from freshbench.screen.history import SCREEN_VERSION, screen_history

__all__ = ["SCREEN_VERSION", "near_duplicates", "screen_history"]
