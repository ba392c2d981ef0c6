"""Tells what kind of page it is, from what the parser has found anyway.

What the page declares counts first, then its URL, and last the shape of its main text.
"""

import re

from sparkcrawl.web.extract.json_ld import Block, things_of, types_of
from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import Box
from sparkcrawl.web.extract.records import Extraction, ParsedPage

_ARTICLE_TYPES = frozenset({
    "Article", "BlogPosting", "NewsArticle", "ReportageNewsArticle", "OpinionNewsArticle", "Recipe",
    "ScholarlyArticle", "Report", "Review", "HowTo",
})  # fmt: skip
_PRODUCT_TYPES = frozenset({"Product", "ProductGroup"})
_LISTING_TYPES = frozenset({"CollectionPage", "SearchResultsPage"})
_DOCUMENTATION_TYPES = frozenset({"TechArticle", "APIReference"})
DISCUSSION_TYPES = frozenset({"DiscussionForumPosting", "QAPage"})
_DOCUMENTATION_TOOLS = re.compile(
    "docusaurus|docutils|sphinx|mkdocs|gitbook|doxygen|(?:rust|java|type|ascii)doc|mdbook"
)

# Each folder's name, or a host's first label, with the type that it suggests.
_OF_FOLDER = {
    name: kind
    for kind, names in {
        "documentation": "doc docs documentation manual reference api developer learn man",
        "listing": "category categories collection collections tag tags topics search browse cat c",
        "product": "product products p dp pdp item itm store shop",
        "article": "blog blogs news article articles post posts story stories",
        "other": "service services solutions about contact pricing",
    }.items()
    for name in names.split()
}
_MAX_URL = 500
_FOLDER = re.compile(r"(?<=//)[a-z]++(?=\.)|(?<=/)[a-z]++(?=/[^/?])")
_INDEX = re.compile(r"/(?:blog|news|articles|posts|shop|products|jobs|events|page/\d+)/?(?:\?|$)")
_HOME = re.compile(r"[^/]*//[^/]*/?(?:index\.\w+)?(?:\?(?!p=).*)?")
_PRICE = re.compile(r"[$€£] ?\d|\d ?€")
_MANY_PRICES = 15
_SAMPLE = 6_000  # characters in which prices are counted
_LINKED = 0.3  # the share of a listing's text that is in links
_SOME_PROSE = 1_000  # characters that make an article of a page with a hint of one
_MUCH_PROSE = 4_000  # the same, with no hint


def page_type(
    page: ParsedPage,
    extraction: Extraction,
    blocks: list[Block],
    root: Box,
    url: str,
    is_discussion: bool,
) -> str:
    """Returns `article`, `documentation`, `forum`, `product`, `listing` or `other`."""
    types = {name for thing in things_of(blocks) for name in types_of(thing)} if blocks else set()
    meta = dict(extraction.meta)
    declared, url = meta.get("og:type", "").lower(), url[:_MAX_URL].lower()
    folders = {_OF_FOLDER.get(name) for name in _FOLDER.findall(url)}
    is_linked = root.linked > _LINKED * root.size
    is_article = not types.isdisjoint(_ARTICLE_TYPES)

    if types & DISCUSSION_TYPES or (is_discussion and not is_linked and not is_article):
        return "forum"
    if types & _LISTING_TYPES or declared in ("product.group", "product:group"):
        return "listing"
    if types & _DOCUMENTATION_TYPES or _DOCUMENTATION_TOOLS.search(
        meta.get("generator", "").lower()
    ):
        return "documentation"
    if is_article and root.linked < 2 * _LINKED * root.size:
        return "article"
    is_product = bool(types & _PRODUCT_TYPES) or "product" in declared
    if is_product and not (is_linked and _has_many_prices(root)):
        return "product"
    if "documentation" in folders and "article" not in folders:
        return "documentation"
    if is_linked or "listing" in folders or _INDEX.search(url):
        return "listing"
    if _HOME.fullmatch(url) and not root.all_hints & hints.PERMALINK:
        return "other"
    is_dated = page.published_at is not None and (page.author is not None or declared == "article")
    if root.all_hints & (hints.PERMALINK | hints.CODE_BLOCK) and not is_dated:
        return "article" if "article" in folders else "documentation"
    if root.all_hints & hints.OFFER and "article" not in folders:
        if _has_many_prices(root):
            return "listing"
        if "product" in folders or b"schema.org/Product" in (extraction.markup or b""):
            return "product"
    if "other" in folders:
        return "other"
    if "article" in folders or is_dated or root.prose >= max(_MUCH_PROSE, 0.7 * root.size):
        return "article"
    is_hinted = (
        page.published_at or declared == "article" or b"<article" in (extraction.markup or b"")
    )
    return "article" if root.prose >= _SOME_PROSE and is_hinted else "other"


def _has_many_prices(root: Box) -> bool:
    text = " ".join([line.text for line in root.lines()])
    return len(_PRICE.findall(text, 0, _SAMPLE)) >= _MANY_PRICES
