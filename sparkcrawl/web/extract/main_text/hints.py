"""Guesses what an element is from its tag, role, class and id."""

import re
from collections.abc import Mapping
from functools import lru_cache, reduce
from operator import or_

Attributes = Mapping[str, str | None]

# Bits of `Box.hints`. They are plain numbers, since an `IntFlag` is far slower.
CHROME = 1 << 0  # the site's frame: menus, footers, dialogs
EXTRA = 1 << 1  # what surrounds the content: sharing, related pages, sidebars
DETAIL = 1 << 2  # small print within the content: tags, votes, buttons
COMMENTS = 1 << 3
REVIEWS = 1 << 4
HEADER = 1 << 5  # of the site, or of an article or section
HIDDEN = 1 << 6
PANEL = 1 << 7  # a tab or a folded answer, which is hidden only until it is clicked
MAIN = 1 << 8
CONTENT = 1 << 9  # the body of an article or a post
TITLE = 1 << 10
PERMALINK = 1 << 11  # a heading that links to itself, as a manual's do
CODE_BLOCK = 1 << 12
TABLE = 1 << 13
ASIDE = 1 << 14
SIGNATURE = 1 << 15  # under a forum's post
NOTE = 1 << 16  # a warning or tip that is set off from the text, and may well be an `<aside>`
FOOTNOTE = 1 << 17
CONSENT = 1 << 18  # a notice about cookies
OFFER = 1 << 19  # a price, or whether a product is in stock
AUTHOR = 1 << 20
POST = 1 << 21  # of a thread
ANSWER = 1 << 22


def _table(words_of_hint: dict[int, str]) -> dict[str, int]:
    return {word: hint for hint, words in words_of_hint.items() for word in words.split()}


