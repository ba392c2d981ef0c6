"""Reads sitemaps: XML lists and indexes, RSS, Atom and plain text, gzipped or not."""

import gzip
import re
import zlib
from collections.abc import Iterator
from datetime import datetime
from io import BytesIO
from itertools import islice, pairwise
from typing import NamedTuple

from sparkcrawl.config import MAX_SITEMAP_BYTES
from sparkcrawl.web.dates import parse_date
from sparkcrawl.web.extract import media
from sparkcrawl.web.extract.media import decode
from sparkcrawl.web.extract.records import Response, UnreadableError
from sparkcrawl.web.extract.xml import Element, local_name, recover
from sparkcrawl.web.urls.normalize import absolute

# The names of entries under each root element.
ENTRY_NAMES = {
    "urlset": "url|sitemap",
    "sitemapindex": "url|sitemap",
    "rss": "item",
    "rdf": "item",
    "feed": "entry",
}
ABSOLUTE_URL = re.compile(r"https?://\S+", re.IGNORECASE)
BATCH_ENTRIES = 200

_DATE_NAMES = ("lastmod", "updated", "modified", "date", "pubdate", "published", "issued")
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
# A comment or CDATA section that is not closed before the next one opens hides nothing.
_COMMENT = r"!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->"
_CDATA = r"!\[CDATA\[(?:[^<\]]++|<(?!!\[CDATA\[)|\](?!\]>))*+\]\]>"
_START_TAG = re.compile(r"<(([\w.-]+:)?\w+)[^<>]*")

MAX_PREAMBLE = 64 * 1024  # before the root element, such as a server's warnings

_LINE = re.compile(r"\S[^\r\n]*")
_ROOT_TAG = re.compile(rf"<(?:[\w.-]+:)?({'|'.join(ENTRY_NAMES)})[\s>]", re.IGNORECASE)
_DECLARATION = re.compile(r"<\?xml\s")
_PAGE_TAG = re.compile(r"<(?:html|head|body|title|textarea|script|xmp)[\s>]", re.IGNORECASE)
_ENTITY = re.compile(r"<!ENTITY\s+([^\s>]+)")
_REFERENCE = re.compile(r"&([^\s&;]+);")


class SitemapEntry(NamedTuple):
    href: str
    kind: str  # `listed`, or `sitemap` for an entry of an index
    lastmod: datetime | None = None


class Sitemap(NamedTuple):
    entries: list[SitemapEntry]
    flaw: str | None = None  # why the list may be incomplete


def is_sitemap(response: Response, media_type: str) -> bool:
    zipped = response.body.startswith(media.GZIP_MAGIC)
    body = _gunzip(response.body, MAX_PREAMBLE)[0] if zipped else response.body
    start = media.opening(body)
    root, _ = media.root_element(start)
    if root in ENTRY_NAMES:
        return root != "rdf" or "purl.org/rss/" in start
    is_html = media_type in (media.HTML, media.XHTML)
    if response.sitemap:  # sites send an ordinary page in place of a missing sitemap
        return not (root and is_html) or bool(_find_root(media.opening(body, MAX_PREAMBLE)))
    if root != "html" and (is_html or zipped or "xml" in media_type) and _follows_warnings(body):
        return True
    if zipped:
        return _is_all_urls(start[: start.rfind("\n")] if "\n" in start else start)
    return response.seed and media_type == media.PLAIN and _is_all_urls(decode(response.body)[0])


def read_sitemap(response: Response, max_links: int) -> Sitemap:
    """Reads all that it can, since the URLs before a cut or around a flaw are still good."""
    body, flaw = response.body, None
    if body.startswith(media.GZIP_MAGIC):
        body, flaw = _gunzip(body, MAX_SITEMAP_BYTES + 1)
    if len(body) > MAX_SITEMAP_BYTES:
        body, flaw = body[:MAX_SITEMAP_BYTES], "too_large"
    text, _ = decode(body, response.content_type, markup=True)
    if root := _find_root(text):
        sitemap = _read_xml(text, *root, response.url, max_links)
    else:
        sitemap = _read_lines(text, max_links, cut=bool(flaw) or response.truncated)
    flaw = flaw or sitemap.flaw
    if flaw and not sitemap.entries:
        raise UnreadableError(flaw)
    return Sitemap(sitemap.entries, flaw)


