"""Finished work, keyed by the digest of its inputs."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from freshbench.model.errors import Rejection, refuse_if_disk_was_full
from freshbench.model.record import Record, digest_of
from freshbench.model.status import Reason
from freshbench.store.files import locked, read_record, require_room, write_record

V = TypeVar("V", bound=BaseModel)


class _Step(Record):
    value: Any = None
    rejection: tuple[Reason, str, str] | None = None


class StepCache:
    def __init__(self, folder: Path, retry: Collection[Reason] = ()) -> None:
        """A stored rejection for a reason in `retry` is tried again, once."""
        self.folder, self.retry = folder, tuple(retry)
        self._tried: set[Path] = set()

    def _path(self, name: str, inputs: object) -> Path:
        return self.folder / name / f"{digest_of(inputs)}.json"

    def get(self, name: str, inputs: object, kind: type[V]) -> V | None:
        """A stored value, or None. A stored rejection is raised again."""
        path = self._path(name, inputs)
        if not path.exists():
            return None
        step = read_record(path, _Step)
        if step.rejection and step.rejection[0] in self.retry and path not in self._tried:
            return None
        if step.rejection:
            raise Rejection(*step.rejection)
        return kind.model_validate(step.value)

    def put(self, name: str, inputs: object, value: BaseModel) -> None:
        require_room(self.folder)
        write_record(self._path(name, inputs), _Step(value=value.model_dump(mode="json")))

    def once(
        self,
        name: str,
        inputs: object,
        kind: type[V],
        make: Callable[[], V],
        usable: Callable[[V], bool] = lambda _: True,
    ) -> V:
        """Call `make` unless its result for these inputs is stored; a second caller waits for the first.

        A rejection is a result and is stored too. Any other failure is not, so the next run tries again.
        """
        path = self._path(name, inputs)
        with locked(path.with_suffix(".lock")):
            value = self.get(name, inputs, kind)
            if value is not None and usable(value):
                return value
            try:
                value = make()
            except Rejection as found:
                self._tried.add(path)
                require_room(self.folder)
                if found.reason == Reason.ENVIRONMENT and not found.at_limit:
                    refuse_if_disk_was_full(found.detail + found.log)
                write_record(path, _Step(rejection=(found.reason, found.detail, found.log)))
                raise
            self.put(name, inputs, value)
            return value
