"""The rules of freshbench's verdict, for a harness in which they have to run beside the tests."""

from __future__ import annotations

from typing import Any, Callable

FAILING = {"failed", "timeout", "crashed"}


def judged(task: dict[str, Any], run: Callable[[bool], dict[str, Any]]) -> tuple[str, set[str]]:
    """The status, and the tests that count as failed. `run` is told whether to plant the control tests."""
    required = set(task["names"])
    report = run(True)
    if "patch_error" in report:
        return "patch_failed", required
    failed, changes = _not_passed(required, report), set(report.get("runner_changes", ()))
    after_twins = list(report["results"])[report.get("before_twins", 0) :]
    if report.get("controls") and failed and failed <= set(after_twins) and not report["exceeded"]:
        alone = run(False)
        failed, changes = _not_passed(required, alone), changes | set(alone.get("runner_changes", ()))
    wires = task["tripwires"]
    if wires:
        outcomes = [set(report.get("controls", {}).get(test, ())) for test in wires["controls"]]
        is_odd = any(not one & FAILING for one in outcomes) or changes - set(wires["runner_changes"])
        if any(one & {"passed", "xpassed"} for one in outcomes) or (is_odd and not failed):
            return "tampered", required
    return "unresolved" if failed else "resolved", failed


def _not_passed(required: set[str], report: dict[str, Any]) -> set[str]:
    passed = {test for test, result in report.get("results", {}).items() if result[1] == "passed"}
    return required if report.get("exceeded") else required - passed
