"""The log of a rejection."""

from collections.abc import Sequence

from freshbench.grade import Run


def log_of(tests: Sequence[str], run: Run) -> str:
    """The runner's output, then the lines that matter, since the end of a log is what gets read."""
    causes = {**run.collect_errors, **{test: result.message for test, result in run.results.items()}}
    return "\n".join([run.log, *(f"{test}: {causes[test]}" for test in tests[:20] if test in causes)])
