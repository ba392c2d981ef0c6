from datetime import UTC, datetime

import pytest

from sparkcrawl.web.dates import parse_date, published_date

MARCH_FIRST = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03", "2026-03-01", " 2026/3/1\n", "20260301", "2026-03-01Z", "2026-03-01+00:00"),
        *("2026-03-01T02:00+02:00", "2026-02-28T19:00:00.000-0500", "2026-03-01t00:00:00z"),
        *("2026-03-01 00:00:00 UTC", "2026-02-28T24:00:00Z", "2026-02-28T23:59:60Z"),
        *("Sat, 28 Feb 2026 19:00:00 EST", "1 March 26 01:00 +01:00", "Sun, 01 Mar 2026"),
        *("1772323200", "1772323200000", "2026-02-28T22:00:00-2", "2026-03-01 1:00:00 +01"),
    ],
)
def test_spellings_of_one_time(text):
    assert parse_date(text) == MARCH_FIRST


def test_a_date_with_a_zone_and_no_time_starts_at_that_zones_midnight():
    assert parse_date("2026-03-01-05:00") == MARCH_FIRST.replace(hour=5)


@pytest.mark.parametrize(
    "text", ["", "today", "0000-00-00", "0001-01-01T00:00+01:00", "1970-01-01", "2026-13-01"]
)
def test_what_is_no_date(text):
    assert parse_date(text) is None


@pytest.mark.parametrize(
    "text",
    ["2024/3/5", "5. März 2024", "05.03.2024", "Posted Mar. 5, 2024", "2024年3月5日", "20240305",
     "Mon, 04 Mar 2024 19:00:00 EST", "5 de marzo de 2024", "2024. március 5."],
)  # fmt: skip
def test_dates_as_pages_write_them(text):
    assert published_date(text) == datetime(2024, 3, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "03/05/2024",
        "0001-01-01T00:00+01:00",
        "1970-01-01",
        "9999-12-31",
        "2024-13-45",
        "3 days ago",
    ],
)
def test_ambiguous_dates_and_placeholders_are_none(text):
    assert published_date(text) is None


@pytest.mark.parametrize(
    "text",
    [
        *("27/11/2023", "11/27/2023", "27-11-2023", "27 ноября 2023 г.", "27 listopada 2023"),
        *("27. listopadu 2023", "27 листопада 2023", "27. studenoga 2023.", "27 Kasım 2023"),
    ],
)
def test_a_date_that_can_be_read_in_one_way_is_read(text):
    assert published_date(text) == datetime(2023, 11, 27, tzinfo=UTC)


def test_the_same_name_is_another_month_in_croatian():
    assert published_date("27. listopada 2023.").month == 10
