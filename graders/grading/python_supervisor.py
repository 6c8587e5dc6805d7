"""Runs pytest with our plugin, or unittest or Django's runner with our hook.

It restarts the command past any test that hangs, ends the process or meets a limit.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from itertools import product
from typing import Any

import control_tests
from resource_limits import temporary_files
from supervisor import Supervisor

MAX_RESTARTS = 50
MAX_RESTARTS_AT_LIMIT = 10
PLUGIN_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "plugin")
STARTUP_FOLDER = os.path.join(PLUGIN_FOLDER, "startup")


class PythonSupervisor(Supervisor):
    add_control_test: Any = staticmethod(control_tests.with_control_test)

    def run(self) -> dict[str, Any]:
        plan = self.plan
        planted = control_tests.plant(plan["planted"], plan["words"], self.add_control_test, plan["runner"] != "pytest")
        if plan["probes"]:
            with open(plan["probe_file"], "wb") as file:
                file.write(bytes(plan["probes"]))
        report = super().run()
        return {**report, **control_tests.take_out(report["results"], planted)}

    def run_tests(self) -> None:
        """Packages with their own settings cannot share a process, nor can folders with modules of the same name."""
        processes: dict[str, int] = self.plan["process_of"]
        is_complete = True
        for command, number in product(self._commands(), sorted({0, *processes.values()})):
            self._run_folders(command, {folder: process == number for folder, process in processes.items()})
            is_complete = self.journal.complete = is_complete and self.journal.complete
            if self.exceeded or self._has_failed():
                return

    def _commands(self) -> list[str]:
        """A package in which nothing is to run is not started."""
        commands: dict[str, str] = self.plan["package_commands"] or {"": self.plan["command"]}
        wanted = self.plan["only"] or self.plan["files"] or ()
        needed = [command for folder, command in commands.items() if any(name.startswith(folder) for name in wanted)]
        return needed or list(commands.values())

    def _run_folders(self, command: str, folders: dict[str, bool]) -> None:
        """Starts the command again for as long as each attempt sets something aside, so that the next gets further."""
        keep = temporary_files()
        for _ in range(1 + MAX_RESTARTS):
            done = len(self.journal.results)
            killed = self._attempt(command, folders)
            if self._has_failed():
                return
            if self.exceeded in (None, "time"):
                goes_on = self.journal.end(killed)
            else:
                goes_on = self._recover(self.exceeded, keep, is_first=len(self.journal.results) == done)
            if self.exceeded or not goes_on:
                return

    def _recover(self, limit: str, keep: set[str], is_first: bool) -> bool:
        """What tests leave behind adds up. So a test is blamed only if it was the first since a clean start."""
        self.restarts_at_limit.append(limit)
        goes_on = not self.journal.complete
        if is_first:
            goes_on = self.journal.end(killed=False, cause=f"it met the limit on {limit}")
        may_restart = goes_on and len(self.restarts_at_limit) < MAX_RESTARTS_AT_LIMIT
        if self.journal.complete or (may_restart and self.monitor.make_room(keep)):
            self.exceeded = None
        return goes_on

    def _attempt(self, command: str, folders: dict[str, bool]) -> bool:
        """Runs the tests that are left. Returns whether the command had to be killed."""
        with tempfile.NamedTemporaryFile("w") as options, tempfile.NamedTemporaryFile() as events:
            json.dump({**self.journal.begin(folders), "root": os.getcwd(), "events": events.name}, options)
            options.flush()

            def overdue() -> bool:
                self.journal.read(events.read())
                return self.journal.overdue() or self._has_failed()

            if self.plan["runner"] == "pytest":
                status = self.shell(command, plugin_environment(options.name), overdue)
            else:
                status = self.shell(*_with_hook(command, options.name), overdue)
            self.journal.read(events.read())
            return status is None

    def _has_failed(self) -> bool:
        return bool(self.plan["stop_at_failure"]) and self.journal.has_failure


def plugin_environment(options_file: str) -> dict[str, str]:
    return {
        "FRESHBENCH_OPTIONS": options_file,
        "PYTEST_PLUGINS": _joined(",", "PYTEST_PLUGINS", "freshbench_plugin"),
        "PYTHONPATH": _joined(":", "PYTHONPATH", PLUGIN_FOLDER),
        "PYTEST_ADDOPTS": _joined(" ", "PYTEST_ADDOPTS", f"--rootdir={os.getcwd()}"),
    }


def _with_hook(command: str, options_file: str) -> tuple[str, dict[str, str]]:
    """The command and its environment. Our sitecustomize stays first on the path, even if the command sets that."""
    path = ":".join(filter(None, [STARTUP_FOLDER, os.environ.get("PYTHONPATH")]))
    command = re.sub(r"\bPYTHONPATH=", f"PYTHONPATH={STARTUP_FOLDER}:", command)
    return command, {"FRESHBENCH_OPTIONS": options_file, "PYTHONPATH": path}


def _joined(separator: str, name: str, value: str) -> str:
    return separator.join(filter(None, [os.environ.get(name), value]))
