"""Guesses what an element is from its tag, role, class and id."""

import re
from functools import lru_cache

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
NOTE = 1 << 16  # a footnote or a warning, which may well be an `<aside>`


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
        PANEL: "tabpanel region",
        MAIN: "main",
        NOTE: "note doc-footnote doc-endnotes doc-tip",
    }
)
_OF_PROPERTY = {"articleBody": CONTENT, "author": DETAIL}
_OF_WORD = _table(
    {
        CHROME: """navbar megamenu mainmenu submenu subnav footer breadcrumb breadcrumbs topbar
            cookie cookies consent gdpr onetrust modal popup popover dialog lightbox drawer
            offcanvas flyout minicart""",
        EXTRA: """nav navigation menu dropdown sidebar toolbar pagination pager share sharing social
            related recommended recommendations upsell upsells newsletter subscribe signup login
            advert advertisement ads promo sponsored byline bio toc filter filters facets
            announcement wishlist""",
        DETAIL: """author meta tags categories cta actions button buttons btn badge rating
            ratings stars votes reactions logo tooltip ad skip avatar""",
        COMMENTS: "comment comments disqus respond",
        REVIEWS: "reviews",
        SIGNATURE: "signature",
        NOTE: "footnote footnotes admonition",
        HEADER: "masthead",
        PANEL: "accordion tab tabs tabbed panel pane collapse collapsible faq answer toggle",
    }
)
_HIDING_CLASSES = frozenset(
    {
        "sr-only",
        "visually-hidden",
        "visuallyhidden",
        "screen-reader-text",
        "hidden",
        "hide",
        "d-none",
    }
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Classes that give a state or a subject, as "has-sidebar" and "tag-cookies" do, or a style rule.
_NO_NAME = re.compile(
    r"(?:has|with|no|is|tag|category|product_cat|product_tag|highlight|language)[-_]|.*[:\[]"
)
_CONTENT_ENDS = ("body", "content", "text")
_CONTENT = re.compile(
    rf"(?:article|post|entry|story|blog|message)[-_]{{0,2}}(?:{'|'.join(_CONTENT_ENDS)})$", re.I
)
_SITE_HEADER = re.compile(r"(?:(?:site|global|main|top)[-_]*)?header", re.IGNORECASE)
_HIDING_STYLE = re.compile(r"display:\s*none|visibility:\s*hidden")
_MAX_NAME = 500
# The id of a heading or a section names its subject, which may be cookies or menus.
_MEANT_BY_ID = {
    **dict.fromkeys(("div", "aside", "article", "form", "ul", "ol", "table", "td"), ~0),
    "section": COMMENTS | REVIEWS,
}


def of_block(tag: str, attributes: dict[str, str | None]) -> int:
    hints = _OF_TAG.get(tag, 0)
    if not attributes:
        return hints
    if classes := attributes.get("class"):
        hints |= _of_classes(classes[:_MAX_NAME])
        if len(attributes) == 1:
            return hints
    if (name := attributes.get("id")) and (meant := _MEANT_BY_ID.get(tag)):
        hints |= _of_name(name[:_MAX_NAME]) & meant
    if role := attributes.get("role"):
        hints |= _OF_ROLE.get(role, 0)
    if itemprop := attributes.get("itemprop"):
        hints |= _OF_PROPERTY.get(itemprop, 0)
    return hints | HIDDEN if _is_switched_off(attributes) else hints


def is_frame(tag: str, attributes: dict[str, str | None]) -> bool:
    """Returns whether the element's tag or role says outright that it is the site's frame."""
    return CHROME in (_OF_TAG.get(tag), _OF_ROLE.get(attributes.get("role") or ""))


def is_hidden(attributes: dict[str, str | None]) -> bool:
    if classes := attributes.get("class"):
        if ":" not in classes and not _HIDING_CLASSES.isdisjoint(classes.split()):
            return True
        if len(attributes) == 1:
            return False
    return _is_switched_off(attributes)


def _is_switched_off(attributes: dict[str, str | None]) -> bool:
    if "hidden" in attributes or attributes.get("aria-hidden") == "true":
        return True
    style = attributes.get("style")
    return bool(style and _HIDING_STYLE.search(style.lower()))


@lru_cache(maxsize=8192)
def _of_classes(classes: str) -> int:
    hints = 0
    for name in classes.split():
        hints |= _of_name(name)
    if ":" in classes:  # as in "hidden md:block", which shows on wide screens
        hints &= ~HIDDEN
    return hints


@lru_cache(maxsize=8192)
def _of_name(name: str) -> int:
    if name in _HIDING_CLASSES:
        return HIDDEN
    lower = name.lower()
    if lower.endswith("header") and _SITE_HEADER.fullmatch(name):
        return HEADER
    hints = CONTENT if lower.endswith(_CONTENT_ENDS) and _CONTENT.search(name) else 0
    for word in _WORD.findall(name):
        hints |= _OF_WORD.get(word.lower(), 0)
    return 0 if not hints or _NO_NAME.match(name) else hints
