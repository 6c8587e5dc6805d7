"""The interface that every ecosystem implements."""

from typing import Protocol


class Ecosystem(Protocol):
    name: str
    """Its key in `ECOSYSTEMS`."""
