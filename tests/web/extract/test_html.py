import pytest

from sparkcrawl.config import Parse
from sparkcrawl.web.extract import html
from sparkcrawl.web.extract.html import MAX_NESTING
from sparkcrawl.web.extract.parser import Parser
from sparkcrawl.web.extract.records import Response
from sparkcrawl.web.extract.signs import signs_in
from tests.support.pages import POLICY, URL, parse, targets


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>one</p><P>two<br>three</P><Div>four</Div>five", "one\ntwo\nthree\nfour\nfive"),
        ("un<b>bro</b><i>ken</i> <param>word", "unbroken word"),
        ("<p>\n  wide \t&nbsp;gaps\n  close </p>", "wide gaps close"),
        ("<table><tr><td>a<td>b</tr><tr><th>c</table>d", "a\nb\nc\nd"),
        ("a<script>'<p>no'</script><style>p{}</style><!-- no --><template>no</template>b", "ab"),
        ("<svg><title>no</title><text>drawn</text></svg><iframe>no</iframe>", "drawn"),
        ("&lt;p&gt; &amp; &eacute;&#x65E5;", "<p> & é日"),
        ("<p> a\u2003 b\x1f</p>\n \u3000<p>\x85c</p><details-menu>d</details-menu>e", "a b\nc\nde"),
        ("<select><button><selectedcontent></button><option>a</select>", "a\na"),
        ("<frameset><frame src=a></frameset>", ""),
        ("", ""),
    ],
)
def test_text_is_what_a_reader_sees_with_a_line_for_each_block(markup, text):
    page = parse(markup)
    assert (page.outcome, page.text) == ("parsed", text)


@pytest.mark.parametrize(
    ("markup", "title"),
    [
        ("<title>\n The <p>  tag </title><title>second</title>", "The <p> tag"),
        ("<body><svg><title>icon</title></svg><title>late</title>", "late"),
        ('<title></title><meta property="og:title" content="Shared">', "Shared"),
        ("<h1>No title</h1>", None),
    ],
)
def test_title(markup, title):
    assert parse(markup).title == title


def test_description_language_and_licence():
    page = parse(
        '<html lang="EN_gb"><meta name="Description" content=" About  us ">'
        '<a rel="license nofollow" href="/terms">terms</a>',
        headers={"content-language": "de"},
    )
    assert (page.description, page.language) == ("About us", "en-gb")
    assert page.license == "http://a.test/terms"


def test_language_falls_back_to_the_header_and_nonsense_is_dropped():
    assert parse("x", headers={"content-language": "de, en"}).language == "de"
    assert parse('<html lang="{{ language }}">').language is None


def test_links_to_pages_are_kept_in_order_and_assets_are_not():
    page = parse(
        """<link rel=next href=2><link rel=stylesheet href=style><link rel=icon href=icon>
        <link rel="alternate stylesheet" href=dark><script src=code></script><img src=photo>
        <link rel=alternate type=application/rss+xml href=/feed>
        <link rel=alternate type=application/json href=/api>
        <a href=" ../up ">up</a><iframe src=//b.test/frame></iframe><area href=area alt=Map>
        <a href="mailto:x@a.test">m</a><a href="javascript:go()">j</a><a name=top>t</a>
        <a href="#top">self</a><a href="">self</a><a rel="ugc NoFollow" href=spam>spam</a>"""
    )
    assert targets(page) == [
        "http://a.test/dir/2",
        "http://a.test/feed",
        "http://a.test/up",
        "http://b.test/frame",
        "http://a.test/dir/area",
    ]


def test_a_repeated_link_counts_once_with_its_first_words():
    page = parse("<a href=x#1><img src=i></a><a href=x#2>first</a><a href=./x>second</a>")
    assert page.outlinks == [("http://a.test/dir/x", "a.test", "a.test", "first", None, None)]


@pytest.mark.parametrize(
    ("inside", "anchor"),
    [
        ("<h2>Two</h2><p>blocks<script>no</script></p>", "Two blocks"),
        ('<img alt=" A  photo">', "A photo"),
        ("x" * 500, "x" * 100),
        ("", None),
    ],
)
def test_anchor(inside, anchor):
    assert parse(f"<a href=x>{inside}</a>").outlinks[0][3] == anchor


def test_a_link_that_a_url_rule_turns_away_names_the_rule():
    assert parse("<a href=photo.jpg>x</a>").outlinks[0][5] == "suffix"


@pytest.mark.parametrize(
    ("base", "target"),
    [
        ("<base target=_top><base href=/other/><base href=/no/>", "http://a.test/other/x"),
        ("<base href=https://b.test>", "https://b.test/x"),
        ("<base href=javascript:1>", "http://a.test/dir/x"),
    ],
)
def test_base(base, target):
    assert targets(parse(f"{base}<a href=x>x</a>")) == [target]


