"""Parses one response into a row of `pages`. To read another format, add it to `FORMATS`."""

import json
import re
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from sparkcrawl.config import Parse, ParseWithFields
from sparkcrawl.plugins.loading import load_function
from sparkcrawl.plugins.page import Page, ParseFunction
from sparkcrawl.web.extract import html, json_ld, markdown, media, office, pdf, records, signals
from sparkcrawl.web.extract.media import decode
from sparkcrawl.web.extract.records import (
    NOFOLLOW,
    Extraction,
    Link,
    Outlink,
    ParsedPage,
    Refresh,
    Response,
    UnreadableError,
    UnsupportedError,
    cut_to_limits,
    one_line,
    text_hash,
)
from sparkcrawl.web.extract.signals import read_refresh
from sparkcrawl.web.extract.sitemaps import is_sitemap, read_sitemap
from sparkcrawl.web.extract.standins import (
    is_login,
    is_maintenance,
    is_not_found,
    is_shell,
    is_stub,
)
from sparkcrawl.web.extract.version import parsed_by
from sparkcrawl.web.traps import passages, pattern_of
from sparkcrawl.web.urls.normalize import absolute
from sparkcrawl.web.urls.policy import Resolver, Target, UrlPolicy

MAX_TRACEBACK = 4_000  # characters
MAX_CHAINED_ERRORS = 5

_TEXT_TYPES = (media.PLAIN, media.MARKDOWN)
_LANGUAGE = re.compile(r"\s*([a-z]{2,3}(?:[-_][a-z0-9]{1,8}){0,4})(?![\w-])", re.I | re.ASCII)
_HEADER_LINK = re.compile(r"""<([^<>]*)>[^<]*?;\s*rel\s*=\s*"?([\w ]*)""", re.IGNORECASE)


