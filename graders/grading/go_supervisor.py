"""Runs the tests of Go packages. Each package is compiled into a program of its own, which is then started directly."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from attempt import MAX_MESSAGE, Attempt
from go_name_clashes import rename_clashing_helpers
from suite_supervisor import BUILD_CACHE, Call, Suite, SuiteSupervisor

PROGRAMS = f"{BUILD_CACHE}/go-tests"
"""Go does not link a program again that is up to date."""
LESS_COLLECTION = "GOGC=400 GOMEMLIMIT=1GiB"
"""The compiler spends a quarter of its time on garbage collection."""
MARKER = "\x16"
"""With -test.v=test2json it starts each of the runner's own lines, which sets them apart from a test's output."""
_TEST_FUNCTION = re.compile(r"^func[ \t]+((?:Test|Fuzz|Example)\w*)[ \t]*\(", re.MULTILINE)
_EVENT = re.compile(r"=== (RUN|PAUSE|CONT|NAME) *(\S*)|\s*--- (PASS|FAIL|SKIP): (\S+) \(([\d.]+)s\)")
_OUTCOMES = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_BUILD_FLAGS = ("tags", "mod", "modfile", "ldflags", "gcflags", "race", "trimpath")
_RUN_FLAGS = ("short", "parallel", "skip", "cpu")
_FLAGS_WITHOUT_VALUE = ("race", "trimpath", "short", "v", "json", "cover", "failfast", "x", "a")


class GoSupervisor(SuiteSupervisor):
    def find_suites(self) -> list[Suite]:
        self.build_flags, self.run_flags, patterns = _arguments(self.words[2:])
        fields = "-json=Dir,Error,TestGoFiles,XTestGoFiles"
        status, output = self.output_of(shlex.join(["go", "list", "-e", fields, *self.build_flags, *patterns]))
        if status != 0:
            self.journal.start_error = (self.head + self.tail).decode(errors="replace")[-1500:] or "go list failed"
        suites = []
        for package in _json_objects(output):
            self.keep_log(f"{package['Error'].get('Err')}\n".encode() if "Error" in package else b"")
            folder = os.path.relpath(package.get("Dir", "/"))
            names = [*package.get("TestGoFiles", ()), *package.get("XTestGoFiles", ())]
            if names:
                suites.append(Suite(folder, [os.path.normpath(f"{folder}/{name}") for name in names]))
        return suites

    def compile(self, suites: Sequence[Suite]) -> dict[str, str]:
        errors = self._compile(suites)
        renamed = [suite for suite in suites if rename_clashing_helpers(errors.get(suite.name, ""), suite.files)]
        if renamed:
            self.watch.accept([file for suite in renamed for file in suite.files])
            errors = {name: errors[name] for name in errors.keys() - {suite.name for suite in renamed}}
            errors.update(self._compile(renamed))
        return errors

    def _compile(self, suites: Sequence[Suite]) -> dict[str, str]:
        """One call compiles what the packages share. They are then linked side by side, each with a log of its own."""
        os.makedirs(PROGRAMS, exist_ok=True)
        build = shlex.join(["go", "test", "-c", "-vet=off", "-buildvcs=false", "-ldflags=-s -w", *self.build_flags])
        one = f'{LESS_COLLECTION} {build} -o "$2" "$1" > "$3" 2>&1 && rm "$3"; true'
        with tempfile.TemporaryDirectory() as folder:
            logs = {suite.name: f"{folder}/{number}" for number, suite in enumerate(suites)}
            with open(f"{folder}/jobs", "wb") as jobs:
                for name, log in logs.items():
                    open(log, "w").close()
                    jobs.write(os.fsencode(f"{os.path.abspath(name)}\0{_program(name)}\0{log}\0"))
            if len(suites) > 1:
                shared = ["go", "list", "-e", "-export", "-deps", "-buildvcs=false", *self.build_flags]
                self.output_of(f"{LESS_COLLECTION} {shlex.join([*shared, *map(os.path.abspath, logs)][:1000])}")
            cores = min(len(os.sched_getaffinity(0)), 8)
            self.output_of(f"xargs -0 -r -n 3 -P {cores} sh -c {shlex.quote(one)} sh < {folder}/jobs")
            errors = {name: _text(log) for name, log in logs.items() if os.path.exists(log)}
        self.keep_log("".join(dict.fromkeys(errors.values())).encode())
        return errors

    def list_tests(self, suite: Suite) -> list[str]:
        """A name that is no test, such as an example without output, just gets no result."""
        found = ((file, name) for file in suite.files for name in _TEST_FUNCTION.findall(_text(file)))
        return list(dict.fromkeys(f"{file}::{name}" for file, name in found if name != "TestMain"))

    def top_level(self, test: str) -> str:
        file, _, name = test.partition("::")
        return f"{file}::{name.partition('[')[0]}"

    def may_fail_late(self, suite: Suite, attempt: Attempt) -> bool:
        return "-race=true" in self.build_flags or any("TestMain" in _text(file) for file in suite.files)

    def call(self, suite: Suite, tests: Sequence[str] | None, skip: Sequence[str], attempt: Attempt) -> Call:
        ids: dict[str, list[str]] = defaultdict(list)
        for test in tests or ():
            ids[test.partition("::")[2]].append(test)
        flags = ["-test.v=test2json", "-test.paniconexit0", f"-test.run=^({'|'.join(ids)})$", *self.run_flags]
        if "order" in self.plan["conditions"]:
            flags.append(f"-test.shuffle={self.plan['hash_seed']}")
        command = f"cd {shlex.quote(os.path.abspath(suite.name))} && exec {shlex.join([_program(suite.name), *flags])}"
        return Call(command, _Reader(ids, attempt).read_line)


class _Reader:
    """A package and its external test package may have tests of one name. Both then get the worse result."""

    def __init__(self, ids: dict[str, list[str]], attempt: Attempt) -> None:
        self._ids = ids
        self._attempt = attempt
        self._speaker = ""
        self._output: dict[str, str] = defaultdict(str)

    def read_line(self, line: str) -> None:
        output, marker, own = line.partition(MARKER)
        if output:
            self._output[self._speaker] = f"{self._output[self._speaker]}{output}\n"[-MAX_MESSAGE:]
        event = _EVENT.match(own) if marker else None
        if own in ("PASS", "FAIL"):
            self._attempt.finished()
        elif event:
            self._speaker = name = event.group(2) or event.group(4) or ""
            top, slash, subtest = name.partition("/")
            for test in self._ids.get(top, ()):
                self._report(f"{test}[{subtest}]" if slash else test, event)

    def _report(self, test: str, event: re.Match[str]) -> None:
        if event.group(3):
            message = self._output.pop(self._speaker, "")
            self._attempt.ended(test, _OUTCOMES[event.group(3)], None, message)
        elif event.group(1) == "PAUSE":
            self._attempt.paused(test)
        elif event.group(1) != "NAME":
            self._attempt.started(test)


def _arguments(words: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The flags of `go test` that concern the compiler, those that concern the tests, and the packages."""
    build, run, patterns = [], [], []
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            patterns.append(word)
            continue
        name, equals, value = word.lstrip("-").partition("=")
        if not equals:
            value = "true" if name in _FLAGS_WITHOUT_VALUE else next(rest, "")
        if name in _BUILD_FLAGS:
            build.append(f"-{name}={value}")
        elif name in _RUN_FLAGS:
            run.append(f"-test.{name}={value}")
    return build, run, patterns


def _program(folder: str) -> str:
    """Its name ends as `go test` would have it, because some code looks for that."""
    return f"{PROGRAMS}/{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.test"


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """`go list` closes each object at the start of a line."""
    return map(json.loads, re.findall(r"(?ms)^\{$.*?^\}$", text))


def _text(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()
