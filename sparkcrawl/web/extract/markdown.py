"""Reads a page that is served as Markdown. It is its own main text."""

import re
from functools import cache
from typing import TYPE_CHECKING

from sparkcrawl.web.extract import html
from sparkcrawl.web.extract.media import decode
from sparkcrawl.web.extract.records import Extraction, Response

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# YAML's or TOML's. A page may also begin with a rule, so the first line must set something.
_FRONT_MATTER = re.compile(r"(?s)(---|\+\+\+)[ \t]*\n([\w-]+ ?[:=].*?)\n\1[ \t]*(?:\n|\Z)")
# Only values on one line are read, and no lists or tables.
_ENTRY = re.compile(r"(?m)^(title|description|author|date|lang) ?[:=] +([^\s|>\[{].*)")


def read_markdown(response: Response) -> Extraction:
    source, encoding = decode(response.body, response.content_type)
    source, stated = _without_front_matter(source.replace("\r\n", "\n"))
    page = html.read_markup(_renderer().render(source).encode(), "utf-8")
    heading = page.tree and page.tree.css_first("h1")
    page.title = stated.pop("title", None) or (heading.text() if heading else None)
    page.language = stated.pop("lang", None)
    page.meta += stated.items()
    page.encoding, page.markdown = encoding, source.strip("\n")
    page.tree = page.markup = None  # it has no menus to find, and is no HTML to a user's function
    return page


def _without_front_matter(source: str) -> tuple[str, dict[str, str]]:
    """Returns the Markdown, and what its front matter says of it."""
    if not (found := _FRONT_MATTER.match(source)):
        return source, {}
    stated = {name: _unquoted(value.strip()) for name, value in _ENTRY.findall(found[2])}
    return source[found.end() :], stated


def _unquoted(value: str) -> str:
    quote = value[0]
    if quote not in "\"'" or not value.endswith(quote):
        return value
    return value[1:-1].replace("''" if quote == "'" else '\\"', quote)


@cache
def _renderer() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # which most tasks never need

    return MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
