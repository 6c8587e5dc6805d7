"""A conversation with a process of this machine."""

import os
import selectors
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from freshbench.sandbox.conversation import Chunks, Conversation


@contextmanager
def talking_to(
    command: Sequence[str], line_bytes: int, env: Mapping[str, str] | None = None
) -> Iterator[tuple[subprocess.Popen[bytes], Conversation]]:
    """The process is killed at the end."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    stdin = process.stdin
    assert stdin

    def write(data: bytes) -> None:
        stdin.write(data)
        stdin.flush()

    try:
        yield process, Conversation(write, _output(process), line_bytes)
    finally:
        process.kill()
        with suppress(OSError):
            stdin.close()
        process.wait()


def _output(process: subprocess.Popen[bytes]) -> Chunks:
    assert process.stdout
    assert process.stderr
    with process.stdout, process.stderr, selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while selector.get_map():
            for key, _ in selector.select():
                if not (data := os.read(key.fd, 2**16)):
                    selector.unregister(key.fileobj)
                yield (data, None) if key.fileobj is process.stdout else (None, data)
