"""The first process of a grading sandbox. It applies the patches, runs the tests and prints one JSON report.

The report says what happened to each test. The host then applies the rules in verdict.py, outside the sandbox.
"""

from __future__ import annotations

import ctypes
import gc
import json
import os
import sys
from importlib import import_module
from typing import Any

import control_edits
from control_insertions import with_named_controls
from script_supervisor import run_scripts
from workload_supervisor import run_workloads
from worktree import PatchFailed, lay_out

PR_SET_DUMPABLE = 4
SUPERVISORS = {
    **dict.fromkeys(("pytest", "unittest", "django"), ("python_supervisor", "PythonSupervisor")),
    "go": ("go_supervisor", "GoSupervisor"),
    "node:test": ("node_supervisor", "NodeTestSupervisor"),
    "jest": ("node_supervisor", "JestSupervisor"),
    "vitest": ("node_supervisor", "VitestSupervisor"),
    "mocha": ("node_supervisor", "MochaSupervisor"),
    "tape": ("node_supervisor", "TapeSupervisor"),
    "cargo": ("cargo_supervisor", "CargoSupervisor"),
    "junit": ("junit", "JUnitSupervisor"),
}
"""The module and class that run the tests, for each runner in freshbench/ecosystems/runners."""


def prepare_process() -> None:
    # Tests run as the same user. This keeps them out of our memory and our standard output in /proc.
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0:
        sys.exit("cannot shield the grader from the tests")
    # Parsing test files would start many garbage collections that find nothing.
    gc.set_threshold(200_000)


def supervisor_class(plan: dict[str, Any]) -> Any:
    module, class_name = SUPERVISORS[plan["runner"]]
    return getattr(import_module(module), class_name)


def main() -> None:
    prepare_process()
    folder = sys.argv[1] if len(sys.argv) > 1 else "/job"
    plan_file, submission, tests = (f"{folder}/{name}" for name in ("plan.json", "submission.patch", "hidden.patch"))
    with open(plan_file, encoding="utf-8") as file:
        plan = with_named_controls(json.load(file))
    try:
        with open(submission, "rb") as theirs, open(tests, "rb") as ours:
            discarded, added_source = lay_out(theirs.read(), ours.read(), plan)
    except PatchFailed as error:
        report: dict[str, object] = {"patch_error": str(error)}
    else:
        # From these files, submitted code could tell which tests are controls.
        os.unlink(plan_file)
        os.unlink(tests)
        report = {"discarded": discarded, **_run({**plan, "skip": [*plan["skip"], *added_source]})}
    json.dump(report, sys.stdout)


def _run(plan: dict[str, Any]) -> Any:
    if plan["read"]:
        return {"texts": control_edits.read(plan["read"]["first"], plan["read"]["pattern"])}
    if plan["workload"]:
        return run_workloads(plan)
    if plan["only_scripts"]:
        return {"script_results": run_scripts(plan, is_built=False)}
    report = supervisor_class(plan)(plan).run()
    # Scripts run last, when the outcomes of the tests are out of the submission's reach.
    if plan["scripts"] and not report["exceeded"]:
        report["script_results"] = run_scripts(plan, is_built=True)
    return report


if __name__ == "__main__":
    main()
