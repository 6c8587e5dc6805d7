"""The cache of finished work. Each result is stored under the digest of all that it depends on."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from freshbench.model.errors import Rejection, refuse_if_disk_was_full
from freshbench.model.record import Record, digest_of, omitted_if_empty
from freshbench.model.status import Reason
from freshbench.store.files import locked, read_record, require_room, write_file, write_record
from freshbench.store.step_times import count_step, inside_a_step, measuring

V = TypeVar("V", bound=BaseModel)

CACHE_ONLY = ContextVar("cache_only", default=False)


class CacheMiss(Exception):
    """Inside `cache_only`, a result would have had to be computed."""

    def __init__(self, entry: str) -> None:
        self.entry = entry
        """Its path in the cache's folder."""


@contextmanager
def cache_only() -> Iterator[None]:
    """Inside, `StepCache.once` computes nothing. This finds out whether some work is already finished."""
    token = CACHE_ONLY.set(True)
    try:
        yield
    finally:
        CACHE_ONLY.reset(token)


class _CacheEntry(Record):
    value: Any = None
    rejection: tuple[Reason, str, str] | None = None
    seconds: dict[str, float] = omitted_if_empty({})
    """How long the step and the steps within it took, by name."""


class StepCache:
    def __init__(self, folder: Path, retry: Collection[Reason] = ()) -> None:
        """A stored rejection whose reason is in `retry` is tried again, once."""
        self.folder = folder
        self.retry = tuple(retry)
        self._retried: set[Path] = set()

    def path(self, name: str, inputs: object) -> Path:
        return self.folder / name / f"{digest_of(inputs)}.json"

    def get(self, name: str, inputs: object, kind: type[V]) -> V | None:
        """A stored value, or None. A stored rejection is raised again."""
        entry = self._read(self.path(name, inputs))
        return _value(entry, kind) if entry else None

    def put(self, name: str, inputs: object, value: BaseModel) -> None:
        require_room(self.folder)
        write_record(self.path(name, inputs), _CacheEntry(value=value.model_dump(mode="json")))

    def adopt(self, name: str, content: bytes) -> None:
        """Store another machine's entry under its path, unless that would replace a rejection that still holds."""
        path = self.folder / name
        rejection = read_record(path, _CacheEntry).rejection if path.exists() else None
        if rejection is None or rejection[0] in self.retry:
            write_file(path, content)

    def once(
        self,
        name: str,
        inputs: object,
        kind: type[V],
        make: Callable[[], V],
        usable: Callable[[V], bool] = lambda _: True,
    ) -> V:
        """Call `make` unless a usable result for these inputs is stored. A second caller waits for the first.

        A rejection is a result, and is stored too. Any other failure is not, so the next run tries again.
        """
        path = self.path(name, inputs)
        value = self._reuse(path, kind, usable)
        if value is not None:
            return value
        if CACHE_ONLY.get():
            raise CacheMiss(f"{name}/{path.name}")
        with inside_a_step(), locked(path.with_suffix(".lock")):
            value = self._reuse(path, kind, usable)
            if value is not None:
                return value
            try:
                with measuring(with_cached=False) as times:
                    value = make()
            except Rejection as rejection:
                self._store_rejection(path, rejection, times.as_step(name))
                raise
            require_room(self.folder)
            _store(path, _CacheEntry(value=value.model_dump(mode="json"), seconds=times.as_step(name)))
            return value

    def _reuse(self, path: Path, kind: type[V], usable: Callable[[V], bool]) -> V | None:
        entry = self._read(path)
        if entry is None:
            return None
        count_step(path, entry.seconds, is_cached=True)
        value = _value(entry, kind)
        return value if usable(value) else None

    def _read(self, path: Path) -> _CacheEntry | None:
        if not path.exists():
            return None
        entry = read_record(path, _CacheEntry)
        is_retried = entry.rejection and entry.rejection[0] in self.retry and path not in self._retried
        return None if is_retried else entry

    def _store_rejection(self, path: Path, rejection: Rejection, seconds: dict[str, float]) -> None:
        self._retried.add(path)
        require_room(self.folder)
        if rejection.reason == Reason.ENVIRONMENT and not rejection.at_limit:
            refuse_if_disk_was_full(rejection.detail + rejection.log)
        _store(path, _CacheEntry(rejection=(rejection.reason, rejection.detail, rejection.log), seconds=seconds))


def _store(path: Path, entry: _CacheEntry) -> None:
    write_record(path, entry)
    count_step(path, entry.seconds, is_cached=False)


def _value(entry: _CacheEntry, kind: type[V]) -> V:
    if entry.rejection:
        raise Rejection(*entry.rejection)
    return kind.model_validate(entry.value)
