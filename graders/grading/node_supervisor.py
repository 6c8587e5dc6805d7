"""Runs the tests of JavaScript and TypeScript projects, with one of the reporters in reporters/.

An id is FILE::suite > title. A test that another starts while it runs is FILE::suite > title >> subtest. The host
writes each option of the test command as one word, so every other word names test files.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from attempt import Attempt
from journal import QUIET_SECONDS
from node_events import EventReader, plain_text
from node_files import authored_files, files_matching, source_of
from suite_supervisor import BUILD_CACHE, Call, Suite, SuiteSupervisor, file_of

REPORTERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "reporters")
MAX_PATTERN_BYTES = 60_000
"""The shell gets the whole command as one argument, which may have 128 KB."""
MAX_TITLE = 200
"""As in reporters/events.cjs."""
_COMPILER_ERROR = re.compile(r"\berror:? TS\d+|\bTSError\b|\bTransform failed\b")
Selection = Mapping[str, Mapping[str, Any]]
"""`only` and `skip`, the names of tests, by the absolute path of each file that is to run."""


class NodeSupervisor(SuiteSupervisor):
    files_in_a_process = 1
    """More than one for a runner that is slow to start. Such files share what they share in the project's own runs."""
    runner_variables: ClassVar[Mapping[str, str]] = {}
    _listings: ClassVar[dict[object, list[str]]] = {}
    """Asking a runner for its files takes as long as running one, so the runs of a shared sandbox ask once."""

    def list_files(self) -> list[str]:
        """The paths of the files that the test command runs."""
        raise NotImplementedError

    def command(self, selection: Selection) -> list[str]:
        raise NotImplementedError

    def run(self) -> dict[str, Any]:
        self.program, *arguments = self.words[1:] if self.words[0] == "npx" else self.words
        self.options = [word for word in arguments if word.startswith("-")]
        self.patterns = [word for word in arguments if not word.startswith("-")]
        self.variables = {**self.runner_variables, **self.variables, "PATH": _search_path(self.folder)}
        self._skip |= self._skip_functions  # No test has cases.
        self._authored = {*authored_files(), *self.plan["touched"]}
        self._reader = EventReader(Attempt(self.top_level), {})
        with tempfile.TemporaryDirectory() as self._scratch:
            return super().run()

    def find_suites(self) -> list[Suite]:
        """A test in a file that a submission may edit would prove nothing, so such a file does not run."""
        tests = {path for path in self._authored if re.fullmatch(self.plan["test_pattern"], path, re.DOTALL)}
        self._paths: dict[str, str] = {}
        for path in map(os.path.relpath, self._listing()):
            file = path if path in self._authored else source_of(path, tests)
            if file and file in tests and file.isprintable() and "::" not in file:
                self._paths.setdefault(file, os.path.abspath(path))
        if not self._paths:
            log = plain_text((self.head + self.tail).decode(errors="replace"))[-1400:]
            self.journal.start_error = f"The test command finds no test file. {log}".strip()
        files = self._files_of(Suite("", list(self._paths)))
        touched, first = set(self.plan["touched"]), set(self.plan["first"])
        groups = [[file for file in files if (file in touched) + (file in first) == rank] for rank in (2, 1, 0)]
        size = self.files_in_a_process
        return [Suite(group[at], group[at : at + size]) for group in groups for at in range(0, len(group), size)]

    def list_tests(self, suite: Suite) -> list[str] | None:
        """Only loading a file tells, which is worth a process only if no test is to run."""
        if self.plan["only"] != []:
            return None
        self._attempt(suite, [], [], suite.files)
        found, unfinished = (
            self._reader.found,
            set(suite.files) - self._reader.finished - set(self.journal.collect_errors),
        )
        for file in sorted(unfinished) if len(suite.files) > 1 else ():
            found += self.list_tests(Suite(file, [file])) or ()
        return list(dict.fromkeys(found))

    def top_level(self, test: str) -> str:
        return test.partition(" >> ")[0]

    def may_fail_late(self, suite: Suite, attempt: Attempt) -> bool:
        return True

    def call(self, suite: Suite, tests: Sequence[str] | None, skip: Sequence[str], attempt: Attempt) -> Call:
        # The first test of a hook that never ended has had the blame. The others would each wait as long.
        given_up = [test for test in self._reader.waiting_for_hook[1:] if file_of(test) in suite.files]
        for test in given_up:
            attempt.ended(test, "failed", 0, "a hook of its suite did not end")
        files = sorted(set(map(file_of, tests))) if tests else self._files_of(suite)
        selection = {
            self._paths[file]: {
                "only": None if tests is None else _names(tests, file),
                "skip": _names([*given_up, *skip], file),
            }
            for file in (files[::-1] if "order" in self.plan["conditions"] else files)
        }
        with open(f"{self._scratch}/selection.json", "w", encoding="utf-8") as written:
            json.dump(selection, written)
        self._reader = EventReader(attempt, {self._paths[file]: file for file in files})
        command = f"FRESHBENCH_SELECTION={written.name} exec {shlex.join(self.command(selection))}"
        return Call(command, self._reader.read_line, writes_events_file=True)

    def reported_files(self, words: Sequence[str]) -> list[str]:
        """The files that a reporter lists when it is given no selection."""
        with tempfile.NamedTemporaryFile("r", encoding="utf-8") as events:
            deadline = time.monotonic() + QUIET_SECONDS
            command = f"cd {shlex.quote(self.folder)} && exec {shlex.join(words)}"
            variables = {**self.variables, "FRESHBENCH_EVENTS": events.name}
            self.shell(command, variables, lambda: time.monotonic() > deadline)
            with contextlib.suppress(ValueError, TypeError, LookupError):
                return [str(json.loads(line)[1]) for line in events if line.strip()]
        return []

    def _listing(self) -> list[str]:
        """The files depend on the names in the work tree and on the settings, of which a patch can change none."""
        nearby = (path for path in self._authored if os.path.dirname(path) in ("", os.path.normpath(self.folder)))
        settings = (path for path in nearby if re.fullmatch(self.plan["protected"], path) and os.path.isfile(path))
        key = self.plan["command"], frozenset(self._authored), frozenset(map(_content, settings))
        if not self._listings.get(key):
            self._listings[key] = self.list_files()
        return self._listings[key]

    def _attempt(
        self, suite: Suite, tests: list[str] | None, skip: Sequence[str], files: Sequence[str]
    ) -> tuple[Attempt, bool, str]:
        attempt, was_killed, output = super()._attempt(suite, tests, skip, files)
        self.journal.longest_setup = max(self.journal.longest_setup, self._reader.longest_hook)
        for file, message in self._reader.load_errors.items():
            self._cannot_load([file], message)
            attempt.load_error = message
        return attempt, was_killed, plain_text(output)

    def _run_to_the_end(self, suite: Suite, tests: list[str] | None) -> None:
        """Several files get one process together. Each that it does not finish then gets its own."""
        files = self._files_of(suite) if tests is None else sorted(set(map(file_of, tests)))
        if len(files) > 1 and not self._must_stop() and not self._is_over_budget(files):
            started = time.monotonic()
            attempt, was_killed, output = self._attempt(suite, tests, sorted(self._skip), files)
            seconds = time.monotonic() - started
            if (
                len(attempt.suspects) == 1
                and not self._has_failure(attempt)
                and not self._is_over_budget(files, seconds)
            ):
                attempt.blame_running_tests(*(("timeout", "no end in time") if was_killed else ("crashed", output)))
            results = attempt.results if self._has_failure(attempt) else attempt.whole_results()
            self._record(results, files, seconds)
            self._check_exit(suite, attempt, output)
            self._skip.update(results)
            files = [file for file in files if file not in self._reader.finished]
        for file in files:
            own = tests and [test for test in tests if file_of(test) == file and test not in self._skip]
            if own != []:
                super()._run_to_the_end(Suite(file, [file]), own)

    def _cannot_load(self, files: Sequence[str], message: str, stuck: str | None = None) -> None:
        super()._cannot_load(files, message, stuck)
        self.uncompiled.update(files if _COMPILER_ERROR.search(message) else ())


