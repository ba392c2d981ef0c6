"""A user keeps a corpus with `index.keep` and `index.chunk_size`, and changes both."""

import pytest

from sparkcrawl import InputError
from tests.support.crawls import crawl_of, rows
from tests.support.engines import assert_engines_agree
from tests.support.feeds import FUNCTION, FunctionCopy, SinceCopy, by_key, delta_rows, exported
from tests.support.web import Web

GUIDE, OLD, SHOP = "http://a.test/guide", "http://a.test/old", "http://shop.test/"


def publish(web, url, **sections):
    body = "".join(f"<h2 id={name}-id>{name}</h2><p>{text}" for name, text in sections.items())
    web.reply(url, body=f"<title>{url}</title>{body}")


def chunks(crawl, version=None):
    return rows(crawl, "chunks", "url", "position", "anchor", "text", version=version)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"index.keep": "word_cont > 5"}, r"no column word_cont \(did you mean word_count\?\)"),
        ({"index.keep": "word_count"}, "must give true or false"),
        ({"index.keep": "kept"}, "no column kept"),
        ({"index.keep": "size(quality_flags) = 0"}, "null unless you set parse.quality=true"),
        ({"generate.host_filter": "delta_kept > 0"}, "null unless you set index.keep"),
    ],
)
def test_a_bad_rule_is_refused_before_anything_is_stored(spark, tmp_path, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        crawl_of(spark, tmp_path, settings=settings).crawl([GUIDE])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_every_copy_of_the_chunks_gets_the_edited_section_alone(spark, tmp_path, monkeypatch):
    function, since = FunctionCopy(tmp_path, monkeypatch), SinceCopy(tmp_path, "chunks", "id")
    settings = {"index.chunk_size": 100, "index.function": FUNCTION}

    def news():
        given = [row for batch in function.follow() for row in batch]
        since.follow(crawl)
        crawl.export("chunks", tmp_path / "lake", "delta")
        fresh = by_key(exported(crawl, tmp_path, "chunks")[1], "id")
        assert function.rows == since.rows == by_key(delta_rows(tmp_path / "lake"), "id") == fresh
        return sorted((row["url"], row["change"], row["anchor"] or "") for row in given)

    with Web() as web:
        publish(web, GUIDE, clay="Dig it up.", kiln="Fire it.")
        publish(web, SHOP, sale="Buy.")
        crawl = crawl_of(spark, tmp_path / "crawl", web, settings)
        crawl.crawl([GUIDE, SHOP], 1)
        assert len(news()) == 3

        publish(web, GUIDE, clay="Dig it up.", kiln="Fire it twice.")
        web.reply(SHOP, headers={"X-Robots-Tag": "noai"}, body="<h2 id=sale-id>sale</h2><p>Buy.")
        crawl.recrawl()
        crawl.crawl(rounds=1)
    assert news() == [(GUIDE, "changed", "kiln-id"), (SHOP, "deleted", "")]


@pytest.mark.slow
def test_chunks_and_kept_follow_the_sites_and_the_settings(spark, tmp_path):
    with Web() as web:
        publish(web, GUIDE, clay="Dig it up.", kiln="Fire it.")
        publish(web, OLD, news="There is none.")
        publish(web, SHOP, sale="Buy.")
        crawl_of(spark, tmp_path, web).crawl([GUIDE, OLD, SHOP], 1)
        asked = len(web.log)

        settings = {"index.chunk_size": 100, "index.keep": "word_count > 3"}
        crawl = crawl_of(spark, tmp_path, web, settings)
        crawl.index()
        first, version = chunks(crawl), crawl.status()["version"]
        assert first == [
            (GUIDE, 0, "clay-id", "## clay\n\nDig it up."),
            (GUIDE, 1, "kiln-id", "## kiln\n\nFire it."),
            (OLD, 0, "news-id", "## news\n\nThere is none."),
            (SHOP, 0, "sale-id", "## sale\n\nBuy."),
        ]
        assert rows(crawl, "documents", "kept") == [False, True, True]
        assert rows(crawl, "hostdb", "kept", "delta_kept") == [(0, None), (2, None)]
        assert len(web.log) == asked

        publish(web, GUIDE, clay="Dig it up.", kiln="Fire it twice.")
        web.reply(OLD, 410)
        crawl.recrawl()
        crawl.crawl(rounds=1)
    assert chunks(crawl) == [first[0], (GUIDE, 1, "kiln-id", "## kiln\n\nFire it twice."), first[3]]
    context = crawl._context
    assert context.reader.count(context.log.read().table("chunks").parts[1:]) == 2  # rows written
    assert rows(crawl, "hostdb", "kept", "delta_kept") == [(0, 0), (1, -1)]
    assert_engines_agree(crawl, tables=["chunks", "hostdb"])

    crawl.remove_host("shop.test")
    crawl.rollback(version)
    assert chunks(crawl) == first[:3]

    crawl = crawl_of(
        spark, tmp_path, None, {"index.chunk_size": 20, "index.keep": "word_count > 4"}
    )
    crawl.vacuum(keep_versions=0, keep_content=0)
    crawl.index()
    assert chunks(crawl) == [
        *first[:2],
        (OLD, 0, "news-id", "## news"),
        (OLD, 1, "news-id", "There is none."),
    ]
    assert rows(crawl, "hostdb", "kept", "delta_kept") == [(0, None), (1, None)]
    assert crawl.check()["problems"] == []

    crawl = crawl_of(spark, tmp_path, None, {"index.chunk_size": "none", "index.keep": "none"})
    crawl.index()
    assert chunks(crawl) == []
    assert {*rows(crawl, "documents", "kept"), *rows(crawl, "hostdb", "kept")} == {None}


@pytest.mark.slow
def test_delta_kept_stops_a_host_once_it_has_had_its_chance(spark, tmp_path):
    with Web() as web:
        for host, text in (("good.test", "Worth having."), ("spam.test", "Buy.")):
            for path, to in (("/", "/1"), ("/1", "/2"), ("/2", "/3")):
                web.page(f"http://{host}{path}", [to], text=text)
        web.page("http://map.test/", text="Home.")
        web.robots("map.test", "Sitemap: http://map.test/map.xml")
        listed = "<urlset><url><loc>http://map.test/1</loc></url></urlset>"
        web.reply("http://map.test/map.xml", 200, {"Content-Type": "text/xml"}, listed)
        web.page("http://map.test/1", text="Worth having, too.")
        settings = {"index.keep": "text LIKE 'Worth%'", "generate.host_filter": "delta_kept > 0"}
        crawl = crawl_of(spark, tmp_path, web, settings)
        crawl.crawl([f"http://{name}.test/" for name in ("good", "spam", "map")], 3)
        assert (web.paths("good.test"), web.paths("spam.test")) == (["/", "/1", "/2"], ["/", "/1"])
    assert rows(crawl, "hostdb", "host", "kept", "delta_kept") == [
        ("good.test", 3, 1),
        ("map.test", 1, 1),
        ("spam.test", 0, 0),
    ]
