import html
import random

import pytest
from ada_url import join_url

from sparkcrawl.config import Parse
from sparkcrawl.web.extract.main_text import fields
from sparkcrawl.web.extract.main_text.inline import MAX_LINK_BYTES
from tests.support.markdown import main_text as markdown
from tests.support.markdown import rendered, squeezed
from tests.support.pages import URL, parse

PLAIN = Parse(main_text="plain")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<h1>A</h1><h3 id=b>B <a href=#b>¶</a></h3><p>c\n  d</p>", "# A\n\n### B\n\nc d"),
        ("<h2 id=b><a href=#b>B</a></h2><h2>C #</h2>", "## B\n\n## C \\#"),
        ("<h2>A<a href=#a aria-hidden=true>Permalink</a></h2>", "## A"),
        ("<h2>A <a href=#a><!--c--><i></i> <b class=sr-only>Link to A</b></a></h2>", "## A"),
        ("<h2><a href=/b#c>B <b class=sr-only>c</b></a></h2>", "## [B c](http://a.test/b#c)"),
        ("<p>10<sup>3</sup>, 2<sup>-16</sup>, 1<sup>st</sup>", "10³, 2⁻¹⁶, 1st"),
        ("<ol><li>a</ol><ol><li>b</ol><ol><li>c</ol>", "1. a\n\n1) b\n\n1. c"),
        ("<pre><span></span><code class=language-py>a</code></pre>", "```py\na\n```"),
        ("<h2><button>Why</button></h2><button>Buy</button>", "## Why"),
        ("<p>a<br>b<br><br>c</p>", "a  \nb\n\nc"),
        ("<p><b>a </b>and <i>b</i>, in<b>side</b></p>", "**a** and *b*, inside"),
        ("<ul><li>a<ul><li>b</ul><li>c</ul>", "- a\n  - b\n- c"),
        ("<ul><li>a</li><ul><li>b</ul></ul>", "- a\n  - b"),
        (
            "<ol start=9><li>a<li>b<pre>c\n d</pre></ol>",
            "9. a\n10. b\n\n    ```\n    c\n     d\n    ```",
        ),
        ("<blockquote><p>a<p>b</blockquote>", "> a\n> \n> b"),
        ("<p>See <a href='../b c#d'>it</a>", "See [it](http://a.test/b%20c#d)"),
        ("<base href=//b.test/><p><a href='f(x)'>[1]</a>", "[\\[1\\]](http://b.test/f\\(x\\))"),
        ("<p><a href=/f><code>f_</code></a>", "[`f_`](http://a.test/f)"),
        ("<p><code><a href=/f>f_</a></code>", "[`f_`](http://a.test/f)"),
        ("<a href=/c><h2>A</h2><p>b</p></a>", "## [A](http://a.test/c)\n\n[b](http://a.test/c)"),
        ("<p><a href=' Java\tScript:f()'>a</a> <a href=data:,x>b</a> <a href=//[>c</a>", "a b c"),
        ("<p>[a]<b>(javascript:b)</b> &amp;<i>lt;</i>", "[a\\](javascript:b) \\&lt;"),
        ("<p><b>Go!</b> Now!<a href=/>a!</a>", "**Go!** Now\\![a!](http://a.test/)"),
        ("<p><code>a`b</code> <code>c</code><code>d</code>", "`` a`b `` `cd`"),
        ("<pre>\n  a\n\n\tb  \n</pre>", "```\n  a\n\n\tb  \n```"),
        ("<pre>```\n&lt;b&gt;</pre>", "````\n```\n<b>\n````"),
        ("<pre><code class=language-c++>a<br> b</code></pre>", "```c++\na\n b\n```"),
        ("<pre><div>a</div><div><br></div><div> b</div></pre>", "```\na\n\n b\n```"),
        ("<pre><button>Copy</button><span class=linenos>1</span>a</pre>", "```\na\n```"),
        ("<code><pre> a\n b</pre></code>", "```\n a\n b\n```"),
        (
            "<table><caption>T<tr><th>a<th>b<tr><td><td><p>c|d<p><code>|</code></table>",
            "T\n\n| a | b |\n| --- | --- |\n|  | c\\|d<br>`\\|` |",
        ),
        (
            "<table><tr><th rowspan=2>a<th colspan=2>b<tr><td>c<td>d</table>",
            "| a | b | b |\n| --- | --- | --- |\n| a | c | d |",
        ),
        ("<table><tr><td>a<td><pre>b\n c</pre></table>", "a\n\n```\nb\n c\n```"),
    ],
)
def test_structure_is_kept(source, expected):
    assert markdown(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "<table><tr><td class=linenos><div class=linenodiv><pre>1\n2</pre></div>"
        "<td><pre>a\n 7</pre></table>",
        "<pre><code><table><tr><td class=rouge-gutter><pre>1\n2\n</pre>"
        "<td><pre>a\n 7\n</pre></table></code></pre>",
        "<table><tr><td><pre><span class=lnt>1\n</span><span class=lnt>2\n</span></pre>"
        "<td><pre>a\n 7</pre></table>",
        "<pre><span class=ln>1</span>a\n<span class=ln>2</span> 7</pre>",
        "<pre><span style=user-select:none>1</span>a\n 7</pre>",
        "<pre><span class='code-line line-number'>a\n</span>"
        "<span class='code-line line-number'> 7\n</span></pre>",
        "<pre><span class=line-number>a</span>\n 7</pre>",
    ],
)
def test_line_numbers_go_and_code_stays(source):
    assert markdown(source) == "```\na\n 7\n```"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td rowspan=2>c<td rowspan=2>d<tr> <tr><td>e<td>f", ["c,d", "e,f"]),
        ("<tr><td rowspan=2>c<td>d<tr><td><img><tr><td>e<td>f", ["c,d", "e,f"]),
        ("<tr><td rowspan=0>c<td colspan=0>d<tr><td>e<tr><td>f", ["c,d", "c,e", "c,f"]),
        ("<tr><td>c<td rowspan=2>d<tr><td>e", ["c,d", "e,d"]),
        ("<tr><td rowspan=9>c<td>d<tbody><tr><td>e<td>f", ["c,d", "e,f"]),
        ("<tfoot><tr><td>e<td>f<tbody><tr><td>c<td>d", ["c,d", "e,f"]),
    ],
)
def test_cells_stand_where_a_browser_puts_them(rows, expected):
    source = f"<table><tr><th>a<th>b{rows}</table>"
    shown = [
        ",".join(cell.text() for cell in row.iter()) for row in rendered(markdown(source)).css("tr")
    ]
    lines = parse(source, settings=PLAIN).main_text.replace("\t", ",").split("\n")
    assert shown == lines == ["a,b", *expected]


