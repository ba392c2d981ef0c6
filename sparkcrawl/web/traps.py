"""Detects crawler traps: the parts of a site that make up URLs without end.

The parser gives each page a URL pattern and the hashes of its longest passages. A page is barren if
it says next to nothing that its host has not said before. A URL that only barren pages link to is
fetched on the account of their pattern, which is its `via`. If it is barren too, that account is
charged; if not, it gets a refund. A pattern that has spent its allowance is a trap.

Update keeps these accounts, and a task that follows links runs ahead of it on a copy.
"""

import hashlib
import json
import re
import string
import zlib
from array import array
from collections.abc import Mapping, Sequence
from itertools import filterfalse, islice
from typing import Any, Final
from urllib.parse import unquote

from sparkcrawl.web.extract.records import Outlink, ParsedPage

# The kinds of URL that a site can make up without end. A pattern ends in its kind.
LOOP: Final = "(relative links)"
DATES: Final = "(dates)"
FACETS: Final = "(filters)"

MAX_PASSAGES: Final = 24
_MAX_CHARACTERS: Final = 200  # of one passage
_LENGTH_BITS: Final = 16
_MANY_NUMBERS: Final = 5  # in a passage that consists of them, such as a row of measurements
_SHORT_ANCHOR: Final = 30
_MAX_LEVELS: Final = 5
_PARAGRAPH: Final = 100  # characters
_NOTICE_PARAGRAPHS: Final = 3

_URL: Final = re.compile(r"([^/]*//[^/]*)([^?#]*)(\??)")
_DATED: Final = re.compile(
    r"(?<![0-9])[12][0-9]{3}[-/_.](?:0?[1-9]|1[0-2]|w[0-9]+|jan|feb|ma[ry]|apr|ju[nl]|aug|sep"
    r"|oct|nov|dec)(?![0-9])|[ck]alend[ae]r|agenda|[?&_-](?:year|month|week|day|date|ym)="
    r"|(?<![0-9])(?:(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:[0-3][0-9])?|1[0-9]{7}00)(?![0-9])",
    re.IGNORECASE,
)
_SEVERAL_VALUES: Final = re.compile(r"[&,;|]|%2C|%7C")
_SPACED: Final = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_DIGITS: Final = string.digits.encode()
_PASSAGE_END: Final = re.compile(r"\n|[.!?;|] ")

CHAIN: Final = "(a long chain)"
FRUITFUL: Final = 0  # the `via` of a link on a page that is not barren

_ALLOWANCES: Final = {LOOP: 10, DATES: 150, FACETS: 400, CHAIN: 700}
_HOST_ALLOWANCES: Final = {DATES: 450, FACETS: 400}
_USUAL_ALLOWANCE: Final = 20_000
_CHAIN_DEPTH: Final = 20
_REFUND: Final = 20  # so a pattern stays open while one page in about twenty is new
_NEW_SHARE: Final = 0.1
_NEW_CHARACTERS: Final = 150
_NEW_ON_A_SUSPECT: Final = 30  # characters; more than a line with a request's id has
_MAX_SEEN: Final = 16_384
_MAX_PATTERNS: Final = 200


def pattern_of(url: str, links: Sequence[Outlink]) -> str:
    """Returns the part of its site in which a page lies, such as `/events/* (dates)`."""
    if not (parts := _URL.match(url)):
        return "/*"
    origin, path, has_query = parts.groups()
    *folders, _ = segments = path.split("/")[1:] or [""]
    folder = origin + path[: path.rfind("/") + 1]
    below = [link[0][len(folder) :] for link in links if link[0].startswith(folder) and not link[5]]
    names = {name for name in folders if not name.isdigit()}  # the 3rd of March is `03/03`
    if any(rest.partition("/")[0] in names for rest in below if "/" in rest):
        return f"/* {LOOP}"
    if any(map(str.isdigit, segments[0])) or not (folders or has_query):
        place = "/*"
    else:
        place = f"/{segments[0][:100]}{'/' if folders else '?'}*"
    if _DATED.search(url, len(origin)):
        # Years, months and days are told apart, since a real archive's days lead to its posts.
        levels = min(len(list(filter(None, segments))), _MAX_LEVELS) - place.count("/")
        return f"{place}{'/*' * levels} {DATES}"
    return f"{place} {FACETS}" if _has_filters(segments, bool(has_query), below) else place


