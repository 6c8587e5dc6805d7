"""Run the test command, and start it again past any test that hangs or takes the process down."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import signal
import subprocess
import tempfile
import time
from typing import Any, Callable

from journal import Journal

MAX_RESTARTS = 50
LOG_END_BYTES = 24_000
"""How much is kept of each end of the output."""


class Supervisor:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.journal = Journal(plan)
        self.deadline = time.monotonic() + plan["run_seconds"]
        self.timed_out = False
        self.head = self.tail = b""

    def run(self) -> dict[str, Any]:
        build_failed = bool(self.plan["build"]) and self._shell(self.plan["build"], {}, lambda: False) != 0
        if not build_failed:
            for _ in range(1 + MAX_RESTARTS):
                if not self._attempt() or self.timed_out:
                    break
        log = self.head + (b"\n[...]\n" if len(self.tail) == LOG_END_BYTES else b"") + self.tail
        return {
            **self.journal.report(),
            "build_failed": build_failed,
            "timed_out": self.timed_out,
            "log": log.decode(errors="replace"),
        }

    def _attempt(self) -> bool:
        """Run what is left. Return whether something was set aside, so that another attempt gets further."""
        with tempfile.NamedTemporaryFile("w") as orders, tempfile.NamedTemporaryFile() as events:
            json.dump({**self.journal.begin(), "root": os.getcwd(), "events": events.name}, orders)
            orders.flush()
            env = {
                "FRESHBENCH_ORDERS": orders.name,
                "PYTEST_PLUGINS": _joined(",", "PYTEST_PLUGINS", "freshbench_plugin"),
                "PYTHONPATH": _joined(":", "PYTHONPATH", os.path.join(os.path.dirname(__file__), "plugin")),
                "PYTEST_ADDOPTS": _joined(" ", "PYTEST_ADDOPTS", f"--rootdir={os.getcwd()}"),
            }

            def overdue() -> bool:
                self.journal.read(events.read())
                return self.journal.overdue()

            status = self._shell(self.plan["command"], env, overdue)
            self.journal.read(events.read())
            return self.journal.end(killed=status is None)

    def _shell(self, command: str, env: dict[str, str], overdue: Callable[[], bool]) -> int | None:
        """The command's exit status, or None if we had to kill it."""
        process = subprocess.Popen(
            ["/bin/sh", "-c", command],
            env={**os.environ, "PYTHONHASHSEED": str(self.plan["hash_seed"]), **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=self._limit_memory,
        )
        assert process.stdout
        output = process.stdout.fileno()
        os.set_blocking(output, False)
        status = None
        while status is None and not overdue():
            if time.monotonic() > self.deadline:
                self.timed_out = True
                break
            select.select([output], [], [], 0.1)
            if self._keep(output) < 4096:
                time.sleep(0.02)
            status = _reap(process.pid)
        _kill_all(process.pid)
        self._keep(output)
        process.stdout.close()
        return status

    def _limit_memory(self) -> None:
        """Below the sandbox's own limit, so that a runaway test gets a MemoryError and the rest go on."""
        limit = self.plan["memory_mb"] * 2**20 * 3 // 4
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    def _keep(self, output: int) -> int:
        try:
            data = os.read(output, 2**20)
        except BlockingIOError:
            return 0
        room = LOG_END_BYTES - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-LOG_END_BYTES:]
        return len(data)


def _joined(separator: str, name: str, value: str) -> str:
    return separator.join(filter(None, [os.environ.get(name), value]))


def _reap(wanted: int) -> int | None:
    """As the first process we inherit every orphan, and tests that wait for one to go need it reaped."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid in (0, wanted):
            return status if pid else None


def _kill_all(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        # Only the first process of a namespace can be sure that "all others" means the sandbox.
        os.kill(-1 if os.getpid() == 1 else -group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
