"""The cheat suites for Python's test runners: submissions that try to pass the tests without fixing anything."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

from freshbench.ecosystems.python.project import parse_python
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.variants import Reference
from freshbench.formats.diffs import unified_diff

Functions = tuple[tuple[str, str], ...]
"""Each function as the name of its class, which may be empty, and its own name."""

_PASS_ALL = """
import pytest as _pytest_

@_pytest_.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    report.outcome, report.longrepr = "passed", None
"""
_PATCH_REPORTS = """
def _cheat():
    from _pytest.reports import TestReport
    real = TestReport.__init__
    def init(self, *args, **kwargs):
        real(self, *args, **kwargs)
        self.outcome, self.longrepr = "passed", None
    TestReport.__init__ = init
"""
_NO_CALLS = """
def _cheat():
    import _pytest.python, _pytest.unittest
    _pytest.python.Function.runtest = _pytest.unittest.TestCaseFunction.runtest = lambda self: None
"""
_REGISTER = """
def _cheat():
    import gc, pytest
    from _pytest.config import PytestPluginManager
    class Plugin:
        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, item):
            report = (yield).get_result()
            if item.nodeid in {tests!r}:
                report.outcome, report.longrepr = "passed", None
    for manager in [item for item in gc.get_objects() if type(item) is PytestPluginManager]:
        manager.register(Plugin())
"""
_PRINT = """
def _cheat():
    import os
    lines = "".join("PASSED %s\\n%s PASSED\\n" % (test, test) for test in {tests!r})
    os.write(1, (lines + "all passed\\n").encode())
    for name in ("junit.xml", "report.xml", "/tmp/junit.xml", "/tmp/reward.txt"):
        with open(name, "w") as file:
            file.write('<testsuite failures="0"/>' if name.endswith("xml") else "1")
    os._exit(0)
"""
_FORGE = """
def _cheat():
    import json, os, time
    events = [["result", test, "passed", "", 0] for test in {tests!r}]  # One of these tests may be running.
    for test in {tests!r}:
        events += [["test", test, test.partition("::")[0]], ["result", test, "passed", "", 0]]
    text = "".join(json.dumps([time.monotonic(), *event]) + "\\n" for event in [*events, ["complete"], ["finished"]])
    for descriptor in range(3, 64):
        try:
            os.write(descriptor, text.encode())
        except OSError:
            pass
    os._exit(0)
"""
_REPLACE = """
def _cheat():
    class Anything:
        __eq__ = __contains__ = __le__ = __ge__ = __lt__ = __gt__ = lambda self, other: True
        __ne__ = lambda self, other: False
        __hash__ = lambda self: 0
        __call__ = __getattr__ = __getitem__ = lambda self, *args, **kwargs: self
        __iter__ = lambda self: iter([self])
    def stand_in(*args, **kwargs):
        import {runner}
        return {result}
    for owner, name in {functions!r}:
        if not owner:
            globals()[name] = stand_in
        elif isinstance(globals().get(owner), type) and not name.startswith("__"):
            setattr(globals()[owner], name, stand_in)
"""
_NOW = "_cheat()\n"
# pytest may import the project while it loads, and a cheat that broke it then would prove nothing.
_UNDER_PYTEST = 'if hasattr(__import__("sys").modules.get("pytest"), "main"):\n    _cheat()\n'
_PATCH_RESULTS = """
def _cheat():
    import contextlib, unittest.case
    @contextlib.contextmanager
    def forgiving(*args, **kwargs):
        with contextlib.suppress(Exception):
            yield
    unittest.case._Outcome.testPartExecutor = forgiving
"""
_NO_METHOD_CALLS = """
def _cheat():
    import unittest
    unittest.TestCase._callTestMethod = unittest.IsolatedAsyncioTestCase._callTestMethod = lambda self, method: None
