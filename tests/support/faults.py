"""Killing a command, and looking for what it left."""

import os
import subprocess
import time
from contextlib import suppress

import psutil

from freshbench.sandbox.docker.engine import connect
from freshbench.sandbox.oci import LABEL
from freshbench.store import Workspace
from support.commands import COMMAND

MARK = "FRESHBENCH_TEST_MARK"


class Process(subprocess.Popen):
    """A test that fails does not wait for it."""

    def __exit__(self, kind, *more):
        if kind:
            self.kill()
        super().__exit__(kind, *more)


def environment(folder):
    """Whatever it starts inherits the mark, and its temporary files can be told from others."""
    (folder / "tmp").mkdir(exist_ok=True)
    return {**os.environ, MARK: str(folder), "TMPDIR": str(folder / "tmp")}


def started(folder, *args):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return Process([*COMMAND, *map(str, args)], cwd=folder, env=environment(folder), process_group=0, **quiet)


def wait_until(is_so, process):
    while not is_so():
        assert process.poll() is None, "it ended too early"
        time.sleep(0.05)


def containers(root):
    return connect().containers(all=True, filters={"label": f"{LABEL}={Workspace.open(root).label}"})


def processes(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.cmdline()] * (process.environ().get(MARK) == str(folder))
    return found


def leftovers(folder, root, *, docker):
    Workspace.open(root).tasks()
    files = [*(folder / "tmp").iterdir(), *root.rglob("*.partial")]
    return [*files, *processes(folder), *(containers(root) if docker else ())]
