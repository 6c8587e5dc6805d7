"""Dates as people write them, read as the UTC instant at which the named period ends."""

import re
from datetime import UTC, date, datetime, timedelta

from freshbench.model.errors import InputError
from freshbench.model.record import Instant, Value

_REMEDY = "Write a day as 2025-12-31, a month as 2025-12 or a quarter as 2025-Q4."
_MONTHS = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
_YEAR, _DAY, _NAME = r"(?P<year>\d{4})", r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<name>[a-z]{3,9})"
_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        rf"{_YEAR}(?: (?P<month>\d{{1,2}})(?: {_DAY})?)?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_YEAR} ?q(?P<quarter>\d)",
        rf"q(?P<quarter>\d) {_YEAR}",
        rf"(?P<month>\d{{1,2}}) {_YEAR}",
        rf"(?:{_DAY} )?{_NAME} {_YEAR}",
        rf"{_NAME} {_DAY} {_YEAR}",
        rf"{_YEAR} {_NAME}(?: {_DAY})?",
        rf"(?P<first>\d{{1,2}}) (?P<second>\d{{1,2}}) {_YEAR}",
    )
]


class Window(Value):
    """The time in which changes are looked for: `start` is inside it and `end` is not."""

    start: Instant
    end: Instant | None = None

    def __contains__(self, moment: datetime) -> bool:
        return self.start <= moment and (self.end is None or moment < self.end)

    def __str__(self) -> str:
        return f"from {show(self.start)}" + (f" up to {show(self.end)}" if self.end else " on")


def show(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def period_end(text: str) -> datetime:
    """The first instant after the day, month, quarter or year that `text` names.

    A time with a zone names itself.
    """
    try:
        if re.search(r"\d:\d\d", text):
            return _instant(text)
        words = " ".join(re.split(r"[\s,./-]+", text.strip().lower())).strip()
        for form in _FORMS:
            if match := form.fullmatch(words):
                return _end(text, {key: value for key, value in match.groupdict().items() if value})
    except (ValueError, OverflowError) as error:
        raise InputError(f"{text!r} is not a date: {error}.", _REMEDY) from None
    raise InputError(f"Cannot read {text!r} as a date.", _REMEDY)


def _instant(text: str) -> datetime:
    moment = datetime.fromisoformat(re.sub(r"\s*(UTC|Z)$", "Z", text.strip().upper()))
    if moment.tzinfo is None:
        raise InputError(
            f"{text!r} is ambiguous: it has a time but no time zone.",
            "Add a zone, as in 2025-12-31T18:00Z, or give the day alone.",
        )
    return moment.astimezone(UTC)


def _end(text: str, parts: dict[str, str]) -> datetime:
    year = int(parts["year"])
    if year < 1970:
        raise ValueError("git has no dates before 1970")
    if "first" in parts:
        return _after(_only_reading(text, year, int(parts["first"]), int(parts["second"])))
    if "quarter" in parts:
        if parts["quarter"] not in "1234":
            raise ValueError("a year has four quarters")
        month = 3 * int(parts["quarter"])
    else:
        month = _month(parts["name"]) if "name" in parts else int(parts.get("month", 12))
    if "day" in parts:
        return _after(date(year, month, int(parts["day"])))
    return (datetime(year, month, 1, tzinfo=UTC) + timedelta(days=31)).replace(day=1)


def _month(name: str) -> int:
    for number, month in enumerate(_MONTHS, 1):
        if month.startswith(name):
            return number
    raise ValueError(f"no month is called {name!r}")


def _only_reading(text: str, year: int, first: int, second: int) -> date:
    month, day = sorted((first, second))
    if 0 < month < day <= 12:
        raise InputError(
            f"{text!r} is ambiguous: it is {date(year, month, day)} or {date(year, day, month)}.",
            "Write the year first, as in one of those.",
        )
    return date(year, month, day)


def _after(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC) + timedelta(days=1)
