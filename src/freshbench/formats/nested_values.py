"""Flattens nested lists and objects, such as a JSON value or a row of a table."""

from collections.abc import Iterator


def leaves(value: object, except_key: str | None = None) -> Iterator[object]:
    """Yields in order each value that holds no others. This does not recurse, so any depth is safe."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += (value[key] for key in reversed(value) if key != except_key)
        elif isinstance(value, list | tuple):
            pending += reversed(value)
        else:
            yield value
