"""Exchange lines with a running process, in a sandbox or on the host."""

import os
import queue
import selectors
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, cast

from freshbench.model.errors import InfrastructureError
from freshbench.model.network import Refusal

LOG_BYTES = 64_000
Chunks = Iterable[tuple[bytes | None, bytes | None]]
"""Pieces of standard output and standard error."""


class Conversation:
    def __init__(self, write: Callable[[bytes], object], output: Chunks, line_bytes: int) -> None:
        self.refused: tuple[Refusal, ...] = ()
        """The requests that the allowlist's proxy refused. It is set when the job ends."""
        self.log = b""
        self._write = write
        self._lines = queue.Queue[bytes | None](maxsize=4)
        threading.Thread(target=self._read, args=(output, line_bytes), daemon=True).start()

    def tell(self, line: bytes) -> None:
        # If the job has ended, `hear` reports that, with the complete log.
        with suppress(OSError, ValueError):
            self._write(line + b"\n")

    def hear(self, seconds: float) -> bytes:
        """Return the next line. Raises TimeoutError, or InfrastructureError if the job has ended."""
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
            # Reading a stream that another thread has closed raises ValueError.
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


@contextmanager
def talking_to(
    command: Sequence[str], line_bytes: int, env: Mapping[str, str] | None = None
) -> Iterator[tuple[subprocess.Popen[bytes], Conversation]]:
    """Start a process on the host, and kill it when the context ends."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    stdin = cast(IO[bytes], process.stdin)

    def write(data: bytes) -> None:
        stdin.write(data)
        stdin.flush()

    def output() -> Chunks:
        with cast(IO[bytes], process.stdout), cast(IO[bytes], process.stderr):
            yield from read_pipes(process)

    try:
        yield process, Conversation(write, output(), line_bytes)
    finally:
        process.kill()
        with suppress(OSError):
            stdin.close()
        process.wait()


def read_pipes(process: subprocess.Popen[bytes], deadline: float | None = None) -> Chunks:
    """Yield output until both pipes are closed, or until `time.monotonic()` reaches the deadline."""
    with selectors.DefaultSelector() as selector:
        for pipe in filter(None, (process.stdout, process.stderr)):
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map() and (deadline is None or time.monotonic() < deadline):
            for key, _ in selector.select(None if deadline is None else deadline - time.monotonic()):
                data = os.read(key.fd, 2**16)
                if not data:
                    selector.unregister(key.fileobj)
                yield (data, None) if key.fileobj is process.stdout else (None, data)
