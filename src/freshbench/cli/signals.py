"""Handles Ctrl-C, SIGTERM and closed pipes. A command ends soon after a signal, and leaves nothing behind."""

import io
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from typing import Any, NoReturn, TextIO

from freshbench.host.interruption import INTERRUPTED
from freshbench.host.leftovers import scratch_in

GRACE_SECONDS = 3
_leaving = threading.Lock()


@contextmanager
def cleaning_up() -> Iterator[None]:
    """Our temporary files, and those of the programs that we start, go into one folder that is removed at the end."""
    with scratch_in(Path(tempfile.gettempdir())) as scratch:
        tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)
        _watch(scratch)
        try:
            yield
        except SystemExit as end:
            if end.code == 130:
                _leave(scratch)
            raise
        finally:
            # A library may have swallowed the interrupt, or turned it into an error of its own.
            if INTERRUPTED.is_set():
                _leave(scratch)


def _watch(scratch: Path) -> None:
    """From a thread, since the main one may be waiting for an engine or a library that ignores the signal."""

    def wait() -> None:
        while os.read(heard, 1)[0] not in (signal.SIGINT, signal.SIGTERM):
            pass
        INTERRUPTED.set()
        time.sleep(GRACE_SECONDS)
        _leave(scratch)

    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    threading.Thread(target=wait, daemon=True).start()


def _leave(scratch: Path) -> NoReturn:
    """Without Python's own exit, at which Prefect's threads would go on sending to a server that has gone."""
    try:
        import psutil

        _leaving.acquire()
        children = psutil.Process().children(recursive=True)
        for sent in (signal.SIGTERM, signal.SIGKILL):
            for child in children:
                with suppress(psutil.Error):
                    child.send_signal(sent)
            children = psutil.wait_procs(children, timeout=0.3)[1]
        rmtree(scratch, ignore_errors=True)
        os.write(sys.stderr.fileno(), b"Interrupted. Finished work is kept; run the command again to go on.\n")
    finally:
        os._exit(130)


class _Output(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def tolerate_closed_pipes() -> None:
    """Output whose reader has gone, as after `| head`, is discarded, and the command keeps its exit status.

    This is done in the streams, because Typer and Rich both answer a closed pipe with status 1, a finding.
    """
    sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)


def _reopened(stream: TextIO | None) -> TextIO:
    if stream is None:
        return io.TextIOWrapper(io.BufferedWriter(_Output(os.devnull, "w")), "utf-8", "backslashreplace")
    raw = _Output(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True)
