"""Reads what a page's headers and meta tags say: robots directives, opt-outs and refreshes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice

import pcre2
from selectolax.lexbor import LexborHTMLParser

from sparkcrawl.web.dates import parse_date
from sparkcrawl.web.extract.html import named_content
from sparkcrawl.web.extract.media import encode_query, is_web_page
from sparkcrawl.web.extract.records import Extraction, Refresh, Response
from sparkcrawl.web.robots import MAX_SIGNAL_LENGTH, POLICY, RESERVATION, refusals
from sparkcrawl.web.urls.normalize import absolute

_ROBOTS_TAG = "x-robots-tag"
_PREFERENCES = ("content-usage", "content-signal")
SIGNAL_HEADERS = (_ROBOTS_TAG, RESERVATION, POLICY, *_PREFERENCES)

Meta = Sequence[tuple[str, str]]

# A rule for another company's bot does not address us, and a TDM policy only states terms.
NOT_BINDING = ("robots.txt:", POLICY)

_AI_DIRECTIVES = {"noai", "noimageai", "noml"}
# In X-Robots-Tag, any other word before a colon names an agent.
_DIRECTIVES_WITH_VALUES = {
    "max-snippet",
    "max-image-preview",
    "max-video-preview",
    "unavailable_after",
}
_PREFIX = re.compile(r"\s*([\w.-]+)\s*:(.*)")
_WORDS = re.compile(r"[\s;]+")
# A date may contain commas, so it ends at the first word that cannot be part of one.
_EXPIRY = re.compile(
    r"""unavailable_after[ \t]*+:[ \t]*+(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*+)?
    ((?:[ \t,]*+(?:[\d+-][\w:.+/-]*+|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*+
    |(?:gmt|utc?|z|[a-z]{1,2}[sde]t)\b(?![ \t]*:)))*+)""",
    re.VERBOSE,
)

_REFUSING_WORD = rb"no(?:ai|im|in|ml|ne)|unavailable_|tdm-res|content-(?:us|si)"
# A character reference may spell a letter, `-` or `_` of one. Others are common, and are left out.
_SPELT_LETTER = (
    rb"&#0*+(?:45|6[5-9]|[78]\d|9[057-9]|1[01]\d|12[0-2])(?!\d)"
    rb"|&#x0*+(?:2d|5f|[46][1-9a-f]|[57][\da])(?![\da-f])"
)
_META_REST = rb"(?>[^<>]{0,999}?(?:%s|%s))" % (_REFUSING_WORD, _SPELT_LETTER)
_MAY_REFUSE = pcre2.compile(rb"(?i)<meta" + _META_REST)
# A comment or a script is matched too, so that a tag inside it is passed over.
_REFUSING_TAG = re.compile(
    rb"(?is)<!--.*?(?:-->|\Z)|<script.*?(?:</script|\Z)|(<meta%s[^<>]{0,999}+>)" % _META_REST
)
_MAX_REFUSING_TAGS = 2000  # a paper has a tag for each citation, and any may have such a word
_MAX_REFUSALS = 100  # CrawlDb stores them

_REFRESH = re.compile(
    r"""\s*+(?=[\d.])(\d*+)[\d.]*+[\s;,]+(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))""",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_NOSCRIPT = pcre2.compile(rb"(?i)<(/?)noscript(?=[\s/>])")


def robots_directives(headers: Mapping[str, str], meta: Meta, agent: str) -> list[str]:
    """Returns the directives of X-Robots-Tag and meta tags for every robot, or for `agent`."""
    agent = agent.lower()
    items = list(_addressed_to(agent, _isolate_dates(headers.get(_ROBOTS_TAG, ""))))
    for name, content in meta:
        if name in ("robots", _ROBOTS_TAG, agent):
            items += _isolate_dates(content).split(",")
    return _distinct([directive for item in items for directive in _directives(item)])


def unavailable_after(directives: Sequence[str]) -> datetime | None:
    """Returns the earliest time after which the page asks not to be shown."""
    named = (directive.partition(":") for directive in directives)
    times = (parse_date(value) for name, _, value in named if name == "unavailable_after")
    return min(filter(None, times), default=None)


def is_noindex(directives: Sequence[str], at: float | None = None) -> bool:
    """Returns whether a page asks not to be shown. With a time, `unavailable_after` counts too."""
    if "noindex" in directives or "none" in directives:
        return True
    expiry = unavailable_after(directives)
    return expiry is not None and at is not None and expiry.timestamp() <= at


def optouts(headers: Mapping[str, str], meta: Meta, directives: Sequence[str]) -> list[str]:
    """Returns the page's opt-outs from AI and text mining."""
    found = [directive for directive in directives if directive in _AI_DIRECTIVES]
    for name, value in (*headers.items(), *meta):
        if name == RESERVATION and "1" in value.split():
            found.append(name)
        elif name == POLICY:
            found.append(f"{name}: {value.strip()}")
        elif name in _PREFERENCES:
            preferences = ("".join(item.split()) for item in re.split("[,\n]", value.lower()))
            found += refusals(name, preferences)
    return _distinct(found)