def _find_root(text: str) -> tuple[str, int] | None:
    """Returns the name and position of a sitemap's or feed's root, whatever precedes it."""
    name, start = media.root_element(text)
    if name in ENTRY_NAMES:
        return name, start
    found = _ROOT_TAG.search(text, 0, MAX_PREAMBLE)
    # Pages contain RDF too, for their licence.
    if not found or (found[1].lower() == "rdf" and "purl.org/rss/" not in text[:MAX_PREAMBLE]):
        return None
    return found[1].lower(), found.start()


def _follows_warnings(body: bytes) -> bool:
    """Returns whether the body is a sitemap after stray output, and not a page about one."""
    text = media.opening(body, MAX_PREAMBLE)
    root = _find_root(text)
    if not root or _PAGE_TAG.search(text, 0, root[1]):
        return False
    declaration = _DECLARATION.search(text, 0, root[1])
    if declaration and media.root_element(text[declaration.start() :])[0] == root[0]:
        return True
    return body[-100:].rstrip().lower().endswith(f"{root[0]}>".encode())


def _read_xml(text: str, root: str, start: int, url: str, max_links: int) -> Sitemap:
    reader = EntryReader(text[start:], root, url)
    entries = list(islice(reader, max_links + 1))
    if len(entries) > max_links:
        return Sitemap(entries[:max_links], "too_many_links")
    # Entities are never expanded, so a URL that uses one is unknown.
    if declared := set(_ENTITY.findall(text, 0, start)):
        entries = [
            entry for entry in entries if declared.isdisjoint(_REFERENCE.findall(entry.href))
        ]
        return Sitemap(entries, "xml_entities")
    return Sitemap(entries, reader.flaw)


def _gunzip(body: bytes, limit: int) -> tuple[bytes, str | None]:
    plain = bytearray()
    try:
        with gzip.GzipFile(fileobj=BytesIO(body)) as stream:
            while piece := stream.read1(min(limit - len(plain), 1 << 16)):
                plain += piece
    except (OSError, EOFError, zlib.error):
        return bytes(plain), "damaged_gzip"
    return bytes(plain), None


def _is_all_urls(text: str) -> bool:
    lines = (line[0].rstrip() for line in _LINE.finditer(text))
    return bool(text.strip()) and all(map(ABSOLUTE_URL.fullmatch, lines))


def _read_lines(text: str, max_links: int, cut: bool) -> Sitemap:
    entries: list[SitemapEntry] = []
    for line in _LINE.finditer(text):
        may_be_half = cut and line.end() == len(text)
        if ABSOLUTE_URL.match(line[0]) and not may_be_half:
            if len(entries) == max_links:
                return Sitemap(entries, "too_many_links")
            entries.append(SitemapEntry(line[0].rstrip(), "listed"))
    return Sitemap(entries, "not_a_sitemap" if text.strip() and not entries else None)


