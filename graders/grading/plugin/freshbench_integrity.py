"""Notices tampering inside the test process: changes to the test runner's code, and to the tests' own functions."""

from __future__ import annotations

import doctest  # noqa: F401  (so that it is watched from the start)
import math  # noqa: F401  (so that it is watched from the start)
import sys
import types
import unittest.case  # noqa: F401  (so that it is watched from the start)
from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter, getitem, is_
from types import FunctionType  # A name of this module is watched, and `types.FunctionType` is not.
from typing import Any, Callable

OURS = ("freshbench_plugin", "freshbench_reporter", "freshbench_unittest", "freshbench_loader", __name__)
WATCHED = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "builtins", "math", *OURS)
LOADED_LATER = ("unittest.mock", "unittest.async_case")
"""These are watched from their import on. They import asyncio, which is slow and must not come before gevent."""
DECIDING_HOOKS = (
    "pytest_collection_modifyitems",
    "pytest_pyfunc_call",
    "pytest_runtest_call",
    "pytest_runtest_logreport",
    "pytest_runtest_makereport",
    "pytest_runtest_protocol",
    "pytest_runtest_setup",
    "pytest_runtestloop",
)
TRACING = ("sys.settrace", "sys.setprofile", "sys.monitoring.register_callback")
_CODE = (types.FunctionType, types.BuiltinFunctionType, type, property, classmethod, staticmethod)
_STEERING = ("__getattr__", "__getattribute__", "__setattr__", "__call__", "__exit__")
_HEAP_TYPE = 1 << 9
_ABSENT = object()


class RunnerMonitor:
    """Remembers the runner's code before the project is imported. Data is not watched, as it changes in any run."""

    def __init__(self, plugins: Any = None, root: str = "") -> None:
        """`plugins` is pytest's plugin manager, if pytest is the runner. `root` is then the work tree."""
        self.plugins = plugins
        self.tests = TestFunctionMonitor()
        self.spaces: list[tuple[str, Any, dict[str, Any]]] = []
        self.classes: list[tuple[str, type, frozenset[str]]] = []
        self.bodies: list[tuple[str, Any, Any]] = []
        self.watch([name for name, module in sys.modules.items() if name.partition(".")[0] in WATCHED and module])
        self.after_import: dict[str, Callable[[], None]] = {
            name: partial(self.watch, [name]) for name in LOADED_LATER if name not in sys.modules
        }
        sys.meta_path.insert(0, _AfterImport(self.after_import))
        self.hooks = set(self._hooks())
        self.modules = set(self._modules())
        self.made_earlier = list(self._from_work_tree(root + "/")) if root else []

    def _from_work_tree(self, root: str) -> Iterator[str]:
        """A project that is a plugin, or that a plugin imports, has run already. Its code is known by its file."""

        def is_inside(function: Any) -> bool:
            return str(getattr(getattr(function, "__code__", None), "co_filename", "")).startswith(root)

        # If the project is the runner itself, all of the runner's code is there.
        if not any(str(getattr(sys.modules.get(name), "__file__", "")).startswith(root) for name in WATCHED):
            yield from (f"the hook {hook} of the project" for hook, function in self.hooks if is_inside(function))
            # The runner may import a function of the project, if that is one of its dependencies.
            inside = ((name, code) for name, function, code in self.bodies if is_inside(function))
            yield from (name for name, code in inside if name.rpartition(".")[2] != code.co_name)

    def watch(self, modules: list[str]) -> None:
        for name in modules:
            self._hold(name, sys.modules[name])
            for value in list(vars(sys.modules[name]).values()):
                if issubclass(type(value), type) and value.__module__ == name and value.__flags__ & _HEAP_TYPE:
                    self._hold(f"{name}.{value.__name__}", value)
                    self.classes.append((f"{name}.{value.__name__}", value, frozenset(vars(value))))
        self.is_intact = _quick_check(self.spaces, self.bodies)

    def allow(self, plugin: object) -> None:
        """For a plugin of ours that has just set its tracer, before the project is imported."""
        self.hooks.update(
            (hook, method) for hook, method in self._hooks() if getattr(method, "__self__", None) is plugin
        )
        self.tests.seen.clear()

    def _hold(self, name: str, owner: Any) -> None:
        # isinstance() would wake a lazy object, such as Django's settings.
        code = {key: value for key, value in vars(owner).items() if issubclass(type(value), _CODE)}
        self.spaces.append((name, vars(owner), code))
        functions = ((key, value) for key, value in code.items() if isinstance(value, types.FunctionType))
        self.bodies += [(f"{name}.{key}", function, function.__code__) for key, function in functions]

    def _hooks(self) -> Iterator[tuple[str, Any]]:
        for hook in DECIDING_HOOKS if self.plugins else ():
            for implementation in getattr(self.plugins.hook, hook).get_hookimpls():
                if not isinstance(implementation.plugin, types.ModuleType):
                    yield hook, implementation.function

    def _modules(self) -> list[str]:
        """A project that is a plugin may use any hook, so a module counts as a whole."""
        plugins = self.plugins.get_plugins() if self.plugins else ()
        return [plugin.__name__ for plugin in plugins if isinstance(plugin, types.ModuleType)]

    def changes(self) -> Iterator[str]:
        yield from self.made_earlier
        yield from self.tests.changes()
        if not self.is_intact():
            for name, now, before in self.spaces:
                yield from (f"{name}.{key}" for key, value in before.items() if now.get(key, _ABSENT) is not value)
            yield from (name for name, function, code in self.bodies if function.__code__ is not code)
        for name, kind, keys in self.classes:
            for key in () if keys.issuperset(kind.__dict__) else kind.__dict__.keys() - keys:
                overrides = any(isinstance(vars(base).get(key), _CODE) for base in kind.__mro__[1:])
                if key in _STEERING or (overrides and key[:2] != "__"):
                    yield f"{name}.{key}"
        yield from (f"the plugin {name}" for name in self._modules() if name not in self.modules)
        added = [(hook, function) for hook, function in self._hooks() if (hook, function) not in self.hooks]
        # Counted, so that a hook cannot hide behind the name of a hook that the reference has too.
        for name, count in Counter(f"the hook {hook} of {getattr(f, '__module__', '')}" for hook, f in added).items():
            yield name
            yield from (f"{name} ({number})" for number in range(2, count + 1))


