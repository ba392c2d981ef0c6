"""Dates as sitemaps and feeds spell them: ISO 8601, RFC 822 and their common misspellings."""

import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime, parsedate_tz

# § Reads the dates in HTTP headers.

_MAX_LENGTH = 64
_COOKIE_DELIMITERS = re.compile(r"[\t -/;-@\[-`{-~]+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_COOKIE_FIELDS = {  # in the order in which they are tried
    "time": re.compile(r"([0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2})(?![0-9])"),
    "day": re.compile(r"([0-9]{1,2})(?![0-9])"),
    "month": re.compile(f"({'|'.join(_MONTHS)})"),
    "year": re.compile(r"([0-9]{2,4})(?![0-9])"),
}


def http_date(text: str, last_short_year: int) -> float | None:
    """The timestamp of a date in GMT, in any of the three forms of RFC 9110, section 5.6.7.

    A year of two digits is the latest such year up to `last_short_year`.
    """
    try:
        parts = parsedate_tz(text) if len(text) <= _MAX_LENGTH else None
        if not parts or parts[9] or not 0 <= parts[5] <= 60:
            return None
        year, month, day, hour, minute, second = parts[:6]
        if str(year) not in text:
            year = last_short_year - (last_short_year - year) % 100
        return datetime(year, month, day, hour, minute, tzinfo=UTC).timestamp() + second
    except (ValueError, IndexError, OverflowError):
        return None


def cookie_date(text: str) -> float | None:
    """The timestamp of a cookie's `Expires` by RFC 6265, section 5.1.1, which ignores any zone."""
    found: dict[str, str] = {}
    for token in _COOKIE_DELIMITERS.split(text.lower()):
        for name, pattern in _COOKIE_FIELDS.items():
            if name not in found and (match := pattern.match(token)):
                found[name] = match[1]
                break
    try:
        year, month, day = int(found["year"]), _MONTHS.index(found["month"]) + 1, int(found["day"])
        year += 2000 if year < 70 else 1900 if year < 100 else 0
        hour, minute, second = map(int, found["time"].split(":"))
        date = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except (KeyError, ValueError):
        return None
    return date.timestamp() if year > 1600 else None


# § Dates as sitemaps and feeds spell them: ISO 8601, RFC 822 and their common misspellings.

MAX_LENGTH = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_YEAR_FIRST = re.compile(
    r"""(\d{4}) (?:[-/.](\d\d?) (?:[-/.](\d\d?))?)?
    (?:[T\s]+ (\d\d?):(\d\d) (?::(\d\d) (?:[.,]\d+)?)?)?
    \s* (?:Z|UTC|GMT)? \s* (?:([+-])(\d\d?):?(\d\d)?)? Z?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_UNIX_TIME = re.compile(r"(\d{10})(?:\d{3})?", re.ASCII)  # in seconds or milliseconds
_COLON_IN_OFFSET = re.compile(r"(?:GMT|UTC)?([+-]\d\d):?(\d\d)$")


def parse_date(text: str) -> datetime | None:
    """The time in UTC, or None. No zone means UTC, and no time of day means midnight."""
    text = text.strip()[:MAX_LENGTH]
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