def passages(text: str, url: str, links: Sequence[Outlink], pattern: str) -> list[int]:
    """Returns one number for each of the longest passages, made of its hash and its length.

    Numbers and the words of the page's own URL are left out, and on a calendar or a faceted search
    those of its short links too: such pages differ in little else.
    """
    echoed, pieces = unquote(url), text.split("\n")
    if pattern.endswith((LOOP, DATES, FACETS)):
        anchors = (link[3] for link in links if link[3] and len(link[3]) <= _SHORT_ANCHOR)
        echoed, pieces = " ".join((echoed, *anchors)), _PASSAGE_END.split(text)
    ignored, found = set(_tokens(echoed)), {}
    for piece in sorted(pieces, key=len, reverse=True)[:MAX_PASSAGES]:
        if words := _passage_words(piece, ignored):
            found[zlib.crc32(words)] = len(words)
    return [code << _LENGTH_BITS | length for code, length in found.items()]


def gist(found: Sequence[int]) -> str:
    """Returns a hash of a page's passages, which ignores tokens, times and echoes of its URL."""
    return hashlib.md5(repr(sorted(found)).encode(), usedforsecurity=False).hexdigest()


def notice_hash(page: ParsedPage, url: str) -> int | None:
    """Returns a hash of the type and title of a page that is brief enough to be a mere notice.

    An edit seldom changes this, while a notice in the page's place nearly always does.
    """
    lengths = (_hash_and_length(passage)[1] for passage in page.passages or ())
    if sum(length > _PARAGRAPH for length in lengths) > _NOTICE_PARAGRAPHS:
        return None
    title = _passage_words(page.title or "", set(_tokens(unquote(url))))
    return zlib.crc32(title, zlib.crc32((page.content_type or "").encode(errors="replace")))


def _hash_and_length(passage: int) -> tuple[int, int]:
    """Returns a passage's hash, and its length in characters."""
    return divmod(passage, 1 << _LENGTH_BITS)


def _has_filters(segments: Sequence[str], has_query: bool, below: Sequence[str]) -> bool:
    """Returns whether a page that is filtered already links to itself with more filters."""
    name = segments[-1]
    if has_query:
        return any(rest.startswith(f"{name}?") and _SEVERAL_VALUES.search(rest) for rest in below)
    deeper = f"{name}/" if name else ""
    is_deep = len(segments) - (not name) >= 3
    return is_deep and any(rest.startswith(deeper) and rest != deeper for rest in below)


def _tokens(text: str) -> list[bytes]:
    """Splits a text into words as bytes, which is several times faster than by a pattern."""
    return text.lower().encode(errors="replace").translate(_SPACED).split()


def _passage_words(piece: str, ignored: set[bytes]) -> bytes:
    if len(piece) > _MAX_CHARACTERS:  # passages may begin alike, or end alike
        piece = f"{piece[: _MAX_CHARACTERS // 2]} {piece[-_MAX_CHARACTERS // 2 :]}"
    tokens = list(filterfalse(ignored.__contains__, _tokens(piece)))
    words = b" ".join(tokens)
    if len(words.translate(None, _DIGITS)) == len(words):
        return words
    numbers = {token for token in filterfalse(bytes.isalpha, tokens) if token.isascii()}
    if sum(len(number) > 2 for number in numbers) >= _MANY_NUMBERS:
        return words
    # A script with no spaces has its numbers inside its words.
    return b" ".join(filterfalse(numbers.__contains__, tokens)).translate(None, _DIGITS)


