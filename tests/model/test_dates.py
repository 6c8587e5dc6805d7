from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.model.dates import Window, period_end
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
