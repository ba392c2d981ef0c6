"""Near-duplicates, `changes`, and what a search engine is sent. One story serves most tests."""

import random
import shutil
from itertools import combinations
from types import SimpleNamespace

import pytest

from sparkcrawl import CrawlError, InputError
from sparkcrawl.cli.main import main
from sparkcrawl.stages import near_duplicates
from sparkcrawl.web.extract import minhash
from tests.support.crawls import crawl_of, rows
from tests.support.indexing import opensearch_stand_in, page, updated_round, words
from tests.support.web import Web


def url(name):
    return f"http://{name[0]}.test/{name}"


def name(address):
    return address and address.rpartition("/")[2]


def run_round(crawl, old_status="unfetched", **pages):
    by_url = {url(key): columns for key, columns in pages.items()}
    updated_round(crawl, by_url, old_status=old_status)


def marks(crawl):
    found = rows(crawl, "documents", "url", "near_duplicate_of")
    return {name(address): name(keeper) for address, keeper in found}


def changes(crawl, since=None):
    return {name(row.url): row.change for row in crawl.changes(since).collect()}


def copy_of(topic, edit=None, **more):
    return page(words(topic, edits=[edit]), **more)


def held_by(engine):
    documents = engine.documents.items()
    return {name(address): name(sent.get("near_duplicate_of")) for address, sent in documents}


@pytest.fixture(scope="module")
def story(spark, tmp_path_factory):
    path, seen = tmp_path_factory.mktemp("index") / "crawl", SimpleNamespace()
    with opensearch_stand_in() as engine:
        seen.crawl = crawl = crawl_of(spark, path, settings=engine.settings)
        run_round(
            crawl,
            a=copy_of("a"),
            xa=copy_of("a", 10),
            goes=copy_of("g", score=2.0),
            heir=copy_of("g", 10),
            spare=copy_of("g", 20),
            turns=copy_of("t"),
            untouched=copy_of("t", 10),
            menus=copy_of("m"),
            short=page("Too short to sign"),
        )
        crawl.index()
        seen.first = marks(crawl)

        run_round(
            crawl,
            "fetched",
            best=copy_of("a", 20, score=5.0),
            goes=None,
            turns=copy_of("other"),
            menus=copy_of("m", menu="Home, News"),
            short=page("Too short to sign"),
        )
        engine.received.clear()
        seen.summary = crawl.index()
        seen.second, seen.held = marks(crawl), held_by(engine)
        seen.sent = sorted(map(name, engine.received))
    return seen


def test_near_duplicates_are_marked_with_the_best_of_their_group_and_kept(story):
    keepers = dict.fromkeys(("a", "goes", "turns", "menus", "short"))
    assert story.first == keepers | {
        "xa": "a",
        "heir": "goes",
        "spare": "goes",
        "untouched": "turns",
    }


def test_a_better_page_of_a_later_round_takes_over_the_group(story):
    assert [story.second[each] for each in ("best", "a", "xa")] == [None, "best", "best"]


def test_the_next_page_takes_the_place_of_a_keeper_that_goes_or_changes(story):
    assert "goes" not in story.second
    assert [story.second[each] for each in ("heir", "spare")] == [None, "heir"]
    assert [story.second[each] for each in ("turns", "untouched")] == [None, None]


def test_a_document_keeps_its_text_when_its_mark_changes(story):
    found = rows(story.crawl, "documents", "main_text", "segment", where=f"url = '{url('a')}'")
    assert found == [(words("a"), 1)]


def test_the_engine_is_sent_what_changed_and_nothing_else(story):
    assert story.sent == ["a", "best", "heir", "menus", "spare", "turns", "untouched", "xa"]
    assert story.held == story.second
    counts = {"indexed": 4, "deleted": 1, "rejected": 0, "unchanged": 1}
    assert story.summary == {"segments": [2], **counts}


def test_changes_lists_what_the_engine_is_sent(story):
    assert changes(story.crawl) == dict.fromkeys(story.sent, "changed") | {
        "best": "added",
        "goes": "deleted",
    }


@pytest.mark.parametrize("since", [-1, 3])
def test_changes_needs_a_finished_round(story, since):
    with pytest.raises(InputError, match="from 0 to 2"):
        story.crawl.changes(since)


def test_keepers_are_exported_as_markdown(story, tmp_path):
    where = "near_duplicate_of IS NULL AND host IN ('a.test', 'b.test', 'h.test')"
    summary = story.crawl.export("documents", tmp_path, "markdown", where=where)
    (best,), (heir,) = tmp_path.glob("b.test/best-*.md"), tmp_path.glob("h.test/heir-*.md")
    assert set(tmp_path.rglob("*")) == {best, heir, best.parent, heir.parent}
    assert best.read_text() == f'---\nurl: "{url("best")}"\n---\n\n{words("a", edits=[20])}\n'
    assert (summary["files"], summary["bytes"]) == (2, len(best.read_text() + heir.read_text()))


