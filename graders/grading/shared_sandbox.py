"""The first process of a sandbox that serves many runs of a task's reference, its mutants and the cheat suite.

It reads one request for each line of its input and answers with one report. A submission never runs here.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from functools import lru_cache
from typing import Any, Callable

from control_insertions import with_named_controls
from control_tests import with_control_test
from file_watch import FileWatch
from fork_server import ForkServer
from grade import prepare_process, supervisor_class
from python_supervisor import PythonSupervisor
from resource_limits import ResourceMonitor
from sandbox_state import SandboxState
from script_supervisor import run_scripts
from suite_supervisor import BUILD_CACHE
from supervisor import Supervisor
from workload_supervisor import run_workloads
from worktree import PYTHON_RUNNERS, PatchFailed, lay_out

SECONDS_BETWEEN_CHECKS = 0.1


def main() -> None:
    prepare_process()
    server = ForkServer(tempfile.mkdtemp())
    state = SandboxState(ignored=[server.folder, BUILD_CACHE])
    monitor = None
    for line in sys.stdin:
        request = json.loads(line)
        plan = request["plan"]
        monitor = monitor or ResourceMonitor(plan["processes"], plan["disk_mb"])
        # A survey starts pytest just as the run of a submission does.
        report = _report(request, state, monitor, server if plan["runner"] == "pytest" and not plan["budget"] else None)
        met_a_limit = report.get("exceeded") or report.get("restarts_at_limit")
        # Only the first process of a namespace can end all that the tests have started.
        is_reusable = not met_a_limit and os.getpid() == 1 and state.restore() and monitor.has_room()
        print(json.dumps({"report": report, "is_reusable": is_reusable}), flush=True)


def _report(
    request: dict[str, Any], state: SandboxState, monitor: ResourceMonitor, server: ForkServer | None
) -> dict[str, Any]:
    plan = with_named_controls(request["plan"])
    submission, hidden = (request[name].encode(errors="surrogateescape") for name in ("submission", "hidden"))
    try:
        discarded, added_source = lay_out(submission, hidden, plan, before_writing=state.remember)
    except PatchFailed as error:
        return {"patch_error": str(error)}
    if plan["runner"] not in PYTHON_RUNNERS:
        state.date_by_last_change()
        return {"discarded": discarded, **supervisor_class(plan)(plan, monitor).run()}
    for test in plan["planted"]:
        state.remember(test.partition("::")[0])
    state.date_by_content()
    if plan["build"] and not state.is_built:
        state.keep_build(_build(plan))
    plan = {**plan, "build": None}
    if plan["workload"]:
        return run_workloads(plan)
    report: dict[str, Any] = {"discarded": discarded}
    if not plan["only_scripts"]:
        skip = [*plan["skip"], *added_source]
        report.update(_ForkingSupervisor({**plan, "skip": skip}, state, monitor, server).run())
        report["runner_changes"] = sorted({*report["runner_changes"], *state.changed_by_build})
    if plan["scripts"]:
        if server:
            server.stop()
        report["script_results"] = run_scripts(plan, is_built=True)
    return report


def _build(plan: dict[str, Any]) -> set[str]:
    """The host sends a sandbox only patches with the same compiled sources, so one build serves all of them."""
    watch = FileWatch({**plan, "stop_at_failure": False})
    if Supervisor(plan).shell(plan["build"], {}, lambda: False) != 0:
        sys.exit("The build fails.")
    watch.check(counts_same_text=False)
    return watch.changes


class _ForkingSupervisor(PythonSupervisor):
    # The runs get the same control tests, so that they can share their bytecode.
    add_control_test = staticmethod(lru_cache(maxsize=32)(with_control_test))

    def __init__(
        self, plan: dict[str, Any], state: SandboxState, monitor: ResourceMonitor, server: ForkServer | None
    ) -> None:
        super().__init__(plan, monitor)
        self.state = state
        self.server = server

    def prepare_files(self) -> None:
        self.state.date_by_content()

    def shell(self, command: str, env: dict[str, str], overdue: Callable[[], bool]) -> int | None:
        started = checked = time.monotonic()
        if self.server is None or not self.server.prepare(command, self.plan, self.state.seen_at_start_up()):
            return super().shell(command, env, overdue)

        def must_stop() -> bool:
            nonlocal checked
            if time.monotonic() > checked + SECONDS_BETWEEN_CHECKS:
                checked = time.monotonic()
                self.check_limits()
            return bool(self.exceeded) or overdue() or self.journal.finished

        has_ended = self.server.run(env["FRESHBENCH_OPTIONS"], must_stop, self.keep_output)
        self.seconds += time.monotonic() - started
        return 0 if has_ended else None


if __name__ == "__main__":
    main()
