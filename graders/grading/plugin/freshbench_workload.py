"""Imports a project, evaluates each call of a workload once, and writes the results as JSON.

All that it does is counted, so it does little. A result starts with "=" for a value and "!" for an error. It is "?"
if it shows nothing that could be compared.
"""

from __future__ import annotations

import gc
import marshal
import os
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, Callable

import freshbench_guard

ITEMS_OF_AN_ITERATOR = 1000
SECONDS_OF_A_TIMED_CALL = 0.2
SECONDS_OF_A_TIMED_RUN = 4
NANOSECONDS_OF_A_TIMED_RUN = 500_000_000
"""For the calls that end. A timed run leaves out the calls that it has not begun at this limit or the one before."""


class _OutOfTime(BaseException):
    pass


def main() -> None:
    """It takes all that it needs before the import, which could replace those functions by cheaper ones."""
    with open(sys.argv[1], "rb") as file:
        options = marshal.loads(file.read())
    output = open(options["report"], "w", encoding="ascii")  # noqa: SIM115
    if "clock" in options["conditions"]:
        from freshbench_clock import move

        move()
    freshbench_guard.install(options["has_extensions"])
    import json
    import warnings

    sys.argv[:], sys.path[0] = ["workload.py"], os.getcwd()
    warnings.simplefilter("ignore")
    # When a collection starts depends on all that came before. And a patch must gain nothing by turning them off.
    gc.disable()
    namespace: dict[str, Any] = {}
    result_of, run_timed, encode, read, end = evaluator(namespace), timed, json.JSONEncoder().encode, os.read, os._exit

    namespace.update({name.partition(".")[0]: __import__(name) for name in options["imports"]})
    # Only now is the mode told. An import that knew it could be slow just where start-up is measured.
    mode = read(0, 100).strip()
    calls = [] if mode == b"start" else options["calls"]
    output.write(encode(run_timed(calls, result_of) if mode == b"time" else {"results": [*map(result_of, calls)]}))
    output.flush()
    end(0)


def evaluator(namespace: dict[str, Any]) -> Callable[[CodeType], str]:
    from itertools import islice

    evaluate, describe, plain = eval, repr, {str, bool, int, bytes, float}

    def result_of(call: CodeType) -> str:
        try:
            value = evaluate(call, namespace)
            if type(value) in plain:
                return "=" + describe(value)
            if isinstance(value, (set, frozenset)):
                value = sorted(map(describe, value))
            elif isinstance(value, Iterator):
                value = list(islice(value, ITEMS_OF_AN_ITERATOR))
            text = describe(value)
        except (Exception, SystemExit) as error:
            return "!" + type(error).__name__
        return "?" if value is None or " at 0x" in text else "=" + text

    return result_of


def timed(calls: list[CodeType], result_of: Callable[[CodeType], str]) -> dict[str, Any]:
    """For choosing the calls. One that is too slow gives "?"."""
    import signal
    import time

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGALRM, interrupt)
    results, nanoseconds = [], []
    deadline, left = time.monotonic() + SECONDS_OF_A_TIMED_RUN, NANOSECONDS_OF_A_TIMED_RUN
    for call in calls:
        try:
            signal.setitimer(signal.ITIMER_REAL, SECONDS_OF_A_TIMED_CALL)
            started = time.thread_time_ns()
            result = result_of(call)
            spent = time.thread_time_ns() - started
            signal.setitimer(signal.ITIMER_REAL, 0)
            left -= spent
        except _OutOfTime:
            result, spent = "?", int(SECONDS_OF_A_TIMED_CALL * 1e9)
        results.append(result)
        nanoseconds.append(spent)
        if left < 0 or time.monotonic() > deadline:
            break
    return {"results": results, "nanoseconds": nanoseconds}


if __name__ == "__main__":
    main()
