import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkcrawl.config import Parse, Urls
from sparkcrawl.web.extract import sitemaps
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.pages import parse, targets

A, B = "http://a.test/one?x=1&y=2", "http://a.test/two"
XML_A = A.replace("&", "&amp;")
URLSET = f"""<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="urn:image">
  <url><loc>
    {XML_A}
  </loc><image:image><image:loc>http://a.test/photo</image:loc></image:image></url>
  <url><lastmod>2026-01-01</lastmod><loc><![CDATA[{B}]]></loc></url>
</urlset>"""
FORMATS = {
    "xml": URLSET,
    "bare ampersand": URLSET.replace("&amp;", "&"),
    "preamble": f"\n\n<!-- made by a plugin -->{URLSET}",
    "prefixes": f"<s:urlset><s:url><s:loc>{XML_A}</s:loc></s:url><url>{B}</url></s:urlset>",
    "rss": f"""<rss><channel><link>http://a.test/home</link>
        <item><link>{XML_A}</link></item><item><title>&nbsp;</title><link>/two</link></item>
        </channel></rss>""",
    "atom": f"""<feed><link href="/home"/><entry><link href="{XML_A}"/></entry>
        <entry><link rel="edit" href="/edit"/><link rel="alternate" href="{B}"/></entry></feed>""",
    "text": f"{A}\r\n\r\n  {B}  \r{A}\n",
}
SAVED = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "marked": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}


def read(body, content_type="application/xml", **options):
    return parse(body, content_type, sitemap=True, **options)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_lists_the_same_pages(form, saved):
    page = read(SAVED[saved](FORMATS[form]), "application/octet-stream")
    assert (page.outcome, page.reason) == ("sitemap", None)
    assert [(link[0], link[4]) for link in page.outlinks] == [(A, "listed"), (B, "listed")]


def test_an_index_lists_sitemaps_and_no_suffix_rule_stops_them():
    page = read("<sitemapindex><sitemap><loc>/part.xml.gz</loc></sitemap></sitemapindex>")
    assert page.outlinks == [
        ("http://a.test/part.xml.gz", "a.test", "a.test", None, "sitemap", None)
    ]


def test_xml_is_known_by_its_root_whatever_the_header_says():
    assert targets(parse(URLSET, "text/html")) == [A, B]


def test_a_list_of_urls_is_a_sitemap_as_a_seed_and_text_as_a_link():
    assert targets(parse(FORMATS["text"], "text/plain", seed=True)) == [A, B]
    assert parse(FORMATS["text"], "text/plain").outcome == "parsed"
    assert parse(f"See\n{A}", "text/plain", seed=True).outcome == "parsed"


def test_a_page_in_place_of_a_sitemap_is_a_page():
    assert read("<html><title>Sorry</title>", "text/html").title == "Sorry"


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (URLSET[: URLSET.index("/two")], {}, "damaged_xml"),
        (f"{A}\nhttp://a.test/tw", {"truncated": True}, None),
        (gzip.compress(f"{A}\n{B}".encode(), 0)[:-10], {}, "damaged_gzip"),
        (URLSET, {"settings": Parse(max_links=1)}, "too_many_links"),
        (FORMATS["text"], {"settings": Parse(max_links=1)}, "too_many_links"),
    ],
    ids=["cut xml", "cut text", "cut gzip", "long xml", "long text"],
)
def test_whole_urls_before_a_flaw_are_kept(body, options, reason):
    page = read(body, **options)
    assert (page.outcome, page.reason, targets(page)) == ("sitemap", reason, [A])


def test_unzipping_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(sitemaps, "MAX_SITEMAP_BYTES", 10_000)
    page = read(gzip.compress(f"{A}\n{' ' * 10_000}{B}\n".encode()))
    assert (page.reason, targets(page)) == ("too_large", [A])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('<!DOCTYPE urlset [<!ENTITY a "aa">]><urlset><url>&a;</url></urlset>', "xml_entities"),
        ("<urlset>" + "<a>" * 1000, "too_deep"),
        ("Not found", "not_a_sitemap"),
    ],
    ids=["entities", "nesting", "prose"],
)
def test_what_is_refused_says_why(body, reason):
    page = read(body)
    assert (page.outcome, page.reason) == ("failed", reason)


def test_a_sitemap_as_long_as_the_protocol_allows_is_read_whole():
    urls = "".join(f"<url><loc>http://a.test/{n}</loc></url>" for n in range(50_000))
    page = read(f"<urlset>{urls}</urlset>")
    assert (len(page.outlinks), page.reason) == (50_000, None)


PIECES = [b"<", b"&", b"&#0;", b"&#xD800;", b"]]>", b"<![CDATA[", b"</url>", b"<!DOCTYPE a ["]
EDITS = st.tuples(st.integers(0, 400), st.integers(0, 9), st.sampled_from(PIECES) | st.binary())


@settings(max_examples=200)
@given(st.sampled_from(list(FORMATS)), st.sampled_from(list(SAVED)), st.lists(EDITS, max_size=4))
def test_no_damage_surprises_the_reader(form, saved, edits):
    body = bytearray(SAVED[saved](FORMATS[form]))
    for start, length, piece in edits:
        body[start : start + length] = piece
    page = read(bytes(body))
    assert not (page.reason or "").startswith("error")
    assert all(url.isascii() and url.startswith("http") for url in targets(page))


@pytest.mark.parametrize(
    ("name", "kind", "count"),
    [
        ("atom.xml", "listed", 2),
        ("sitemap-with-bom.txt", "listed", 2),
        ("sitemap.badns.xml", "listed", 2),
        ("sitemap.index.xml", "sitemap", 15),
        ("sitemap.ns.xml", "listed", 2),
        ("sitemap.txt", "listed", 2),
        ("sitemap.txt.gz", "listed", 5),
        ("xmlSitemap.gz", "listed", 5),
    ],
)
def test_sitemaps_as_sites_write_them(corpus, name, kind, count):
    page = read((corpus / "sitemaps" / name).read_bytes(), "")
    assert (page.reason, [link[4] for link in page.outlinks]) == (None, [kind] * count)


def test_an_index_may_name_a_sitemap_outside_urls_include():
    policy = UrlPolicy(Urls(include=["/docs/"], exclude=["/old"]))
    entries = [("sitemap", "maps.xml"), ("sitemap", "old.xml"), ("url", "shop")]
    xml = "".join(f"<{tag}><loc>http://a.test/{path}</loc></{tag}>" for tag, path in entries)
    page = parse(f"<sitemapindex>{xml}</sitemapindex>", "text/xml", policy=policy)
    assert [link[5] for link in page.outlinks] == [None, "excluded", "not_included"]


@pytest.mark.parametrize("reference", ["&#xD800;", "&#057343;", "&#x110000;"])
def test_a_reference_to_no_character_costs_no_entry(reference):
    entry = f"<url><loc>http://a.test/{reference}&#x4E2D;</loc></url>"
    page = parse(f"<urlset>{entry}</urlset>", "application/xml")
    assert targets(page) == ["http://a.test/%E4%B8%AD"]
