"""Tries variants of the reference one after another in one sandbox, each in a fresh copy of pytest.

Whatever is in doubt gets no answer here, and is graded in a sandbox of its own.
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
from typing import Any

from excess import Excess, processes
from journal import QUIET_SECONDS, Journal
from supervisor import start, test_environment

LEFT_ALONE = ("__pycache__", ".git")
FEW = 50


class InDoubt(Exception):
    """The sandbox is no longer as it was."""


def try_all(plan: dict[str, Any]) -> tuple[dict[str, str], float]:
    """For each variant by number, the test that it fails, or an empty text. And for how long pytest ran."""
    answers: dict[str, str] = {}
    trials = None
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InDoubt):
        trials = _Trials(plan, folder)
        for number, variant in enumerate(plan["variants"]):
            answer = trials.answer(variant)
            if answer is not None:
                answers[str(number)] = answer
    return answers, trials.seconds if trials else 0


class _Trials:
    def __init__(self, plan: dict[str, Any], folder: str) -> None:
        if os.getpid() != 1:
            raise InDoubt  # Only the first process of a sandbox may end all that start after it.
        self.plan, self.folder = plan, folder
        self.deadline = time.monotonic() + plan["run_seconds"]
        self.excess = Excess(plan["processes"], plan["disk_mb"])
        pipes = {name: os.path.join(folder, name) for name in ("requests", "replies")}
        for path in pipes.values():
            os.mkfifo(path)
        self.requests, self.replies = (os.open(path, os.O_RDWR) for path in pipes.values())
        orders = self._write("server", {**pipes, "root": os.getcwd()})
        started = time.monotonic()
        self.server = start(plan["command"], test_environment(orders), plan, subprocess.DEVNULL)
        self._await_server()
        self.seconds = time.monotonic() - started
        self.ours = set(processes())
        self.files = dict(self._listing())
        self.proven: set[str] = set()
        self.passed: list[list[str]] = []

    def answer(self, variant: dict[str, Any]) -> str | None:
        # A test that has rejected one variant is the likeliest to reject the next.
        likely = [test for tests in variant["rounds"] if len(tests) > FEW for test in tests if test in self.proven]
        for tests in [*[likely] * bool(likely), *variant["rounds"]]:
            with _replaced(variant["path"], variant["text"]):
                ran, failed = self._run(tests)
            self._tidy(variant["path"])
            if failed:
                if not self._reference_passes(ran if failed in ran else tests):
                    return None
                self.proven.add(failed)
                return failed
        return ""

    def _reference_passes(self, tests: list[str]) -> bool:
        """A test may fail only because those that it usually follows were left out."""
        if any(earlier[: len(tests)] == tests for earlier in self.passed):
            return True
        ran, failed = self._run(tests)
        self._tidy()
        self.passed += [] if failed else [tests, ran]
        return not failed

    def _run(self, tests: list[str]) -> tuple[list[str], str]:
        """The tests that ran, and the first that did not pass."""
        files = sorted({test.partition("::")[0] for test in tests})
        journal = Journal({**self.plan, "only": tests, "files": files})
        with tempfile.NamedTemporaryFile(dir=self.folder) as events:
            orders = {**journal.begin(), "root": os.getcwd(), "events": events.name}
            os.write(self.requests, self._write("orders", orders).encode())
            started, ended = time.monotonic(), False
            while not (ended or journal.complete or journal.has_failure or journal.overdue()):
                if self.excess() or time.monotonic() > self.deadline:
                    raise InDoubt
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
        raise InDoubt

    def _write(self, name: str, orders: dict[str, Any]) -> str:
        with open(os.path.join(self.folder, name), "w", encoding="utf-8") as file:
            json.dump(orders, file)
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

    def _tidy(self, restored: str = "") -> None:
        """Remove what the tests left. What they changed cannot be brought back."""
        now = dict(self._listing())
        if restored:
            self.files[os.path.abspath(restored)] = now[os.path.abspath(restored)]
        if any(now.get(path) != state for path, state in self.files.items()):
            raise InDoubt
        for path in sorted(now.keys() - self.files.keys(), reverse=True):
            try:
                shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)
            except OSError:
                raise InDoubt from None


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
            raise InDoubt from None

    with open(path, "rb") as source:
        original = source.read()
    write(text.encode(errors="surrogateescape"))
    yield
    write(original)
