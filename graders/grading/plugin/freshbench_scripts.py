"""Runs scripts, and writes what each printed and raised as a line of JSON."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import linecache
import os
import resource
import signal
import sys
import tempfile
import warnings
from functools import partial
from types import ModuleType
from typing import Any, Callable

FILE_NAME = "example.py"
MAX_OUTPUT_BYTES = 2000
MAX_FILE_BYTES = 2**24
MESSAGE_CHARACTERS = 200
WAITING_FACTOR = 5
"""A script may take this many times its CPU limit in all, as the machine may be busy."""
SCRIPTS_IN_A_PROCESS = 40
"""Unless they are isolated. A script that does not end takes the later ones of its process with it."""
STATEFUL_MODULES = {"logging", "os", "pytest", "sys", "unittest", "unittest.mock"}
"""A script that imports one of these may leave a patch or a setting behind, so it always gets its own process."""
DOES_NOT_END = {"errors": ["(does not end)"]}


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        options = json.load(file)
    if "clock" in options["conditions"]:
        from freshbench_clock import move

        move()
    sys.argv[:], sys.path[0] = [FILE_NAME], os.getcwd()
    options["channel"] = os.open(options["results"], os.O_WRONLY | os.O_APPEND)
    run_all(options, list(range(len(options["scripts"]))), 0)


def run_all(options: dict[str, Any], positions: list[int], imported: int) -> None:
    """Scripts share the modules that they all import, and no script sees a module that only another imports.

    What an import prints or warns of is thus no part of a result.
    """
    groups: dict[str, list[int]] = {}
    ready = []
    for position in positions:
        imports = options["scripts"][position]["imports"]
        if len(imports) == imported:
            ready.append(position)
        else:
            groups.setdefault(imports[imported], []).append(position)
    gc.freeze()
    if options["isolate"] or any(STATEFUL_MODULES.intersection(options["scripts"][n]["imports"]) for n in ready):
        for position in ready:
            if in_child(partial(run_one, options, position)) in (signal.SIGPROF, signal.SIGALRM):
                os.write(options["channel"], (json.dumps([position, DOES_NOT_END]) + "\n").encode())
    else:
        for start in range(0, len(ready), SCRIPTS_IN_A_PROCESS):
            in_child(partial(run_in_turn, options, ready[start : start + SCRIPTS_IN_A_PROCESS]))
    for module, group in groups.items():
        in_child(partial(import_and_run, module, options, group, imported + 1))


def import_and_run(module: str, options: dict[str, Any], positions: list[int], imported: int) -> None:
    with contextlib.suppress(BaseException):
        importlib.import_module(module)
    run_all(options, positions, imported)


def in_child(work: Callable[[], None]) -> int:
    """Returns the signal that ended the child, or 0."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        try:
            work()
        finally:
            os._exit(0)
    return os.WTERMSIG(os.waitpid(child, 0)[1])


def run_in_turn(options: dict[str, Any], positions: list[int]) -> None:
    for position in positions:
        run_one(options, position)


def run_one(options: dict[str, Any], position: int) -> None:
    # Scripts replace these in their modules.
    write, pread, getpid, encode, stdout = os.write, os.pread, os.getpid, json.JSONEncoder().encode, sys.stdout
    own_process = getpid()
    stdout.flush()
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    signal.setitimer(signal.ITIMER_PROF, options["seconds"])
    signal.setitimer(signal.ITIMER_REAL, options["seconds"] * WAITING_FACTOR)
    result = execute(options["scripts"][position]["code"])
    stdout.flush()
    output = pread(1, MAX_OUTPUT_BYTES + 1, 0)
    if len(output) <= MAX_OUTPUT_BYTES and getpid() == own_process:
        result["output"] = output.decode(errors="backslashreplace")
        write(options["channel"], (encode([position, result]) + "\n").encode())


def execute(code: str) -> dict[str, object]:
    result: dict[str, object] = {}
    sys.modules["__main__"] = module = ModuleType("__main__")
    linecache.cache[FILE_NAME] = (len(code), None, code.splitlines(keepends=True), FILE_NAME)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)
        try:
            exec(compile(code, FILE_NAME, "exec", dont_inherit=True), vars(module))
        except BaseException as error:
            result["errors"] = [kind.__name__ for kind in type(error).__mro__[:-1]]
            result["message"] = str(error)[:MESSAGE_CHARACTERS].encode(errors="backslashreplace").decode()
    result["warnings"] = sorted({warning.category.__name__ for warning in caught})
    return result


if __name__ == "__main__":
    main()
