"""Seeds, rules and partitions, through inject and generate."""

from collections import Counter

import pytest

from sparkcrawl import Crawl, InputError
from sparkcrawl.stages import loop
from tests.support.crawls import START, by_url, crawl_of, day, metrics, rows
from tests.support.web import RESOLVER, Web


def seeds(counts):
    return [f"http://{host}/{n}" for host, count in counts.items() for n in range(count)]


def test_a_seed_folder_is_read_at_any_depth_and_every_line_is_counted(spark, tmp_path):
    (tmp_path / "seeds/more").mkdir(parents=True)
    (tmp_path / "seeds/a.txt").write_text(
        "http://a.test/\tnutch.score=2.5\tnutch.fetchInterval=60\ttopic=bees\n\nftp://a.test/\n"
    )
    (tmp_path / "seeds/more/b.txt").write_text("http://A.test\tnutch.score=9\nb.test\n")
    crawl = crawl_of(spark, tmp_path / "crawl", now=START)

    result = crawl.inject(tmp_path / "seeds")

    assert [result[name] for name in ("new", "known", "repeated", "rejected")] == [2, 0, 1, 1]
    assert result["rejections"][0]["line"] == 3
    assert rows(crawl, "crawldb", "url", "score", "`interval`", "metadata") == [
        ("http://a.test/", 2.5, 60, {"topic": "bees"}),
        ("https://b.test/", 1, 30 * 86_400, {}),
    ]

    def after(seed, **how):
        crawl.inject(seed, **how)
        row = by_url(crawl)["http://a.test/"]
        return row.score, row.interval, row.metadata

    frame = spark.sql("SELECT 'http://a.test/' AS link, 7 AS score, 'new' AS shelf")
    assert after("http://a.test/\tnutch.score=7") == (2.5, 60, {"topic": "bees"})
    assert after(frame, update=True, column="link") == (7, 60, {"topic": "bees", "shelf": "new"})
    assert after("http://a.test/", overwrite=True) == (1, 30 * 86_400, {})
    assert crawl.status()["urls"] == 2


def test_rules_see_an_operators_columns_and_blocks(spark, tmp_path):
    rules = {
        "generate.max_count_expr": "CASE tier WHEN 'gold' THEN -1 WHEN 'tin' THEN 0 END",
        "generate.delay_expr": "pause",
        "generate.url_filter": "url NOT LIKE '%/0'",
        "generate.max_per_key": 2,
        "fetch.time_limit": 100,
    }
    crawl = crawl_of(spark, tmp_path / "crawl", settings=rules, now=START)
    crawl.inject(seeds(dict.fromkeys(("a.test", "b.test", "c.test", "d.test", "e.test"), 6)))
    with pytest.raises(InputError, match="no column tier"):
        crawl.generate()
    (tmp_path / "hosts.csv").write_text(
        "host,tier,pause\na.test,gold,\nb.test,tin,\nc.test,gold,30\n"
    )
    crawl.load_hosts(tmp_path / "hosts.csv")
    crawl.block("e.test", "1h")

    held = crawl.generate(dry_run=True)["held"]
    crawl.generate()

    assert held == {"url_filter": 5, "host_cap": 8, "time_limit": 2, "blocked": 5}
    assert Counter(rows(crawl, "fetchlist", "host", "delay")) == {
        ("a.test", 0): 5,
        ("c.test", 30): 3,
        ("d.test", 0): 2,
    }
    assert rows(crawl, "hostinfo", "key", "signal") == [("e.test", "manual")]
    later = crawl_of(spark, tmp_path / "crawl", settings=rules, now=day(hours=1))
    assert later.explain("http://e.test/1")["verdict"] == "picked"


def test_a_rule_that_takes_the_host_from_the_path_still_partitions_rightly(spark, tmp_path):
    settings = {
        "urls.rewrite": [[r"^http://cache\.test/([^/]+)/", r"http://\1/"]],
        "partition.count": 2,
    }
    crawl = crawl_of(spark, tmp_path, settings=settings)
    crawl.inject(
        ["http://a.test/1", "http://cache.test/a.test/2", *seeds({"cache.test/b.test": 2})]
    )
    crawl.generate()
    assert Counter(rows(crawl, "fetchlist", "key", "`partition`")) == {
        ("a.test", 0): 2,
        ("b.test", 1): 2,
    }


