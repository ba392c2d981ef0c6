"""Defines what goes into the parser and what comes out, with the limits of a row of `pages`.

The limits keep any one page from exhausting a later stage's memory.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from sparkcrawl.config import MAX_SITEMAP_BYTES

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

    from sparkcrawl.web.extract.signs import Signs

# Links are plain tuples, since millions are made and pickled.
# As the page spells it: href, anchor, kind.
Link = tuple[str, str | None, str | None]
# After the URL rules: target, host, domain, anchor, kind, rejected.
Outlink = tuple[str, str | None, str | None, str | None, str | None, str | None]

NOFOLLOW = "nofollow"  # the `rejected` of a link that its page tells robots not to follow

# The values of `looks_like` that may stand in the place of a real page.
WALLS = ("login", "maintenance")

MAX_TEXT_BYTES = 10_000_000
MAX_FIELD_BYTES = 10_000_000
MAX_LINK_BYTES = 16 * 2**20
MAX_SITEMAP_LINK_BYTES = MAX_SITEMAP_BYTES
MAX_LINE = 2_000  # characters
MAX_SIGNALS = 100

_MAX_CHARACTER_BYTES = 4


class Refresh(NamedTuple):
    """Where a page sends its visitor, and after how many whole seconds."""

    delay: float
    url: str

    @property
    def is_immediate(self) -> bool:
        return self.delay == 0


class Response(NamedTuple):
    """A fetched body, with what the parser needs to know of it."""

    url: str
    headers: Mapping[str, str]
    body: bytes
    truncated: bool
    sitemap: bool  # robots.txt, an index or a seed file named it as a sitemap
    seed: bool
    rendered_html: str | None = None  # a browser's DOM, which is read in place of the body
    fetched_at: float | None = None  # on the crawl's clock
    render_failed: bool = False  # so the page may show less than it has

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "")


@dataclass(slots=True)
class ParsedPage:
    """The parser's result. Each attribute is the column of that name in `schema.PAGES`."""

    outcome: str = "parsed"
    reason: str | None = None
    title: str | None = None
    text: str | None = None
    language: str | None = None
    description: str | None = None
    canonical: str | None = None
    content_type: str | None = None
    encoding: str | None = None
    license: str | None = None
    noindex: bool = False
    robots: list[str] = field(default_factory=list)
    optouts: list[str] = field(default_factory=list)
    fields: list[tuple[str, str]] = field(default_factory=list)
    outlinks: list[Outlink] = field(default_factory=list)
    lastmods: list[datetime | None] | None = None
    text_hash: str | None = None
    minhash: bytes | None = None
    function_error: str | None = None
    main_text: str | None = None
    detected_language: str | None = None
    author: str | None = None
    published_at: datetime | None = None
    rendered: bool = False
    unavailable_after: datetime | None = None
    looks_like: str | None = None
    passages: list[int] | None = None
    pattern: str | None = None
    json_ld: str | None = None
    field_values: list[tuple[str, str]] | None = None
    invalid_fields: list[tuple[str, str]] | None = None
    parsed_by: str | None = None
    text_structure: str | None = None
    word_count: int | None = None
    page_type: str | None = None
    quality_flags: list[str] | None = None


@dataclass(slots=True)
class Extraction:
    """What one format's reader found, before headers and URL rules are applied."""

    text: str
    title: str | None = None
    language: str | None = None
    encoding: str | None = None
    base: str | None = None
    license: str | None = None
    meta: list[tuple[str, str]] = field(default_factory=list)  # name in lower case, content
    links: list[Link] = field(default_factory=list)
    nofollow_links: list[Link] = field(default_factory=list)
    markdown: str | None = None  # of a format that has structure but no HTML tree
    # The rest is HTML's. The tree has no scripts or styles, and `html.BREAK` before block tags.
    markup: bytes | None = None  # in UTF-8
    tree: "LexborHTMLParser | None" = None
    signs: "Signs" = frozenset()
    json_ld: list[str] = field(default_factory=list)
    sent_meta: list[tuple[str, str]] = field(default_factory=list)  # before any script ran


class UnreadableError(Exception):
    """The body cannot be parsed. The message is the row's reason."""


class UnsupportedError(Exception):
    """Nothing here reads this type of body. The message is the row's reason."""


def cut_to_limits(page: ParsedPage) -> None:
    """Cuts the page's texts and lists. Links and custom fields are bounded as they are made."""
    page.text = page.text and _cut(page.text, MAX_TEXT_BYTES)
    page.main_text = page.main_text and _cut(page.main_text, MAX_TEXT_BYTES)
    if page.text_structure and len(page.text_structure) > MAX_TEXT_BYTES:
        page.text_structure = "{}"
    page.author = one_line(page.author)
    del page.robots[MAX_SIGNALS:], page.optouts[MAX_SIGNALS:]


def one_line(text: str | None) -> str | None:
    """Returns the text with single spaces, cut to `MAX_LINE`. None if it is blank."""
    return " ".join((text or "").split())[:MAX_LINE] or None


def storable(text: str) -> str:
    """Replaces each lone surrogate, which UTF-8 cannot encode, with `?`."""
    return text.encode("utf-8", "replace").decode()


def _cut(text: str, max_bytes: int) -> str:
    if len(text) * _MAX_CHARACTER_BYTES <= max_bytes:
        return text
    return text[:max_bytes].encode()[:max_bytes].decode(errors="ignore")


def text_hash(title: str | None, text: str) -> str:
    """Hashes a page's words, ignoring white space, which markup moves. The hash is stored."""
    words = text.encode(errors="replace").translate(None, b" \t\r\n\f")
    heading = (title or "").encode(errors="replace")
    return hashlib.md5(heading + b"\n" + words, usedforsecurity=False).hexdigest()