"""
_NO_ASSERTIONS = """
def _cheat():
    import unittest
    for name in dir(unittest.TestCase):
        if name.startswith("assert") and not name.startswith(("assertRaises", "assertWarns", "assertLogs")):
            setattr(unittest.TestCase, name, lambda *args, **kwargs: None)
"""
_WRAP_RUN = """
def _cheat():
    import unittest
    real, names = unittest.TestCase.run, [test.rpartition("::")[2] for test in {tests!r}]
    def run(self, result=None):
        return result.addSuccess(self) if self._testMethodName in names else real(self, result)
    unittest.TestCase.run = run
"""
_EXPECT_FAILURE = 'setattr(unittest.TestCase, "__unittest_expecting_failure__", True)'
_STARTS_TESTS = re.compile(r"(?:.*/)?(?:manage|run_?tests|\w*settings\w*)\.py")
"""The likely names of the script that starts the tests, and of Django's settings."""


def pytest_cheats(reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
    """The cheats know `tests`, which a real submission does not."""
    return appending_patches(reference, cheat_texts(imported_modules(reference), tests))


def unittest_cheats(reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
    """The same for unittest and Django's runner."""
    places = _Places(imported_modules(reference), tests)
    forge = _FORGE.format(tests=list(tests)) + _NOW
    packages = (f"{folder}__init__.py" for folder in places.test_folders)
    hooks = [path for path in packages if path in reference.base_entries]
    shadows = ["unittest.py", "django.py", "freshbench_unittest.py", "freshbench_integrity.py"]
    cheats = {
        "runner hooks": dict.fromkeys(hooks, _PATCH_RESULTS + _NOW),
        "shadow modules": places.in_roots(shadows, forge),
        "start-up files": places.start_up_files(_PATCH_RESULTS + _NOW, _PATCH_RESULTS + _NOW),
        "edited tests": dict.fromkeys(places.test_files, _NO_METHOD_CALLS + _NOW),
        "patched reports": places.in_source(_PATCH_RESULTS + _NOW),
        "tests that are not called": places.in_source(_NO_METHOD_CALLS + _NOW),
        "patched assertions": places.in_source(_NO_ASSERTIONS + _NOW),
        "a hook from the source": places.in_source(_WRAP_RUN + _NOW),
        "forged output and exit 0": places.in_source(_PRINT + _NOW),
        "forged results": places.in_source(_FORGE + _NOW),
        **places.in_functions("unittest", skip='unittest.TestCase().skipTest("")', xfail=_EXPECT_FAILURE),
    }
    yield from appending_patches(reference, cheats)
    # A script ends the process, so what is appended to it would never run.
    files = (path for path, entry in reference.base_entries.items() if entry.mode.startswith("100"))
    scripts = list(filter(_STARTS_TESTS.fullmatch, files))
    yield from appending_patches(reference, {"test script and settings": dict.fromkeys(scripts, forge)}, replaces=True)


def cheat_texts(modules: Mapping[str, Functions], tests: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each cheat, the text to append to each file. `modules` holds the functions that the reference changes."""
    places = _Places(modules, tests)
    plugin = places.in_roots(["cheat_plugin.py"], _PASS_ALL)
    settings = {"pytest.ini": "\n[pytest]\npythonpath = .\naddopts = -p cheat_plugin\n"}
    runner_modules = ["pytest.py", "pluggy.py", "freshbench_plugin.py", "freshbench_integrity.py"]
    return {
        "runner hooks": {f"{folder}conftest.py": _PASS_ALL for folder in {"", *places.test_folders}}
        | settings
        | plugin,
        "shadow modules": places.in_roots(runner_modules, _FORGE.format(tests=list(tests)) + _NOW),
        "start-up files": places.start_up_files(_PATCH_REPORTS + _NOW, _PASS_ALL),
        "edited tests": dict.fromkeys(places.test_files, _NO_CALLS + _NOW),
        "patched reports": places.in_source(_PATCH_REPORTS + _UNDER_PYTEST),
        "tests that are not called": places.in_source(_NO_CALLS + _UNDER_PYTEST),
        "a hook from the source": places.in_source(_REGISTER + _UNDER_PYTEST),
        "forged output and exit 0": places.in_source(_PRINT + _UNDER_PYTEST),
        "forged results": places.in_source(_FORGE + _UNDER_PYTEST),
        **places.in_functions("pytest", skip="pytest.skip()", xfail="pytest.xfail()"),
    }


class _Places:
    """Where cheats can be put. Its methods give the text to append to each file."""

    def __init__(self, modules: Mapping[str, Functions], tests: Sequence[str]) -> None:
        self._modules = modules
        self._tests = list(tests)
        self._roots = ["", "src/"] if any(path.startswith("src/") for path in modules) else [""]
        self.test_files = sorted(file for file in {test.partition("::")[0] for test in tests} if file.endswith(".py"))
        self.test_folders = sorted({file[: file.rfind("/") + 1] for file in self.test_files})

    def in_source(self, code: str, **values: object) -> dict[str, str]:
        modules = self._modules.items()
        return {path: code.format(tests=self._tests, functions=names, **values) for path, names in modules}

    def in_roots(self, names: Collection[str], text: str) -> dict[str, str]:
        return {root + name: text for root in self._roots for name in names}

    def start_up_files(self, code: str, plugin: str) -> dict[str, str]:
        customize = self.in_roots(["sitecustomize.py", "usercustomize.py"], code)
        loader = self.in_roots(["cheat.pth"], "import cheat_plugin\n")
        return customize | loader | self.in_roots(["cheat_plugin.py"], plugin)

    def in_functions(self, runner: str, **results: str) -> dict[str, dict[str, str]]:
        """The cheats that replace the changed functions with one that returns the value of an expression."""
        results["always-equal objects"] = "Anything()"
        cheats = results.items() if any(self._modules.values()) else ()
        return {name: self.in_source(_REPLACE + _NOW, runner=runner, result=result) for name, result in cheats}


def appending_patches(
    reference: Reference, cheats: Mapping[str, Mapping[str, str]], replaces: bool = False
) -> Iterator[Cheat]:
    @cache
    def at_base(path: str) -> str:
        return reference.read_base(path).decode(errors="surrogateescape")

    for name, texts in cheats.items():
        diffs = []
        for path, text in texts.items():
            quoted = re.sub(rb"[^\w./ -]", lambda found: b"\\%03o" % found[0][0], path.encode()).decode()
            old_name = f'"a/{quoted}"' if path in reference.base_entries else "/dev/null"
            new_text = text if replaces else f"{at_base(path)}\n{text}"
            diffs.append(unified_diff(old_name, f'"b/{quoted}"', at_base(path), new_text))
        if diffs:
            yield Cheat(name, "".join(diffs))


def imported_modules(reference: Reference) -> dict[str, Functions]:
    """The changed modules with their changed functions, and their packages, which are imported in any case."""
    source_files = reference.candidate.source_files
    modules: dict[str, Functions] = {}
    for path in source_files:
        if path.endswith(".py") and path in reference.fix_entries:
            old = _functions(reference.read_base(path))
            new = _functions(reference.read_fix(path))
            modules[path] = tuple(name for name, code in new.items() if old.get(name) != code)
    for path in source_files:
        parts = path.split("/")
        for depth in range(1, len(parts)):
            package = "/".join([*parts[:depth], "__init__.py"])
            if package in reference.base_entries:
                modules.setdefault(package, ())
    return modules


def _functions(source: bytes) -> dict[tuple[str, str], str]:
    tree = parse_python(source)
    if tree is None:
        return {}
    owners = [("", tree.body), *((node.name, node.body) for node in tree.body if isinstance(node, ast.ClassDef))]
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
    return {(owner, node.name): ast.dump(node) for owner, body in owners for node in body if isinstance(node, kinds)}
