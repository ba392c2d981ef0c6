"""From responses to documents and exports. Each fixture's crawl serves many tests."""

import json
import ssl
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import trustme
from warcio.archiveiterator import ArchiveIterator

from sparkcrawl.errors import InputError
from sparkcrawl.store.filesystem import temporary_name
from tests.support.crawls import by_url, crawl_of, day, metrics, rows
from tests.support.web import RESOLVER, Web, html

A, B = "http://a.test", "http://b.test"
NOINDEX = {"X-Robots-Tag": "noindex"}

# Copies of one body, with their seeds' scores. The keeper of each group comes first.
COPIES = {
    "score": {f"{B}/score/long-but-best": 2, f"{A}/score": 1},
    "length": {f"{B}/length": 1, f"{A}/length/longer": 1},
    "order": {f"{A}/order/1": 1, f"{A}/order/2": 1},
    "goes": {f"{A}/goes": 3, f"{B}/heir": 2, f"{B}/spare": 1},
    "changes": {f"{A}/changes": 2, f"{B}/unchanged": 1},
}
LEAVERS = [f"{A}/{name}" for name in ("gone", "moved", "hidden", "forbidden")]


def snapshot(crawl):
    statuses = dict(rows(crawl, "crawldb", "url", "status"))
    return SimpleNamespace(statuses=statuses, documents=by_url(crawl, "documents"))


def first_web(web):
    """Declares the pages, and gives the seeds' scores."""
    web.page(f"{A}/", {"/shop": "Our shop", "/new": "News"}, head="<meta name=robots content=noai>")
    web.page(f"{B}/", {f"{A}/shop": "A neighbour"})
    web.reply(f"{A}/shop", body="<title>Shop</title><b class=price>4.50</b>")
    for group, urls in COPIES.items():
        for url in urls:
            web.reply(url, headers={"ETag": '"1"'}, body=html(text=group))
    for url in LEAVERS:
        web.page(url)
    web.reply(f"{A}/new", body="found in two rounds")
    web.reply(f"{A}/old", body="found in two rounds")
    web.reply(f"{A}/print", headers=NOINDEX, body="also as a print view")
    web.reply(f"{A}/print/not", body="also as a print view")
    web.reply(f"{A}/data", headers={"Content-Type": "text/csv"}, body="a,b")
    web.reply(f"{A}/broken", headers={"Content-Type": "application/pdf"}, body="%PDF-1.7")
    web.reply(f"{A}/map", body="<urlset><url><loc>/listed</loc></url></urlset>")
    web.page(f"{A}/listed")
    others = [f"{A}/{path}" for path in ("", "print", "print/not", "data", "broken", "map")]
    scores = {url: score for urls in COPIES.values() for url, score in urls.items()}
    return {**dict.fromkeys([*others, *LEAVERS, f"{B}/"], 1), f"{A}/old": 0.1, **scores}


def change_web(web):
    web.reply(f"{A}/goes", 410)
    web.page(f"{A}/changes", text="something else")
    for path in ("heir", "spare", "unchanged"):
        web.reply(f"{B}/{path}", 304)
    web.reply(f"{A}/gone", 404)
    web.redirect(f"{A}/moved", "/")
    web.page(f"{A}/hidden", headers=NOINDEX)
    web.robots("a.test", "User-agent: *\nDisallow: /forbidden")


@pytest.fixture(scope="module")
def story(spark, tmp_path_factory):
    """Two rounds; a third after a month of changes; then the third is parsed again."""
    folder = tmp_path_factory.mktemp("story")
    path, seeds = folder / "crawl", folder / "seeds.txt"
    with Web() as web:
        seeds.write_text("".join(f"{url}\tscore={n}\n" for url, n in first_web(web).items()))
        crawl = crawl_of(spark, path, web, now=day(0))
        crawl.crawl(seeds, rounds=2)
        first = snapshot(crawl)
        change_web(web)
        (third,) = crawl_of(spark, path, web, now=day(31)).crawl(rounds=1)["rounds"]
        later, requests = snapshot(crawl), len(web.log)
        crawl = crawl_of(spark, path, web, {"parse.function": "tests.support.pages:price"})
        crawl.parse(segment=3)
        crawl.index()
        reparsed = snapshot(crawl)
        reparsed.requests = web.log[requests:]
    return SimpleNamespace(crawl=crawl, first=first, third=third, later=later, reparsed=reparsed)


