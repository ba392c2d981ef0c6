"""Finds a page's author and date of publication, in the most reliable source that has them."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import chain, filterfalse, islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

from sparkcrawl.web.dates import date_in, published_date
from sparkcrawl.web.extract.json_ld import Block, listed, things_of
from sparkcrawl.web.extract.records import Extraction
from sparkcrawl.web.extract.signs import Sign, Signs, selector_for

_AUTHOR_NAMES = (
    "citation_author", "author", "article:author", "dc.creator", "dcterms.creator",
    "parsely-author", "sailthru.author", "byl",
)  # fmt: skip
_DATE_NAMES = (
    "article:published_time", "og:article:published_time", "og:published_time",
    "citation_publication_date", "citation_date", "dcterms.issued", "dc.date.issued",
    "parsely-pub-date", "sailthru.date", "datepublished", "pubdate", "publishdate", "publish_date",
    "publish-date", "dcterms.created", "dcterms.date", "dc.date", "date",
)  # fmt: skip


def byline(extraction: Extraction, blocks: Sequence[Block]) -> tuple[str | None, datetime | None]:
    """Returns the author and date from JSON-LD, or else from meta tags, or else from the markup."""
    declared = JsonLd(blocks)
    names = chain(declared.authors(), _meta_contents(extraction.meta, _AUTHOR_NAMES))
    dates = chain(declared.dates(), *_meta_contents(extraction.meta, _DATE_NAMES))
    if extraction.tree is not None:
        markup = Markup(extraction.tree, extraction.signs)
        names, dates = chain(names, markup.authors()), chain(dates, markup.dates())
    author = next(filter(None, map(authors, names)), None)
    return author, next(filter(None, map(published_date, dates)), None)


def _meta_contents(meta: Sequence[tuple[str, str]], names: Sequence[str]) -> Iterator[list[str]]:
    present = {name for name, _ in meta}
    for wanted in filter(present.__contains__, names):
        yield [content for name, content in meta if name == wanted]


_WORK = re.compile("Article|Posting|Report|Recipe|Question|HowTo|Thesis|Episode|Dataset")
_PAGE = re.compile("Page|CreativeWork")


class JsonLd:
    """Finds what a page's JSON-LD says of the page itself, and not of its reviews or pictures."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        things = things_of(blocks)
        self._names = {
            thing["@id"]: thing["name"]
            for thing in things
            if isinstance(thing.get("@id"), str) and "name" in thing
        }
        self._works = [
            thing
            for kind in (_WORK, _PAGE)
            for thing in things
            if kind.search(str(thing.get("@type")))
        ]

    def authors(self) -> Iterator[list[str]]:
        """Yields the names of each work's authors, starting with the likeliest to be the page."""
        for work in self._works:
            names = [self._name(author) for author in listed(work.get("author"))]
            yield [name for name in names if isinstance(name, str)]

    def dates(self) -> Iterator[str]:
        for field in ("datePublished", "dateCreated"):
            for work in self._works:
                yield from (date for date in listed(work.get(field)) if isinstance(date, str))

    def _name(self, author: object) -> object:
        if isinstance(author, dict):
            return author.get("name") or self._names.get(str(author.get("@id")))
        return self._names.get(str(author), author)


MAX_CANDIDATES = 12
_MAX_ANCESTORS = 30
_LINES_UNDER_TITLE = 8  # nodes, with the white space between elements
_MAX_BYLINE = 100

