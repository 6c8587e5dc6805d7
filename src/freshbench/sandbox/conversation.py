"""Lines to and from a job that goes on running."""

import queue
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from freshbench.model.errors import InfrastructureError
from freshbench.model.network import Refusal

LOG_BYTES = 64_000
Chunks = Iterable[tuple[bytes | None, bytes | None]]
"""Pieces of standard output and standard error."""


class Conversation:
    def __init__(self, write: Callable[[bytes], object], output: Chunks, line_bytes: int) -> None:
        self.refused: tuple[Refusal, ...] = ()
        """What the allowlist's proxy turned down. Known once the job has ended."""
        self.log = b""
        self._write, self._lines = write, queue.Queue[bytes | None](maxsize=4)
        threading.Thread(target=self._read, args=(output, line_bytes), daemon=True).start()

    def tell(self, line: bytes) -> None:
        # A job that has gone is noticed when its answer is awaited, and then its log is whole.
        with suppress(OSError, ValueError):
            self._write(line + b"\n")

    def hear(self, seconds: float) -> bytes:
        """Raises TimeoutError, or InfrastructureError if the job has ended."""
        try:
            line = self._lines.get(timeout=max(seconds, 0))
        except queue.Empty:
            raise TimeoutError from None
        if line is None:
            self._lines.put(None)
            lines = self.log.decode(errors="replace").strip().splitlines()
            raise InfrastructureError("\n".join(["The process ended without an answer.", *lines[-5:]]))
        return line

    def _read(self, output: Chunks, line_bytes: int) -> None:
        pending = bytearray()
        try:
            # ValueError is that of reading a stream which the other thread has closed.
            with suppress(OSError, ValueError):
                for stdout, stderr in output:
                    self.log += stderr or b""
                    if len(self.log) > LOG_BYTES:
                        self.log = self.log[-LOG_BYTES:].partition(b"\n")[2]
                    *ended, rest = (stdout or b"").split(b"\n")
                    for part in ended:
                        self._lines.put(bytes(pending + part))
                        pending.clear()
                    pending += rest
                    if len(pending) > line_bytes:
                        self.log += b"\nIts answer is over the limit on output."
                        return
        finally:
            self._lines.put(None)
