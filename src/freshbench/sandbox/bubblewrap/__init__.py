"""The `local` runtime, which starts sandboxes with bubblewrap and needs no daemon."""

from freshbench.sandbox.bubblewrap.runtime import LocalRuntime, check_bubblewrap

__all__ = ["LocalRuntime", "check_bubblewrap"]
