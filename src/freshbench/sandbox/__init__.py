"""Two runtimes with one contract: no network unless a policy gives one, an unprivileged user, and limits."""

from freshbench.sandbox.archive import Archive
from freshbench.sandbox.choose import open_runtime
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.runtime import Job, Outcome, Runtime

__all__ = ["Archive", "Job", "Layers", "Outcome", "Runtime", "open_runtime"]