def test_a_nofollow_link_is_kept_as_rejected_unless_another_link_has_its_target():
    page = parse("<a rel=nofollow href=x>no</a><a rel=nofollow href=y>ad</a><a href=./x>yes</a>")
    assert [(link[0][-1], *link[3:]) for link in page.outlinks] == [
        ("x", "yes", None, None),
        ("y", "ad", None, "nofollow"),
    ]


def test_nofollow_links_take_no_room_from_the_others():
    markup = "<a rel=nofollow href=x>x</a><a rel=nofollow href=y>y</a><a href=z>z</a>"
    page = parse(markup, settings=Parse(max_links=2))
    assert ([link[0][-1] for link in page.outlinks], page.reason) == (["z", "x"], None)


def test_canonical_in_a_tag_or_a_header():
    tagged = parse("<link rel=canonical href='/Main#top'>")
    assert (tagged.canonical, tagged.outlinks[0][4]) == ("http://a.test/Main", "canonical")
    header = {"link": '</font>; rel=preload, </main>; rel="canonical"'}
    assert parse("<base href=//b.test>", headers=header).canonical == "http://a.test/main"


def test_xhtml_may_close_a_script_in_its_own_tag():
    markup = '<html><head><script src="a"/></head><body><a href="x">seen</a></body></html>'
    assert parse(markup, "application/xhtml+xml").text == "seen"


def test_stray_bytes_in_utf8_become_replacement_characters():
    page = parse(b"<title>\xc3</title><a href=x>a\xffb</a>", "text/html; charset=utf-8")
    assert (page.title, page.text, page.outlinks[0][3]) == ("\ufffd", "a\ufffdb", "a\ufffdb")


def test_all_of_many_links_are_kept_and_a_cut_is_reported():
    markup = "".join(f"<a href={n}>x</a>" for n in range(12_000))
    whole, cut = parse(markup), parse(markup, settings=Parse(max_links=3))
    assert (len(whole.outlinks), whole.reason) == (12_000, None)
    assert (len(cut.outlinks), cut.outcome, cut.reason) == (3, "parsed", "too_many_links")


def test_nesting_is_refused_only_past_the_limit():
    assert parse("<div>" * 3_000 + "deep").text == "deep"
    assert parse("<div>x</div>" * (MAX_NESTING + 1)).outcome == "parsed"
    refused = parse("<DIV>" * (MAX_NESTING + 1))
    assert (refused.outcome, refused.reason) == ("failed", "too_deep")


def host(shadow, light="", mode="shadowrootmode=open"):
    return f"<x-card><template {mode}>{shadow}</template>{light}</x-card>"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (host("<style>p{}</style><p>seen</p>"), "seen"),
        (host("seen", mode="shadowrootmode=CLOSED"), "seen"),
        (host("unseen", mode="shadowrootmode=other"), ""),
        (host(f"a {host('b')}<template>unseen</template>"), "a b"),
        (host("a <slot>fallback</slot> c", "b"), "a b c"),
        (host("a <slot>b</slot>", "\n"), "a b"),
        (host("a<slot name=x></slot>c <slot></slot>", "d<p slot=x>b</p>"), "a\nb\nc d"),
        (host(host("a <slot></slot> c", "<slot></slot>"), "b"), "a b c"),
        (host("a <slot></slot>", host("b")), "a b"),
        (host("a", " with no slot"), "a with no slot"),
    ],
)
def test_shadow_roots_are_read_in_the_order_that_a_browser_shows(markup, text):
    assert parse(markup).text == text


def test_a_rendered_page_is_read_in_place_of_the_body():
    body, rendered = b"<a href=/before>Loading</a>", host("<a href=/after>Ready</a>")
    response = Response(URL, {"content-type": "text/html"}, body, False, False, False, rendered)
    page = Parser(Parse(), POLICY, "sparkcrawl").parse(response)
    assert (page.text, targets(page), page.rendered) == ("Ready", ["http://a.test/after"], True)
    assert not parse(body).rendered


def test_each_rare_tag_has_its_sign():
    for sign, tags in html._RARE.items():
        assert [tag for tag in tags.split(", ") if sign not in signs_in(f"<{tag}>".encode())] == []


@pytest.mark.parametrize(
    "start",
    [
        "<script>{0} é <b> {0}</SCRIPT>",
        "<script>{0}<!-- <script> </script> -->{0}</script>",
        "<meta name=description content='On <script> tags'>",
        "<title>On <script> tags</title>",
        "<!-- <script> -->",
    ],
)
def test_passing_over_scripts_loses_no_text_and_shows_no_script(start):
    words = "word " * 100
    page = parse(f"{start.format('code ' * 100)}<p>{words}10<SUP>2</SUP><script>end</script>")
    assert page.text == f"{words}10²"