_BYLINES = {Sign.ITEMPROP: "[itemprop]", Sign.BYLINE: "[class*=yline]"}
_AUTHORS = _BYLINES | {Sign.AUTHOR: "[rel~=author], [class*=uthor]", Sign.USERNAME: "a.username"}
_DATES = _BYLINES | {
    Sign.TIME: "time",
    Sign.PUBLISHED: "[class*=ublished]",
    Sign.DATE: "[class*=-date], .date",
}
_AUTHOR = re.compile(
    r"(?<![a-z])(?<!no-)(?:[Aa]uthors?|[Bb]yline|username)(?![a-z])|(?<=[a-z])Author\b"
)
_DATE = re.compile(r"published|byline|(?:post|entry|article|publish|blog)-date|^date$", re.I)
_BY_NAME = re.compile(r"(?:Written by|Posted by|[Bb]y|Author):? [A-ZÀ-Þ][\w.'-]* [A-ZÀ-Þ]")
_POSTED = re.compile("Published|Posted")
_NOT_PUBLISHED = re.compile("modifi|updated|edited|expir|start|end[-D]|joined", re.IGNORECASE)
_ELSEWHERE = re.compile(
    r"(?<![a-z])(?:comments?|reviews?|related|recent|sidebar|testimonials?|quote|events?)(?![a-z])"
    r"|Comment|Review|Event"
)
_DATE_PROPERTIES = ("datePublished", "dateCreated")
_DATE_ATTRIBUTES = ("datetime", "content", "title")  # the last is microformats'
_OUTSIDE_TAGS = frozenset({"nav", "aside", "blockquote", "figure", "table"})
_NAME = "[itemprop=name], [rel~=author], .fn, [class*=name]"


class Markup:
    """Finds authors and dates in a page's visible markup: microdata, `<time>` and bylines."""

    def __init__(self, tree: LexborHTMLParser, signs: Signs) -> None:
        self._tree = tree
        self._signs = signs

    def _candidates(self, selectors: dict[Sign, str]) -> list[tuple[LexborNode, str, str]]:
        """Lists the elements that may give an author or date, with their `itemprop` and classes."""
        selector = selector_for(selectors, self._signs)
        found = ((node, node.attributes) for node in self._tree.css(selector)) if selector else ()
        return [(node, it.get("itemprop") or "", it.get("class") or "") for node, it in found]

    @cached_property
    def _lines_under_title(self) -> list[str]:
        """Returns the short lines after the `<h1>`, where a byline needs no class to be one."""
        lines = []
        node = self._tree.css_first("h1")
        for _ in range(_LINES_UNDER_TITLE):
            if (node := node and node.next) is None:
                break
            if node.tag in ("p", "div", "span", "address") and len(text := node.text()) < 500:
                lines.append(" ".join(text.split()))
        return [line for line in lines if len(line) <= _MAX_BYLINE]

    def authors(self) -> Iterator[list[str]]:
        found = (
            node
            for node, itemprop, classes in self._candidates(_AUTHORS)
            if "author" in (*itemprop.split(), *_attribute(node, "rel").split())
            or (_AUTHOR.search(classes) and node.tag not in ("body", "article"))
        )
        for node in filter(_is_about_the_page, islice(found, MAX_CANDIDATES)):
            yield [_name_in(node)]
        yield from ([line] for line in self._lines_under_title if _BY_NAME.match(line))

    def dates(self) -> Iterator[str]:
        candidates = self._candidates(_DATES)
        declared = [node for node, itemprop, _ in candidates if itemprop in _DATE_PROPERTIES]
        shown = [
            node
            for node, itemprop, classes in candidates
            if (node.tag == "time" or _DATE.search(classes))
            and ("published" in classes or not _NOT_PUBLISHED.search(f"{itemprop} {classes}"))
        ]
        for node in filter(_is_about_the_page, (declared + shown)[:MAX_CANDIDATES]):
            time = node.css_first("time[datetime], abbr[title], .value-title") or node
            text = time.text()
            if not _NOT_PUBLISHED.search(f"{text[:40]} {_attribute(time, 'title')[:40]}"):
                yield from (_attribute(time, name) for name in _DATE_ATTRIBUTES)
                yield text
        lines = self._lines_under_title
        yield from (line for line in lines if _BY_NAME.match(line) or _POSTED.match(line))


def _name_in(byline: LexborNode) -> str:
    """Returns a byline's first part that is no label, or else its words outside any control."""
    parts = [*byline.css(_NAME), *byline.css("a")][:MAX_CANDIDATES]
    texts = [_attribute(part, "content") or part.text() for part in parts]
    if name := next(filterfalse(_is_label, texts), None):
        return name
    text = _attribute(byline, "content") or byline.text()
    for control in (*texts, *(button.text() for button in byline.css("button")[:MAX_CANDIDATES])):
        text = text.replace(control, " ") if control.strip() else text
    return text