@pytest.mark.parametrize(
    ("table", "where", "message"),
    [
        ("documents", "titel = 'x'", "--where: no column titel .did you mean title"),
        ("documents", "title", "must give true or false"),
        ("crawldb", None, "only documents and pages"),
    ],
)
def test_a_bad_export_is_refused_before_it_writes(story, tmp_path, table, where, message):
    with pytest.raises(InputError, match=message):
        story.crawl.export(table, tmp_path / "out", "markdown", where=where)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_preference_chooses_keepers_anew_and_explain_names_them(spark, tmp_path, capsys):
    near, exact = (
        ("http://a.test/de/x", "http://a.test/en/x"),
        ("http://a.test/y", "http://b.test/y"),
    )
    with Web() as web:
        for edit, address in enumerate(near):
            web.page(address, title="Near", text=words("a", edits=[edit]))
        for address in exact:
            web.page(address, title="Exact", text="The same")
        crawl = crawl_of(spark, tmp_path, web)
        crawl.crawl([*near, *exact], rounds=1)
    columns = "documents", "url", "near_duplicate_of"
    assert dict(rows(crawl, *columns)) == {near[0]: None, near[1]: near[0], exact[0]: None}

    crawl = crawl_of(spark, tmp_path, settings={"index.prefer": ["/en/", r"//b\.test/", "/de/"]})
    crawl.index()
    assert dict(rows(crawl, *columns)) == {near[1]: None, near[0]: near[1], exact[1]: None}
    assert crawl.explain(near[0])["near_duplicate_of"] == near[1]
    assert crawl.explain(exact[0])["duplicate_of"] == exact[1]

    assert main(["changes", str(tmp_path), "--since", "1", "--format", "csv"]) == 0
    listed = capsys.readouterr().out.splitlines()
    assert listed == [
        "url,change,columns",
        *(f'{address},changed,"[""near_duplicate_of""]"' for address in near),
        *(f"{exact[0]},deleted,", f"{exact[1]},added,"),
    ]


@pytest.mark.slow
def test_changes_after_compaction_rollback_and_vacuum(spark, tmp_path):
    crawl = crawl_of(spark, tmp_path, settings={"parse.main_text": "off"})
    run_round(crawl, a=page("one"), b=page("one"))
    crawl.index()
    version = crawl.status()["version"]
    run_round(crawl, undone=page("one"))
    crawl.index()
    crawl.rollback(version)
    run_round(crawl, a=page("two"), b=None)
    crawl.index()
    crawl.compact()
    assert changes(crawl) == {"a": "changed", "b": "deleted"}

    crawl.vacuum(keep_versions=0)
    assert (changes(crawl, 0), changes(crawl, 2)) == ({"a": "added"}, {})
    with pytest.raises(InputError, match="vacuum has removed the end of round 1"):
        crawl.changes()


@pytest.mark.slow
def test_the_engine_misses_nothing_after_a_failed_step_or_a_rollback(spark, tmp_path):
    with opensearch_stand_in() as engine:
        crawl = crawl_of(spark, tmp_path, settings=engine.settings)
        run_round(crawl, back=page("one"))
        crawl.index()
        run_round(crawl, back=None, brief=page("two"))
        engine.fails_at_the_end = True
        with pytest.raises(CrawlError):
            crawl.index()
        assert list(held_by(engine)) == ["brief"]

        engine.fails_at_the_end = False
        run_round(crawl, "gone", back=page("one"), brief=None)
        crawl.index()
        assert list(held_by(engine)) == ["back"]

        version = crawl.status()["version"]
        run_round(crawl, undone=page("three"))
        crawl.index()
        crawl.rollback(version)
        assert crawl.index(resend=True)["indexed"] == 1
        assert list(held_by(engine)) == ["back"]


@pytest.mark.slow
def test_marks_are_those_of_clustering_afresh_whatever_the_history(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(near_duplicates, "BATCH_DOCUMENTS", 25)
    chance, texts, live = random.Random(3), words("w", 1000).split(), {}
    crawl = crawl_of(spark, tmp_path, settings={"store.rows_per_bucket": 150})

    def any_page():
        start = chance.randrange(6) * 130 + chance.randrange(8)
        return page(" ".join(texts[start : start + 200]), score=float(chance.randrange(9)))

    def alike(one, other):
        left, right = minhash.stack(live[key]["minhash"] for key in (one, other))
        return minhash.similarity(left, right) >= minhash.THRESHOLD

    def rank(key):
        return -live[key]["score"], len(key), key

    for size in (30, 10, 10):
        keys = chance.sample([f"{host}{n}" for host in "abcd" for n in range(10)], size)
        pages = {key: any_page() if chance.random() < 0.7 else None for key in keys}
        run_round(crawl, **pages)
        crawl.index()
        live = {key: columns for key, columns in (live | pages).items() if columns}

        found = marks(crawl)
        assert set(found) == set(live)
        keepers = [key for key, keeper in found.items() if keeper is None]
        assert not any(alike(*pair) for pair in combinations(keepers, 2))
        for key in set(found) - set(keepers):
            assert found[key] in keepers
            assert alike(key, found[key])
            assert rank(found[key]) < rank(key)


@pytest.mark.slow
def test_many_pages_at_the_size_limit_fit_the_heap(spark, tmp_path):
    """They follow small rows, and compress so well that no limit on stored bytes holds them."""
    large = page("short") | dict.fromkeys(("text", "main_text"), "large page " * 820_000)
    small = {f"http://a.test/small/{n}": page("short") for n in range(500)}
    slices = ({f"http://a.test/{n}/{m}": large for m in range(10)} for n in range(10))
    crawl = crawl_of(spark, tmp_path / "crawl")
    updated_round(crawl, small, *slices)
    assert crawl.index()["indexed"] == 600
    exported = crawl.export("documents", tmp_path / "out", "markdown")
    assert exported["files"] == 600
    assert exported["bytes"] > 100 * len(large["text"])
    shutil.rmtree(tmp_path / "out")
