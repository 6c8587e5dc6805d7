from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.model.dates import Window, day_comes_first, period_end, read_instant
from freshbench.model.errors import InputError

NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
days = st.dates(date(1970, 1, 1), date(2999, 12, 31))


@pytest.mark.parametrize(
    "text",
    [
        *("2025-12-31", "2025-12", "2025-Q4", "2025", " 2025q4 ", "Q4 2025", "2025/12/31", "20251231"),
        *("31.12.2025", "12/31/2025", "12/2025", "Dec 2025", "December 31st, 2025", "31-DEC-2025"),
        *("2026-01-01T00:00Z", "2025-12-31 19:00-05:00", "2026-01-01 00:00 UTC"),
    ],
)
def test_each_spelling_of_the_year_s_end_is_the_same_instant(text):
    assert period_end(text) == NEW_YEAR


@given(days, st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %B %Y", "%b %d, %Y"]))
def test_a_day_ends_at_the_next_midnight(day, form):
    assert period_end(day.strftime(form)) == datetime.combine(day + timedelta(1), datetime.min.time(), UTC)


@given(days)
def test_a_month_or_quarter_ends_with_its_last_day(day):
    quarter = (day.month + 2) // 3
    month_end, quarter_end = period_end(f"{day:%Y-%m}"), period_end(f"{day.year}-Q{quarter}")
    assert (month_end.day, (month_end - timedelta(1)).strftime("%Y-%m")) == (1, f"{day:%Y-%m}")
    assert quarter_end == period_end(f"{day.year}-{3 * quarter}")


@pytest.mark.parametrize("text", ["01/02/2026", "3.4.2026", "2025-12-31 18:00"])
def test_an_ambiguous_date_is_not_guessed(text):
    with pytest.raises(InputError, match="ambiguous"):
        period_end(text)


@pytest.mark.parametrize("text", ["", "soon", "2025-13-01", "2025-02-30", "2025-Q5", "25-12-31", "9999", "0/5/2026"])
def test_an_unreadable_date_names_the_forms_that_work(text):
    with pytest.raises(InputError, match="2025-Q4"):
        period_end(text)


@given(st.text("0123456789-/.: QTZdec+", max_size=22) | st.text(max_size=12))
def test_any_text_gives_a_utc_instant_or_a_message(text):
    try:
        result = period_end(text).utcoffset()
    except InputError as error:
        result = error.remedy and timedelta(0)
    assert result == timedelta(0)


def test_a_window_holds_its_start_and_not_its_end():
    window = Window(start=NEW_YEAR, end=NEW_YEAR + timedelta(1))
    moments = [NEW_YEAR + timedelta(seconds=seconds) for seconds in (-1, 0, 86399, 86400)]
    assert [moment in window for moment in moments] == [False, True, True, False]


AFTERNOON = datetime(2026, 1, 12, 15, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("2026-01-12T15:04:00Z", "2026-01-12T15:04:00.000Z", "2026-01-12 15:04 UTC", "2026-01-12T10:04:00.000-0500"),
        *("2026-01-12 20:34:00 +05:30", "2026-01-13 00:04:00 +0900 JST", "2026-01-12 16:04 GMT+1", "1768230240"),
        *("Mon, 12 Jan 2026 15:04:00 GMT", "Mon Jan 12 16:04:00 2026 +0100", "1768230240000", "12/Jan/26 3:04 PM UTC"),
        *("Mon Jan 12 2026 15:04:00 GMT+0000 (GMT)", "Mon Jan 12 2026 07:04:00 GMT-0800 (Pacific Standard Time)"),
    ],
)
def test_a_time_with_a_zone_is_one_instant(text):
    assert read_instant(text, zone="UTC+9") == (AFTERNOON, AFTERNOON)


@pytest.mark.parametrize(
    "text",
    ["2026-01-12 15:04", "12/Jan/26 3:04 PM", "January 12, 2026 at 3:04 p.m.", "2026-01-12 15:04 CST", "46034.627778"],
)
def test_a_time_without_a_zone_could_be_on_any_clock(text):
    assert read_instant(text) == (AFTERNOON - timedelta(hours=14), AFTERNOON + timedelta(hours=12))


@pytest.mark.parametrize(
    ("text", "first", "length"),
    [
        *(("2026-01-12", 11, 1), ("12-Jan-26", 11, 1), ("46034", 11, 1), ("20260112", 11, 1), ("13.1.26", 12, 1)),
        *(("2026-02", 31, 28), ("2026-Q2", 90, 91), ("2026", 0, 365)),
    ],
)
def test_a_date_without_a_time_spans_its_period(text, first, length):
    assert read_instant(text, zone="UTC") == (NEW_YEAR + timedelta(first), NEW_YEAR + timedelta(first + length))


@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2068, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.integers(-12 * 4, 14 * 4),
    st.sampled_from(["%Y-%m-%d", "%d/%b/%y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%d/%m/%y"]),
)
def test_the_true_instant_is_within_the_bounds_on_any_clock(moment, quarters, form):
    moment = moment.replace(microsecond=0)
    bounds = read_instant(moment.astimezone(timezone(timedelta(minutes=15 * quarters))).strftime(form), day_first=True)
    assert bounds.earliest <= moment <= bounds.latest <= bounds.earliest + timedelta(hours=50)


def test_the_order_of_day_and_month_is_shown_or_given():
    texts = ["13/01/2026", "1/13/26 3:04 PM", "01/02/2026", "2026-01-13", "soon"]
    assert [day_comes_first(text) for text in texts] == [True, False, None, None, None]
    assert [read_instant("03/02/2026", day_first=first).latest.month for first in (True, False)] == [2, 3]
    with pytest.raises(InputError, match="ambiguous"):
        read_instant("03/02/2026 10:00")


@pytest.mark.parametrize(
    "text", ["", "12", "25-12-31", "2026-01 10:00", "2026-01-12 25:00", "1969-12-31", "12 Jan", "202601121504"]
)
def test_an_unreadable_instant_is_refused(text):
    with pytest.raises(InputError, match="is not a date"):
        read_instant(text)


@given(st.text("0123456789-/.: TZjanpm+", max_size=28) | st.text(max_size=12), st.none() | st.booleans())
def test_any_text_gives_bounds_or_a_message(text, day_first):
    try:
        earliest, latest = read_instant(text, day_first=day_first)
    except InputError as error:
        earliest, latest = "", error.remedy
    assert earliest <= latest


def test_a_long_run_of_spaces_is_refused_at_once():
    with pytest.raises(InputError, match="is not a date"):
        period_end(f"18:00{' ' * 1_000_000}x")