def _is_about_the_page(node: LexborNode) -> bool:
    """Returns whether a node is outside comments, reviews, sidebars and other pages' teasers."""
    ancestor: LexborNode | None = node
    for level in range(_MAX_ANCESTORS):
        if ancestor is None or ancestor.tag in ("html", "body", "main"):
            break
        names = " ".join(_attribute(ancestor, name) for name in ("class", "id", "itemtype"))
        is_aside = ancestor.tag in _OUTSIDE_TAGS or _ELSEWHERE.search(names)
        is_item = ancestor.tag in ("article", "li") or level <= 3
        if is_aside or (is_item and _has_linked_title(ancestor)):
            return ancestor.css_first("h1") is not None
        ancestor = ancestor.parent
    return True


def _has_linked_title(node: LexborNode) -> bool:
    title = node.css_first("h1, h2, h3")
    link = title and (title.css_first("a") or title.parent)
    return link is not None and _attribute(link, "href")[:1] not in ("", "#")


def _attribute(node: LexborNode, name: str) -> str:
    return node.attributes.get(name) or ""


MAX_NAME = 100
MAX_AUTHORS = 20

_LEAD_IN = re.compile(
    r"(?:(?:written|posted|published|story) )?(?:by|von|par|por|door)\b:? |aut(?:ho|o|eu)r: ?",
    re.IGNORECASE,
)
_AFTER_NAME = re.compile(
    r" [|•·–—/-] | <|,? (?:on|am):? "
    r"|,? (?:[Ll]ast |[Ff]irst )?(?:[Uu]pdated|[Pp]ublished|[Pp]osted|[Mm]odified|[Ee]dited):? "
    r"|,? (?:\d\d?\.? \w+|\w+\.? \d\d?,?) \d{4}|,? \d{4}-\d\d"
)
_NO_NAME = re.compile(
    r"https?:|www\.|/|[\W\d]*$|(?:by|authors?|unknown|null|none|about the author)\W*$|.*\{\{", re.I
)

# A text of only these words is a button, a label or a note of time.
_LABEL_WORDS = frozenset(
    """
    a about ago all an and article articles at author authors bio biography by comment comments
    contact contributor contributors date day days details e edit edited email facebook first follow
    followers following from full get home hour hours in info information instagram last latest
    linkedin log login mail me meet message min mins minute minutes modified month months more my
    name next of on original other our page post posted posts previous profile publications
    published read reading reply reviewed revised rss s see send share show sign stories story
    subscribe the this time to today touch twitter unfollow update updated us view visit website
    week weeks writer written year years yesterday aktualisiert autor autorin folgen mehr teilen
    zuletzt auteur dernière jour mise partager suivre à actualización compartir seguir última
    """.split()  # noqa: SIM905
)
_BESIDE_NAME = re.compile(r"^(?:Follow|About|More from) | (?:Follow|Subscribe)$")


def authors(texts: Iterable[str]) -> str | None:
    """Returns the distinct names in these texts, with commas between them."""
    names = dict.fromkeys(filter(None, map(_author_name, texts)))
    return ", ".join(list(names)[:MAX_AUTHORS]) or None


def _author_name(text: str) -> str | None:
    # JSON can spell half a surrogate pair, which no table can store.
    text = " ".join(html.unescape(text[:1000]).encode(errors="ignore").decode().split())
    if lead_in := _LEAD_IN.search(text):
        # Further in, "von" and the like are part of a name.
        is_lead_in = lead_in.start() == 0 or lead_in[0].lower().strip(": ").split()[-1] == "by"
        if is_lead_in and not text[: lead_in.start()][-1:].isalpha():
            text = text[lead_in.end() :]
    name = _AFTER_NAME.split(text, maxsplit=1)[0].strip(" ,|")
    if len(name) > MAX_NAME or _NO_NAME.match(name) or date_in(name) or _is_label(name):
        return None
    return _BESIDE_NAME.sub("", name)


def _is_label(text: str) -> bool:
    return _LABEL_WORDS.issuperset(re.findall(r"[^\W\d_]+", text.lower()))
