"""Reads dates as HTTP headers, cookies, sitemaps and pages write them.

Each reader is as strict as its source needs: a misread `Retry-After` or `Expires` changes what the
crawl does, whereas a sitemap's or a page's date is only worth having.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime, parsedate_tz

_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mars marzo março maart",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september sept septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in (names[:3], *names.split())
}
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_NAMED_MONTH = r"(?P<month>[^\W\d_]{3,10})\.?"
# Not 03/04/2024, which is in March or in April.
_PROSE_DATES = [
    re.compile(rf"(?<!\d){pattern}(?!\d)")
    for pattern in (
        r"(?P<year>\d{4}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?)",
        rf"{_NAMED_MONTH} {_DAY},? (?P<year>\d{{4}})",
        rf"{_DAY}[ -](?:de |of )?{_NAMED_MONTH},?[ -](?:de )?(?P<year>\d{{4}})",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    )
]
_MACHINE_DATE = re.compile(r"\d{4}[-/.]?\d|(?:\w{3}, )?\d\d? \w{3} \d{4} \d\d:\d\d")
# Other years are placeholders, and not every Parquet reader takes them.
_PUBLISHED_YEARS = range(1900, 2100)

_MAX_HTTP_DATE = 64
_COOKIE_DELIMITERS = re.compile(r"[\t -/;-@\[-`{-~]+")
_COOKIE_MONTHS = [names[:3] for names in _MONTH_NAMES]
_COOKIE_FIELDS = {  # in the order in which they are tried
    "time": re.compile(r"([0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2})(?![0-9])"),
    "day": re.compile(r"([0-9]{1,2})(?![0-9])"),
    "month": re.compile(f"({'|'.join(_COOKIE_MONTHS)})"),
    "year": re.compile(r"([0-9]{2,4})(?![0-9])"),
}

_MAX_FEED_DATE = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_YEAR_FIRST = re.compile(
    r"""(\d{4}) (?:[-/.](\d\d?) (?:[-/.](\d\d?))?)?
    (?:[T\s]+ (\d\d?):(\d\d) (?::(\d\d) (?:[.,]\d+)?)?)?
    \s* (?:Z|UTC|GMT)? \s* (?:([+-])(\d\d?):?(\d\d)?)? Z?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_UNIX_TIME = re.compile(r"(\d{10})(?:\d{3})?", re.ASCII)  # in seconds or milliseconds
_COLON_IN_OFFSET = re.compile(r"(?:GMT|UTC)?([+-]\d\d):?(\d\d)$")


def http_date(text: str, last_short_year: int) -> float | None:
    """Returns the timestamp of a date in any of the three forms of RFC 9110, section 5.6.7.

    A year of two digits is the latest such year up to `last_short_year`.
    """
    try:
        parts = parsedate_tz(text) if len(text) <= _MAX_HTTP_DATE else None
        if not parts or parts[9] or not 0 <= parts[5] <= 60:
            return None
        year, month, day, hour, minute, second = parts[:6]
        if str(year) not in text:
            year = last_short_year - (last_short_year - year) % 100
        return datetime(year, month, day, hour, minute, tzinfo=UTC).timestamp() + second
    except (ValueError, IndexError, OverflowError):
        return None


def cookie_date(text: str) -> float | None:
    """Returns the timestamp of a cookie's `Expires`, ignoring any zone (RFC 6265 5.1.1)."""
    found: dict[str, str] = {}
    for token in _COOKIE_DELIMITERS.split(text.lower()):
        for name, pattern in _COOKIE_FIELDS.items():
            if name not in found and (match := pattern.match(token)):
                found[name] = match[1]
                break
    try:
        year, month, day = (
            int(found["year"]),
            _COOKIE_MONTHS.index(found["month"]) + 1,
            int(found["day"]),
        )
        year += 2000 if year < 70 else 1900 if year < 100 else 0
        hour, minute, second = map(int, found["time"].split(":"))
        date = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except (KeyError, ValueError):
        return None
    return date.timestamp() if year > 1600 else None


def parse_date(text: str) -> datetime | None:
    """Reads ISO 8601, RFC 822 and their common misspellings, as in sitemaps and feeds.

    The time is in UTC. No zone means UTC, and no time of day means midnight.
    """
    text = text.strip()[:_MAX_FEED_DATE]
    for reader in (_iso_8601, _unix_time, _year_first, _rfc_822):
        try:
            time = reader(text)
            time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            continue
        return time if time > _EPOCH else None  # sites write zero for "unknown"
    return None


def _iso_8601(text: str) -> datetime:
    # Python would take the zone of `2026-03-01-05:00` for a time, and some numbers for a date.
    if text[10:11] in ("+", "-") or (text.isdigit() and len(text) != len("20260301")):
        raise ValueError(text)
    return datetime.fromisoformat(text)


def _unix_time(text: str) -> datetime:
    found = _UNIX_TIME.fullmatch(text)
    if not found:
        raise ValueError(text)
    return datetime.fromtimestamp(int(found[1]), UTC)


def _year_first(text: str) -> datetime:
    found = _YEAR_FIRST.fullmatch(text)
    if not found:
        raise ValueError(text)
    year, month, day = (int(part or 1) for part in found.group(1, 2, 3))
    hours, minutes, seconds = (int(part or 0) for part in found.group(4, 5, 6))
    offset = timedelta(hours=int(found[8] or 0), minutes=int(found[9] or 0))
    # Adding the time of day allows for `24:00` and leap seconds.
    time = datetime(year, month, day) + timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return time + offset if found[7] == "-" else time - offset


def _rfc_822(text: str) -> datetime:
    with_time = text if ":" in text else f"{text} 00:00"
    return parsedate_to_datetime(_COLON_IN_OFFSET.sub(r"\1\2", with_time))


def micros(seconds: float | None) -> int | None:
    """Converts seconds to the microseconds in which a column stores a time."""
    return None if seconds is None else round(seconds * 1e6)


def published_date(text: str) -> datetime | None:
    """Returns the time, in UTC, that a page's metadata or byline gives."""
    text = " ".join(text[:1000].split())
    found = (parse_date(text) if _MACHINE_DATE.match(text) else None) or date_in(text)
    return found if found and found != _EPOCH and found.year in _PUBLISHED_YEARS else None


def date_in(text: str) -> datetime | None:
    """Returns the first date that a text spells out, such as `3 März 2024`."""
    for pattern in _PROSE_DATES:
        for found in pattern.finditer(text):
            with suppress(ValueError):
                month = _MONTHS.get(found["month"].lower()) or int(found["month"])
                return datetime(int(found["year"]), month, int(found["day"]), tzinfo=UTC)
    return None