class Parser:
    """Applies the `[parse]` settings. `agent` is the name that robots directives may address."""

    def __init__(self, settings: Parse, policy: UrlPolicy, agent: str) -> None:
        self._settings = settings
        self._policy = policy
        self._agent = agent
        name = settings.function
        self._function = load_function("parse.function", name) if name else None
        self._main_text = None
        if settings.main_text != "off":
            # Imported here, since NumPy and the language model load more slowly than the rest.
            from sparkcrawl.web.extract.main_text.fields import MainTextFields

            self._main_text = MainTextFields(
                as_markdown=settings.main_text == "markdown", tests_quality=settings.quality
            )
        self._fields = None
        if isinstance(settings, ParseWithFields) and settings.fields:
            from sparkcrawl.web.extract.fields import Fields  # which loads lxml

            self._fields = Fields(settings.fields)
        self._parsed_by = parsed_by(settings)

    def parse(self, response: Response) -> ParsedPage:
        """Returns the response's row. It never raises: a failure becomes the row's reason."""
        media_type = None
        try:
            media_type = media_type_of(response)
            if is_sitemap(response, media_type):
                return self._sitemap(response, media_type)
            return self._page(response, media_type)
        except UnsupportedError as error:
            return ParsedPage("unsupported", str(error), content_type=media_type)
        except UnreadableError as error:
            reason = str(error)
        except MemoryError:
            reason = "out_of_memory"
        except Exception as error:
            reason = f"error: {type(error).__name__}"
        return ParsedPage("failed", reason, content_type=media_type)

    def _sitemap(self, response: Response, media_type: str) -> ParsedPage:
        max_links = self._settings.max_links
        sitemap = read_sitemap(response, max_links)
        resolve = self._policy.resolver(response.url)
        links = [(entry.href, None, entry.kind) for entry in sitemap.entries]
        outlinks, cut = distinct_outlinks(
            links, resolve, response.url, max_links, records.MAX_SITEMAP_LINK_BYTES
        )
        newest: dict[str, datetime] = {}
        for href, _, lastmod in sitemap.entries:
            if lastmod and (target := resolve(href)):
                newest[target.url] = max(lastmod, newest.get(target.url, lastmod))
        return ParsedPage(
            "sitemap",
            cut or sitemap.flaw,
            content_type=media_type,
            outlinks=[self._as_entry(outlink) for outlink in outlinks],
            lastmods=[newest.get(outlink[0]) for outlink in outlinks],
        )

    def _as_entry(self, outlink: Outlink) -> Outlink:
        url, host, domain, anchor, kind, rejected = outlink
        if kind != "sitemap" or not (rejected and host and domain):
            return outlink
        target = self._policy.as_sitemap(Target(url, host, domain, rejected))
        return url, host, domain, anchor, kind, target.rejected

    def _page(self, response: Response, media_type: str) -> ParsedPage:
        extraction = read_body(response, media_type)
        _add_header_links(response, extraction)
        base = absolute(extraction.base, response.url) or response.url
        page = _describe(extraction, response.headers, base)
        page.content_type = media_type
        page.rendered = response.rendered_html is not None
        page.canonical = self._canonical(extraction.links, base)
        self._add_signals(page, response, extraction)
        refresh = self._refresh(response, extraction, base)
        self._recognise(page, response, extraction, refresh)
        if page.outcome == "parsed":
            self._add_outlinks(page, extraction, refresh, base, response.url)
            self._add_content(page, response, extraction, base)
        else:
            cut_to_limits(page)
        return page

    def _add_signals(self, page: ParsedPage, response: Response, extraction: Extraction) -> None:
        meta = extraction.sent_meta + extraction.meta  # a script cannot take a directive back
        page.robots = signals.robots_directives(response.headers, meta, self._agent)
        page.optouts = signals.optouts(response.headers, meta, page.robots)
        page.noindex = signals.is_noindex(page.robots, response.fetched_at)
        page.unavailable_after = signals.unavailable_after(page.robots)

    def _refresh(self, response: Response, extraction: Extraction, base: str) -> Refresh | None:
        """Returns the page's refresh, if it leads to another URL."""
        refresh = read_refresh(response, extraction, base)
        target = refresh and self._policy.check(refresh.url)
        own = target and self._policy.check(response.url)  # an imported URL may be spelt otherwise
        return refresh if target and not (own and own.url == target.url) else None

    def _recognise(
        self, page: ParsedPage, response: Response, extraction: Extraction, refresh: Refresh | None
    ) -> None:
        """Marks a page that only stands in for content, unless we have just part of the page."""
        is_document = extraction.tree is None and page.content_type not in _TEXT_TYPES
        if is_document or response.truncated:
            return
        if not response.render_failed and is_not_found(extraction):
            page.outcome, page.reason = "not_found", "soft_404"
        elif refresh and is_stub(extraction, refresh):
            page.outcome, page.reason = "redirect", "refresh"
            link = refresh.url, None, "refresh"
            page.outlinks, _ = distinct_outlinks(
                [link], self._policy.check, response.url, 1, records.MAX_LINK_BYTES
            )
        elif is_login(extraction):
            page.looks_like = "login"
        elif is_maintenance(extraction, response.url):
            page.looks_like = "maintenance"
        elif not page.rendered and is_shell(extraction):
            page.looks_like = "shell"

    def _add_content(
        self, page: ParsedPage, response: Response, extraction: Extraction, base: str
    ) -> None:
        page.pattern = pattern_of(response.url, page.outlinks)
        page.passages = passages(extraction.text, response.url, page.outlinks, page.pattern)
        page.parsed_by = self._parsed_by
        blocks = json_ld.read_blocks(extraction.json_ld)
        page.json_ld = json_ld.as_text(blocks)
        if self._fields and extraction.markup is not None:
            self._fields.add(page, extraction.markup, blocks, base)
        if self._main_text:
            self._main_text.add(page, extraction, blocks, response.url, base)
        else:
            page.text_hash = text_hash(page.title, extraction.text)
        cut_to_limits(page)
        if self._function:
            extracted = page.main_text
            apply_function(self._function, page, response, extraction)
            cut_to_limits(page)
            if page.main_text != extracted:
                self._follow_main_text(page)

    def _follow_main_text(self, page: ParsedPage) -> None:
        """Derives language and hashes anew, from the main text that the user's function set."""
        text = page.main_text or ""
        if self._main_text:
            self._main_text.derive(page, text, text)
        else:
            page.text_hash = text_hash(page.title, text)

    def _canonical(self, links: Iterable[Link], base: str) -> str | None:
        href = next((href for href, _, kind in links if kind == "canonical"), None)
        target = self._policy.check(href, base) if href else None
        return target.url if target and target.rejected != "too_long" else None

    def _add_outlinks(
        self, page: ParsedPage, extraction: Extraction, refresh: Refresh | None, base: str, url: str
    ) -> None:
        links, nofollow = extraction.links, extraction.nofollow_links
        if refresh and not refresh.is_immediate:
            links = [*links, (refresh.url, None, None)]
        if "nofollow" in page.robots or "none" in page.robots:
            links, nofollow = [], links + nofollow
        if refresh and refresh.is_immediate:  # a redirect, which `nofollow` does not stop
            links = [(refresh.url, None, "refresh"), *links]
        resolve = self._policy.resolver(base)
        bounds = self._settings.max_links, records.MAX_LINK_BYTES
        page.outlinks, page.reason = distinct_outlinks(links, resolve, url, *bounds)
        if nofollow and not page.reason:
            page.outlinks = with_nofollow(page.outlinks, nofollow, resolve, url, *bounds)