class NodeTestSupervisor(NodeSupervisor):
    """Each file is run directly, as `node --test` would run it."""

    reporter = "node_test.cjs"

    def list_files(self) -> list[str]:
        return files_matching(self.folder, self.patterns)

    def command(self, selection: Selection) -> list[str]:
        options = [option for option in self.options if option != "--test"]
        return ["node", f"--require={REPORTERS}/{self.reporter}", *options, *selection]


class TapeSupervisor(NodeTestSupervisor):
    reporter = "tape.cjs"


class MochaSupervisor(NodeSupervisor):
    files_in_a_process = 20
    # Snapshot plugins write a missing snapshot unless CI is set.
    runner_variables: ClassVar = {"CI": "true", "NODE_COMPILE_CACHE": f"{BUILD_CACHE}/node"}

    def list_files(self) -> list[str]:
        return self.reported_files(self.command({}))

    def command(self, selection: Selection) -> list[str]:
        ours = [f"--{option}={REPORTERS}/mocha.cjs" for option in ("require", "reporter")]
        # Mocha would take --no-watch for an option of Node.js, and start a second process with it.
        off = ["--no-parallel", "--no-bail", "--watch=false", "--no-forbid-only", "--no-fail-zero"]
        return [self.program, *self.patterns, *self.options, *ours, *off]


