"""Runs a speed-up's workload, and counts its instructions. The other half is plugin/freshbench_workload.py."""

from __future__ import annotations

import compileall
import contextlib
import hashlib
import json
import marshal
import os
import re
import shlex
import socket
import subprocess
import tempfile
import time
from functools import lru_cache
from typing import Any

from shared_calls import compile_calls
from supervisor import Supervisor

RUNNER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "plugin", "freshbench_workload.py")
# Without the first option, valgrind would read settings from the work tree.
COUNTER = (
    "/opt/valgrind/bin/valgrind --command-line-only=yes --tool=cachegrind --cache-sim=no --branch-sim=no --vgdb=no "
    "--cachegrind-out-file=/dev/null"
)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
MAX_REPORT_BYTES = 2**26


def run_workloads(plan: dict[str, Any]) -> dict[str, Any]:
    """Each program of the plan gets a process, and a place in `workload_runs`."""
    supervisor = _WorkloadSupervisor(plan)
    supervisor.runs = [{"problem": "crash"} for _ in plan["workload"]["programs"]]
    return {"log": supervisor.run()["log"], "workload_runs": supervisor.runs}


class _WorkloadSupervisor(Supervisor):
    runs: list[dict[str, Any]]

    def run_tests(self) -> None:
        self.needs_services = False
        request = self.plan["workload"]
        # Compiling is no part of the workload, and it runs none of the project's code.
        for path in [*request["packages"], *_changed_files()]:
            (compileall.compile_dir if os.path.isdir(path) else compileall.compile_file)(path, quiet=2)
        shared = {"conditions": self.plan["conditions"], "has_extensions": bool(self.plan["build"])}
        compiled = lru_cache(maxsize=1)(compile_calls)
        for position, program in enumerate(request["programs"]):
            options = {**shared, "imports": program["imports"], "calls": compiled(tuple(program["calls"]))}
            run = self._run(program["mode"], options)
            # In another harness's container, that harness may have started the process.
            if run["problem"] == "process" and os.getpid() != 1:
                run = self._run(program["mode"], options)
            self.runs[position] = run
            if run["problem"]:
                return

    def _run(self, mode: str, options: dict[str, Any]) -> dict[str, Any]:
        is_counted = mode in ("count", "start")
        with contextlib.ExitStack() as stack:
            program, report = (stack.enter_context(tempfile.NamedTemporaryFile()) for _ in range(2))
            marshal.dump({**options, "report": report.name}, program.file)
            program.flush()
            # With -B, the first process leaves no bytecode that would make the next one cheaper.
            command = shlex.join(["python", "-B", RUNNER, program.name])
            # Submitted code could write into a file or a pipe. Valgrind connects before that code starts.
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            if is_counted:
                command = f"{COUNTER} --log-socket=127.0.0.1:{listener.getsockname()[1]} {command}"
            command = f"exec {command} > /dev/null <<END\n{mode}\nEND"
            limit, before = time.monotonic() + self.plan["workload"]["seconds"], _next_process_id()
            status = self.shell(command, ONE_THREAD, lambda: time.monotonic() > limit)
            is_alone = _next_process_id() == before + 2
            counts = _counts(listener)
            found = _read_report(report.read(MAX_REPORT_BYTES))
        if status is None:
            return {"problem": "limit"}
        if is_counted and not is_alone:
            return {"problem": "process"}
        if is_counted and len(counts) != 1:
            return {"problem": "no count"}
        if status != 0 or found is None:
            return {"problem": "crash"}
        # Otherwise a process that is not counted could supply the results of the one that is.
        if mode != "time" and len(found["results"]) != (0 if mode == "start" else len(options["calls"])):
            return {"problem": "crash"}
        return {**found, "problem": None, "instructions": {mode: counts[0]} if is_counted else {}}


def _changed_files() -> list[str]:
    listing = subprocess.check_output(["git", "ls-files", "-z", "--modified", "--others", "--exclude-standard", "*.py"])
    return list(filter(None, os.fsdecode(listing).split("\0")))


def _next_process_id() -> int:
    """Ids are given in turn within the sandbox, so even a process that has ended leaves a gap."""
    child = os.fork()
    if child == 0:
        os._exit(0)
    return os.waitpid(child, 0)[0]


def _counts(listener: socket.socket) -> list[int]:
    listener.setblocking(False)
    log = b""
    with contextlib.suppress(OSError), listener.accept()[0] as connection:
        connection.settimeout(1)
        log = connection.makefile("rb").read(2**20)
    return [int(count.replace(b",", b"")) for count in re.findall(rb"(?m)^==\d+== I +refs: +([\d,]{1,30})$", log)]


def _read_report(data: bytes) -> dict[str, Any] | None:
    """Each result is replaced by its first character and a digest."""
    try:
        report = json.loads(data)
        results = [text if text == "?" else _digest(text) for text in report.get("results", ())]
        return {"results": results, "nanoseconds": list(map(int, report.get("nanoseconds", ())))}
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return None


def _digest(text: str) -> str:
    return ("!" if text[0] == "!" else "=") + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