class EntryReader:
    """Parses entries in batches, and those of a flawed batch one by one.

    Given the whole document, libxml2's recovery loses or garbles the entries after a flaw.
    `xml` starts at the root element, so no DTD is ever seen.
    """

    def __init__(self, xml: str, root: str, url: str) -> None:
        self._xml, self._root, self._url = xml, root, url
        self.flaw: str | None = None

    def __iter__(self) -> Iterator[SitemapEntry]:
        starts = [*self._entry_starts(), len(self._xml)]
        base = self._read_head(self._xml[: starts[0]]) or self._url
        for first in range(0, len(starts) - 1, BATCH_ENTRIES):
            for entry in self._parse_batch(starts[first : first + BATCH_ENTRIES + 1]):
                yield from _read_entry(entry, base)
        tail = self._xml[starts[-2] if len(starts) > 1 else 0 :]
        if not re.search(rf"(?i)</(?:[\w.-]+:)?{self._root}\s*>|\A[^>]*/>", tail):
            self.flaw = self.flaw or "damaged_xml"

    def _entry_starts(self) -> Iterator[int]:
        # Another prefix than the root's marks an extension's element, such as `video:url`.
        prefix = "[\\w.-]+:" if re.match(r"<[\w.-]+:", self._xml) else ""
        tag = rf"<(?:{_COMMENT}|{_CDATA}|((?:{prefix})?(?:{ENTRY_NAMES[self._root]}))[\s>])"
        return (found.start() for found in re.finditer(tag, self._xml, re.IGNORECASE) if found[1])

    def _read_head(self, head: str) -> str | None:
        """Returns the base URL that `xml:base` gives the entries."""
        root, flaw = recover(head)
        if flaw == "too_deep":
            self.flaw = flaw
        if root is None:
            return None
        base = _base_of(root, self._url)
        for channel in root.iterchildren("{*}channel"):
            base = _base_of(channel, base)
        return base

    def _parse_batch(self, starts: list[int]) -> list[Element]:
        """Returns the entries between those positions."""
        # Under the root's own tag, whose namespaces save libxml2 an error for each prefix.
        if starts[-1] < len(self._xml) and (tag := _START_TAG.match(self._xml)):
            batch, flaw = recover(f"{tag[0]}>{self._xml[starts[0] : starts[-1]]}</{tag[1]}>")
            if batch is not None and not flaw:
                names = ENTRY_NAMES[self._root].split("|")
                return [element for element in batch if local_name(element) in names]
        entries = (self._parse_entry(self._xml[start : end + 1]) for start, end in pairwise(starts))
        return [entry for entry in entries if entry is not None]

    def _parse_entry(self, xml: str) -> Element | None:
        """Parses one entry. `xml` runs from its start tag to the `<` of the next entry's."""
        tag = _START_TAG.match(xml)
        if not tag:
            return None
        end_tag = f"</{tag[1]}>"
        entry, flaw = recover("".join(xml.rpartition(end_tag)[:2]))
        if not flaw:
            return entry
        self.flaw = self.flaw or flaw
        return recover(f"{tag[0]}>{''.join(_whole_fields(xml, tag[2] or ''))}{end_tag}")[0]


def _whole_fields(xml: str, prefix: str) -> Iterator[str]:
    """Yields those addresses and dates of a flawed entry that are not cut short."""
    names = rf"(?:{re.escape(prefix)})?(?:loc|link|guid)|(?:\w+:)?(?:{'|'.join(_DATE_NAMES)})"
    field = rf"<({names})(\s[^<>]*?)?(?:/>|>((?:[^<]++|<{_CDATA})*+)(?=<(?!!)))"
    for name, attributes, text in re.findall(field, xml, re.IGNORECASE):
        yield f"<{name}{attributes}>{text}</{name}>"


def _read_entry(entry: Element, base: str) -> Iterator[SitemapEntry]:
    children: dict[str, list[Element]] = {}
    for child in entry:
        children.setdefault(local_name(child), []).append(child)
    dates = (_text(children[name][0]) for name in _DATE_NAMES if name in children)
    lastmod = next(filter(None, map(parse_date, dates)), None)
    kind = "sitemap" if local_name(entry) == "sitemap" else "listed"
    for element, href in _addresses(entry, children):
        is_absolute = ABSOLUTE_URL.match(href)
        url = href if is_absolute else absolute(href, _base_of(element, _base_of(entry, base)))
        if url:
            yield SitemapEntry(url, kind, lastmod)


def _addresses(entry: Element, children: dict[str, list[Element]]) -> list[tuple[Element, str]]:
    """Returns the URLs that an entry gives for its page, each with its element."""
    if local_name(entry) in ("url", "sitemap"):
        stated = [(loc, _text(loc)) for loc in children.get("loc", ())]
        others = [_text(entry)]  # some sites leave `loc` out
    else:
        links = children.get("link", ())
        stated = [(link, _text(link)) for link in links if _text(link)] or [
            (link, link.get("href", "").strip()) for link in links if _is_alternate(link)
        ]
        others = [_text(guid) for guid in children.get("guid", ()) if _is_permalink(guid)]
        others += [value for name, value in entry.items() if name.endswith((":about", "}about"))]
        others += [content.get("src", "") for content in children.get("content", ())]
    found = [(element, href) for element, href in stated if href]
    return found or [(entry, href) for href in others if ABSOLUTE_URL.fullmatch(href)][:1]


def _is_alternate(link: Element) -> bool:
    return bool(link.get("rel", "alternate").rpartition("/")[2].lower() == "alternate")


def _is_permalink(guid: Element) -> bool:
    return ("ispermalink", "false") not in [(k.lower(), v.strip().lower()) for k, v in guid.items()]


def _base_of(element: Element, base: str) -> str:
    return absolute(element.get(_XML_BASE), base) or base


def _text(element: Element) -> str:
    return (element.text or "").strip()