def via_of(pattern: str) -> int:
    """Returns a pattern's number, which Spark can aggregate without sorting. It is never 0."""
    return zlib.crc32(pattern.encode(errors="replace")) + 1


class HostYield:
    """One host's recent passages, and the accounts of its patterns."""

    def __init__(self, seen: bytes | None = None, accounts: str | None = None) -> None:
        """Restores the record from its columns in the table `yields`."""
        self._seen = dict.fromkeys(array("I", seen or b""))  # the most recent is last
        self._spent: dict[str, int] = json.loads(accounts or "{}")
        self._patterns = {via_of(pattern): pattern for pattern in self._spent}

    def judge(self, passages: Sequence[int], pattern: str, link_context: Mapping[str, Any]) -> int:
        """Takes in a parsed page, and returns the `via` of its links."""
        account = self._patterns.get(link_context.get("via") or FRUITFUL)
        if self._is_new(passages, least=_NEW_ON_A_SUSPECT if _trap_kind(pattern) else 0):
            if account:
                self._refund(_family(account))
            return FRUITFUL
        if account:
            self._spent[account] += 1
        if not _trap_kind(pattern) and (link_context.get("depth") or 0) >= _CHAIN_DEPTH:
            pattern = f"{pattern} {CHAIN}"
        if pattern not in self._spent and len(self._spent) >= _MAX_PATTERNS:
            pattern = f"/* {_trap_kind(pattern)}".strip()
        self._spent.setdefault(pattern, 0)
        self._patterns[via := via_of(pattern)] = pattern
        return via

    def room(self) -> dict[int, int]:
        """Returns, by `via`, how many more barren pages are allowed, where that is not plenty."""
        return {via_of(it): n for it, n in self._left().items() if n < _USUAL_ALLOWANCE // 2}

    def traps(self) -> list[str]:
        return sorted(pattern for pattern, left in self._left().items() if not left)

    def columns(self) -> dict[str, Any]:
        recent = islice(self._seen, max(len(self._seen) - _MAX_SEEN, 0), None)
        return {"seen": array("I", recent).tobytes(), "accounts": json.dumps(self._spent)}

    def _refund(self, family: tuple[str, str]) -> None:
        for pattern, spent in self._spent.items():
            if spent and _family(pattern) == family:
                self._spent[pattern] = max(spent - _REFUND, 0)

    def _left(self) -> dict[str, int]:
        """Returns each pattern's room: its own, or its share of the host's for its kind if less."""
        left = {pattern: _allowance(pattern) - spent for pattern, spent in self._spent.items()}
        for kind, allowance in _HOST_ALLOWANCES.items():
            alike = {it: spent for it, spent in self._spent.items() if _trap_kind(it) == kind}
            share = -((sum(alike.values()) - allowance) // max(len(alike), 1))
            left |= {it: min(left[it], max(share, _REFUND - spent)) for it, spent in alike.items()}
        return {pattern: max(room, 0) for pattern, room in left.items()}

    def _is_new(self, passages: Sequence[int], least: int) -> bool:
        new = total = 0
        for code, length in map(_hash_and_length, passages):
            new += self._seen.pop(code, length) or 0
            total += length
            self._seen[code] = None
        if len(self._seen) > 2 * _MAX_SEEN:
            self._seen = dict.fromkeys(islice(self._seen, len(self._seen) - _MAX_SEEN, None))
        return new >= _NEW_CHARACTERS or new > max(_NEW_SHARE * total, least)


def _trap_kind(pattern: str) -> str:
    return next((kind for kind in _ALLOWANCES if pattern.endswith(kind)), "")


def _family(pattern: str) -> tuple[str, str]:
    """Returns what the levels of one archive have in common, so that a post refunds them all."""
    return pattern.partition("*")[0], _trap_kind(pattern)


def _allowance(pattern: str) -> int:
    return _ALLOWANCES.get(_trap_kind(pattern), _USUAL_ALLOWANCE)
