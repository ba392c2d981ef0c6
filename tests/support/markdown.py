"""A page's main text, and Markdown as an independent reader takes it."""

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from sparkcrawl.config import Parse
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