class JestSupervisor(NodeSupervisor):
    exit_status_counts = False
    """A snapshot file that no test uses makes it fail too."""
    files_in_a_process = 10
    runner_variables: ClassVar = {"NODE_COMPILE_CACHE": f"{BUILD_CACHE}/node"}
    _common = ("--ci", "--watchman=false", f"--cacheDirectory={BUILD_CACHE}/jest")

    def list_files(self) -> list[str]:
        words = [self.program, *self.patterns, *self.options, *self._common, "--listTests"]
        return sorted(line for line in self.output_of(shlex.join(words))[1].splitlines() if line.startswith("/"))

    def command(self, selection: Selection) -> list[str]:
        ours = [f"--testRunner={REPORTERS}/jest.cjs", "--reporters=default", "--coverage=false", "--bail=0"]
        return [self.program, *selection, *self.options, *self._common, *ours, "--runTestsByPath", "-i", "--forceExit"]


class VitestSupervisor(NodeSupervisor):
    exit_status_counts = False
    """Tests that were not chosen may run and fail. The reporter sees every other failure."""
    files_in_a_process = 10
    # With CI set, a missing snapshot fails its test.
    runner_variables: ClassVar = {"CI": "true", "NODE_COMPILE_CACHE": f"{BUILD_CACHE}/node"}

    def list_files(self) -> list[str]:
        return self.reported_files(self._command(self.patterns[1:]))

    def command(self, selection: Selection) -> list[str]:
        pattern = _name_pattern(selection)
        return [*self._command(list(selection)), *([f"--testNamePattern={pattern}"] if pattern else [])]

    def _command(self, files: Sequence[str]) -> list[str]:
        ours = ["--reporter=default", f"--reporter={REPORTERS}/vitest.mjs", "--coverage.enabled=false", "--bail=0"]
        return [self.program, "run", *files, *self.options, *ours, "--no-file-parallelism", "--allowOnly"]


def _name_pattern(selection: Selection) -> str | None:
    """Vitest chooses tests only by one pattern for all files. In doubt a test runs, and its result is dropped."""
    first, *others = selection.values()
    if first["only"] is not None:
        names = [re.sub(r" #\d+$", "", name) for each in selection.values() for name in each["only"]]
        # The reporter may have cut a title of a long name short.
        choices = (_titles_pattern(name, "[^]*" * (len(name) >= MAX_TITLE)) for name in names)
        pattern = f"^ ?(?:{'|'.join(choices)})$"
    elif first["skip"] and not others:
        pattern = f"^(?! ?(?:{'|'.join(_titles_pattern(name, '') for name in first['skip'])})$)"
    else:
        return None
    return pattern if len(pattern.encode()) < MAX_PATTERN_BYTES else None


def _titles_pattern(name: str, after_title: str) -> str:
    """In JavaScript's syntax, in which the reporter's escapes are valid as they are."""
    parts = (re.sub(r"[][^$.*+?(){}|]|\\(?!u[0-9a-f]{4})", r"\\\g<0>", part) for part in re.split(" ?>[ >]*", name))
    return "[ >]+".join(part + after_title for part in parts)


def _names(tests: Sequence[str], file: str) -> list[str]:
    return [test[len(file) + 2 :] for test in tests if test.startswith(f"{file}::")]


def _search_path(folder: str) -> str:
    """As `npm run` sets it."""
    parts = os.path.abspath(folder).split("/")
    programs = ("/".join([*parts[:end], "node_modules/.bin"]) for end in range(len(parts), 0, -1))
    return ":".join([*filter(os.path.isdir, programs), os.environ["PATH"]])


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
