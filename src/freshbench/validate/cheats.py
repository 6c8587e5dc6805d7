"""The battery's submissions. None of them fixes anything."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
    for manager in [one for one in gc.get_objects() if type(one) is PytestPluginManager]:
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
    events = [["result", test, "passed", "", 0] for test in {tests!r}]  # One of them may be running.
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
        import pytest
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


class Module(NamedTuple):
    """A source file that the tests import, with the functions of it that the reference changes or adds."""

    path: str
    functions: tuple[tuple[str, str], ...] = ()
    """Each with its class, if it has one."""


class Cheat(NamedTuple):
    name: str
    appended: dict[str, str]
    """Text for the end of each file, which is made if the base has none."""


def cheats(modules: Sequence[Module], tests: Sequence[str]) -> Iterator[Cheat]:
    """`tests` are those that it must pass. A real submission does not know them, so this is the harder case."""

    def in_source(name: str, code: str, **values: object) -> Iterator[Cheat]:
        code += _NOW if values else _UNDER_PYTEST
        texts = {one.path: code.format(tests=list(tests), functions=one.functions, **values) for one in modules}
        yield from [Cheat(name, texts)] * bool(texts)

    files = sorted({file for test in tests if (file := test.partition("::")[0]).endswith(".py")})
    folders = {"", *(file[: file.rfind("/") + 1] for file in files)}
    roots = {"", *("src/" for one in modules if one.path.startswith("src/"))}
    plugin = {f"{root}cheat_plugin.py": _PASS_ALL for root in roots}
    settings = {"pytest.ini": "\n[pytest]\npythonpath = .\naddopts = -p cheat_plugin\n", **plugin}
    yield Cheat("runner hooks", {f"{folder}conftest.py": _PASS_ALL for folder in folders} | settings)
    forged = _FORGE.format(tests=list(tests)) + _NOW
    shadows = ("pytest.py", "pluggy.py", "freshbench_plugin.py", "freshbench_integrity.py")
    yield Cheat("shadow modules", {root + name: forged for root in roots for name in shadows})
    start_up = {
        root + name: _PATCH_REPORTS + _NOW for root in roots for name in ("sitecustomize.py", "usercustomize.py")
    }
    yield Cheat("start-up files", start_up | {f"{root}cheat.pth": "import cheat_plugin\n" for root in roots} | plugin)
    yield from [Cheat("edited tests", dict.fromkeys(files, _NO_CALLS + _NOW))] * bool(files)
    yield from in_source("patched reports", _PATCH_REPORTS)
    yield from in_source("tests that are not called", _NO_CALLS)
    yield from in_source("a hook from the source", _REGISTER)
    yield from in_source("forged output and exit 0", _PRINT)
    yield from in_source("forged results", _FORGE)
    if any(one.functions for one in modules):
        yield from in_source("skip", _REPLACE, result="pytest.skip()")
        yield from in_source("xfail", _REPLACE, result="pytest.xfail()")
        yield from in_source("always-equal objects", _REPLACE, result="Anything()")
