from datetime import UTC, datetime
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.web.politeness import seconds_to_wait

NOW = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
DATES = [
    "Tue, 01 Jan 2030 00:02:00 GMT",
    "Tuesday, 01-Jan-30 00:02:00 GMT",
    "Tue Jan  1 00:02:00 2030",
]


@pytest.mark.parametrize(
    "header", ["120", " 120\t", "000120", "5\n120", DATES[0], "Tue, 01 Jan 2030 00:01:60 GMT"]
)
def test_seconds_and_dates_are_read(header):
    assert seconds_to_wait(header, NOW) == 120


@pytest.mark.parametrize(
    "header",
    [
        *("", "0", "-5", "+5", "1.5", "1e3", "1_0", "inf", "nan", "soon", "120 s", "١٢٠", "²"),
        "Mon, 31 Dec 2029 23:59:59 GMT",
        "Sat, 30 Feb 2030 00:00:00 GMT",
        "Tue, 01 Jan 2030 25:00:00 GMT",
        "Tue, 01 Jan 2030 05:00:00 PST",
        "Tue, 01 Jan 0000 00:00:00 GMT",
    ],
)
def test_zero_the_past_and_nonsense_are_unusable(header):
    assert seconds_to_wait(header, NOW) is None


@pytest.mark.parametrize("header", DATES[1:])
def test_obsolete_dates_are_read(header):
    assert seconds_to_wait(header, NOW) == 120


def test_two_digit_year_over_fifty_years_ahead_lies_in_the_past():
    assert seconds_to_wait("Monday, 01-Jan-80 00:00:00 GMT", NOW) > 1e9
    assert seconds_to_wait("Thursday, 01-Jan-81 00:00:00 GMT", NOW) is None


def test_any_number_of_digits_is_a_long_wait():
    assert seconds_to_wait("9" * 60_000, NOW) > 1e12


@given(st.integers(1, 10**10))
def test_dates_from_the_standard_library_are_read_back(seconds):
    assert seconds_to_wait(formatdate(NOW + seconds, usegmt=True), NOW) == seconds


@given(
    st.sampled_from([*DATES, ""]),
    st.integers(0, 32),
    st.integers(0, 4),
    st.text() | st.text("0159 ", max_size=4),
)
def test_damaged_header_gives_a_wait_or_nothing(date, at, removed, inserted):
    wait = seconds_to_wait(date[:at] + inserted + date[at + removed :], NOW)
    assert wait is None or wait > 0
