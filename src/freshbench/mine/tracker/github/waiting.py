"""How long GitHub asks us to wait, and how much to ask for at once."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class PageSize:
    """Halves when a page is too much for the server, and grows back, so that one bad moment does not slow the rest."""

    _PAGES_BEFORE_GROWING = 5

    def __init__(self, most: int) -> None:
        self.value = self._most = most
        self._good_pages = 0

    def shrink(self) -> bool:
        could = self.value > 1
        self.value, self._good_pages = max(1, self.value // 2), 0
        return could

    def worked(self) -> None:
        self._good_pages += 1
        if self._good_pages == self._PAGES_BEFORE_GROWING:
            self.value, self._good_pages = min(self._most, 2 * self.value), 0


def asked_wait(headers: Mapping[str, str], now: datetime) -> float | None:
    """The seconds that a reply's headers name. They are counted on the server's clock, since ours may be wrong."""
    start = _http_date(headers.get("date", "")) or now.timestamp()
    after = headers.get("retry-after", "")
    waits = []
    if (seconds := _number(after)) is not None:
        waits.append(seconds)
    elif until := _http_date(after):
        waits.append(until - start)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := _number(headers.get("x-ratelimit-reset", ""))):
        # Both times are rounded down to a second.
        waits.append(reset - start + 1)
    return max(0, *waits) if waits else None


def in_words(seconds: float) -> str:
    if seconds < 120:
        return "1 second" if round(seconds) == 1 else f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text.strip()) else None


def _http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