def test_ordinary_prose_has_no_backslashes():
    text = "3.5 * 2 < 8 & snake_case, a__b [1] (C#) costs ~$5 - yes! C:\\dir > 10% | #1 +2"
    assert markdown(f"<p>{html.escape(text)}") == text


def test_no_text_becomes_markup():
    chance = random.Random(1)
    signs = [*"\\`*_<>&~[]()!#-+=|:. a1", " ", "```", "<b>", "&lt;", "](x)", "1. ", "a@b.c", "]: x"]
    shapes = [
        "<p>{}{}{}</p>", "<p>{}<br>{}<br>{}</p>", "<h2>{}{}{}</h2>", "<ul><li>{}<li>{}{}</ul>",
        "<p>{}<a href=/x>a{}</a>{}</p>", "<p>{}<code>{}</code>{}</p>",
        "<p><code>{}</code><b></b><code>{}</code><a href=javascript:f()>{}</a></p>",
        "<p>{} <b>{}</b> {}</p>",
        "<p>{}<i>{}</i>{}<a href=/x>a</a></p>",
        "<p>{}<a href=/x><code>a{}</code></a>{}</p>", "<blockquote>{}<pre>{}</pre>{}</blockquote>",
        "<table><tr><th>a{}<th>{}<tr><td>{}</table>",
    ]  # fmt: skip
    for shape in shapes * 50:
        texts = ["".join(chance.choices(signs, k=chance.randint(0, 4))) for _ in range(3)]
        source = shape.format(*map(html.escape, texts))
        body = rendered(markdown(source))
        assert squeezed(body.text()) == squeezed(parse(source, settings=PLAIN).text), source
        assert len(body.css("a")) == source.count("<a href=/"), source


def test_plain_has_no_marks():
    source = (
        "<h1>A *</h1><ul><li><a href=/b>b</a> <code>c</code></ul><pre> d\n  e</pre>"
        "<table><tr><th>f<th>g<tr><td>h<td>i</table>"
    )
    assert parse(source, settings=PLAIN).main_text == "A *\nb c\n d\n  e\nf\tg\nh\ti"


@pytest.mark.parametrize(
    "opening",
    [
        "<div>",
        "<span>",
        "<ul><li>",
        "<blockquote>",
        "<table><tr><td>",
        "<code>",
        "<x-y>",
        "<h2><div>",
    ],
)
def test_deep_nesting_loses_nothing(opening):
    text = markdown(f"{opening}word " * 1200 + "<pre>a\n b</pre>")
    assert text.count("word") == 1200 and len(text) < 100_000


def test_spans_and_ragged_rows_do_not_multiply_a_table():
    wide = "<tr>" + "<th colspan=99999 rowspan=99999>a" * 500
    text = markdown(f"<table>{wide}{'<tr><td>b' * 500}</table>")
    assert text.count("b") == 500 and len(text) < 150_000


def test_a_long_base_does_not_multiply_links():
    text = markdown(f"<base href=/{'b' * 4000}/><p>" + "<a href=c>word</a> " * 2000)
    assert text.count("word") == 2000 and len(text) < 1.1 * MAX_LINK_BYTES


