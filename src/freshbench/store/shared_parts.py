"""Keeps one copy in memory of whatever records have in common.

Neighbouring tasks list nearly the same thousands of tests, and a release repeats the records of its workspace. So
memory grows with what is distinct, and not with the number of records or with how often they are read.
"""

import hashlib
import sys
from functools import cache
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from freshbench.model.record import Value

V = TypeVar("V", bound=Value)

_IN_USE = WeakValueDictionary[tuple[type, bytes], Value]()
"""By their whole content, so an entry cannot be out of date. Equality would not do: it takes 1 for 1.0."""


def with_shared_parts(record: V) -> V:
    parts = {name: _shared(part) for name, part in vars(record).items()}
    kind = type(record)
    return cast(V, kind.model_construct(_field_names(kind), **parts))


@cache
def _field_names(kind: type[Value]) -> set[str]:
    """pydantic would give each part a set of its own, which is larger than most parts."""
    return set(kind.model_fields)


def _shared(part: Any) -> Any:
    if type(part) is str:
        return sys.intern(part)
    if type(part) is tuple:
        return tuple(map(_shared, part))
    if type(part) is dict:
        return {_shared(key): _shared(item) for key, item in part.items()}
    if isinstance(part, Value):
        key = type(part), hashlib.sha256(part.model_dump_json().encode()).digest()
        return _IN_USE.get(key) or _IN_USE.setdefault(key, with_shared_parts(part))
    return part
