"""The types that a `[fields]` column may have, and the reading of a page's words as each.

A value is stored as text that Spark and DuckDB cast to its type with no loss. What cannot be read
in just one way, or would have to be rounded or cut, does not fit.
"""

import json
import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC
from decimal import Decimal
from functools import cache
from typing import Final, Literal

from sparkcrawl.values import parse_truth
from sparkcrawl.web.dates import exact_day, exact_time
from sparkcrawl.web.extract.records import storable

Family = Literal["string", "boolean", "whole", "fraction", "date", "timestamp"]

_BITS: Final = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
_EXPONENTS: Final = {"float": 37, "double": 307}  # the greatest of which every number fits
_FAMILIES: Final[dict[str, Family]] = {
    "string": "string",
    "boolean": "boolean",
    **dict.fromkeys(_BITS, "whole"),
    **dict.fromkeys((*_EXPONENTS, "decimal"), "fraction"),
    "date": "date",
    "timestamp": "timestamp",
}
_ALIASES: Final = {
    "byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint", "real": "float",
    "dec": "decimal", "numeric": "decimal", "timestamp_ltz": "timestamp",
}  # fmt: skip
_TYPE: Final = re.compile(r"(array *< *)?(\w+)(?: *\( *(\d\d?) *(?:, *(\d\d?) *)?\))?(?(1) *>)")
_MAX_PRECISION: Final = 38

_FIRST_YEAR: Final = 1000  # earlier ones are placeholders, such as 0001-01-01
_MAX_LENGTH: Final = 100  # characters, of anything but a string


@dataclass(frozen=True)
class FieldType:
    """A Spark SQL type. With `is_array`, the rest describes its elements."""

    name: str
    is_array: bool = False
    precision: int = 0  # of a decimal
    scale: int = 0

    @property
    def family(self) -> Family:
        return _FAMILIES[self.name]

    @property
    def element(self) -> str:
        return f"decimal({self.precision},{self.scale})" if self.precision else self.name

    def __str__(self) -> str:
        return f"array<{self.element}>" if self.is_array else self.element

    def read(self, value: object, language: str | None = None) -> str | None:
        """Returns the stored form of a text or a JSON value, or None if that does not fit."""
        if self.family == "string":
            return storable(as_words(value))
        if isinstance(value, str):
            return self._read_text(value, language) if len(value) <= _MAX_LENGTH else None
        if self.family == "boolean":
            return self._read_text(as_words(value), language)
        is_number = isinstance(value, int | Decimal) and not isinstance(value, bool)
        return self._fit(Decimal(str(value))) if is_number else None

    def _read_text(self, text: str, language: str | None) -> str | None:
        if self.family == "boolean":
            truth = parse_truth(re.sub(r"^https?://schema\.org/", "", text))
            return None if truth is None else json.dumps(truth)
        if self.family == "date":
            day = exact_day(text)
            return day.isoformat() if day and day.year >= _FIRST_YEAR else None
        if self.family == "timestamp":
            time = exact_time(text)
            is_fit = time and _FIRST_YEAR <= time.year < 9999  # another zone may overflow
            return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}" if time and is_fit else None
        has_thousandths = self.name in _EXPONENTS or self.scale >= 3
        number = _number(text, language, has_thousandths)
        return None if number is None else self._fit(number)

    def _fit(self, number: Decimal) -> str | None:
        if self.family not in ("whole", "fraction") or not number.is_finite():
            return None
        if number and abs(number.adjusted()) > _EXPONENTS.get(self.name, _MAX_PRECISION):
            return None
        if self.name in _EXPONENTS:
            return repr(float(number))
        numerator, denominator = number.as_integer_ratio() if number else (0, 1)
        units, rest = divmod(numerator * 10**self.scale, denominator)
        if self.name in _BITS:
            limit = 2 ** (_BITS[self.name] - 1)
            return str(units) if not rest and -limit <= units < limit else None
        is_fit = not rest and abs(units) < 10**self.precision
        return f"{Decimal(f'{units}e-{self.scale}'):f}" if is_fit else None


