"""Ctrl-C as a lasting fact. Its exception can be lost, as in a finalizer or in a library's native code."""

import threading

INTERRUPTED = threading.Event()
"""Set by the command line when it gets the signal."""


def stop_if_interrupted() -> None:
    """Called before a step that cannot be undone."""
    if INTERRUPTED.is_set():
        raise KeyboardInterrupt
