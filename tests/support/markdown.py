"""A page's main text, and Markdown as an independent reader takes it."""

from urllib.parse import unquote

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from sparkcrawl.config import Parse
from sparkcrawl.web.extract.chunks import chunks_of
from tests.support.pages import parse

_READER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_READER.validateLink = lambda url: True  # so that a test sees whatever link was written


def rendered(markdown):
    """The body of the HTML that the Markdown stands for."""
    return LexborHTMLParser(_READER.render(markdown)).body


def squeezed(text):
    return "".join(text.split())


def main_text(source, style="markdown", **options):
    page = parse(source, settings=Parse(main_text=style), **options)
    assert page.outcome == "parsed", page.reason
    return page.main_text


def permalinks(source):
    """The fragment that each heading of a manual's page links to."""
    links = LexborHTMLParser(source).css(":is(h1, h2, h3, h4, h5, h6) > a.headerlink")
    return [unquote(link.attributes["href"][1:]) for link in links]


def anchored_sections(source, among):
    """The anchors of a page's sections, in order, as far as they are `among` these."""
    page = parse(source)
    anchors = (it.anchor for it in chunks_of("", page.main_text or "", page.text_structure, 10**7))
    return [anchor for anchor in anchors if anchor in among]
