"""Every page of Debian's Django and Python manuals, as Markdown, against the body in its source."""

from itertools import count, product

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.support import installs, markdown
from tests.support.pages import parse

pytestmark = pytest.mark.slow

LEVELLED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻₀₁₂₃₄₅₆₇₈₉\u2212", "0123456789+-0123456789-")


def squeezed(text):
    """The source's text has no raised or lowered characters."""
    return markdown.squeezed(text).translate(LEVELLED)


def body_of(source, selector):
    body = LexborHTMLParser(source).css_first(selector)
    for tabs in body.css(".console-block"):
        for label, panel in zip(tabs.css("label"), tabs.css("section"), strict=True):
            panel.insert_before(label.attributes["title"])
    for node in body.css("a.headerlink, nav, form, label, script, noscript"):
        node.decompose(recursive=False)
    for node in body.css("sub"):
        if node.text().isalpha():
            node.insert_before("_")
    for node in body.css('p:has(> b:lexbor-contains("Last updated on"))'):
        node.decompose(recursive=False)
    for table in body.css("table:has([rowspan], [colspan])"):
        repeat_spanning_cells(table)
    return body


def repeat_spanning_cells(table):
    """Copies a cell to each place that it spans. A row's first cell is only copied downwards."""
    covered = {}
    for y, row in enumerate(table.css("tr")):
        for cell in row.css("td, th"):
            x = next(x for x in count() if (y, x) not in covered)
            height, width = (int(cell.attributes.get(name, 1)) for name in ("rowspan", "colspan"))
            for down, across in product(range(height), range(width)):
                covered[y + down, x + across] = cell.html if x or not across else ""
        row.inner_html = "".join(html for at, html in sorted(covered.items()) if at[0] == y)


def code_blocks(body):
    return [pre.text().removesuffix("\n") for pre in body.css("pre") if pre.text().strip()]


def table_rows(body, selector):
    rows = (
        [text for cell in row.iter() if (text := squeezed(cell.text()))]
        for row in body.css(f"{selector} tr")
    )
    return [row for row in rows if row]


def headings(body):
    return [(node.tag, squeezed(node.text())) for node in body.css("h1, h2, h3, h4, h5, h6")]


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)


def losses(source, selector):
    """The kinds of thing that the main text has lost, or has beyond the body."""
    body, found = body_of(source, selector), markdown.rendered(parse(source).main_text)
    checks = {
        "code": code_blocks(found) == code_blocks(body),
        "rows": is_subsequence(table_rows(body, "table.docutils"), table_rows(found, "table")),
        "headings": headings(found) == headings(body),
        "text": squeezed(found.text()) == squeezed(body.text()),
    }
    return [kind for kind, holds in checks.items() if not holds]


@pytest.mark.parametrize(
    ("folder", "selector"), [("python3.11", "[role=main]"), ("python-django-doc", "#yui-main")]
)
def test_main_text_is_the_whole_body_and_nothing_else(folder, selector):
    root = installs.debian_files("debian-sphinx-docs", "python3.11-doc", "python-django-doc")
    pages = sorted((root / "usr/share/doc" / folder / "html").rglob("*.html"))
    assert len(pages) > 500
    found = {str(page.relative_to(root)): losses(page.read_text(), selector) for page in pages}
    assert {page: kinds for page, kinds in found.items() if kinds} == {}


@pytest.mark.parametrize("folder", ["python3.11", "python-django-doc"])
def test_each_chunk_has_the_anchor_that_its_heading_links_to(folder):
    root = installs.debian_files("debian-sphinx-docs", "python3.11-doc", "python-django-doc")
    compared = 0
    for page in sorted((root / "usr/share/doc" / folder / "html").rglob("*.html"))[::5]:
        linked = markdown.permalinks(source := page.read_text())
        assert (page.name, markdown.anchored_sections(source, linked)) == (page.name, linked)
        compared += len(linked)
    assert compared > 500