def page_refusals(
    headers: Mapping[str, str], body: bytes, agent: str, at: float, rendered: str | None = None
) -> list[str]:
    """Returns a response's `noindex`, and the opt-outs that bind us, without parsing its body.

    The fetcher and an import need them to choose which copy of a page the parser gets.
    """
    sent = _refusing_meta(body) if is_web_page(headers.get("content-type", ""), body) else []
    meta = [*sent, *_refusing_meta(rendered.encode(errors="ignore"))] if rendered else sent
    directives = robots_directives(headers, meta, agent)
    found = [it for it in optouts(headers, meta, directives) if not it.startswith(NOT_BINDING)]
    return found[:_MAX_REFUSALS] + (["noindex"] if is_noindex(directives, at) else [])


def _refusing_meta(body: bytes) -> Meta:
    markup = body.replace(b"\0", b"")  # which makes ASCII of the tags in UTF-16
    if not _MAY_REFUSE.search(markup):
        return []
    tags = dict.fromkeys(found[1] for found in _REFUSING_TAG.finditer(markup) if found[1])
    tree = LexborHTMLParser(b"".join(islice(tags, _MAX_REFUSING_TAGS)).decode("latin-1"))
    return list(filter(None, (named_content(tag.attributes) for tag in tree.css("meta"))))


def _isolate_dates(directives: str) -> str:
    """Puts commas around each `unavailable_after` and none inside it, all in lower case."""
    return _EXPIRY.sub(
        lambda found: f",unavailable_after:{' '.join(found[1].replace(',', ' ').split())},",
        directives.lower(),
    )


def _addressed_to(agent: str, header: str) -> Iterator[str]:
    """Yields the items for `agent`. A name applies until the next name, or the line's end."""
    for line in header.splitlines():
        applies = True
        for item in line.split(","):
            prefix = _PREFIX.match(item)
            if prefix and prefix[1] not in _DIRECTIVES_WITH_VALUES:
                applies, item = prefix[1] in (agent, "robots"), prefix[2]
            if applies:
                yield item


def _directives(item: str) -> list[str]:
    prefix = _PREFIX.match(item)
    if prefix and prefix[1] in _DIRECTIVES_WITH_VALUES:
        return [f"{prefix[1]}:{prefix[2].strip()}"]
    return _WORDS.split(item)


def _distinct(signals: list[str]) -> list[str]:
    return list(dict.fromkeys(signal[:MAX_SIGNAL_LENGTH] for signal in signals if signal))


def read_refresh(response: Response, extraction: Extraction, base: str) -> Refresh | None:
    """Returns the refresh that comes first in time, of those that name a URL."""
    found = [
        _parse_refresh(response.headers.get("refresh", ""), response.url)
    ]  # `<base>` is not for it
    if any(
        name == "refresh" and _parse_refresh(content, base) for name, content in extraction.meta
    ):
        encoding = extraction.encoding or "utf-8"
        found += [_parse_refresh(content, base, encoding) for content in _refresh_tags(extraction)]
    return min(filter(None, found), key=lambda refresh: refresh.delay, default=None)


def _refresh_tags(extraction: Extraction) -> Iterator[str]:
    """Yields the contents of the refresh tags that a browser with scripts would see."""
    # To such a browser `noscript` is plain text, as `noembed` is to our parser. The page's
    # own tree cannot tell, since a `noscript` in its head ends at the first `img` or `p`.
    markup, count = _NOSCRIPT.subn(b"<$1noembed", extraction.markup or b"")
    tree = extraction.tree if extraction.tree and not count else LexborHTMLParser(bytes(markup))
    for tag in tree.css("meta[http-equiv][content]"):
        if (tag.attributes["http-equiv"] or "").strip().lower() == "refresh":
            yield tag.attributes["content"] or ""


def _parse_refresh(content: str, base: str, encoding: str = "utf-8") -> Refresh | None:
    found = _REFRESH.match(content)
    href = found and (found[2] or found[3] or found[4])
    if not (found and href):
        return None
    url = absolute(href if encoding == "utf-8" else encode_query(href, encoding), base)
    return Refresh(float(found[1] or 0), url) if url else None
