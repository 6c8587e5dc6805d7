"""Keeps a pytest process that has started but has not imported the project, and runs tests in forks of it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import time
from typing import Any, Callable

from journal import QUIET_SECONDS
from python_supervisor import plugin_environment
from resource_limits import processes
from supervisor import kill_all, reap, start

PLAIN_COMMAND = re.compile(r"(?:cd [^;&|<>`$\n]+ && )?(?:python3? -m )?pytest(?: [^;&|<>`$\n]*)?")
"""Any other command may do more than run pytest once, and a fork would leave that out."""
POLL_SECONDS = 0.005


class ForkServer:
    """The other half is plugin/freshbench_forks.py."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.process: subprocess.Popen[bytes] | None = None
        self.own_processes: set[int] = set()
        self.started_with: object = None
        self.pipes = {name: os.path.join(folder, name) for name in ("requests", "replies")}
        for path in self.pipes.values():
            os.mkfifo(path)
        self.requests, self.replies = (os.open(path, os.O_RDWR) for path in self.pipes.values())

    def prepare(self, command: str, plan: dict[str, Any], files: object) -> bool:
        """Starts pytest again if these arguments would make it start differently. False if it cannot be forked."""
        wanted = command, plan["hash_seed"], "time zone" in plan["conditions"], files
        if wanted != self.started_with:
            self._kill()
            self.started_with = wanted
            # Only the first process of a namespace may end all later processes.
            if PLAIN_COMMAND.fullmatch(command) and os.getpid() == 1:
                self._start(command, plan)
        return self.process is not None

    def run(self, options_file: str, must_stop: Callable[[], bool], keep_output: Callable[[int], object]) -> bool:
        """Runs a fork with these options of the plugin. Returns False if it had to be killed."""
        assert self.process
        assert self.process.stdout
        output = self.process.stdout.fileno()
        os.write(self.requests, options_file.encode())
        has_ended = False
        while not has_ended and not must_stop():
            ready = select.select([self.replies, output], [], [], POLL_SECONDS)[0]
            keep_output(output)
            has_ended = reap(self.process.pid) is not None or self.replies in ready
        is_ready = self._await_reply(end_others=True)
        keep_output(output)
        if not is_ready:
            self._kill()
        return has_ended

    def _start(self, command: str, plan: dict[str, Any]) -> None:
        with open(os.path.join(self.folder, "options"), "w", encoding="utf-8") as file:
            json.dump({**self.pipes, "root": os.getcwd()}, file)
        self.process = start(command, plugin_environment(file.name), plan)
        if self._await_reply(end_others=False):
            self.own_processes = set(processes())
        else:
            self._kill()

    def stop(self) -> None:
        """The next run starts pytest again."""
        self._kill()
        self.started_with = None

    def _kill(self) -> None:
        if self.process and self.process.stdout:
            kill_all(self.process.pid)
            self.process.stdout.close()
        self.process = None
        for pipe in (self.requests, self.replies):
            if select.select([pipe], [], [], 0)[0]:
                os.read(pipe, 4096)

    def _await_reply(self, end_others: bool) -> bool:
        """The server replies each time that it is ready for a request."""
        limit = time.monotonic() + QUIET_SECONDS
        while self.process and self.process.poll() is None and time.monotonic() < limit:
            others = set(processes()) - self.own_processes if end_others else set()
            for process in others:
                with contextlib.suppress(OSError):
                    os.kill(process, signal.SIGKILL)
                    os.waitpid(process, 0)
            if select.select([self.replies], [], [], POLL_SECONDS)[0] and not others:
                os.read(self.replies, 1)
                return True
        return False