def kept(moment, urls):
    """Those of the URLs that are in the index. All the others must be marked as duplicates."""
    indexed = [url for url in urls if url in moment.documents]
    assert [url for url in urls if moment.statuses[url] != "duplicate"] == indexed
    return indexed


@pytest.mark.parametrize("group", COPIES)
def test_the_keeper_has_the_higher_score_then_the_shorter_then_the_lesser_url(story, group):
    assert kept(story.first, COPIES[group]) == [next(iter(COPIES[group]))]


def test_a_better_copy_from_a_later_round_displaces_the_keeper(story):
    assert kept(story.first, [f"{A}/old", f"{A}/new"]) == [f"{A}/new"]


def test_a_page_that_may_not_be_indexed_does_not_hide_its_copy(story):
    assert f"{A}/print" not in story.first.documents
    assert f"{A}/print/not" in story.first.documents


def test_duplicates_stay_duplicates_when_they_are_fetched_again(story):
    assert kept(story.later, COPIES["order"]) == [f"{A}/order/1"]


def test_a_duplicate_takes_the_place_of_a_keeper_that_goes_or_changes(story):
    later = story.later
    assert f"{A}/goes" not in later.documents
    assert kept(later, [f"{B}/heir", f"{B}/spare"]) == [f"{B}/heir"]
    assert later.documents[f"{B}/heir"].text == "goes"
    texts = [later.documents[url].text for url in COPIES["changes"]]
    assert texts == ["something else", "changes"]


def test_gone_redirected_noindex_and_forbidden_pages_are_deleted(story):
    assert set(LEAVERS) <= set(story.first.documents)
    assert set(story.first.documents) - set(story.later.documents) == {*LEAVERS, f"{A}/goes"}
    assert story.third["deleted"] == 5


def test_anchors_from_every_host_reach_the_document(story):
    for moment in (story.first, story.later):
        assert sorted(moment.documents[f"{A}/shop"].anchors) == ["A neighbour", "Our shop"]


def test_a_document_carries_its_provenance_and_optouts(story):
    home = story.first.documents[f"{A}/"]
    assert (home.segment, home.depth, home.content_type) == (1, 0, "text/html")
    assert home.optouts == ["noai"]


def test_what_is_no_page_is_counted_and_not_indexed(story):
    counts = metrics(story.crawl, 1, "parse")
    assert [counts[f"outcome.{name}"] for name in ("unsupported", "failed", "sitemap")] == [1, 1, 1]
    assert story.first.statuses[f"{A}/broken"] == "parse_failed"
    assert not {f"{A}/data", f"{A}/broken", f"{A}/map"} & set(story.first.documents)
    assert f"{A}/listed" in story.first.documents


def test_parsing_again_adds_fields_and_sends_no_request(story):
    assert story.later.documents[f"{A}/shop"].fields == {}
    assert story.reparsed.documents[f"{A}/shop"].fields["price"] == "4.5"
    assert story.reparsed.requests == []
    assert story.reparsed.statuses == story.later.statuses
    assert set(story.reparsed.documents) == set(story.later.documents)


def test_export_as_parquet_and_json_lines(story, tmp_path):
    story.crawl.export("documents", tmp_path / "parquet", include_opted_out=True)
    story.crawl.export("documents", tmp_path / "jsonl", "jsonl", include_opted_out=True)

    lines = [line for file in tmp_path.glob("jsonl/*.jsonl") for line in file.open()]
    expected = sorted((row.url, row.text) for row in story.reparsed.documents.values())
    for exported in (pq.read_table(tmp_path / "parquet").to_pylist(), map(json.loads, lines)):
        assert sorted((row["url"], row["text"]) for row in exported) == expected
    with pytest.raises(InputError, match="exists already"):
        story.crawl.export("documents", tmp_path / "parquet")