def _add_header_links(response: Response, extraction: Extraction) -> None:
    for href, relations in _HEADER_LINK.findall(response.headers.get("link", "")):
        url = absolute(href, response.url)  # `<base>` does not apply to headers
        if url and "canonical" in relations.lower().split():
            extraction.links.append((url, None, "canonical"))
        if "license" in relations.lower().split():
            extraction.license = extraction.license or url


def _describe(extraction: Extraction, headers: Mapping[str, str], base: str) -> ParsedPage:
    meta = dict(reversed(extraction.meta))  # the first of a name wins
    declared = extraction.language or meta.get("content-language")
    language = _LANGUAGE.match(declared or headers.get("content-language") or "")
    return ParsedPage(
        title=one_line(extraction.title) or one_line(meta.get("og:title")),
        text=extraction.text,
        language=language[1].lower().replace("_", "-") if language else None,
        description=one_line(meta.get("description") or meta.get("og:description")),
        encoding=extraction.encoding,
        license=one_line(absolute(extraction.license, base) or meta.get("dcterms.license")),
    )


class BodyFormat(NamedTuple):
    """A reader, and the bodies that it is given."""

    media_types: Collection[str]
    read: Callable[[Response], Extraction]
    # The media type that a body's bytes prove, whatever `Content-Type` says.
    sniff: Callable[[bytes], str | None] | None = None


def read_plain(response: Response) -> Extraction:
    text, encoding = decode(response.body, response.content_type)
    return Extraction(text.strip(), encoding=encoding)


FORMATS = (
    BodyFormat([media.HTML], html.read_html),
    BodyFormat([media.XHTML], html.read_xhtml),
    BodyFormat([media.PLAIN], read_plain),
    BodyFormat([media.MARKDOWN], markdown.read_markdown),
    BodyFormat([media.PDF], pdf.read_pdf, pdf.sniff),
    BodyFormat(office.MEDIA_TYPES, office.read_office, office.sniff),
)

_BY_MEDIA_TYPE = {name: format for format in FORMATS for name in format.media_types}


def media_type_of(response: Response) -> str:
    """Returns the type that the body's bytes prove, or else the one that the header names."""
    for format in FORMATS:
        if format.sniff and (proven := format.sniff(response.body)):
            return proven
    named = media.media_type(response.content_type, response.body)
    lacks_signature = named in _BY_MEDIA_TYPE and _BY_MEDIA_TYPE[named].sniff
    # A download script often sends its error page under the file's type.
    return media.HTML if lacks_signature and media.is_html(response.body) else named


def read_body(response: Response, media_type: str) -> Extraction:
    """Reads a body, or raises `UnsupportedError` or `UnreadableError` with the row's reason."""
    if response.rendered_html is not None:
        read_sent = html.read_xhtml if media_type == media.XHTML else html.read_html
        return html.read_rendered(response.rendered_html, read_sent(response))
    if media_type not in _BY_MEDIA_TYPE:
        raise UnsupportedError(media_type)
    return _BY_MEDIA_TYPE[media_type].read(response)


