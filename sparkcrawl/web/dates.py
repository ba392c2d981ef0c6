"""Reads dates as HTTP headers, cookies, sitemaps and pages write them.

Each reader is as strict as its source needs: a misread `Retry-After` or `Expires` changes what the
crawl does, whereas a sitemap's or a page's date is only worth having.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import parsedate_to_datetime, parsedate_tz

# Each entry begins with the English name. Slavic dates mostly have their month in the genitive.
_MONTH_NAMES = (
    "january januar janvier janv enero ene gennaio janeiro januari jänner ianuarie ocak tammikuuta"
    " január января январь янв січня януари stycznia ledna januára januara januarja siječnja",
    "february februar février févr febrero febbraio fevereiro februari februarie şubat helmikuuta"
    " február февраля февраль фев лютого февруари lutego února februára februara februarja veljače",
    "march märz mär mars marzo março maart marts martie mart maaliskuuta"
    " március márc марта март мар березня marca března marta ožujka",
    "april avril avr abril abr aprile aprilie nisan huhtikuuta"
    " április ápr апреля апрель апр квітня април априла kwietnia dubna apríla aprila travnja",
    "may mai mayo maggio maio mei maj mayıs toukokuuta"
    " május máj мая май травня маја maja května mája svibnja",
    "june juni juin junio giugno junho iunie haziran kesäkuuta"
    " június jún июня июнь июн червня юни јуна czerwca června júna juna junija lipnja",
    "july juli juillet juil julio luglio julho iulie temmuz heinäkuuta"
    " július júl июля июль июл липня юли јула lipca července júla jula julija srpnja",
    "august août agosto augustus augusti agustus ağustos elokuuta"
    " augusztus августа август авг серпня sierpnia srpna augusta avgusta kolovoza",
    "september sept septembre septiembre settembre setembro septembrie eylül syyskuuta"
    " сентября сентябрь сен сент вересня септември септембра września září septembra rujna"
    " szeptember szept",
    "october oktober okt octobre octubre ottobre outubro octombrie ekim lokakuuta"
    " október октября октябрь окт жовтня октомври октобра października října októbra oktobra",
    "november novembre noviembre novembro noiembrie kasım marraskuuta"
    " ноября ноябрь ноя нояб листопада ноември новембра listopada listopadu novembra studenoga",
    "december dezember dez décembre déc diciembre dic dicembre dezembro desember decembrie aralık"
    " joulukuuta декабря декабрь дек грудня декември децембра grudnia prosince decembra prosinca",
)
_MONTHS = {
    name: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in (names[:3], *names.split())
}
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_NAMED_MONTH = r"(?P<month>[^\W\d_]{3,12})\.?"
_PROSE_DATES = [
    re.compile(rf"(?<!\d){pattern}(?!\d)")
    for pattern in (
        r"(?P<year>\d{4}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?)",
        rf"{_NAMED_MONTH} {_DAY},? (?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}})\. {_NAMED_MONTH} (?P<day>\d\d?)\.",
        rf"{_DAY}[ -](?:de |of )?{_NAMED_MONTH},?[ -](?:de )?(?P<year>\d{{4}})",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?<![/-])(?P<first>\d\d?)(?P<mark>[/-])(?P<second>\d\d?)(?P=mark)(?P<year>\d{4})",
    )
]
# What may stand beside a date that is all of a text: a day of the week or a word, and a time.
_BESIDE_DATE = re.compile(
    r"(?i)\D*?(?:(?<![^\W\d_])T?(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r" ?(?:(?P<half>[ap])\.?m\b\.?)? ?(?P<zone>.*))?"
)
_ZONE = re.compile(r"(?i)(?:Uhr|h|Z|UTC|GMT)? ?(?:([+-])(\d\d?):?(\d\d)?)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d\S*)?", re.ASCII)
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
        time = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except (KeyError, ValueError):
        return None
    return time.timestamp() if year > 1600 else None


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
    return next((day for day, _ in _dates_in(text)), None)


def exact_day(text: str) -> date | None:
    """Returns the day that a text names, in the text's own zone, if it names nothing else."""
    if time := _exact_iso(text):
        return time.date()
    day, _ = _one_date(text) or (None, None)
    return day and day.date()


def exact_time(text: str) -> datetime | None:
    """Returns the time that a text names, if all of it is understood. No zone means UTC."""
    if time := _exact_iso(text):
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    day, clock = _one_date(text) or (None, None)
    if not (day and clock and clock["hour"]):
        return day
    hour, zone = int(clock["hour"]), _ZONE.fullmatch(clock["zone"])
    if not zone or (clock["half"] and hour > 12):  # CST, for one, is several zones
        return None
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] in "pP")
    offset = timedelta(hours=int(zone[2] or 0), minutes=int(zone[3] or 0))
    try:
        return day.replace(
            hour=hour,
            minute=int(clock["minute"]),
            second=int(clock["second"] or 0),
            tzinfo=timezone(-offset if zone[1] == "-" else offset),
        )
    except ValueError:
        return None


def _exact_iso(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text) if _ISO_DATE.fullmatch(text) else None
    return None


def _one_date(text: str) -> tuple[datetime, re.Match[str]] | None:
    """Returns a text's date and what it says of the time, unless it has other numbers too."""
    for day, found in _dates_in(text):
        rest = _BESIDE_DATE.fullmatch(f"{text[: found.start()]} {text[found.end() :]}")
        if rest and (rest["zone"] or "").count(":") < 2 and not date_in(rest["zone"] or ""):
            return day, rest
    return None


def _dates_in(text: str) -> Iterator[tuple[datetime, re.Match[str]]]:
    for pattern in _PROSE_DATES:
        for found in pattern.finditer(text):
            with suppress(ValueError):
                yield datetime(int(found["year"]), *_month_and_day(found), tzinfo=UTC), found


def _month_and_day(found: re.Match[str]) -> tuple[int, int]:
    if "first" in found.re.groupindex:
        month, day = sorted(map(int, found.group("first", "second")))
        if month != day <= 12:
            raise ValueError("03/04/2024 is in March or in April")
        return month, day
    name = found["month"].lower()
    if name == "listopada" and "." in found[0]:  # October in Croatian, which dots the day
        return 10, int(found["day"])
    return _MONTHS.get(name) or int(name), int(found["day"])
