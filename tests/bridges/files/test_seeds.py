from datetime import timedelta

import pyarrow as pa
import pytest

from sparkcrawl.bridges.files.entries import ENTRIES, looks_like_seed
from sparkcrawl.bridges.files.seeds import (
    clean_seeds,
    seeds_from_batch,
    seeds_from_lines,
    url_column,
)
from sparkcrawl.config import Urls
from sparkcrawl.errors import InputError
from sparkcrawl.store.schema import SEEDS, TEXT_MAP
from sparkcrawl.web.urls.policy import UrlPolicy

POLICY = UrlPolicy(Urls(), deny=["denied.test"])


def seed(line):
    (row,) = clean_seeds(seeds_from_lines([line], "arguments"), POLICY).to_pylist()
    return row


@pytest.mark.parametrize(
    ("line", "url"),
    [
        ("  HTTP://A.test:80/x/../y#top ", "http://a.test/y"),
        ("a.test", "https://a.test/"),
        ("www.a.test:8443/x?y=1", "https://www.a.test:8443/x?y=1"),
        ("//a.test/x", "https://a.test/x"),
        ("bu\u0308cher.example", "https://xn--bcher-kva.example/"),
        ("उदाहरण.भारत", "https://xn--p1b6ci4b4b3a.xn--h2brj9c/"),
        ("192.0.2.1", "https://192.0.2.1/"),
        ('"http://a.test/"', "http://a.test/"),
        ("\ufeff<http://a.test/>\xa0", "http://a.test/"),
        ("http://a.test/x  # the main one", "http://a.test/x"),
        ("http://a.test/a/Report (2).pdf", "http://a.test/a/Report%20(2).pdf"),
        ("http://a.test/Plan - final.docx?v=2", "http://a.test/Plan%20-%20final.docx?v=2"),
        ("http://a.test/Shared files/all", "http://a.test/Shared%20files/all"),
        ("http://a.test/wiki/New York", "http://a.test/wiki/New%20York"),
        ("http://a.test/find?q=two words", "http://a.test/find?q=two%20words"),
        ("http://a.test/Annual Report.pdf", "http://a.test/Annual%20Report.pdf"),
    ],
)
def test_a_seed_is_normalised(line, url):
    assert (seed(line)["url"], seed(line)["rejected"]) == (url, None)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Total", "not_a_url"),
        ("1.5", "not_a_url"),
        ("jane@a.test", "not_a_url"),
        ("http://", "not_a_url"),
        ("ftp://a.test/", "not_http"),
        ("http://a.test/x nutch.score=2", "extra_text"),
        ("http://a.test/x http://b.test/", "extra_text"),
        ("http://a.test/,http://b.test/", "extra_text"),
        ("http://a.test/?page=1,http://b.test/", "extra_text"),
        ("http://a.test/news (local radio)", "extra_text"),
        ("http://a.test/news\xa0[old]", "extra_text"),
        ("http://a.test/news local radio", "extra_text"),
        ("http://a.test/news Local", "extra_text"),
        ("http://a.test/news - radio/TV", "extra_text"),
        ("http://a.test/news moved to b.com", "extra_text"),
        ("http://a.test/news is it down?", "extra_text"),
        ("http://a.test/News.html Radio", "extra_text"),
        ("http://a.test/news?id=1 (local radio)", "extra_text"),
        ("HTTP://www.denied.test", "denied_domain"),
        ("http://a.test/logo.PNG", "suffix"),
        ("http://a.test/\tscore=high", "bad_score"),
        ("http://a.test/\tscore=1,234", "bad_score"),
        ("http://a.test/\tscore=1e39", "bad_score"),
        ("http://a.test/\tinterval=-1", "bad_interval"),
        ("http://a.test/\tinterval=99999999999", "bad_interval"),
        ("http://a.test/\tmax_depth=1.5", "bad_max_depth"),
        ("http://a.test/\tsitemap=maybe", "bad_sitemap"),
    ],
)
def test_a_rejected_seed_keeps_its_text_and_place(line, reason):
    rows = clean_seeds(seeds_from_lines(["b.test", "", "# no", line], "here"), POLICY).to_pylist()
    assert [(row["url"], row["rejected"], row["source"], row["line"]) for row in rows] == [
        ("https://b.test/", None, "here", 1),
        (line.partition("\t")[0], reason, "here", 4),
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("nutch.score=2.5", {"score": 2.5, "interval": None, "metadata": []}),
        ("Score = 0,25", {"score": 0.25}),
        ("score=n/a", {"score": None, "rejected": None}),
        ("nutch.fetchInterval=3600", {"interval": 3600, "fixed_interval": None}),
        ("nutch.fetchInterval.fixed=60\tinterval=9", {"interval": 60, "fixed_interval": 60}),
        ("interval=1d", {"interval": 86_400}),
        ("interval=86,400", {"interval": 86_400}),
        ("_maxdepth_=1", {"max_depth": 0}),
        ("max_depth=1", {"max_depth": 1}),
        ("sitemap=true", {"sitemap": True}),
        ("Team=a=b\tno value\t\tempty=", {"metadata": [("Team", "a=b")]}),
        ("team=red\tteam=blue", {"metadata": [("team", "blue")]}),
    ],
)
def test_fields_set_options_or_metadata(fields, expected):
    row = seed(f"http://a.test/\t{fields}")
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("path", "is_sitemap"),
    [
        ("/sitemap.xml", True),
        ("/sitemaps/news-2.xml.gz", True),
        ("/Sitemap_index.xml?page=2", True),
        ("/blog/feed.xml", True),
        ("/news.rss", True),
        ("/sitemap.xml\tsitemap=no", False),
        ("/sitemap.html", False),
        ("/data.xml", False),
        ("/?from=sitemap.xml", False),
    ],
)
def test_a_plain_sitemap_or_feed_is_marked(path, is_sitemap):
    assert seed(f"http://sitemap.test{path}")["sitemap"] is is_sitemap