def distinct_outlinks(
    links: Iterable[Link], resolve: Resolver, page_url: str, max_links: int, max_bytes: int
) -> tuple[list[Outlink], str | None]:
    """Returns the targets in document order, and the reason if a limit left some out."""
    found: dict[str, Outlink] = {}
    size = 0
    for href, anchor, kind in links:
        resolved = resolve(href)
        if resolved is None:
            continue
        target, host, domain, rejected = resolved
        if target == page_url:
            continue
        if earlier := found.get(target):
            kind = _stronger_kind(earlier[4], kind)
            if earlier[3]:
                found[target] = (target, host, domain, earlier[3], kind, rejected)
                continue
        elif len(found) == max_links:
            return list(found.values()), "too_many_links"
        else:
            size += len(target) + len(host) + len(domain)  # all ASCII
        if anchor:
            size += len(anchor.encode())
        if size > max_bytes:
            return list(found.values()), "links_too_large"
        found[target] = (target, host, domain, anchor, kind, rejected)
    return list(found.values()), None


def with_nofollow(
    outlinks: list[Outlink],
    links: Iterable[Link],
    resolve: Resolver,
    page_url: str,
    max_links: int,
    max_bytes: int,
) -> list[Outlink]:
    """Adds the targets that only these links name, in the room that the others have left."""
    followed = {outlink[0] for outlink in outlinks}
    size = sum(len((part or "").encode()) for outlink in outlinks for part in outlink[:4])
    others = (link for link in links if (it := resolve(link[0])) and it.url not in followed)
    room = max_links - len(outlinks), max_bytes - size
    found, _ = distinct_outlinks(others, resolve, page_url, *room)
    return outlinks + [(*outlink[:4], None, NOFOLLOW) for outlink in found]


def _stronger_kind(kind: str | None, other: str | None) -> str | None:
    """Returns the kind of a target that is linked twice."""
    if "refresh" in (kind, other):
        return "refresh"
    return other if kind == "canonical" else kind


def apply_function(
    function: ParseFunction, page: ParsedPage, response: Response, extraction: Extraction
) -> None:
    """Runs the user's `parse.function`, which may set the fields, main text and `noindex`.

    If the function fails, only the page's reason and traceback are set.
    """
    view = _plugin_page(page, response, extraction)
    try:
        returned = (function(view) or {}).items()
        fields = {str(name): _field_text(value) for name, value in returned if value is not None}
        size = sum(len(name.encode()) + len(value.encode()) for name, value in fields.items())
        noindex = bool(view.noindex)
    except (MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:  # `sys.exit` and a cancelled coroutine, too
        page.reason = f"function: {type(error).__name__:.100}"
        page.function_error = _traceback(error)
        return
    if size > records.MAX_FIELD_BYTES:
        page.reason = "function: too_large"
        page.function_error = f"The fields take {size:,} bytes, of {records.MAX_FIELD_BYTES:,}"
        return
    page.fields = list(fields.items())
    page.noindex |= noindex  # the site's own `noindex` cannot be lifted
    if view.main_text is not page.main_text:
        page.main_text = view.main_text and records.storable(view.main_text)


def _plugin_page(page: ParsedPage, response: Response, extraction: Extraction) -> Page:
    return Page(
        url=response.url,
        headers=response.headers,
        body=response.body,
        content_type=page.content_type or "",
        title=page.title,
        text=extraction.text,
        language=page.language,
        main_text=page.main_text,
        detected_language=page.detected_language,
        author=page.author,
        published_at=page.published_at,
        description=page.description,
        canonical=page.canonical,
        rendered=page.rendered,
        noindex=page.noindex,
        markup=None if extraction.markup is None else extraction.markup.decode(errors="replace"),
    )


def _field_text(value: object) -> str:
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _traceback(error: BaseException) -> str:
    """Lists files, lines and error types, but no messages or source, which may quote secrets."""
    chain = reversed(list(islice(_with_causes(error), MAX_CHAINED_ERRORS)))
    text = "\n\nThat led to:\n\n".join("\n".join(_traceback_lines(link)) for link in chain)
    return records.storable(text[-MAX_TRACEBACK:])


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def _traceback_lines(error: BaseException) -> Iterator[str]:
    yield "Traceback (most recent call last):"
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
    yield type(error).__name__
