"""Runs the tests of Cargo packages. Cargo compiles each target, whose program is then started directly."""

from __future__ import annotations

import json
import os
import platform
import re
import shlex
import tempfile
from collections.abc import Sequence
from typing import Any

from attempt import Attempt
from cargo_targets import Arguments, Target, json_lines, targets_of
from suite_supervisor import BUILD_CACHE, Call, Suite, SuiteSupervisor, file_of

DOCTESTS = f"{BUILD_CACHE}/doctests"
RUNNER = f"CARGO_TARGET_{platform.machine().upper()}_UNKNOWN_LINUX_GNU_RUNNER"
JSON = ("-Zunstable-options", "--format=json")
"""libtest takes these with RUSTC_BOOTSTRAP, which the compiler does not get."""
FAILED_TESTS_STATUS = 101 << 8
"""As `waitpid` gives it."""
_EVENT = re.compile(r'\{ ?"type": ?"(?:test|suite)".*')
# A statement may quote a message. The place of a panic is in the reference, and a thread's number differs in each run.
_PANIC_FRAME = re.compile(r"(?m)^(?:thread '.*panicked at \S+:\d+:\d+:|note: run with `RUST_BACKTRACE.*)$\n?")
_OUTCOMES = {"ok": "passed", "failed": "failed", "ignored": "skipped"}
# Cargo starts this in place of a test program or of rustdoc, and so shows how it would have started them.
_RECORDER = '#!/bin/sh\ncat /proc/$$/environ > "$0.${1##*/}.env"\nprintf "%s\\0" "$@" > "$0.arguments"\n'


