"""Tests many mutants of the reference in one sandbox, each in a fresh fork of pytest.

A mutant whose result is uncertain gets no answer here, and the host tests it in a sandbox of its own.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import Any, Callable

from journal import QUIET_SECONDS, Journal
from resource_limits import ResourceMonitor, processes
from supervisor import start

LEFT_ALONE = ("__pycache__", ".git")
FEW_TESTS = 50
PluginEnvironment = Callable[[str], "dict[str, str]"]


class SandboxChanged(Exception):
    """The sandbox is no longer in its first state, so further results could be wrong."""


def run_mutants(plan: dict[str, Any], environment: PluginEnvironment) -> dict[str, Any]:
    """Reports, for each mutant by its number, the test that kills it or an empty string."""
    killed_by: dict[str, str] = {}
    server = None
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(SandboxChanged):
        server = _ForkServer(plan, folder, environment)
        for number, mutant in enumerate(plan["mutants"]):
            test = server.killing_test(mutant)
            if test is not None:
                killed_by[str(number)] = test
    return {"killed_by": killed_by, "test_seconds": server.seconds if server else 0}


class _ForkServer:
    def __init__(self, plan: dict[str, Any], folder: str, environment: PluginEnvironment) -> None:
        if os.getpid() != 1:
            raise SandboxChanged  # Only the first process of a sandbox may end all later processes.
        self.plan = plan
        self.folder = folder
        self.deadline = time.monotonic() + plan["run_seconds"]
        self.monitor = ResourceMonitor(plan["processes"], plan["disk_mb"])
        pipes = {name: os.path.join(folder, name) for name in ("requests", "replies")}
        for path in pipes.values():
            os.mkfifo(path)
        self.requests, self.replies = (os.open(path, os.O_RDWR) for path in pipes.values())
        options = self._write("server", {**pipes, "root": os.getcwd()})
        started = time.monotonic()
        self.server = start(plan["command"], environment(options), plan, subprocess.DEVNULL)
        self._await_server()
        self.seconds = time.monotonic() - started
        self.ours = set(processes())
        self.files = dict(self._listing())
        self.killers: set[str] = set()
        self.passed: list[list[str]] = []

    def killing_test(self, mutant: dict[str, Any]) -> str | None:
        """An empty string if the mutant survives, and None if the result is uncertain."""
        # A test that has killed one mutant is the likeliest to kill the next.
        likely = [
            test for tests in mutant["rounds"] if len(tests) > FEW_TESTS for test in tests if test in self.killers
        ]
        for tests in [likely, *mutant["rounds"]] if likely else mutant["rounds"]:
            with _replaced(mutant["path"], mutant["text"]):
                ran, failed = self._run(tests)
            self._clean_up(mutant["path"])
            if failed and failed not in ran and "[" in failed:
                return None  # The mutant may only have changed the id of a case, which the verdict can excuse.
            if failed:
                if not self._reference_passes(ran if failed in ran else tests):
                    return None
                self.killers.add(failed)
                return failed
        return ""

    def _reference_passes(self, tests: list[str]) -> bool:
        """A test may fail only because those that it usually follows were left out."""
        if any(earlier[: len(tests)] == tests for earlier in self.passed):
            return True
        ran, failed = self._run(tests)
        self._clean_up()
        if not failed:
            self.passed += [tests, ran]
        return not failed

    def _run(self, tests: list[str]) -> tuple[list[str], str]:
        """The tests that ran, and the first that did not pass."""
        files = sorted({test.partition("::")[0] for test in tests})
        journal = Journal({**self.plan, "only": tests, "files": files})
        with tempfile.NamedTemporaryFile(dir=self.folder) as events:
            options = {**journal.begin(), "root": os.getcwd(), "events": events.name}
            os.write(self.requests, self._write("options", options).encode())
            started = time.monotonic()
            ended = False
            while not (ended or journal.complete or journal.has_failure or journal.overdue()):
                if self.monitor.exceeded() or time.monotonic() > self.deadline:
                    raise SandboxChanged
                ended = bool(select.select([self.replies], [], [], 0.02)[0])
                journal.read(events.read())
            self.seconds += time.monotonic() - started
            self._await_server(end_others=True)
            if not journal.has_failure:
                journal.end(killed=not ended)
        outcomes = {test: result[1] for test, result in journal.results.items()}
        ran = list(outcomes)
        failed = next((test for test in (*ran, *tests) if outcomes.get(test) != "passed"), "")
        return ran[: ran.index(failed) + 1] if failed in outcomes else ran, failed

    def _await_server(self, end_others: bool = False) -> None:
        limit = time.monotonic() + QUIET_SECONDS
        while self.server.poll() is None and time.monotonic() < limit:
            for process in set(processes()) - self.ours if end_others else ():
                with contextlib.suppress(OSError):
                    os.kill(process, signal.SIGKILL)
                    os.waitpid(process, 0)
            if select.select([self.replies], [], [], 0.02)[0]:
                os.read(self.replies, 1)
                return
        raise SandboxChanged

    def _write(self, name: str, options: dict[str, Any]) -> str:
        with open(os.path.join(self.folder, name), "w", encoding="utf-8") as file:
            json.dump(options, file)
        return file.name

    def _listing(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        for top in (os.getcwd(), os.path.expanduser("~"), "/tmp", "/dev/shm"):
            for folder, folders, files in os.walk(top):
                paths = {name: os.path.join(folder, name) for name in (*folders, *files)}
                folders[:] = [name for name in folders if name not in LEFT_ALONE and paths[name] != self.folder]
                yield from ((paths[name], ()) for name in folders)
                for name in files:
                    found = os.lstat(paths[name])
                    yield paths[name], (found.st_mode, found.st_size, found.st_mtime_ns)

    def _clean_up(self, restored: str = "") -> None:
        """Removes the files that the tests left. A file that they changed cannot be restored."""
        now = dict(self._listing())
        if restored:
            self.files[os.path.abspath(restored)] = now[os.path.abspath(restored)]
        if any(now.get(path) != state for path, state in self.files.items()):
            raise SandboxChanged
        for path in sorted(now.keys() - self.files.keys(), reverse=True):
            try:
                if os.path.isdir(path) and not os.path.islink(path):
                    shutil.rmtree(path)
                else:
                    os.unlink(path)
            except OSError:
                raise SandboxChanged from None


@contextlib.contextmanager
def _replaced(path: str, text: str) -> Iterator[None]:
    def write(content: bytes) -> None:
        try:
            with open(path, "wb") as target:
                target.write(content)
            # Python knows a source by its size and its time in whole seconds, and a mutant may have both the same.
            folder, name = os.path.split(os.path.splitext(glob.escape(path))[0])
            for compiled in glob.glob(os.path.join(folder, "__pycache__", f"{name}.*")):
                os.unlink(compiled)
        except OSError:
            raise SandboxChanged from None

    with open(path, "rb") as source:
        original = source.read()
    write(text.encode(errors="surrogateescape"))
    yield
    write(original)
