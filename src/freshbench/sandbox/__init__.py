"""Run commands in a sandbox: as an unprivileged user, within limits, and with no network unless a policy gives one.

Two runtimes keep this contract (runtime.py): Docker (docker/) and `local` (bubblewrap/).
"""

from freshbench.sandbox.layers import Archive, Layers
from freshbench.sandbox.runtime import Job, Outcome, Runtime
from freshbench.sandbox.runtime_choice import open_runtime

__all__ = ["Archive", "Job", "Layers", "Outcome", "Runtime", "open_runtime"]
