"""Run the test command, and start it again past any test that hangs, takes the process down or meets a limit."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, Callable

from excess import Excess, temporary
from journal import Journal

MAX_RESTARTS = 50
MAX_EXCESSES = 10
LOG_END_BYTES = 24_000
"""How much is kept of each end of the output."""
OTHER_ZONE = "Pacific/Marquesas"
"""Nine and a half hours behind UTC, so a midnight in UTC falls on another day."""


class Supervisor:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.journal = Journal(plan)
        self.deadline = time.monotonic() + plan["run_seconds"]
        self.excess = Excess(plan["processes"], plan["disk_mb"])
        self.exceeded: str | None = None
        self.excesses: list[str] = []
        self.head = self.tail = b""
        self.seconds = 0.0

    def run(self) -> dict[str, Any]:
        build_failed = bool(self.plan["build"]) and self._shell(self.plan["build"], {}, lambda: False) != 0
        if not build_failed:
            self._attempts()
        log = self.head + (b"\n[...]\n" if len(self.tail) == LOG_END_BYTES else b"") + self.tail
        return {
            **self.journal.report(),
            "build_failed": build_failed,
            "timed_out": self.exceeded == "time",
            "exceeded": self.exceeded,
            "excesses": self.excesses,
            "test_seconds": self.seconds,
            "log": log.decode(errors="replace"),
        }

    def _attempts(self) -> None:
        """Go on for as long as something is set aside, so that another attempt gets further."""
        keep = temporary()
        for _ in range(1 + MAX_RESTARTS):
            done = len(self.journal.results)
            killed = self._attempt()
            if self._has_failed():
                return
            if self.exceeded in (None, "time"):
                goes_on = self.journal.end(killed)
            else:
                goes_on = self._recover(keep, is_first=len(self.journal.results) == done)
            if self.exceeded or not goes_on:
                return

    def _recover(self, keep: set[str], is_first: bool) -> bool:
        """What tests leave behind adds up. So a test is blamed only if it was the first since a clean start."""
        assert self.exceeded
        self.excesses.append(self.exceeded)
        goes_on = not self.journal.complete
        if is_first:
            goes_on = self.journal.end(killed=False, cause=f"it met the limit on {self.exceeded}")
        if self.journal.complete or (goes_on and len(self.excesses) < MAX_EXCESSES and self.excess.cleared(keep)):
            self.exceeded = None
        return goes_on

    def _attempt(self) -> bool:
        """Run what is left. Return whether it had to be killed."""
        with tempfile.NamedTemporaryFile("w") as orders, tempfile.NamedTemporaryFile() as events:
            json.dump({**self.journal.begin(), "root": os.getcwd(), "events": events.name}, orders)
            orders.flush()

            def overdue() -> bool:
                self.journal.read(events.read())
                return self.journal.overdue() or self._has_failed()

            status = self._shell(self.plan["command"], test_environment(orders.name), overdue)
            self.journal.read(events.read())
            return status is None

    def _has_failed(self) -> bool:
        return bool(self.plan["stop_at_failure"]) and self.journal.has_failure

    def _shell(self, command: str, env: dict[str, str], overdue: Callable[[], bool]) -> int | None:
        """The command's exit status, or None if we had to kill it."""
        started, process = time.monotonic(), start(command, env, self.plan, subprocess.PIPE)
        assert process.stdout
        output = process.stdout.fileno()
        os.set_blocking(output, False)
        status = None
        while status is None and not overdue():
            self.exceeded = "time" if time.monotonic() > self.deadline else self.excess()
            if self.exceeded:
                break
            select.select([output], [], [], 0.1)
            is_quiet = self._keep(output) < 4096
            # Most runs are short, so their end is looked for often.
            for _ in range(5 if is_quiet else 1):
                status = _reap(process.pid)
                if status is not None or not is_quiet:
                    break
                time.sleep(0.004)
        self.seconds += time.monotonic() - started
        self.exceeded = self.exceeded or self.excess()
        _kill_all(process.pid)
        self._keep(output)
        process.stdout.close()
        return status

    def _keep(self, output: int) -> int:
        try:
            data = os.read(output, 2**20)
        except BlockingIOError:
            return 0
        room = LOG_END_BYTES - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-LOG_END_BYTES:]
        return len(data)


def start(command: str, env: dict[str, str], plan: dict[str, Any], output: int) -> subprocess.Popen[bytes]:
    def limit_memory() -> None:
        """Below the sandbox's own limit, so that a runaway test gets a MemoryError and the rest go on."""
        limit = plan["memory_mb"] * 2**20 * 3 // 4
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    zone = _other_zone() if "time zone" in plan["conditions"] else {}
    return subprocess.Popen(
        ["/bin/sh", "-c", command],
        env={**os.environ, "PYTHONHASHSEED": str(plan["hash_seed"]), **zone, **env},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=limit_memory,
    )


def _other_zone() -> dict[str, str]:
    """By name where the zones are installed, since some libraries know no other form."""
    zones = os.path.join(sys.prefix, "share", "zoneinfo")
    return {"TZ": OTHER_ZONE, "TZDIR": zones} if os.path.exists(f"{zones}/{OTHER_ZONE}") else {"TZ": "MART+9:30"}


def test_environment(orders: str) -> dict[str, str]:
    return {
        "FRESHBENCH_ORDERS": orders,
        "PYTEST_PLUGINS": _joined(",", "PYTEST_PLUGINS", "freshbench_plugin"),
        "PYTHONPATH": _joined(":", "PYTHONPATH", os.path.join(os.path.dirname(__file__), "plugin")),
        "PYTEST_ADDOPTS": _joined(" ", "PYTEST_ADDOPTS", f"--rootdir={os.getcwd()}"),
    }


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
