"""Reads a page's JSON-LD, and follows paths such as `offers.price` through it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn

from sparkcrawl.web.extract.records import MAX_TEXT_BYTES

Thing = dict[str, Any]

# What sites put around the JSON, and between two objects in one script.
_PADDING = re.compile(r"(?s)(?:[\s,;\ufeff]|<!--|-->|<!\[CDATA\[|\]\]>|/\*.*?\*/|//[^\n{\[<]*)*+")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_CONTROL = re.compile(r"[\x00-\x1f]")

_STEP = r"[^\s.\[\]*$?()]+"
_PATH = re.compile(rf"{_STEP}(?:\.{_STEP}|\[[0-9]{{1,9}}\])*")
# These describe the site, and so are the last to answer a path such as `name`.
_FRAME_TYPES = frozenset({
    "BreadcrumbList", "ImageObject", "ItemPage", "Organization", "Person", "SiteNavigationElement",
    "WebPage", "WebSite",
})  # fmt: skip


class Block(NamedTuple):
    """One object or list of a page's JSON-LD. Its `text` is valid JSON."""

    text: str
    value: Any


def read_blocks(scripts: Iterable[str]) -> list[Block]:
    """Returns the JSON in these scripts. What is broken is left out."""
    blocks = []
    for script in scripts:
        text, end = script.replace("\f", ""), 0  # our own marks of blocks
        with suppress(ValueError, ArithmeticError, RecursionError):
            while (gap := _PADDING.match(text, end)) and text.startswith(("{", "["), gap.end()):
                block, end = _block_at(text, gap.end())
                blocks.append(block)
    return blocks


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_STRICT = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse)
_LENIENT = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse, strict=False)


def _block_at(text: str, start: int) -> tuple[Block, int]:
    """Returns a block and its end. A line break inside a string, which is common, is escaped."""
    try:
        value, end = _STRICT.raw_decode(text, start)
        source = text[start:end]
    except ValueError:
        value, end = _LENIENT.raw_decode(text, start)
        source = _STRING.sub(lambda string: _CONTROL.sub(_escape, string[0]), text[start:end])
    return Block(source, value), end


def _escape(character: re.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"


def as_text(blocks: Iterable[Block]) -> str | None:
    """Returns one JSON array of all the objects, as the page spells them."""
    items = (text[1:-1].strip() if text[0] == "[" else text for text, value in blocks if value)
    joined = ",".join(items)
    return f"[{joined}]" if joined and len(joined.encode()) < MAX_TEXT_BYTES else None


def things_of(blocks: Iterable[Block]) -> list[Thing]:
    """Returns the objects at the top of the blocks, in their `@graph`, and their `mainEntity`."""
    things = [thing for block in blocks for thing in _objects(block.value)]
    for name in ("@graph", "mainEntity"):
        things += [inner for thing in things for inner in _objects(thing.get(name))]
    return things


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _objects(value: object) -> list[Thing]:
    return [each for each in listed(value) if isinstance(each, dict)]


def types_of(thing: Thing) -> set[str]:
    """Returns a thing's types, without the vocabulary in `https://schema.org/Product`."""
    return {re.split("[/:#]", str(name))[-1] for name in listed(thing.get("@type"))}


def path_steps(path: str) -> list[str]:
    """Returns the names and positions in a path, or raises `ValueError`."""
    if not _PATH.fullmatch(path):
        raise ValueError("write names with dots between them, as in Product.offers[0].price")
    return re.findall(_STEP, path)


class Graph:
    """A page's JSON-LD things, which may refer to each other by `@id`."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._things = sorted(things_of(blocks), key=lambda it: types_of(it) <= _FRAME_TYPES)
        self._by_id = {str(it["@id"]): it for it in self._things if "@id" in it and len(it) > 1}

    def values(self, steps: Sequence[str]) -> Iterator[Any]:
        """Yields what a path leads to. It may begin with a type, and goes into every list."""
        for thing in self._things:
            rest = steps[1:] if steps[0] in types_of(thing) else steps
            yield from self._follow(thing, rest)

    def _follow(self, value: Any, steps: Sequence[str]) -> Iterator[Any]:
        if steps and steps[0].isdecimal():
            for item in listed(value)[int(steps[0]) :][:1]:
                yield from self._follow(item, steps[1:])
        elif isinstance(value, list):
            for item in value:
                yield from self._follow(item, steps)
        elif not isinstance(value, dict):
            yield from () if steps or value is None else (value,)
        elif not steps:
            yield value.get("@value", value)
        else:
            named = value if steps[0] in value else self._by_id.get(str(value.get("@id")), value)
            yield from self._follow(named.get(steps[0]), steps[1:])