class CargoSupervisor(SuiteSupervisor):
    def find_suites(self) -> list[Suite]:
        self.arguments = Arguments(self.words[2:])
        self.targets: dict[str, Target] = {}
        self.programs: dict[str, tuple[str, dict[str, str]]] = {}
        """By suite: its program, and the variables that Cargo gives it."""
        self.names: dict[str, dict[str, str]] = {}
        """By suite and test id: libtest's name."""
        status, output = self.output_of("cargo metadata --no-deps --format-version 1")
        if status != 0:
            self.journal.start_error = (self.head + self.tail).decode(errors="replace")[-1500:] or "cargo failed"
            return []
        doctests = [test for test in self.plan.get("doctests", ()) if self._is_wanted(test)]
        suites = []
        for target in targets_of(json.loads(output), self.arguments):
            files = sorted(set(map(file_of, doctests)).intersection(target.files)) if target.is_doc else target.files
            if files:
                self.targets[target.label] = target
                suites.append(Suite(target.label, files, runs_last=target.is_doc))
        return suites

    def compile(self, suites: Sequence[Suite]) -> dict[str, str]:
        errors: dict[str, str] = {}
        targets = [self.targets[suite.name] for suite in suites]
        os.makedirs(BUILD_CACHE, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD_CACHE) as folder:
            recorder = f"{folder}/record"
            with open(recorder, "w", encoding="utf-8") as file:
                file.write(_RECORDER)
            os.chmod(recorder, 0o755)
            for package in dict.fromkeys(target.package for target in targets):
                own = [target for target in targets if target.package == package]
                errors.update(self._compile_targets([target for target in own if not target.is_doc], recorder))
                for target in (target for target in own if target.is_doc):
                    errors.update(self._compile_doctests(target, recorder))
        self.keep_log("".join(dict.fromkeys(errors.values())).encode())
        return errors

    def _cargo_test(self, variable: str, targets: Sequence[Target]) -> tuple[bool, list[dict[str, Any]]]:
        options = [
            *self.arguments.of_package(targets[0].package, targets[0].folder),
            *(word for each in targets for word in each.option),
        ]
        status, output = self.output_of(f"{variable} cargo test -q --message-format=json {shlex.join(options)}")
        return status == 0, list(json_lines(output))

    def _compile_targets(self, targets: list[Target], recorder: str) -> dict[str, str]:
        """Cargo stops at the first target that does not compile, so it is called again without that one."""
        errors: dict[str, str] = {}
        while targets:
            is_built, messages = self._cargo_test(f"{RUNNER}={recorder}", targets)
            if is_built:
                programs = {_key(row): row["executable"] for row in messages if row.get("profile", {}).get("test")}
                for target in targets:
                    program = programs[target.key]
                    variables = dict(row.split("=", 1) for row in _parts(f"{recorder}.{os.path.basename(program)}.env"))
                    variables.pop(RUNNER, None)
                    self.programs[target.label] = program, _without_those_of_scripts(variables, messages)
                break
            faults = [row for row in messages if row.get("message", {}).get("level") == "error"]
            text = "".join(row["message"]["rendered"] for row in faults[:3])
            text = text[:1500] or (self.head + self.tail).decode(errors="replace")[-1500:]
            broken = [target for target in targets if target.key in map(_key, faults)] or targets
            errors.update((target.label, text) for target in broken)
            targets = [target for target in targets if target not in broken]
        return errors

    def _compile_doctests(self, target: Target, recorder: str) -> dict[str, str]:
        """One program holds them all, which is far quicker than rustdoc. One that does not compile is made to fail."""
        is_built, messages = self._cargo_test(f"RUSTDOC={recorder}", [target])
        if not is_built:
            return {target.label: "The library does not compile."}
        given = _parts(f"{recorder}.arguments")
        flags = [word for pair in zip(given, given[1:]) if pair[0] in ("--extern", "-L", "--cfg") for word in pair]
        flags += ["--edition", target.edition, "--cap-lints=allow", "-Cstrip=debuginfo", "--error-format=json"]
        variables = dict(row.split("=", 1) for row in _parts(f"{recorder}.{os.path.basename(given[0])}.env"))
        folder = f"{DOCTESTS}/{target.package}"
        os.makedirs(folder, exist_ok=True)
        tests = [test for test in self.plan["doctests"] if file_of(test) in target.files and self._is_wanted(test)]
        self.names[target.label] = {test: f"m{number}::example" for number, test in enumerate(tests)}
        modules = {f"{folder}/m{number}.rs": self.plan["doctests"][test] for number, test in enumerate(tests)}
        root = f"extern crate {target.name.replace('-', '_')};" + "".join(f"mod m{n};" for n in range(len(tests)))
        changed = {**modules, f"{folder}/doctests.rs": root}
        while changed:
            for path, text in changed.items():
                with open(path, "w", encoding="utf-8") as file:
                    file.write(text)
            command = [*_with(variables), "rustc", "--test", f"{folder}/doctests.rs", f"--out-dir={folder}", *flags]
            status, output = self.output_of(f"{shlex.join(command)} 2>&1")
            if status == 0:
                self.programs[target.label] = f"{folder}/doctests", _without_those_of_scripts(variables, messages)
                return {}
            faults = json.dumps([row for row in json_lines(output) if row.get("level") == "error"])
            changed = {path: '#[test] fn example() { panic!("no compile") }' for path in modules if path in faults}
            modules = {path: text for path, text in modules.items() if path not in changed}
        return {target.label: "The doctests do not compile."}

    def list_tests(self, suite: Suite) -> list[str] | None:
        target = self.targets[suite.name]
        if not target.has_libtest:
            return None
        if not target.is_doc:
            status, output = self.output_of(f"timeout 60 sh -c {shlex.quote(self._command(suite, ['--list']))}")
            found = (row for row in json_lines(output) if row.get("event") == "discovered")
            ids = ((target.id_of(str(row.get("name")), row.get("source_path")), row.get("name")) for row in found)
            self.names[suite.name] = {test: str(name) for test, name in ids}
            if status != 0:
                self._cannot_load(self._files_of(suite), "The test program cannot list its tests.")
        return list(self.names[suite.name])

    def may_fail_late(self, suite: Suite, attempt: Attempt) -> bool:
        usual = FAILED_TESTS_STATUS if attempt.failed else 0
        return self.targets[suite.name].has_libtest and attempt.is_finished and attempt.status != usual

    def call(self, suite: Suite, tests: Sequence[str] | None, skip: Sequence[str], attempt: Attempt) -> Call:
        """Another harness may take only one name. Doctests expect to have a process to themselves."""
        target, flags = self.targets[suite.name], ["--exact", *self.arguments.for_tests]
        ids = {self.names[suite.name][test]: test for test in tests or ()} if target.has_libtest else {}
        if target.has_libtest:
            flags += [*ids, *(["--test-threads=1"] if target.is_doc and not self.arguments.for_tests else [])]
            flags += [f"--shuffle-seed={self.plan['hash_seed']}"] if "order" in self.plan["conditions"] else []
        else:
            flags += [f"--skip={test.partition('::')[2]}" for test in skip]

        def read_line(line: str) -> None:
            found = _EVENT.search(line)
            for row in json_lines(found.group() if found else ""):
                name, event = str(row.get("name")), str(row.get("event"))
                test = ids.get(name) if target.has_libtest else target.id_of(name, None)
                if row.get("type") == "suite":
                    if event != "started":
                        attempt.finished()
                elif test and event == "started":
                    attempt.started(test)
                elif test and event in _OUTCOMES:
                    message = _PANIC_FRAME.sub("", f"{row.get('stdout', '')}{row.get('message', '')}").strip()
                    attempt.ended(test, _OUTCOMES[event], None, message)

        return Call(self._command(suite, flags), read_line)

    def _command(self, suite: Suite, flags: Sequence[str]) -> str:
        program, variables = self.programs[suite.name]
        words = [*_with({**variables, "RUSTC_BOOTSTRAP": "1"}), program, *JSON, *flags]
        return f"cd {shlex.quote(self.targets[suite.name].folder)} && exec {shlex.join(words)}"


def _key(message: dict[str, Any]) -> tuple[str, str]:
    return message["target"]["name"], message["target"]["src_path"]


def _without_those_of_scripts(variables: dict[str, str], messages: Sequence[dict[str, Any]]) -> dict[str, str]:
    """A build script's `rustc-env` is for the compiler. With UPDATE_EXPECT, a test would accept any output."""
    names = {name for row in messages if row.get("reason") == "build-script-executed" for name, _ in row["env"]}
    return {name: value for name, value in variables.items() if name not in names}


def _with(variables: dict[str, str]) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in variables.items() if os.environ.get(name) != value)]


def _parts(path: str) -> list[str]:
    with open(path, "rb") as file:
        return [os.fsdecode(part) for part in file.read().split(b"\0") if part]
