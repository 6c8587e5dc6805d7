"""Runs examples and held-out checks under the project's interpreter. The other half is plugin/freshbench_scripts.py."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import tempfile
import time
from typing import Any

from supervisor import Supervisor

MAX_RESULTS_BYTES = 2**23
RUNNER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "plugin", "freshbench_scripts.py")


def run_scripts(plan: dict[str, Any], is_built: bool) -> dict[int, object]:
    """The result of each script by its position. A script that did not end, or printed too much, has none."""
    supervisor = _ScriptSupervisor({**plan, "build": None if is_built else plan["build"]})
    supervisor.results = {}
    supervisor.run()
    return supervisor.results


class _ScriptSupervisor(Supervisor):
    results: dict[int, object]

    def run_tests(self) -> None:
        request = self.plan["scripts"]
        limit = time.monotonic() + request["total_seconds"]
        with tempfile.NamedTemporaryFile("w") as options, tempfile.NamedTemporaryFile() as results:
            json.dump({**request, "conditions": self.plan["conditions"], "results": results.name}, options)
            options.flush()
            self.shell(shlex.join(["python", RUNNER, options.name]), {}, lambda: time.monotonic() > limit)
            for line in results.read(MAX_RESULTS_BYTES).splitlines():
                with contextlib.suppress(ValueError, TypeError, OverflowError, RecursionError):
                    position, result = json.loads(line)
                    self.results[int(position)] = result
