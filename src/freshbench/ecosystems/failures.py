"""What the log of a failed build or test run says is missing, for the layers above the ecosystems."""

from freshbench.ecosystems.python.failures import Failure, read_failures
from freshbench.model.languages import PYTHON

__all__ = ["Failure", "failures_in"]

_IN_ANY_LANGUAGE = ("program", "library", "header", "variable", "service", "role", "database")


def failures_in(log: str, language: str | None) -> list[Failure]:
    """A recipe's `packages` are Python's, so they mend nothing in a task of another language."""
    return [found for found in read_failures(log) if language in (None, PYTHON) or found.kind in _IN_ANY_LANGUAGE]
