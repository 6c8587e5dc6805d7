"""Imports a project, evaluates each call of a workload once, and writes the results as JSON.

All that it does is counted, so it does little. A result starts with "=" for a value and "!" for an error. It is "?"
if it shows nothing that could be compared.
"""

from __future__ import annotations

import gc
import json
import marshal
import os
import sys
import warnings
from itertools import islice
from types import CodeType
from typing import Any

ITEMS_OF_AN_ITERATOR = 1000
SECONDS_OF_A_TIMED_CALL = 0.2


class _OutOfTime(BaseException):
    pass


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        options = marshal.loads(file.read())
    if "clock" in options["conditions"]:
        from freshbench_clock import move

        move()
    sys.argv[:], sys.path[0] = ["workload.py"], os.getcwd()
    warnings.simplefilter("ignore")
    # When a collection starts depends on all that came before. And a patch must gain nothing by turning them off.
    gc.disable()
    namespace = {name.partition(".")[0]: __import__(name) for name in options["imports"]}
    report: dict[str, Any] = {}
    if options["mode"] == "time":
        report = timed(options["calls"], namespace, options["budget_seconds"])
    elif options["mode"] != "start":
        report = {"results": [result_of(call, namespace) for call in options["calls"]]}
    with open(options["report"], "w", encoding="ascii") as output:
        output.write(json.dumps(report))
    os._exit(0)


def result_of(call: CodeType, namespace: dict[str, Any]) -> str:
    try:
        value = eval(call, namespace)
        if isinstance(value, (set, frozenset)):
            value = sorted(map(repr, value))
        elif hasattr(type(value), "__next__"):
            value = list(islice(value, ITEMS_OF_AN_ITERATOR))
        text = repr(value)
    except (Exception, SystemExit) as error:
        return "!" + type(error).__name__
    return "?" if value is None or " at 0x" in text else "=" + text


def timed(calls: list[CodeType], namespace: dict[str, Any], budget_seconds: float) -> dict[str, Any]:
    """For choosing the calls. One that is slow, or starts a process or a thread, gives "?"."""
    import signal
    import time

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGALRM, interrupt)
    load = os.open("/proc/loadavg", os.O_RDONLY)
    results, nanoseconds = [], []
    deadline = time.monotonic() + budget_seconds
    for call in calls:
        newest_process = os.pread(load, 100, 0).split()[-1]
        try:
            signal.setitimer(signal.ITIMER_REAL, SECONDS_OF_A_TIMED_CALL)
            started = time.thread_time_ns()
            result = result_of(call, namespace)
            spent = time.thread_time_ns() - started
            signal.setitimer(signal.ITIMER_REAL, 0)
        except _OutOfTime:
            result, spent = "?", int(SECONDS_OF_A_TIMED_CALL * 1e9)
        results.append(result if os.pread(load, 100, 0).split()[-1] == newest_process else "?")
        nanoseconds.append(spent)
        if time.monotonic() > deadline:
            break
    return {"results": results, "nanoseconds": nanoseconds}


if __name__ == "__main__":
    main()
