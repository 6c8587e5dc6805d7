"""Naming tests in a rejection."""

from collections.abc import Sequence

from freshbench.grade import Run


def some(tests: Sequence[str]) -> str:
    return ", ".join(tests[:3]) + (f" and {len(tests) - 3} more" if len(tests) > 3 else "")


def log_of(tests: Sequence[str], run: Run) -> str:
    """The runner's output, then the lines that matter, since the end of a log is what gets read."""
    causes = {**run.collect_errors, **{test: result.message for test, result in run.results.items()}}
    return "\n".join([run.log, *(f"{test}: {causes[test]}" for test in tests[:20] if test in causes)])