_OF_TAG = _table(
    {
        CHROME: "nav footer dialog",
        ASIDE: "aside",
        EXTRA: "form",
        HEADER: "header",
        HIDDEN: "noscript",
        MAIN: "main",
        TITLE: "h1",
        TABLE: "table",
    }
)
_OF_ROLE = _table(
    {
        CHROME: "navigation contentinfo search dialog alertdialog menu menubar toolbar tooltip",
        ASIDE: "complementary",
        HEADER: "banner",
        PANEL: "tab tabpanel region",
        MAIN: "main",
        NOTE: "note doc-tip doc-notice",
        FOOTNOTE: "doc-footnote doc-endnote doc-endnotes",
    }
)
_OF_PROPERTY = _table(
    {
        CONTENT: "articleBody",
        DETAIL | AUTHOR: "author",
        POST: "comment suggestedAnswer acceptedAnswer",
        OFFER: "offers price availability",
    }
)
_OF_WORD = _table(
    {
        CHROME: """navbar megamenu mainmenu submenu subnav footer breadcrumb breadcrumbs topbar
            cookie cookies consent gdpr onetrust modal popup popover dialog lightbox drawer
            offcanvas flyout minicart""",
        EXTRA: """nav navigation menu dropdown sidebar toolbar pagination pager share sharing social
            related recommended recommendations upsell upsells newsletter subscribe signup login
            advert advertisement ads promo sponsored byline bio toc filter filters facets
            announcement wishlist paywall slogan""",
        DETAIL | AUTHOR: "author",
        AUTHOR: "username creator",
        POST: "reply",
        DETAIL: """meta tags categories cta actions button buttons btn badge rating
            ratings stars votes reactions logo tooltip ad skip avatar""",
        COMMENTS: "comment comments disqus respond",
        REVIEWS: "reviews",
        SIGNATURE: "signature",
        FOOTNOTE: "footnote footnotes endnotes correction corrections",
        OFFER: "price prices stock availability",
        HEADER: "masthead",
        PANEL: "accordion tab tabs tabbed panel pane collapse collapsible faq answer toggle",
    }
)
_SCREEN_READER_CLASSES = frozenset(
    {"sr-only", "visually-hidden", "visuallyhidden", "screen-reader-text"}
)
_HIDING_CLASSES = _SCREEN_READER_CLASSES | {"hidden", "hide", "d-none"}
# As in "hidden md:block" and "d-none d-md-block", which show on wide screens.
_SHOWS_IF_WIDE = re.compile(r":|d-(?:sm|md|lg|xl)-(?!none)").search
_TAG_OF_ROLE = {
    "table": "table", "grid": "table", "rowgroup": "tbody", "row": "tr", "cell": "td",
    "gridcell": "td", "columnheader": "th", "rowheader": "th", "blockquote": "blockquote",
}  # fmt: skip
_QUOTE_CLASS = re.compile(r"(?<!\S)(?:bbcode[-_]?)?quote(?:box|content|main)?(?!\S)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Classes that give a state or a subject, as "has-sidebar" and "tag-cookies" do, or a style rule.
_NO_NAME = re.compile(
    r"(?:has|with|no|is|tag|category|product_cat|product_tag|highlight|language)[-_]|.*[:\[]"
)
_CONTENT_ENDS = ("body", "content", "text")
_CONTENT_STARTS = ("article", "post", "entry", "story", "blog", "message")
_CONTENT = re.compile(
    rf"(?:{'|'.join(_CONTENT_STARTS)})[-_]{{0,2}}(?:{'|'.join(_CONTENT_ENDS)})$", re.I
)
_SITE_HEADER = re.compile(r"(?:(?:site|global|main|top)[-_]*)?header", re.IGNORECASE)
_HIDING_STYLE = re.compile(r"display:\s*none|visibility:\s*hidden")
_SLOGANS = frozenset({"site-description", "site-tagline", "site-subtitle", "tagline"})
_MAX_NAME = 500
_CONSENT = re.compile(
    r"(?:cookies?|gdpr|privacy)[a-z_-]{0,8}?(?:notice|banner|bar|consent|law|popup|modal|dialog|message)"
    r"|consent|onetrust"
)
_SECTION_CLASS = re.compile(r"(?<!\S)(?:(?:ref|sub)?sect(?:ion|\d)|chapter|level\d)(?!\S)")

_KINDS = """note tip hint info important warning caution danger attention error success todo
    seealso example question bug failure abstract"""
_KIND = "|".join(_KINDS.split())
_NOTE_NAME = """admonition(?:block)? | alert | callout | notice | custom-block | aside | notecard
    | hint | note | notification | prompt | macro | box"""
_STATED_KINDS = frozenset({"note", "tip", "info", "important", "warning", "caution", "danger"})
# As in "note", "alert alert-warning" or "starlight-aside--tip", but not "text-warning".
_NOTE_CLASS = re.compile(
    rf"""(?<!\S) (?: (?:[a-z]+-){{0,2}} (?:{_NOTE_NAME}) s?
                    (?:[-_]+(?:type-)?|\ (?:\S+\ ){{0,3}}?(?:is-)?) (?P<kind>{_KIND})
                  | (?P<before>{_KIND}) \ (?:{_NOTE_NAME})
                  | (?P<alone>note|tip|important|warning|caution|danger)
                 ) (?!\S)""",
    re.VERBOSE | re.IGNORECASE,
)
_NAMES_A_KIND = re.compile(_KIND).search  # much quicker, and seldom true
# A class that gives a hint has a word that begins with one of these. Most only style their element.
TELLING_WORDS = frozenset({
    *_OF_WORD, *_KINDS.split(), *_CONTENT_STARTS, "admonition", "header", "site", "hid", "d-none",
    "sr-only", "screen", "visually", "tagline", "sect", "refsect", "subsect", "chapter", "level",
    "quote", "bbcode", "privacy",
})  # fmt: skip
_NOTE_TAGS = frozenset({"div", "aside", "section", "details", "blockquote", "p"})
# The id of a heading or a section names its subject, which may be cookies or menus.
_MEANT_BY_ID = {
    **dict.fromkeys(("div", "aside", "article", "form", "ul", "ol", "table", "td"), ~0),
    "section": COMMENTS | REVIEWS,
}


def of_block(tag: str, attributes: Attributes) -> int:
    hints = _OF_TAG.get(tag, 0)
    if not attributes:
        return hints
    if classes := attributes.get("class"):
        hints |= _of_classes(classes[:_MAX_NAME]) & (~0 if tag in _NOTE_TAGS else ~NOTE)
        if len(attributes) == 1:
            return hints
    if (name := attributes.get("id")) and (meant := _MEANT_BY_ID.get(tag)):
        is_section = classes and _SECTION_CLASS.search(classes[:_MAX_NAME])
        hints |= _of_name(name[:_MAX_NAME]) & (_MEANT_BY_ID["section"] if is_section else meant)
    if tag in _NOTE_TAGS and _stated_kind(attributes):
        hints |= NOTE
    if role := attributes.get("role"):
        hints |= _OF_ROLE.get(role, 0)
    if itemprop := attributes.get("itemprop"):
        hints |= _OF_PROPERTY.get(itemprop, 0)
    return hints | HIDDEN if _is_switched_off(attributes) else hints


def tag_meant(attributes: Attributes) -> str:
    """Returns the tag that a `div` or a custom element stands for."""
    if role := attributes.get("role"):
        return _TAG_OF_ROLE.get(role, "div")
    classes = attributes.get("class") or ""
    return "blockquote" if "quote" in classes and _QUOTE_CLASS.search(classes) else "div"


def is_frame(tag: str, attributes: Attributes) -> bool:
    """Returns whether the element's tag or role says outright that it is the site's frame."""
    is_named = CHROME in (_OF_TAG.get(tag), _OF_ROLE.get(attributes.get("role") or ""))
    return is_named and not of_block(tag, attributes) & FOOTNOTE


def kind_of_note(attributes: Attributes) -> str | None:
    """Returns a word such as `warning`, for a box with the hint `NOTE`."""
    if (kind := _stated_kind(attributes) or "").isalpha():
        return kind.lower()
    found = _NOTE_CLASS.search((attributes.get("class") or "")[:_MAX_NAME])
    return found[found.lastgroup or 0].lower() if found else None


def _stated_kind(attributes: Attributes) -> str | None:
    kind = attributes.get("data-type") or attributes.get("type") or attributes.get("variant")
    if kind in _STATED_KINDS:
        return kind
    return attributes.get("data-callout-type") or attributes.get("data-callout")


def is_for_screen_readers(attributes: Attributes) -> bool:
    classes = (attributes.get("class") or "").split()
    return not _SCREEN_READER_CLASSES.isdisjoint(classes) and not _is_switched_off(attributes)


def is_hidden(attributes: Attributes) -> bool:
    if classes := attributes.get("class"):
        if not _HIDING_CLASSES.isdisjoint(classes.split()) and not _SHOWS_IF_WIDE(classes):
            return True
        if len(attributes) == 1:
            return False
    return _is_switched_off(attributes)


def _is_switched_off(attributes: Attributes) -> bool:
    is_hidden = attributes.get("hidden", "until-found") != "until-found"
    if is_hidden or attributes.get("aria-hidden") == "true":
        return True
    style = attributes.get("style")
    return bool(style and _HIDING_STYLE.search(style.lower()))


@lru_cache(maxsize=8192)
def _of_classes(classes: str) -> int:
    names = classes.split()
    hints = reduce(or_, map(_of_name, names), 0)
    if hints & HIDDEN and _SHOWS_IF_WIDE(classes):
        hints &= ~HIDDEN
    if "admonition" in names:  # its other names may come from its title
        return hints & HIDDEN | NOTE
    is_note = (
        not hints & (CHROME | EXTRA)
        and _NAMES_A_KIND(classes.lower())
        and _NOTE_CLASS.search(classes)
    )
    return hints | NOTE if is_note else hints


@lru_cache(maxsize=8192)
def _of_name(name: str) -> int:
    if name in _HIDING_CLASSES:
        return HIDDEN
    lower = name.lower()
    if lower in _SLOGANS:
        return DETAIL
    if lower.endswith("header") and _SITE_HEADER.fullmatch(name):
        return HEADER
    hints = CONTENT if lower.endswith(_CONTENT_ENDS) and _CONTENT.search(name) else 0
    if lower.endswith(("post", "message", "answer")):
        hints |= POST | (ANSWER if lower == "answer" else 0)
    for word in _WORD.findall(name):
        hints |= _OF_WORD.get(word.lower(), 0)
    if (hints & CHROME or "cookie" in lower) and _CONSENT.search(lower):
        hints |= CHROME | CONSENT
    return 0 if not hints or _NO_NAME.match(name) else hints
