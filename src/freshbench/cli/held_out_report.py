"""What `grade` and `run` print about the held-out checks."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from freshbench.model.examples import HeldOutResult
from freshbench.model.results import HELD_OUT_FAILURES


class Outcome(Protocol):
    @property
    def status(self) -> str: ...

    @property
    def held_out(self) -> HeldOutResult: ...


def held_out_remark(row: Outcome) -> Iterator[str]:
    if row.status == "resolved" and row.held_out in HELD_OUT_FAILURES:
        yield f"held-out checks: {row.held_out}"


def stricter_count(rows: Iterable[Outcome]) -> str:
    """It follows the plain counts, and is empty if the checks ran on none of those."""
    results = [row.held_out for row in rows if row.status == "resolved"]
    checked = sum(result != "not run" for result in results)
    kept = sum(result not in HELD_OUT_FAILURES for result in results)
    return f" (stricter count: {kept}; held-out checks ran on {checked} of {len(results)})" if checked else ""
