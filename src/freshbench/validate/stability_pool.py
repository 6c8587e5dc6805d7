"""Pools what the tasks of one repository have shown about the stability of its tests."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from freshbench.model.record import Value, digest_of
from freshbench.model.task import SealedTask
from freshbench.store.cache import StepCache
from freshbench.store.files import locked

STABILITY_VERSION = 2
"""Raise it when a test would have to pass other runs to count as stable."""
_FOLDER = "stability"

Versions = Mapping[str, str]
"""For each test, a digest of its code. Evidence counts only for the version that it was gathered on."""


class _FullyTested(Value):
    stable: frozenset[str] = frozenset()


class _Flaky(Value):
    versions: dict[str, frozenset[str]] = {}


V = TypeVar("V", _FullyTested, _Flaky)


class StabilityPool:
    """A test is stable if it has passed all the runs of one task's validation, and has failed in no other's."""

    def __init__(self, cache: StepCache, task: SealedTask) -> None:
        self._cache = cache
        self._scope = STABILITY_VERSION, task.repo, task.snapshot.environment.python, task.snapshot.tests

    def stable(self, tests: Versions) -> set[str]:
        return _among(tests, self._read(_FullyTested).stable) - self.flaky(tests)

    def flaky(self, tests: Versions) -> set[str]:
        known = self._read(_Flaky).versions
        return {test for test in known.keys() & tests.keys() if tests[test] in known[test]}

    def ever_flaky(self) -> Collection[str]:
        """The tests of which some version is flaky."""
        return self._read(_Flaky).versions.keys()

    def add_stable(self, tests: Versions) -> None:
        with locked(self._cache.path(_FOLDER, self._scope).with_suffix(".lock")):
            self._write(_FullyTested(stable=self._read(_FullyTested).stable.union(map(_key, tests.items()))))

    def add_flaky(self, tests: Versions) -> None:
        if tests.keys() - self.flaky(tests):
            with locked(self._cache.path(_FOLDER, self._scope).with_suffix(".lock")):
                known = self._read(_Flaky).versions
                more = {test: known.get(test, frozenset()) | {version} for test, version in tests.items()}
                self._write(_Flaky(versions=known | more))

    def _read(self, kind: type[V]) -> V:
        return self._cache.get(_FOLDER, (self._scope, kind.__name__), kind) or kind()

    def _write(self, value: _FullyTested | _Flaky) -> None:
        self._cache.put(_FOLDER, (self._scope, type(value).__name__), value)


def _key(test_and_version: tuple[str, str]) -> str:
    return digest_of(*test_and_version)[:16]


def _among(tests: Versions, keys: frozenset[str]) -> set[str]:
    return {test for test, version in tests.items() if keys and _key((test, version)) in keys}
