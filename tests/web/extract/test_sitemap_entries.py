from datetime import UTC, datetime

import pytest

from sparkcrawl.web.extract import sitemaps
from tests.support.pages import parse, targets

URLS = [f"http://a.test/{n}?x=1&y=2" for n in range(3)]
LAYOUTS = {
    "sitemap": ("<urlset>{}</urlset>", "<url><image:title>{}</image:title><loc>{}</loc></url>"),
    "rss": ("<rss><channel>{}</channel></rss>", "<item><title>{}</title><link>{}</link></item>"),
    "atom": ("<feed>{}</feed>", '<entry><title>{}</title><link href="{}"/></entry>'),
}
WARNING = "<br />\n<b>Notice</b>: Undefined index: page in <b>/srv/feed.php</b><br />\n"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Of a listing's three entries, two make a batch and the last is parsed alone."""
    monkeypatch.setattr(sitemaps, "BATCH_ENTRIES", 2)


def listing(layout, middle_title="fine"):
    root, entry = LAYOUTS[layout]
    pairs = zip(["first", middle_title, "last"], URLS, strict=True)
    return root.format("".join(entry.format(t, url.replace("&", "&amp;")) for t, url in pairs))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "flaw",
    ["a\x0b\x00b", "&#11;", "&nbsp;", "1 < 2", "a<br>b", "</p>", "<![CDATA[", "<!--", '<img alt="'],
)
def test_a_flaw_in_one_title_loses_no_url(layout, flaw):
    assert targets(parse(listing(layout, flaw), "application/xml")) == URLS


def test_a_flaw_is_reported_and_a_missing_end_tag_is_survived():
    page = parse(listing("sitemap").replace("</url>", "", 1).replace("</loc>", "", 2), "text/xml")
    assert (page.reason, targets(page)) == ("damaged_xml", URLS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_cut_leaves_half_a_url(layout):
    xml = listing(layout)
    for end in range(len(xml)):
        found = targets(parse(xml[:end], "application/xml", sitemap=True, truncated=True))
        assert found == URLS[: len(found)]


def test_entries_in_comments_and_cdata_are_not_entries():
    hidden = "<item><link>http://a.test/hidden</link></item>"
    page = parse(listing("rss", f"<![CDATA[{hidden}]]><!-- {hidden} -->"), "text/xml")
    assert (page.reason, targets(page)) == (None, URLS)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("content_type", ["text/html", "application/xml"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{WARNING}<?xml version='1.0'?>\n", "<!-- cached -->"),
        ("Deprecated: each() in feed.php\n", "\n"),
        (WARNING * 200, ""),
    ],
    ids=["html", "text", "long"],
)
def test_a_servers_warnings_before_the_xml_are_skipped(layout, content_type, before, after):
    page = parse(before + listing(layout) + after, content_type)
    assert (page.outcome, targets(page)) == ("sitemap", URLS)


@pytest.mark.parametrize(
    ("before", "after", "content_type"),
    [
        ("<title>Feeds</title><pre><?xml version='1.0'?>", "", "text/html"),
        ("<p>For example:", "<p>That is all.", "text/html"),
        ("For example:\n<?xml version='1.0'?>", "", "text/plain"),
    ],
)
def test_a_page_that_quotes_a_feed_is_a_page(before, after, content_type):
    assert parse(before + listing("rss") + after, content_type).outcome == "parsed"


def test_entities_are_neither_expanded_nor_loaded(tmp_path):
    (tmp_path / "private").write_text("private")
    entities = f'<!ENTITY a "expanded"><!ENTITY b SYSTEM "{(tmp_path / "private").as_uri()}">'
    urls = "".join(f"<url><loc>http://a.test/{end}</loc></url>" for end in ("&a;", "&b;", "c"))
    page = parse(f"<!DOCTYPE urlset [{entities}]><urlset>{urls}</urlset>", "text/xml")
    assert (page.reason, targets(page)) == ("xml_entities", ["http://a.test/c"])


@pytest.mark.parametrize(
    ("item", "paths"),
    [
        ("<guid>http://a.test/guid</guid>", ["guid"]),
        ('<link/><guid isPermaLink="true">http://a.test/guid</guid>', ["guid"]),
        ('<guid isPermaLink="False">http://a.test/guid</guid>', []),
        ("<guid>1234</guid>", []),
        ("<guid>http://a.test/guid</guid><link>/link</link>", ["link"]),
        ('<atom:link href="/atom"/><atom:link rel="enclosure" href="/sound"/>', ["atom"]),
    ],
)
def test_where_an_rss_item_has_its_address(item, paths):
    page = parse(f"<rss><channel><item>{item}</item></channel></rss>", "text/xml")
    assert targets(page) == [f"http://a.test/{path}" for path in paths]


def test_relative_links_follow_xml_base():
    feed = """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="//b.test/blog/">
        <entry><link href="one"/></entry>
        <entry xml:base="2026/"><link xml:base="01/" href="two"/></entry></feed>"""
    paths = ["one", "2026/01/two"]
    assert targets(parse(feed, "text/xml")) == [f"http://b.test/blog/{path}" for path in paths]


def day(number):
    return datetime(2026, 3, number, tzinfo=UTC)


def test_each_outlink_has_its_newest_lastmod():
    dated = [
        ("/a", "2026-03-01"),
        ("mailto:x", "2026-03-02"),
        ("/b", "soon"),
        ("/a#2", "2026-03-04"),
    ]
    xml = "".join(f"<url><lastmod>{date}</lastmod><loc>{loc}</loc></url>" for loc, date in dated)
    page = parse(f"<urlset>{xml}</urlset>", "text/xml")
    assert targets(page) == ["http://a.test/a", "http://a.test/b"]
    assert page.lastmods == [day(4), None]
    assert parse("<a href=/a>page</a>").lastmods is None


@pytest.mark.parametrize(
    "xml",
    [
        "<sitemapindex><sitemap><loc>/a</loc><lastmod>2026-03-05</lastmod></sitemap></sitemapindex>",
        "<rss><item><link>/a</link><pubDate>Thu, 05 Mar 2026 00:00:00 GMT</pubDate></item></rss>",
        "<rss><item><title><b></title><link>/a</link><dc:date>2026-03-05</dc:date></item></rss>",
        """<feed><updated>2026-03-09</updated><entry><published>2026-03-01</published>
        <updated>2026-03-05</updated><link href="/a"/></entry></feed>""",
    ],
    ids=["index", "rss", "flawed", "atom"],
)
def test_indexes_and_feeds_have_dates_too(xml):
    assert parse(xml, "text/xml").lastmods == [day(5)]
