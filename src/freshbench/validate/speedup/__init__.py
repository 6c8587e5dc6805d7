"""Finds a workload on which a change is faster, measures it, and checks that no shortcut pays."""

from freshbench.validate.speedup.gain import SPEEDUP_VERSION, find_speedup
from freshbench.validate.speedup.shortcuts import run_speed_cheats

__all__ = ["SPEEDUP_VERSION", "find_speedup", "run_speed_cheats"]
