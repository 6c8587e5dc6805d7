"""What kind of task a change makes: its category, its size and its repository's licence."""

from freshbench.mine.profile.profiler import Profiler

__all__ = ["Profiler"]
