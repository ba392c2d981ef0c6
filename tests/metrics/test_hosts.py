from datetime import UTC, datetime

from sparkcrawl.metrics.report import LISTED, count_blocked, notable_hosts

NOW = datetime(2030, 1, 1, tzinfo=UTC)
LATENCIES = ("latency_p95_ms / 2 AS latency_p50_ms", "latency_p95_ms AS latency_p99_ms")
RANKS = ("nullif(unfetched, 1) AS harmonic", "0.1 AS pagerank")


def names(shortlist):
    return [row["host"] for row in shortlist.rows]


def test_each_list_holds_the_hosts_that_it_names(spark):
    hostdb = spark.sql(
        """SELECT * FROM VALUES
            ('growing',  50, 20,   9, 10D,  NULL),
            ('dripping', 92, 1,    1, 20D,  NULL),
            ('finished', 13, 0,    0, 900D, NULL),
            ('retrying', 2,  1,    1, NULL, NULL),
            ('new',      1,  NULL, 5, 30D,  NULL),
            ('untried',  0,  NULL, 1, NULL, NULL),
            ('blocked',  5,  0,    7, 40D,  timestamp'2030-01-01 00:00:01Z'),
            ('released', 6,  3,    8, 50D,  timestamp'2030-01-01 00:00:00Z')
        AS hosts(host, ok, delta_ok, unfetched, latency_p95_ms, blocked_until)"""
    ).selectExpr("*", *LATENCIES, *RANKS)
    crawldb = hostdb.where("unfetched > 0").selectExpr(
        "host", "'unfetched' status", "int(host = 'retrying') retries"
    )
    hosts = notable_hosts(hostdb, crawldb, NOW)

    assert names(hosts.slowest) == ["finished", "released", "blocked", "new", "dripping", "growing"]
    assert names(hosts.largest)[:5] == ["dripping", "growing", "finished", "released", "blocked"]
    assert names(hosts.dried_up) == ["dripping"]
    assert names(hosts.finished) == ["finished", "retrying"]
    assert names(hosts.ranked) == ["growing", "released", "blocked", "new", "finished"]
    assert names(hosts.blocked) == ["blocked"]
    assert hosts.blocked.rows[0]["blocked_until"] == NOW.timestamp() + 1
    assert count_blocked(hostdb, NOW) == 1


def test_of_many_hosts_only_the_first_few_reach_the_driver(spark):
    hostdb = spark.range(20_000).selectExpr(
        "concat('h', id) AS host",
        "0L AS ok",
        "0L AS delta_ok",
        "1L AS unfetched",
        "double(id) AS latency_p95_ms",
        "timestamp(NULL) AS blocked_until",
    )
    crawldb = hostdb.selectExpr("host", "'unfetched' status", "0 retries")
    slowest = notable_hosts(hostdb.selectExpr("*", *LATENCIES, *RANKS), crawldb, NOW).slowest
    assert slowest.total == 20_000
    assert names(slowest) == [f"h{19_999 - place}" for place in range(LISTED)]