def test_ip_mode_resolves_each_host_and_counts_those_that_fail(spark, tmp_path):
    settings = {"partition.mode": "ip", "fetch.resolver": RESOLVER, "partition.count": 3}
    crawl = Crawl(spark, tmp_path, settings)
    crawl.inject(seeds({"a.ip2.test": 2, "b.ip2.test": 2, "c.ip3.test": 3, "missing.test": 1}))
    crawl.generate()
    assert Counter(rows(crawl, "fetchlist", "key", "`partition`")) == {
        ("127.0.0.2", 0): 4,
        ("127.0.0.3", 1): 3,
        ("missing.test", 2): 1,
    }
    assert metrics(crawl, 1, "generate")["hosts_unresolved"] == 1
    assert rows(crawl, "hostdb", "host", where="dns_failures = 1") == ["missing.test"]


def test_many_buckets_give_the_same_top_n(spark, tmp_path):
    """Sixteen buckets are enough for generate to guess its cut from a sample of them."""
    crawl = crawl_of(
        spark, tmp_path, settings={"store.rows_per_bucket": 250, "generate.max_per_key": 3}
    )
    scores = {f"http://h{n % 200}.test/{n}": n * 7919 % 4001 for n in range(4000)}
    crawl.inject([f"{url}\tnutch.score={score}" for url, score in scores.items()])
    crawl.generate(top_n=100)

    taken, expected = Counter(), []
    for url in sorted(scores, key=scores.get, reverse=True):
        taken[host := url.split("/")[2]] += 1
        expected += [url] if taken[host] <= 3 else []
    assert set(rows(crawl, "fetchlist", "url")) == set(expected[:100])


def test_another_block_under_the_same_run_id_is_a_command_of_its_own(spark, tmp_path):
    crawl = crawl_of(spark, tmp_path, now=START, run_id="daily")
    crawl.inject("http://a.test/")
    told = [crawl.block("a.test", duration) for duration in ("1h", "7d", "1h")]
    assert ["already_done" in each for each in told] == [False, False, True]
    assert crawl.status()["operator_blocks"] == {"a.test": "2026-01-08T00:00:00.000Z"}
    assert crawl_of(spark, tmp_path, now=day(8)).status()["operator_blocks"] == {}


def test_explain_names_a_rule_that_has_since_been_dropped(spark, tmp_path):
    with Web() as web:
        web.page("http://a.test/", links=["/old"])
        crawl_of(spark, tmp_path, web, {"urls.exclude": ["old"]}).crawl("http://a.test/", rounds=1)
    told = crawl_of(spark, tmp_path, None, {"urls.exclude": []}).explain("http://a.test/old")
    assert (told["verdict"], "rule excluded" in told["explanation"]) == ("was_filtered", True)


def test_another_column_of_hosts_under_the_same_run_id_is_loaded_too(spark, tmp_path):
    crawl = crawl_of(spark, tmp_path / "crawl", run_id="daily")
    crawl.inject("http://a.test/")
    (tmp_path / "hosts.csv").write_text("main,mirror,tier\na.test,b.test,gold\n")
    for column in ("main", "mirror"):
        crawl.load_hosts(tmp_path / "hosts.csv", column)
    assert rows(crawl, "hostdb", "host", "tier") == [("a.test", "gold"), ("b.test", "gold")]


def test_a_block_that_ends_while_generate_looks_does_not_end_the_crawl(
    spark, tmp_path, monkeypatch
):
    generate = loop.generate

    def outlasting_the_block(context, top_n):
        summary = generate(context, top_n)
        context.clock.offset += 3600
        return summary

    monkeypatch.setattr(loop, "generate", outlasting_the_block)
    with Web() as web:
        web.page("http://a.test/")
        crawl = crawl_of(spark, tmp_path, web, now=START)
        crawl.inject("http://a.test/")
        crawl.block("a.test", "30m")
        crawl.crawl(rounds=1)
    assert web.paths() == ["/"]
