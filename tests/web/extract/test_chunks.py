import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.config import Parse
from sparkcrawl.web.extract.chunks import chunks_of
from tests.support.pages import URL, parse

STYLES = ("markdown", "plain")
WORDS = "<p>Some words that belong to this section, and to no other one.</p>"


def chunks(body, size=1000, style="markdown", content_type="text/html", **settings):
    page = parse(body, content_type, settings=Parse(main_text=style, **settings))
    return list(chunks_of(URL, page.main_text, page.text_structure, size))


def texts(text, size):
    return [chunk.text for chunk in chunks_of(URL, text, None, size)]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("markup", "anchor"),
    [
        ("<h2 id=own>Kiln</h2>", "own"),
        ("<section id=around><h2 id=own>Kiln</h2>", "own"),
        ("<section class=a id=around>\n<header><h2>Kiln</h2></header>", "around"),
        ("<div id=outer><div class=inner><h2>Kiln</h2>", "outer"),
        ("<a name=before></a><h2>Kiln</h2>", "before"),
        ("<p><a class=x name='an old name'></a></p><hr><h2>Kiln</h2>", "an old name"),
        ("<a name=around><h2>Kiln</h2></a>", "around"),
        ("<h2><a name=within></a>Kiln</h2>", "within"),
        ("<h2><span class=mw-headline id='a&amp;é'>Kiln</span></h2>", "a&é"),
        ("<h2><a id=within href=#within aria-hidden=true><svg></svg></a>Kiln</h2>", "within"),
        ("<div><h2>Kiln</h2><a id=after href=#kiln><svg></svg></a></div>", "after"),
        (
            "<section id=s-k><span id=s-x></span><span id=ké></span><span id=x></span>"
            "<h2>Kiln<a href=#k%C3%A9>¶</a></h2>",
            "ké",
        ),
        ("<h2>Kiln</h2>", None),
        ("<h2>Kiln<a href=#nothing>¶</a></h2>", None),
        (f"<div id=far>{WORDS}<h2>Kiln</h2>", None),
        ("<p id=far>Some words</p><input name=q><h2>Kiln</h2>", None),
        ('<p>Write <code>&lt;a id="x"&gt;</code></p><h2>Kiln</h2>', None),
        (f"<h2 id=twice>Clay</h2>{WORDS}<h2 id=twice>Kiln</h2>", None),
        (f"<blockquote><h2>Kiln</h2>{WORDS}</blockquote><h2 id=own>Kiln</h2>", "own"),
        ("<blockquote><h2 id=quoted>Kiln</h2>", "quoted"),
        (f"<ul><li>A<ul><li>B<h2 id=deep>Kiln</h2>{WORDS}</ul></ul><h2 id=own>Kiln</h2>", "own"),
    ],
)
def test_the_anchor_is_the_one_in_the_markup(markup, anchor, style):
    last = chunks(f"<h1>Pots</h1><p>{'Many words. ' * 9}</p>{markup}<p>It is hot.", style=style)[-1]
    assert (last.heading_path, last.anchor) == (["Pots", "Kiln"], anchor)


@pytest.mark.parametrize("style", STYLES)
def test_each_heading_begins_a_chunk_and_its_path_is_plain_words(style):
    found = chunks(
        "<p>Before all.<h1>Pots</h1><h3><code>a_b</code> &amp; <a href=/c>*c*</a> #</h3><p>One."
        "<pre># no heading\n\nTitle\n===</pre><h2>Clay<br>and glaze</h2><p># Two."
        "<blockquote><h4>A note</h4><p>Three.</blockquote>",
        style=style,
    )
    assert [(it.position, it.heading_path) for it in found] == [
        (0, []),
        (1, ["Pots"]),
        (2, ["Pots", "a_b & *c* #"]),
        (3, ["Pots", "Clay and glaze"]),
    ]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("wrapper", ["{}", "<ol><li>Run:<ul><li>{}</ul></ol>", "<blockquote>{}"])
def test_a_code_block_that_fits_is_whole(wrapper, style):
    code = "<pre>first()\n\n```\n\nsecond()\n\nlast()</pre>"
    for size in range(110, 220, 10):
        found = chunks(wrapper.format(f"{WORDS}{code}<p>The end."), size, style)
        assert [it for it in found if "first()" in it.text and "last()" in it.text]


@pytest.mark.parametrize("style", STYLES)
def test_a_long_table_is_cut_between_its_rows(style):
    rows = "".join(f"<tr><td>Row {n}. It is<td>this one. End" for n in range(20))
    found = chunks(f"<table><tr><th>A<th>B{rows}</table>", 100, style)
    assert len(found) > 4
    assert all(it.text.count("Row") == it.text.count("End") for it in found)


def test_the_widest_gap_is_cut_first():
    assert texts("One.\n\nTwo. Three.\n\nFour", 14) == ["One.", "Two. Three.", "Four"]
    assert texts("One two. Three four five.", 18) == ["One two.", "Three four five."]
    assert texts("窑很热。泥土是湿的。", 7) == ["窑很热。", "泥土是湿的。"]
    assert texts("abcdefg hi", 3) == ["abc", "def", "g", "hi"]
    assert texts(" \n\n", 5) == []


PIECES = ["# ", "## a", "\n", "\n\n", "```", "~~~", "    ", "- ", "> ", "word", ". ", "===", "|"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.integers(1, 40))
def test_chunks_fit_and_have_all_of_the_text_in_order(text, size):
    found = list(chunks_of(URL, text, None, size))
    assert all(it.text.strip() and len(it.text) <= size and it.text in text for it in found)
    assert re.sub(r"[\s>]", "", "".join(it.text for it in found)) == re.sub(r"[\s>]", "", text)
    assert len({it.id for it in found}) == len(found)


def test_an_edit_changes_the_chunks_of_its_section_alone():
    def page(middle):
        parts = {"Clay": "Dig it.", **middle, "Glaze": "Dip it."}
        body = "".join(f"<h2>{h}</h2><p>{p}<h3>Example</h3><p>Of {h}." for h, p in parts.items())
        return {(it.id, it.hash): it.heading_path for it in chunks(body, 100)}

    before = page({"Kiln": "Fire it."})
    for edit in ({"Kiln": "Fire it twice. " * 30}, {"Oven": "Bake.", "Kiln": "Fire it."}, {}):
        after = page(edit)
        changed = {(before | after)[key][0] for key in before.keys() ^ after.keys()}
        assert changed == {next(iter(edit), "Kiln")}


def test_a_page_in_markdown_has_headings_but_a_text_file_has_none():
    source = "Pots\n====\n\n    # code\n\n## Kiln ##\nHot.\n"
    found = chunks(source, content_type="text/markdown")
    assert [(it.heading_path, it.anchor) for it in found] == [
        (["Pots"], None),
        (["Pots", "Kiln"], None),
    ]
    assert [it.heading_path for it in chunks(source, content_type="text/plain")] == [[]]


def with_notice(page):
    page.main_text = f"A notice.\n\n{page.main_text}"


def test_a_main_text_that_a_function_has_edited_keeps_its_anchors(monkeypatch):
    monkeypatch.setattr("sparkcrawl.web.extract.parser.load_function", lambda *_: with_notice)
    found = chunks(f"<h1 id=pots>Pots</h1>{WORDS}", function="a:b")
    assert [(it.text[:6], it.anchor) for it in found] == [("A noti", None), ("# Pots", "pots")]