def test_a_page_with_too_many_tags_keeps_all_its_text(monkeypatch):
    monkeypatch.setattr(fields, "MAX_TAGS", 2)
    assert markdown("<nav>a</nav><p>*b*") == "```\na\n*b*\n```"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><th>a<td>b<tr><th>c<td>d", "|  |  |\n| --- | --- |\n| a | b |\n| c | d |"),
        ("<tr><td>a<td>b<tr><td>c<td>d", "|  |  |\n| --- | --- |\n| a | b |\n| c | d |"),
        ("<tr><td><th>b<tr><th>c<td>d", "|  | b |\n| --- | --- |\n| c | d |"),
        ("<thead><tr><td>a<td>b<tbody><tr><td>c<td>d", "| a | b |\n| --- | --- |\n| c | d |"),
        (
            "<tr><td><b>a</b><td><b>b</b><tr><td>c<td>d",
            "| **a** | **b** |\n| --- | --- |\n| c | d |",
        ),
    ],
)
def test_only_a_row_of_names_is_the_header(rows, expected):
    assert markdown(f"<table>{rows}</table>") == expected


@pytest.mark.parametrize(
    ("source", "as_markdown", "as_plain"),
    [
        ("<p>a<p><img src=/b alt='A [b]'>", "a\n\n![A \\[b\\]](http://a.test/b)", "a"),
        ("<p>Tap <img src=/b alt=Menu> now", "Tap ![Menu](http://a.test/b) now", "Tap Menu now"),
        ("<p><img src=/b alt=Sea> It is wet", "![Sea](http://a.test/b) It is wet", "It is wet"),
        ("<p>Yes <img src=/b alt=🎉><img src=/c alt=''>", "Yes 🎉", "Yes 🎉"),
        ("<p><img src=data:,x data-src=/b alt=B>", "![B](http://a.test/b)", ""),
        ("<p><a href=/c><img src=/b alt=B></a>", "[![B](http://a.test/b)](http://a.test/c)", ""),
        ("<p>Tap <img src=javascript:f() alt=Menu>", "Tap Menu", "Tap Menu"),
    ],
)
def test_a_picture_is_its_alt_text(source, as_markdown, as_plain):
    assert (markdown(source), parse(source, settings=PLAIN).main_text) == (as_markdown, as_plain)


def test_a_line_does_not_become_a_links_definition():
    assert rendered(markdown("<p>[a <code>]: b</code>")).text().strip() == "[a ]: b"


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("<ol><li>x<li value=7>y<li>z", ["1. x", "7. y", "8. z"]),
        ("<ol reversed><li>x<li>y", ["2. x", "1. y"]),
        ("<ol start=-1><li>x<li>y", ["-1. x", "0. y"]),
        ("<ol type=a start=26><li>x<li>y", ["z. x", "aa. y"]),
        ("<ol type=I start=9><li>x<li>y", ["IX. x", "X. y"]),
    ],
)
def test_a_list_keeps_the_labels_that_markdown_would_change(source, lines):
    assert [item.text() for item in rendered(markdown(source)).css("ul > li")] == lines
    assert parse(source, settings=PLAIN).main_text.split("\n") == lines


def test_plain_text_numbers_a_list_but_not_its_code():
    source = "<ol start=4><li>a<ol><li>b</ol><li><pre>c</pre></ol>"
    assert parse(source, settings=PLAIN).main_text == "4. a\n1. b\n5.\nc"


def test_a_table_made_of_roles_is_a_table():
    head = "<div role=columnheader>a</div><div role=columnheader>b</div>"
    row = "<div role=cell class=x></div><div role=cell>c</div>"
    source = f"<div role=table><div role=row>{head}</div><div role=row>{row}</div></div>"
    assert markdown(source) == "| a | b |\n| --- | --- |\n|  | c |"


def test_a_long_cell_is_not_repeated_without_end():
    source = f"<table><tr><th rowspan=0>{'a' * 50_000}<th>b{'<tr><td>c' * 1000}</table>"
    assert len(markdown(source)) < 600_000


@pytest.mark.parametrize(
    "quote",
    [
        "<blockquote><p>No.<footer>Ann</footer></blockquote>",
        "<blockquote>No.<div class=quote-author>Ann</div></blockquote>",
        "<div class=bbcode_quote><p>No.<p>Ann</div>",
    ],
)
def test_a_quote_keeps_its_source(quote):
    assert markdown(f"<p>{'She wrote to us. ' * 9}</p>{quote}").endswith("> No.\n> \n> Ann")


@pytest.mark.parametrize(
    "href",
    ["b.html#c", "../b", "//b.test", "http://b.test", "?q=/b", "b/./c", "", "#", "/b\nc", "é"],
)
def test_a_link_leads_where_a_browser_would_go(href):
    assert markdown(f"<p><a href='{href}'>a</a>") == f"[a]({join_url(URL, href)})"


def test_a_pages_control_characters_are_no_marks():
    assert (
        markdown("<p>\x01a\x02javascript:b\x03 \x12<b>&lt;i></b>\x13") == "a javascript:b **\\<i>**"
    )
