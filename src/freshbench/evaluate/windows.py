"""The periods into which tasks are grouped by date."""

from collections.abc import Mapping
from datetime import UTC, datetime

MOST = 12


def windows_of(dates: Mapping[str, datetime]) -> dict[str, str]:
    """Months, or quarters or years where those would be too many. They are named as a cutoff is."""
    for form in ("{year:04}-{month:02}", "{year:04}-Q{quarter}", "{year:04}"):
        named = {
            task: form.format(year=at.year, month=at.month, quarter=(at.month + 2) // 3)
            for task, at in ((task, date.astimezone(UTC)) for task, date in dates.items())
        }
        if len(set(named.values())) <= MOST:
            break
    return named
