"""A real Dask scheduler, and workers that each have a process and a workspace of their own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from freshbench.pipeline.clean import clean
from freshbench.pipeline.executors.dask import connection
from freshbench.pipeline.executors.dask.connection import connect
from freshbench.store import Workspace
from support.servers import free_port


def certificates(folder):
    script = Path(__file__).parents[2] / "infra/cluster/certificates.sh"
    subprocess.run(["sh", script, folder], check=True, capture_output=True)
    return folder


class Cluster:
    def __init__(self, folder, tls):
        self.folder, self.processes, port = folder, {}, free_port()
        self.address = f"{'tls' if tls else 'tcp'}://127.0.0.1:{port}"
        self._tls = tls
        self._start("scheduler", "scheduler", f"--port={port}")

    def add_worker(self, name, **env):
        self._start(name, "worker", self.address, "--nthreads=1", "--no-nanny", "--memory-limit=0", **env)

    def wait_for(self, workers):
        with patch.object(connection, "CONNECT_SECONDS", 120), connect(self.address) as connected:
            connected.client.wait_for_workers(workers, timeout=120)

    def kill(self, name):
        with suppress(ProcessLookupError):
            os.kill(self.processes[name].pid, signal.SIGKILL)
        self.processes[name].wait()

    def _start(self, name, *args, **own):
        (home := self.folder / f"{name}-home").mkdir(parents=True, exist_ok=True)
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        if self._tls:
            role = self._tls / args[0]
            local += [
                "--protocol=tls",
                f"--tls-ca-file={self._tls}/ca.pem",
                f"--tls-cert={role}.pem",
                f"--tls-key={role}.key",
            ]
        env = {**os.environ, "FRESHBENCH_WORKER_DIR": str(self.folder / name), "TMPDIR": str(home), **own}
        with (home / "log").open("w") as log:
            command = [sys.executable, "-m", "dask", *args, *local]
            self.processes[name] = subprocess.Popen(command, env=env, cwd=home, stdout=log, stderr=log)


@contextmanager
def cluster(folder, *workers, tls=None):
    made = Cluster(folder, tls)
    try:
        for name in workers:
            made.add_worker(name)
        if workers:
            made.wait_for(len(workers))
        yield made
    finally:
        for name in reversed(made.processes):
            made.kill(name)
        for marker in folder.glob("*/workspace.json"):
            clean(Workspace.open(marker.parent), all_images=True)
