"""Works out the numbers or letters that a browser shows before an ordered list's items."""

import re

from sparkcrawl.web.extract.main_text.boxes import LISTS, Box

_NUMBER = re.compile(r"-?\d{1,8}", re.ASCII)
_NUMERALS = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"),
    (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip
_MAX_LETTERED = 3999


def labels(box: Box) -> list[str]:
    """Returns a label for each child of an `ol`. That of a sublist beside its item is empty."""
    attributes = box.attributes
    step = -1 if "reversed" in attributes else 1
    count = sum(child.tag not in LISTS for child in box.children)
    number = _number(attributes.get("start"), 1 if step == 1 else count)
    found: list[str] = []
    for child in box.children:
        if child.tag in LISTS and found:
            found.append("")
        else:
            number = _number(child.attributes.get("value"), number)
            found.append(_label(number, attributes.get("type")))
            number += step
    return found


def count_up(labels: list[str]) -> bool:
    """Returns whether these are the numbers that Markdown gives a list, from its first one."""
    first, *others = filter(None, labels)
    return first.isdigit() and all(it == str(n) for n, it in enumerate(others, int(first) + 1))


def _number(text: str | None, default: int) -> int:
    return int(text) if text and _NUMBER.fullmatch(text) else default


def _label(number: int, style: str | None) -> str:
    if style not in ("a", "A", "i", "I") or not 0 < number <= _MAX_LETTERED:
        return str(number)
    label = ""
    if style in "iI":
        for value, numeral in _NUMERALS:
            times, number = divmod(number, value)
            label += numeral * times
    while number:
        number, place = divmod(number - 1, 26)
        label = chr(ord("a") + place) + label
    return label.upper() if style.isupper() else label
