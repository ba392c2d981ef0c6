"""Reads values as users spell them, such as `90s`, `yes` or `1e6`. The types are at the end.

Pydantic is imported only when a value is checked, so that executors never load it.
"""

from __future__ import annotations

import math
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeVar

from sparkcrawl.errors import InputError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_SPAN = r"([0-9]++\.?+[0-9]*+|\.[0-9]++) *+([a-z]++) *+"
_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}

# What follows a setting's name in a message, by the first word of pydantic's type of error.
_COMPLAINTS = {
    "bool": " must be true or false, not {given!r}",
    "int": " must be a whole number, not {given!r}",
    "float": " must be a number such as 0.5, not {given!r}",
    "string": " must be text, not {input.__class__.__name__}",
    "literal": " must be one of {choices}, not {given!r}",
    "greater": " must be at least {ge:.12g}, not {given!r}",
    "less": " must be at most {le:.12g}, not {given!r}",
    "value": "{error}",
}

T = TypeVar("T")


def convert(kind: Any, value: Any, name: str) -> Any:
    """Returns a value, given typed or as text, in one of the types below.

    Raises:
        InputError: The value is not of that type. The message begins with `name`.
    """
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[-1]
        facts = {"given": value, "input": fault["input"], **fault.get("ctx", {})}
        choices = ", ".join(re.findall("'(.*?)'", facts.get("expected", "")))
        complaint = _COMPLAINTS.get(fault["type"].partition("_")[0], ": {message}")
        raise InputError(
            name + complaint.format(**facts, choices=choices, message=fault["msg"])
        ) from None


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def parse_duration(text: str) -> float | None:
    """Returns the seconds in text such as `90s` or `1h30m`, or None for any other text."""
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})++", text):
        return None
    spans = re.findall(_SPAN, text)
    if any(unit not in _UNITS for _, unit in spans):
        return None
    return float(sum(float(amount) * _UNITS[unit] for amount, unit in spans))


def parse_truth(text: str) -> bool | None:
    return _TRUTH.get(text.strip().lower())


def is_none(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("none", ""))


def _spelt_inline(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        raise ValueError(
            ": write lists and tables as in TOML, with text in quotes, such as ['a', 'b']"
        ) from None


def _spelt_number(value: Any) -> float | None:
    """Returns a finite float, or None for pydantic to refuse. Alone, it would take true for 1."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    return None


def _spelt_whole(value: Any) -> float | None:
    """Reads `1e6`, but not `50.000`, whose point may group thousands."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]+\.[0-9]{3}", value.strip()):
        return None
    number = _spelt_number(value)
    if number is None or not number.is_integer():
        return None
    return value if isinstance(value, int) else int(number)


def _spelt_duration(value: Any) -> float | None:
    seconds = parse_duration(value) if isinstance(value, str) else None
    number = _spelt_number(value if seconds is None else seconds)
    if number is None and isinstance(value, str):
        raise ValueError(f" must be seconds, or text such as 90s or 24h, not {value!r}")
    return number


def _spelt_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _spelt_list(value: Any) -> Any:
    """Reads `[0-9]+` as one bare pattern, but `[a, b]` as a list whose quotes the shell took."""
    if is_none(value):
        return []
    if isinstance(value, str) and re.fullmatch(r"""(?s)\s*\[(?:\s*["'].*|.*\]\s*)""", value):
        return _spelt_inline(value)
    return value if isinstance(value, list | tuple) else [value]


def _spelt_pair(value: Any) -> Any:
    if len(items := _spelt_list(value)) != 2:
        raise ValueError(f": each entry must be a list of 2 values, not {items!r}")
    return items


def _spelt_switch_or_list(value: Any) -> Any:
    truth = parse_truth(str(value))
    return _spelt_list(value) if truth is None else truth


class _Marks:
    """Stands for marks of pydantic's in `Annotated`, which are made only when it asks for them."""

    __is_annotated_types_grouped_metadata__ = True


@dataclass(frozen=True)
class _Spelling(_Marks):
    """Has a function rewrite a value, as users may spell it, before pydantic checks it."""

    rewrite: Callable[[Any], Any]

    def __iter__(self) -> Iterator[object]:
        from pydantic import BeforeValidator

        yield BeforeValidator(self.rewrite)


@dataclass(frozen=True)
class Range(_Marks):
    """Has pydantic refuse a number outside these bounds."""

    low: float
    high: float | None = None

    def __iter__(self) -> Iterator[object]:
        from pydantic import Field

        yield Field(ge=self.low, le=self.high)


# The types of settings.
Switch = Annotated[bool, _Spelling(lambda value: parse_truth(str(value)))]
Number = Annotated[float, _Spelling(_spelt_number)]
Share = Annotated[Number, Range(0, 1)]
Whole = Annotated[int, _Spelling(_spelt_whole)]
Count = Annotated[Whole, Range(0)]
Positive = Annotated[Whole, Range(1)]
InFlight = Annotated[Whole, Range(1, 1000)]
Duration = Annotated[float, _Spelling(_spelt_duration)]
Seconds = Annotated[Duration, Range(0, 50 * 365 * DAY)]
PositiveSeconds = Annotated[Duration, Range(0.001, 50 * 365 * DAY)]
Text = Annotated[str, _Spelling(_spelt_text)]
Texts = Annotated[tuple[Text, ...], _Spelling(_spelt_list)]
TextPair = Annotated[tuple[Text, Text], _Spelling(_spelt_pair)]
TextPairs = Annotated[tuple[TextPair, ...], _Spelling(_spelt_list)]
SwitchOrTexts = Annotated[bool | Texts, _Spelling(_spelt_switch_or_list)]
InlineTable = Annotated[dict[str, Any], _Spelling(_spelt_inline)]
Choice = Annotated[T, _Spelling(lambda value: str(value).strip().lower())]
OrNone = Annotated[T | None, _Spelling(lambda value: None if is_none(value) else value)]
