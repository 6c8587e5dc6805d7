"""The first process of a solver's sandbox. It answers each line of JSON on its input with one on its output."""

from __future__ import annotations

import base64
import contextlib
import ctypes
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from typing import IO, Any

from changes import Baseline

PR_SET_DUMPABLE = 4


class Output:
    """Reads a stream to its end. Past the limit it keeps whole lines of the start and of the end."""

    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self.half, self.head, self.tail, self.size = limit // 2, bytearray(), bytearray(), 0
        self.reader = threading.Thread(target=self._read, args=(stream,), daemon=True)
        self.reader.start()

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for chunk in iter(lambda: os.read(stream.fileno(), 2**16), b""):
                room = self.half - len(self.head)
                self.head += chunk[:room]
                self.tail += chunk[room:]
                del self.tail[: -self.half]
                self.size += len(chunk)

    def taken(self) -> str:
        # A process that was left running may hold the stream open.
        self.reader.join(1)
        head, tail = bytes(self.head), bytes(self.tail)
        if self.size > 2 * self.half:
            # A cut inside a line could leave part of a secret, which would not be recognised.
            head, tail = head[: head.rfind(b"\n") + 1], tail.partition(b"\n")[2]
            head += b"[%d bytes are left out]\n" % (self.size - len(head) - len(tail))
        return packed(head + tail)


def packed(data: bytes) -> str:
    return base64.b64encode(data).decode()


def run(command: str, env: dict[str, str], stdin: str, seconds: float, limit: int, merge: bool) -> dict[str, Any]:
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    try:
        with open(stdin, "rb") as source:
            process = subprocess.Popen(
                [shell, "-c", command],
                env={**os.environ, **env},
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge else subprocess.PIPE,
                start_new_session=True,
            )
        outputs = [Output(stream, limit) for stream in (process.stdout, process.stderr) if stream]
    except (OSError, ValueError, RuntimeError) as error:
        return {"status": 126, "timed_out": False, "outputs": [packed(f"{error}\n".encode())]}
    status = wait(process.pid, seconds)
    timed_out = status is None
    # It may save its log when asked to end.
    for sent in (signal.SIGTERM, signal.SIGKILL) if timed_out else ():
        with contextlib.suppress(OSError):
            os.killpg(process.pid, sent)
        status = wait(process.pid, 3) if status is None else status
    process.returncode = 128 + signal.SIGKILL if status is None else status
    return {"status": process.returncode, "timed_out": timed_out, "outputs": [one.taken() for one in outputs]}


def wait(pid: int, seconds: float) -> int | None:
    """Its status, or None if it is still running. Orphans come to this process, and are cleared away too."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        ended, how = os.waitpid(-1, os.WNOHANG)
        if ended == pid:
            return os.WEXITSTATUS(how) if os.WIFEXITED(how) else 128 + os.WTERMSIG(how)
        if not ended:
            time.sleep(0.01)
    return None


def end_all_others() -> None:
    # Anywhere but at the head of a process namespace, this would reach beyond the sandbox.
    if os.getpid() == 1:
        with contextlib.suppress(OSError):
            os.kill(-1, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()


def gather(paths: list[str], limit: int) -> dict[str, Any]:
    """The plain files at or under these paths, by path."""
    files, too_large = {}, []
    for top in paths:
        inside = sorted(os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)
        for path in filter(os.path.isfile, [top, *inside]):
            try:
                with open(path, "rb") as file:
                    content = file.read(limit + 1)
            except OSError:
                content = None
            if content is None or len(content) > limit:
                too_large.append(path)
            else:
                files[path], limit = packed(content), limit - len(content)
    return {"files": files, "not_taken": too_large}


def listen(requests: queue.Queue[Any]) -> None:
    """If the host goes away, the agent must not go on spending."""
    for line in sys.stdin.buffer:
        requests.put(json.loads(line))
    os._exit(0)


def main() -> None:
    # The agent has our user. With no handler, no signal of its own reaches the first process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    requests: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=listen, args=(requests,), daemon=True).start()
    baseline = Baseline("/job/solving/base")
    while True:
        request = requests.get()
        kind, reply = request.pop("do"), {}
        if kind == "start":
            for path, content in request["files"].items():
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    file.write(base64.b64decode(content))
        elif kind == "run":
            reply = run(**request)
        else:
            end_all_others()
            reply = gather(request["paths"], request["limit"])
            try:
                secrets = [base64.b64decode(secret) for secret in request["secrets"]]
                patch, left_out = baseline.patch(request["paths"], secrets, request["patch_limit"])
                reply.update(patch=packed(patch), left_out=left_out)
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                reply["no_patch"] = str(error)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
