"""A running process whose output is read as it comes, and how to start one on the host."""

import os
import selectors
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple, cast

LOG_BYTES = 64_000
"""How much of the end of standard error is kept."""
Chunks = Iterator[tuple[bytes, bytes]]
"""Pieces of standard output and standard error."""


class Process(NamedTuple):
    """A process on the host, or the first process of a sandbox."""

    output: Chunks
    write: Callable[[bytes], object]
    kill: Callable[[], None]
    wait: Callable[[], int | None]
    """Returns the exit status, or None if a sandbox was killed from outside."""


@contextmanager
def host_process(
    command: Sequence[str], env: Mapping[str, str] | None = None, *, has_input: bool = False
) -> Iterator[tuple[subprocess.Popen[bytes], Process]]:
    """Start a process on the host, and kill it when the context ends."""
    pipe = subprocess.PIPE
    source = pipe if has_input else subprocess.DEVNULL
    child = subprocess.Popen(command, stdin=source, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    stdin = cast(IO[bytes], child.stdin)

    def write(data: bytes) -> None:
        stdin.write(data)
        stdin.flush()

    try:
        yield child, Process(_read_pipes(child), write, child.kill, child.wait)
    finally:
        child.kill()
        if has_input:
            with suppress(OSError):
                stdin.close()
        child.wait()


def _read_pipes(child: subprocess.Popen[bytes]) -> Chunks:
    """Yield output until both pipes are closed. A process that outlives the child and holds them is not waited for."""
    stdout, stderr = cast(IO[bytes], child.stdout), cast(IO[bytes], child.stderr)
    with stdout, stderr, selectors.DefaultSelector() as selector:
        selector.register(stdout, selectors.EVENT_READ)
        selector.register(stderr, selectors.EVENT_READ)
        while selector.get_map() and (child.poll() is None or selector.select(0)):
            for key, _ in selector.select(1):
                data = os.read(key.fd, 2**16)
                if not data:
                    selector.unregister(key.fileobj)
                yield (data, b"") if key.fileobj is stdout else (b"", data)
