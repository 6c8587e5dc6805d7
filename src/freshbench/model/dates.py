"""Parses dates as people write them, and defines the dates at which a change was public and the cutoff's gate.

A cutoff names the end of a period.
"""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

from freshbench.model.errors import InputError
from freshbench.model.record import Instant, Value

_REMEDY = "Write a day as 2025-12-31, a month as 2025-12 or a quarter as 2025-Q4."
_MONTHS = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
_YEAR = r"(?P<year>\d{4})"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_NAME = r"(?P<name>[a-z]{3,9})"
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
_SHORT_YEAR = re.compile(r"\d\d?(?:[-/. ][a-z]{3,9}[-/. ]|[/.]\d\d?[/.])(?=\d\d$)|[a-z]{3,9}\.? \d\d?, (?=\d\d$)")
_OFFSET = r"(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?"
_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[,. ]+)?(?P<day>.*?)"
    r"(?:(?:t|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?(?: (?P<year>\d{4}))?)?"
    rf"(?(hour) ?(?P<zone>(?:z|utc|gmt)? ?{_OFFSET}|[a-z]{{1,5}})?(?: [a-z]{{3,5}}| \([^()]*\))?)",
    re.ASCII,
)
# The clocks of the world run from 14 hours ahead of UTC to 12 behind.
_AHEAD = timedelta(hours=14)
_BEHIND = timedelta(hours=12)
# A spreadsheet stores a date as the number of days since this one.
_SHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


class Bounds(NamedTuple):
    """The first and the last instant that a written date could mean."""

    earliest: datetime
    latest: datetime


class Window(Value):
    """The time in which changes are looked for: `start` is inside it and `end` is not."""

    start: Instant
    end: Instant | None = None

    def __contains__(self, moment: datetime) -> bool:
        return self.start <= moment and (self.end is None or moment < self.end)

    def __str__(self) -> str:
        return f"from {show(self.start)}" + (f" up to {show(self.end)}" if self.end else " on")


class PublicDate(Value):
    """One date at which a part of a change existed."""

    at: Instant
    kind: Literal["author", "committer", "pull_ref", "equal_patch", "pull_request", "issue", "number", "copy"]
    what: str
    """Words that can follow "the", such as "author date of 1a2b3c4d5e6f"."""
    solution: bool = True
    """False for a date that concerns only the problem, such as the creation of an issue."""

    @classmethod
    def by_number(cls, name: str, opened_by: datetime, *, solution: bool = False) -> "PublicDate":
        """The date of an unread issue or pull request, given when one with a higher number had landed."""
        what = f"latest date that its number allows for {name}"
        return cls(at=opened_by - timedelta(seconds=1), kind="number", what=what, solution=solution)


class Gate(Value):
    """Which date must be after the cutoff (the earliest of all, or of the solution), and by how many days."""

    on: Literal["anything", "solution"] = "anything"
    margin_days: int = 0

    @property
    def margin(self) -> timedelta:
        return timedelta(days=self.margin_days)