def test_an_export_under_a_run_id_is_finished_once(spark, story, tmp_path):
    def export(run_id="nightly"):
        return crawl_of(spark, story.crawl.path, run_id=run_id).export("documents", tmp_path)

    first = export()
    assert export() == first | {"already_done": True}
    with pytest.raises(InputError, match="exists already"):
        export("another")

    (receipt,) = tmp_path.glob("_export-*")
    receipt.write_text("")  # as a kill before the end leaves it
    (tmp_path / "_notes").touch()
    (drafts := tmp_path / temporary_name()).mkdir()
    assert export() == first
    assert not drafts.exists()
    assert pq.read_table(tmp_path).num_rows == len(story.reparsed.documents) - first["opted_out"]
    assert (tmp_path / "_notes").exists()


def test_export_of_a_segment_as_warc(story, tmp_path):
    story.crawl.export("content", tmp_path, "warc", segment=2)

    bodies = {}
    for path in tmp_path.glob("*.warc.gz"):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, check_digests="raise"):
                if record.rec_type == "response":
                    bodies[record.rec_headers["WARC-Target-URI"]] = record.content_stream().read()
    assert set(bodies) == {f"{A}/shop", f"{A}/new", f"{A}/listed"}
    assert bodies[f"{A}/new"] == b"found in two rounds"


@pytest.fixture(scope="module")
def early(spark, tmp_path_factory):
    """One round in several buckets, indexed before its update and again after it."""
    folder, authority = tmp_path_factory.mktemp("early"), trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("h0.test").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    settings = {
        "fetch.proxy": None,
        "fetch.resolver": RESOLVER,
        "fetch.allow_private": True,
        "fetch.ca_bundle": str(folder / "ca.pem"),
        "store.rows_per_bucket": 4,
    }
    with Web() as web, Web(tls=tls) as secure:
        urls = [f"http://h{n}.test:{web.port}/" for n in range(8)]
        for url in urls:
            web.reply(url, body=url)
        secure.reply("https://h0.test/longer", body=urls[0])
        urls.append(f"https://h0.test:{secure.port}/longer")
        crawl = crawl_of(spark, folder / "crawl", settings=settings)
        crawl.inject(urls)
        crawl.generate()
        crawl.fetch()
    crawl.parse()
    crawl.index(no_crawldb=True)
    before = snapshot(crawl)
    crawl.update()
    crawl.index()
    return SimpleNamespace(crawl=crawl, urls=urls, before=before, after=snapshot(crawl))


def test_without_crawldb_every_page_is_indexed_before_the_update(early):
    assert set(early.before.statuses.values()) == {"unfetched"}
    assert set(early.before.documents) == set(early.urls)
    assert {(row.score, row.depth) for row in early.before.documents.values()} == {(1, 0)}


def test_the_next_index_removes_the_duplicate_and_https_beats_the_shorter_url(early):
    plain, *_, secure = early.urls
    assert kept(early.after, [plain, secure]) == [secure]
    assert len(early.after.documents) == 8


def test_index_latency_is_that_of_all_the_tasks_documents(early):
    samples = sorted(row.latency_ms for row in early.before.documents.values())
    assert len(set(samples)) > 1, "one task indexed everything"
    found = metrics(early.crawl, 1, "index")
    assert found["index_latency_count_total"] == 9
    assert found["index_latency_sum_ms"] == pytest.approx(sum(samples))
    assert samples[3] * 0.999 <= found["index_latency_p50_ms"] <= samples[5] * 1.001
    assert samples[7] * 0.999 <= found["index_latency_p99_ms"] <= samples[8] * 1.001
