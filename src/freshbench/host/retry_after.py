"""Reads how long a web service asks its client to wait."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def asked_wait(headers: Mapping[str, str], now: datetime) -> float | None:
    """The seconds that a reply's headers ask us to wait, on the server's clock, because ours may be wrong."""
    start = _http_date(headers.get("date", "")) or now.timestamp()
    after = headers.get("retry-after", "")
    waits = []
    seconds = _number(after)
    until = _http_date(after)
    reset = _number(headers.get("x-ratelimit-reset", ""))
    if seconds is not None:
        waits.append(seconds)
    elif until:
        waits.append(until - start)
    if headers.get("x-ratelimit-remaining") == "0" and reset:
        # Both times are rounded down to a second.
        waits.append(reset - start + 1)
    return max(0, *waits) if waits else None


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text.strip()) else None


def _http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