def test_a_slice_of_a_batch_keeps_each_rows_own_fields():
    lines = [f"http://a.test/{n}\tscore={n}\tn={n}" for n in range(4)]
    rows = clean_seeds(seeds_from_lines(lines, "x").slice(2), POLICY).to_pylist()
    assert [(row["score"], row["metadata"]) for row in rows] == [
        (n, [("n", f"{n}")]) for n in (2, 3)
    ]


def test_no_seeds_make_an_empty_batch():
    raw = seeds_from_lines([], "x")
    cleaned = clean_seeds(raw, POLICY)
    assert (raw.schema, cleaned.schema, cleaned.num_rows) == (ENTRIES, SEEDS, 0)


def test_a_dataframe_gives_options_and_metadata():
    batch = pa.RecordBatch.from_pydict(
        {
            "host": ["ignored.test", None, None],
            "URL": ["a.test", "http://b.test/", None],
            "score": pa.array([0.125, float("nan"), 1], pa.float32()),
            "interval": [timedelta(hours=1), None, None],
            "metadata": pa.array([[("Team", "red")], None, []], TEXT_MAP),
            "tags": [None, ["x", "y"], None],
        }
    )
    rows = clean_seeds(seeds_from_batch(batch), POLICY).to_pylist()
    assert [(r["url"], r["score"], r["interval"], dict(r["metadata"])) for r in rows[:2]] == [
        ("https://a.test/", 0.125, 3600, {"host": "ignored.test", "Team": "red"}),
        ("http://b.test/", None, None, {"tags": '["x", "y"]'}),
    ]
    assert rows[2]["rejected"] == "no_url"


def test_the_column_of_a_dataframe_is_found_by_name():
    assert url_column(["value"]) == "value"
    assert url_column(["rank", "Domain"]) == "Domain"
    assert url_column(["url", "Target"], "target") == "Target"
    with pytest.raises(InputError, match="no column of URLs or domains among a, b"):
        url_column(["a", "b"])


@pytest.mark.parametrize(
    "text", ["http://intranet", "example.com", "a.test/x.txt", "localhost:8000", "127.0.0.1"]
)
def test_an_argument_is_a_seed(text):
    assert looks_like_seed(text)


@pytest.mark.parametrize(
    "text",
    ["seeds.txt", "urls", "urls/a.com", "./a.com", "top.csv.gz", "top.zip", "s3a://a.com/x", ""],
)
def test_an_argument_is_a_path(text):
    assert not looks_like_seed(text)