def show(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def period_end(text: str) -> datetime:
    """The first instant after the day, month, quarter or year that `text` names.

    If `text` is a time with a zone, the result is that instant.
    """
    try:
        if re.search(r"\d:\d\d", text):
            return _instant(text)
        parts = _parts(text)
        if parts:
            return _period(text, parts).latest
    except (ValueError, OverflowError) as error:
        raise InputError(f"{text!r} is not a date: {error}.", _REMEDY) from None
    raise InputError(f"Cannot read {text!r} as a date.", _REMEDY)


def read_instant(text: str, *, day_first: bool | None = None, zone: str = "") -> Bounds:
    """Parse a date as an issue tracker or a spreadsheet writes it. `zone` applies if the text names no zone."""
    try:
        return _bounds(text, day_first, zone)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{text!r} is not a date: {error}.", "Write it as 2025-12-31 or 2025-12-31T18:00Z.") from None


def day_comes_first(text: str) -> bool | None:
    """Whether a date such as 31/12/2025 has its day first. None if the date does not show the order."""
    parts = _stamp(text)[1]
    first, second = int(parts.get("first", 0)), int(parts.get("second", 0))
    return None if (first > 12) == (second > 12) else first > 12


def _bounds(text: str, day_first: bool | None, zone: str) -> Bounds:
    unix = re.fullmatch(r"([0-9]{9,10})(?:(?<=[0-9]{10})[0-9]{3}|\.[0-9]+)?", text.strip())
    if unix:
        moment = datetime.fromtimestamp(int(unix[1]), UTC)
        return Bounds(moment, moment)
    clock, parts = _stamp(text)
    serial = re.fullmatch(r"([3-9][0-9]{4})(?:[.,]([0-9]+))?", text.strip())
    if serial:
        start = _SHEET_EPOCH + timedelta(int(serial[1]), round(float(f"0.{serial[2] or 0}") * 86_400))
        end = start if serial[2] else start + timedelta(days=1)
    elif not parts:
        raise ValueError("its form is not known")
    else:
        start, end = _period(text, parts, day_first)
        if "hour" in clock:
            if end - start > timedelta(days=1):
                raise ValueError("it has a time but no day")
            start = end = _at(start, clock)
    offset = _offset(clock.get("zone", zone.lower()))
    return Bounds(start - _AHEAD, end + _BEHIND) if offset is None else Bounds(start - offset, end - offset)


def _stamp(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """The named parts of the time, and the named parts of the day."""
    match = _STAMP.fullmatch(" ".join(text[:100].lower().split()))
    clock = {key: value for key, value in match.groupdict().items() if value} if match else {}
    day = f"{clock.get('day', '')} {clock.get('year', '')}".strip()
    short = _SHORT_YEAR.match(day)
    if short:
        day = short[0] + ("19" if day[-2:] >= "70" else "20") + day[-2:]
    return clock, _parts(day)


def _parts(text: str) -> dict[str, str]:
    words = " ".join(re.split(r"[\s,./-]+", text.strip().lower())).strip()
    match = next(filter(None, (form.fullmatch(words) for form in _FORMS)), None)
    return {key: value for key, value in match.groupdict().items() if value} if match else {}


def _at(day: datetime, clock: dict[str, str]) -> datetime:
    hour = int(clock["hour"])
    if "half" in clock and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    return day.replace(hour=hour, minute=int(clock["minute"]), second=int(clock.get("second", 0)))


def _offset(zone: str) -> timedelta | None:
    """The offset from UTC, or None if it is unknown. A name such as CST or IST belongs to several zones."""
    match = re.search(_OFFSET, zone)
    if match:
        return int(f"{match['sign']}1") * timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
    return timedelta() if zone in ("z", "utc", "gmt") else None


def _instant(text: str) -> datetime:
    moment = datetime.fromisoformat(re.sub(r"(?<!\s)\s*(UTC|Z)$", "Z", text.strip().upper()))
    if moment.tzinfo is None:
        raise InputError(
            f"{text!r} is ambiguous: it has a time but no time zone.",
            "Add a zone, as in 2025-12-31T18:00Z, or give the day alone.",
        )
    return moment.astimezone(UTC)


def _period(text: str, parts: dict[str, str], day_first: bool | None = None) -> Bounds:
    """The start and the end, in UTC, of the day, month, quarter or year that `parts` name."""
    year = int(parts["year"])
    if year < 1970:
        raise ValueError("git has no dates before 1970")
    day = int(parts["day"]) if "day" in parts else None
    months = 1
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        if day_first is None and 0 < min(first, second) < max(first, second) <= 12:
            earlier, later = sorted((date(year, first, second), date(year, second, first)))
            raise InputError(
                f"{text!r} is ambiguous: it is {earlier} or {later}.", "Write the year first, as in one of those."
            )
        is_day_first = first > second if day_first is None else day_first
        day, month = (first, second) if is_day_first else (second, first)
    elif "quarter" in parts:
        if parts["quarter"] not in "1234":
            raise ValueError("a year has four quarters")
        month, months = 3 * int(parts["quarter"]) - 2, 3
    elif "name" in parts:
        month = _month(parts["name"])
    else:
        month, months = (int(parts["month"]), 1) if "month" in parts else (1, 12)
    start = datetime(year, month, 1 if day is None else day, tzinfo=UTC)
    return Bounds(start, start + timedelta(days=1) if day else (start + timedelta(days=31 * months)).replace(day=1))


def _month(name: str) -> int:
    for number, month in enumerate(_MONTHS, 1):
        if month.startswith(name):
            return number
    raise ValueError(f"no month is called {name!r}")