@cache
def field_type(text: str) -> FieldType:
    """Reads a type as Spark SQL writes it, or raises `ValueError`."""
    found = _TYPE.fullmatch(text.strip().lower())
    name = _ALIASES.get(found[2], found[2]) if found else ""
    if not found or name not in _FAMILIES or (found[3] and name != "decimal"):
        names = ", ".join(_FAMILIES).replace("decimal", "decimal(10,2)")
        raise ValueError(f"use one of {names}, or an array of one, such as array<string>")
    if name != "decimal":
        return FieldType(name, bool(found[1]))
    precision, scale = int(found[3] or 10), int(found[4] or 0)
    if not max(scale, 1) <= precision <= _MAX_PRECISION:
        raise ValueError(f"a decimal has 1 to {_MAX_PRECISION} digits, and no more after its point")
    return FieldType(name, bool(found[1]), precision, scale)


def as_words(value: object) -> str:
    """Returns a text as it is, and any other JSON value as JSON."""
    if isinstance(value, str | Decimal):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=float)


# Numbers, as people write them.

_CURRENCY: Final = (
    r"(?:US|CA|AU|NZ|HK|NT|MX|[ACRS])?\$|[£¥€₹₽₩₺₪₫฿₴₱₦円元원]|zł|Kč|Ft|lei|kr\.?|Fr\.|Rs\.?|руб\.?"
    r"|AED|ARS|AUD|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|MXN"
    r"|MYR|NGN|NOK|NZD|PHP|PKR|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_AMOUNT: Final = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>(?:(?:{_CURRENCY}) ?){{0,2}})(?P<inner>[-+]?)"
    rf"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][-+]?[0-9]{{1,3}})?"
    rf"(?:[.,]--?)?(?P<after>(?: ?(?:{_CURRENCY})){{0,2}})"
)
_SPELLINGS: Final = str.maketrans("−–’", "--'")
_GROUPED: Final = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,' ])\d{3}(?:(?P=mark)\d{3})*"
    r"|[1-9]\d?(?P<indian>,)(?:\d\d,)+\d{3})"
    r"(?:(?!(?P=mark)|(?P=indian))[.,](?P<fraction>\d+))?"
)
_UNGROUPED: Final = re.compile(r"(?P<whole>\d+|(?=\.))(?:[.,](?P<fraction>\d+))?")
# Those who write these group thousands with a comma.
_COMMA_CURRENCY: Final = re.compile(r"(?:US|CA|AU|NZ|HK|NT|MX|[ACS])?\$|[£¥₹₩円元원]")


def _number(text: str, language: str | None, has_thousandths: bool) -> Decimal | None:
    """Reads one number, with nothing beside it but a currency."""
    if any(unicodedata.category(character) == "No" for character in text):  # such as ² or ½
        return None
    amount = _AMOUNT.fullmatch(unicodedata.normalize("NFKC", text).translate(_SPELLINGS))
    if not amount or (amount["sign"] and amount["inner"]):
        return None
    grouped, ungrouped = (form.fullmatch(amount["digits"]) for form in (_GROUPED, _UNGROUPED))
    if grouped and ungrouped:  # 1,299 or 1.299
        currency = (amount["before"] + amount["after"]).strip()
        spoken = language and language.partition("-")[0]
        if grouped["mark"] == ",":
            is_grouped = _COMMA_CURRENCY.match(currency) if currency else spoken == "en"
            found = grouped if is_grouped else None
        else:
            is_point = has_thousandths and not currency and spoken in (None, "en")
            found = ungrouped if is_point else None
    else:
        found = grouped or ungrouped
    if not found:
        return None
    sign, whole = amount["sign"] or amount["inner"], re.sub(r"\D", "", found["whole"])
    return Decimal(f"{sign}0{whole}.{found['fraction'] or 0}{amount['exponent'] or ''}")
