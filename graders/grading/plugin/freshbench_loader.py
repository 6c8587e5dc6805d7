"""Follows unittest's loader, to give each test the id that pytest would, and to report the files that fail to load."""

from __future__ import annotations

import doctest
import os
import re
import sys
import unittest
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Callable, NamedTuple

from freshbench_reporter import COLLECT_ERROR_CHARACTERS, Reporter, exception_in, shortened

_LOADER: Any = unittest.loader


class Item(NamedTuple):
    nodeid: str
    originalname: str
    module: ModuleType | None
    cls: type | None
    test: Any


class LoadRecorder:
    """Each public method that takes `load` stands around the method of `TestLoader` that `load` calls."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.is_in_file = False
        """Whether discovery is loading a file. All that its `load_tests` adds then belongs to that file."""
        self.modules: dict[int, tuple[Any, ModuleType]] = {}
        """By the identity of each test, the test and the module from which it was loaded."""
        self.told: dict[int, Any] = {}
        self.seen: Counter[str] = Counter()

    def from_path(
        self, load: Callable[..., Any], loader: Any, path: str, pattern: str, *more: Any, **named: Any
    ) -> Any:
        name = self.reporter.relative(os.path.abspath(path))
        is_file = path.endswith(".py") and loader._match_path(os.path.basename(path), path, pattern)
        if self.is_in_file or not (is_file or os.path.isfile(os.path.join(path, "__init__.py"))):
            return load(path, pattern, *more, **named)
        if self.reporter.unwanted(name) if is_file else name in self.reporter.skip:
            return None, False
        with self._collecting(name, is_file):
            tests, goes_deeper = load(path, pattern, *more, **named)
        self._tell_failures(tests, name)
        return tests, goes_deeper

    def from_name(self, load: Callable[..., Any], loader: Any, name: str, module: Any = None) -> Any:
        """Unlike discovery, unittest lets most errors of a named module end the whole run."""
        path = _path_of(name) if module is None and not self.is_in_file else None
        if path is None:
            return load(name, module)
        file = self.reporter.relative(path)
        if file in self.reporter.skip:
            # Django imports a label once more if it gets no test for it.
            return loader.suiteClass([_LOADER._FailedTest(name, None)])
        with self._collecting(file, is_file=False):
            try:
                tests = load(name, module)
            except unittest.SkipTest as reason:
                tests = _LOADER._make_skipped_test(name, reason, loader.suiteClass)
            except (Exception, SystemExit):
                tests, _ = _LOADER._make_failed_import_test(name, loader.suiteClass)
        self._tell_failures(tests, file)
        return tests

    def from_module(self, load: Callable[..., Any], _: Any, module: ModuleType, *more: Any, **named: Any) -> Any:
        tests = load(module, *more, **named)
        for test in _flatten(tests) if getattr(module, "__file__", None) else ():
            if self.is_in_file or id(test) not in self.modules:
                self.modules[id(test)] = test, module
        return tests

    def items(self, suite: Any) -> list[Item]:
        """The real tests of a suite that is about to run."""
        self._tell_failures(suite, None)
        items = [self._item(test) for test in _flatten(suite) if type(test).__module__ != _LOADER.__name__]
        self.modules.clear()
        return items

    @contextmanager
    def _collecting(self, name: str, is_file: bool) -> Iterator[None]:
        outer, self.is_in_file = self.reporter.collecting, is_file
        self.reporter.start_collecting(name)
        try:
            yield
        finally:
            self.is_in_file = False
            self.reporter.start_collecting(outer)

    def _tell_failures(self, tests: Any, path: str | None) -> None:
        """The loader puts a test of its own in place of a module that fails or skips itself."""
        for test in _flatten(tests):
            if type(test).__module__ != _LOADER.__name__ or self.told.get(id(test)):
                continue
            self.told[id(test)] = test
            name, error = path or test._testMethodName, vars(test).get("_exception")
            if not isinstance(test, _LOADER._FailedTest):
                reason = getattr(test, test._testMethodName).__unittest_skip_why__
                self.reporter.tell("not_run", [name], f"it is skipped as a whole: {shortened(reason)}")
            elif error is not None:
                print(error, file=sys.stderr)
                _, heading, frames = str(error).rpartition("Traceback (most recent call last):\n")
                text = exception_in(frames.splitlines()) if heading else f"{type(error).__name__}: {error}"
                self.reporter.tell("collect_error", name, shortened(text, COLLECT_ERROR_CHARACTERS))

    def _item(self, test: Any) -> Item:
        kind: type | None = type(test)
        _, module = self.modules.get(id(test)) or (test, sys.modules.get(type(test).__module__))
        file = self._file(getattr(module, "__file__", None))
        method = getattr(test, "_testMethodName", "")
        if isinstance(test, (doctest.DocTestCase, unittest.FunctionTestCase)) or not method:
            name, kind = test.id(), None
            # A doctest of the source must not pass for a hidden test, because a submission can edit it.
            written_in = self._file(getattr(getattr(test, "_dt_test", None), "filename", None)) or file
            file = file if re.fullmatch(self.reporter.options["test_pattern"], written_in, re.DOTALL) else written_in
        else:
            name = f"{_name_in(module, type(test))}::{method}"
        test_id = f"{file}::{name}"
        self.seen[test_id] += 1
        if self.seen[test_id] > 1:
            test_id += f"[{self.seen[test_id]}]"
        self.reporter.file_of[test_id] = file
        return Item(test_id, method, module, kind if module else None, test)

    def _file(self, path: str | None) -> str:
        return self.reporter.relative(os.path.abspath(path)) if path else ""


def _name_in(module: ModuleType | None, kind: type) -> str:
    """A class that a function makes has its name from the module that holds it."""
    names: dict[str, object] = vars(module) if module else {}
    if names.get(kind.__name__) is kind:
        return kind.__name__
    return next((name for name, value in names.items() if value is kind), kind.__name__)


def _flatten(tests: Any) -> Iterator[Any]:
    if isinstance(tests, (unittest.BaseTestSuite, list, tuple)):
        for part in tests:
            yield from _flatten(part)
    elif tests is not None:
        yield tests


def _path_of(name: str) -> str | None:
    """The module's file or the package's folder that a dotted name leads to, found without importing anything."""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        for folder in sys.path:
            path = os.path.abspath(os.path.join(folder, *parts[:length]))
            if length == len(parts) and os.path.isfile(f"{path}/__init__.py"):
                return path
            if os.path.isfile(f"{path}.py"):
                return f"{path}.py"
    return None
