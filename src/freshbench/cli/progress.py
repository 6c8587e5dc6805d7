"""Progress on standard error: a live line on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from freshbench.formats.terminal import plain
from freshbench.model.task import Task
from freshbench.pipeline.progress import Progress, outcome_of

QUIET_SECONDS = 10.0
"""Without a live line, the current step is named again after this long a silence."""


class _Terminal(Progress):
    def __init__(self, bar: bars.Progress) -> None:
        self._bar, self._line = bar, bar.add_task("Starting", total=None, count="")
        self._lock = threading.Lock()
        self._activity, self._done, self._total = "Starting", 0, 0
        self._said_at = time.monotonic()

    def report_until(self, ended: threading.Event) -> None:
        while not ended.wait(QUIET_SECONDS / 10):
            if time.monotonic() - self._said_at >= QUIET_SECONDS:
                count = f" {self._done}/{self._total}," if self._total else ""
                self.say(f"{self._activity}:{count} {self._bar.tasks[0].elapsed:.0f} s so far")

    def say(self, message: str) -> None:
        self._said_at = time.monotonic()
        self._bar.console.print(plain(message), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def doing(self, activity: str, total: int | None = None) -> None:
        self._activity, self._done, self._total = activity, 0, total or 0
        self._bar.reset(self._line, description=plain(activity), count=f"0/{total}" if total else "")
        if total and self._bar.disable:
            self.say(f"{activity}: {total} to do")

    def advance(self, task: Task | None = None) -> None:
        with self._lock:
            self._done += 1
            count = f"{self._done}/{self._total}"
            self._bar.update(self._line, count=count)
            if task:
                self.say(f"[{count}] {task.change.fix_commit[:10]} {outcome_of(task)}: {task.change.subject[:70]}")
            elif self._bar.disable and (self._done % 10 == 0 or self._done == self._total):
                self.say(f"{self._activity}: {count}")


@contextmanager
def shown() -> Iterator[Progress]:
    console = Console(stderr=True)
    with bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description} {task.fields[count]}", markup=False),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty() or console.is_dumb_terminal,
    ) as bar:
        terminal, ended = _Terminal(bar), threading.Event()
        if bar.disable:
            threading.Thread(target=terminal.report_until, args=[ended], daemon=True).start()
        try:
            yield terminal
        finally:
            ended.set()
