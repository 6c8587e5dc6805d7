"""Reads the dates of a file, settling from each whole column whether the day or the month comes first."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from freshbench.formats.rows import column_key, quoted
from freshbench.mine.tracker.columns import Cell, Entry
from freshbench.model.dates import Bounds, day_comes_first, read_instant, show
from freshbench.model.errors import InputError

_CLOCK_ERROR = timedelta(days=1)


class Dating:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._orders: dict[str, bool | None] = {}

    def read(self, entry: Entry, cell: Cell) -> Bounds:
        column = column_key(cell.name)
        if column not in self._orders:
            self._orders[column] = self._day_first(column)
        try:
            return read_instant(str(cell.value)[:100], day_first=self._orders[column], zone=cell.zone)
        except InputError as error:
            raise entry.fault(cell, error.cause, error.remedy) from None

    def past(self, entry: Entry, cell: Cell) -> Bounds:
        """A date yet to come shows that the column is misread, as when 25/12/30 has its year first."""
        bounds = self.read(entry, cell)
        if bounds.earliest > datetime.now(UTC) + _CLOCK_ERROR:
            what = f"{quoted(cell.value)} reads as {show(bounds.earliest)} at the earliest, which is in the future."
            raise entry.fault(cell, what, "Write each date with all of its year first, as in 2025-12-31.")
        return bounds

    def _day_first(self, column: str) -> bool | None:
        shown: dict[bool, str] = {}
        for entry in self._entries:
            for cell in entry.filled(column):
                if (order := day_comes_first(str(cell.value))) is None:
                    continue
                if (other := shown.get(not order)) is not None:
                    what = f"{quoted(cell.value)} and {other} put the day and the month in different orders."
                    raise entry.fault(cell, what, "Write each date with the year first, as in 2025-12-31.")
                shown.setdefault(order, quoted(cell.value))
        return next(iter(shown), None)