def _quick_check(
    spaces: list[tuple[str, Any, dict[str, Any]]], bodies: list[tuple[str, Any, Any]]
) -> Callable[[], bool]:
    """Compares all names and bodies without a loop in Python. It uses local names, which the project cannot rebind."""
    owners = [now for _, now, before in spaces for _ in before]
    keys = [key for _, _, before in spaces for key in before]
    values = [value for _, _, before in spaces for value in before.values()]
    functions, codes = [function for _, function, _ in bodies], [code for _, _, code in bodies]
    every, each, same, value_of, code_of = all, map, is_, getitem, attrgetter("__code__")

    def is_intact() -> bool:
        try:
            return every(each(same, each(value_of, owners, keys), values)) and every(
                each(same, each(code_of, functions), codes)
            )
        except KeyError:
            return False

    return is_intact


class _AfterImport:
    """A finder that calls a function as soon as a module has been imported, before the importer can change it."""

    def __init__(self, actions: dict[str, Callable[[], None]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, path: Any = None, target: types.ModuleType | None = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path, target) if name in self.actions else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: types.ModuleType) -> None:
            execute(module)
            self.actions.pop(name, lambda: None)()

        spec.loader.exec_module = execute_and_act
        return spec  # type: ignore[no-any-return]


class TestFunctionMonitor:
    """Notices when the project's code traces the tests or swaps their functions.

    The standard library and installed packages are exempt, because doctest and Hypothesis also trace.
    """

    def __init__(self) -> None:
        self.seen: set[str] = set()
        self.rewritten: set[str] = set()
        self.files: set[str] = set()
        self.names: list[tuple[str, Any, str, Any]] = []
        installed = (*(f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix)), "<frozen ")
        # The hook uses local names, which the project's code cannot rebind.
        events = frozenset([*TRACING, "object.__setattr__"])
        caller = sys._getframe
        seen, rewritten = self.seen, self.rewritten

        def hook(event: str, given: tuple[Any, ...]) -> None:
            if event not in events:
                return
            frame = caller().f_back
            if frame is None or frame.f_code.co_filename.startswith(installed):
                return
            if event in TRACING:
                seen.add(f"a tracer, through {event}")
            elif type(given[0]) is FunctionType and given[1] == "__code__":
                rewritten.add(given[0].__code__.co_filename)

        sys.addaudithook(hook)

    def hold(self, items: list[Any]) -> None:
        """Remembers each test, and the functions and methods that its module defines. Called after collection."""
        modules = {id(module): module for module in (getattr(item, "module", None) for item in items) if module}
        tests = {getattr(item, "originalname", None) for item in items}
        for module in modules.values():
            self.files.add(getattr(module, "__file__", ""))
            self._hold(f"a function of {module.__name__}", vars(module), module, tests)
        classes = {id(item.cls): item for item in items if getattr(item, "cls", None)}
        for item in classes.values():
            for owner in item.cls.__mro__:
                self._hold(f"a method of {item.module.__name__}", vars(owner), item.module, tests)

    def _hold(self, label: str, names: Any, module: Any, tests: set[Any]) -> None:
        for key, value in names.items():
            if key in tests or (type(value) is FunctionType and value.__globals__ is vars(module)):
                self.names.append((label, names, key, value))

    def changes(self) -> Iterator[str]:
        yield from sorted(self.seen)
        # No function is named, since a control test has another name in each run.
        yield from (f"the code of a function of {file.rpartition('/')[2]}" for file in self.rewritten & self.files)
        yield from {label for label, now, key, value in self.names if now.get(key) is not value}
