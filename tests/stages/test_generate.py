import random
from collections import Counter

import pytest

from sparkcrawl.config_reader import load_config
from sparkcrawl.stages.generate import Eligibility, Sample, Selection
from sparkcrawl.stages.rules import Rules
from sparkcrawl.store import schema
from tests.support.crawls import START, day
from tests.support.frames import frame, record
from tests.support.selection_model import model_picks

ALLOWANCES = schema.columns(
    **dict.fromkeys(("host", "ip"), schema.TEXT),
    **dict.fromkeys(("seed", "has_throttled", "stopped"), schema.BOOL),
    **dict.fromkeys(("delay", "crawl_delay", "latency"), schema.DOUBLE),
    **dict.fromkeys(("blocked_until", "resting_until"), schema.TIME),
    **dict.fromkeys(("cap", "dead_rounds", "pages_left"), schema.INT),
    **{name: schema.HOSTDB.field(name).type for name in ("seed_origins", "via_room")},
)


@pytest.fixture
def select(session):
    def selection(records, hosts=None, settings=None, steered=False):
        throttled = {row["host"] for row in records if row.get("reason") == "throttled"}
        named = {host: {} for host in throttled} | (hosts or {})
        allowances = [
            {"host": h, "has_throttled": h in throttled, **own} for h, own in named.items()
        ]
        return Selection(
            Eligibility(load_config(settings or {}), Rules(), START, bool(throttled), steered),
            frame(session, schema.CRAWLDB, records),
            frame(session, ALLOWANCES, allowances),
            None,
            lambda rows: rows.localCheckpoint(eager=False),
        )

    return selection


def urls_of(picks):
    found = [{row.url for row in pick.rows.select("url").collect()} for pick in picks]
    assert list(map(len, found)) == [pick.size for pick in picks]
    return found


def pages(host, count, **more):
    return [record(f"http://{host}/{number}", **more) for number in range(count)]


def test_a_cap_belongs_to_its_own_host_and_zero_means_none(select):
    records = [row for host in "abcd" for row in pages(f"{host}.test", 5)]
    caps = {"a.test": {"cap": 1}, "b.test": {"cap": 3}, "d.test": {"cap": 0}}
    (urls,) = urls_of(select(records, caps, {"generate.max_per_key": 2}).pick(100, 1))
    assert Counter(url.split("/")[2] for url in urls) == {"a.test": 1, "b.test": 3, "c.test": 2}


def test_concurrency_fits_more_urls_into_the_time_limit_unless_there_is_a_crawl_delay(select):
    records = [row for host in "abc" for row in pages(f"{host}.test", 10)]
    settings = {"fetch.time_limit": 2, "fetch.concurrency": {"a.test": 4, "c.test": 4}}
    (urls,) = urls_of(select(records, {"c.test": {"crawl_delay": 1.0}}, settings).pick(100, 1))
    assert Counter(url.split("/")[2] for url in urls) == {"a.test": 8, "b.test": 2, "c.test": 2}


def test_a_cap_holds_in_each_segment(select):
    picks = select(pages("a.test", 5), settings={"generate.max_per_key": 2}).pick(100, 2)
    assert [pick.size for pick in picks] == [2, 2]


def test_a_throttled_url_ranks_behind_its_hosts_others(select):
    records = [
        record("http://a.test/bad", score=9, reason="throttled"),
        record("http://a.test/good", score=1),
        record("http://b.test/", score=2),
    ]
    assert urls_of(select(records).pick(2, 1)) == [{"http://b.test/", "http://a.test/good"}]


def test_steering_takes_shallow_urls_host_by_host_and_else_one_deep_url_each(select):
    deep = pages("trap.test", 3, depth=9, score=5) + pages("maze.test", 3, depth=9)
    shallow = pages("big.test", 5, depth=1, score=2) + pages("small.test", 1, depth=2, score=0.1)
    steer = {"depth.target_depth": 3}
    assert urls_of(select(deep + shallow, None, steer, steered=True).pick(3, 1)) == [
        {"http://big.test/0", "http://big.test/1", "http://small.test/0"}
    ]
    assert urls_of(select(deep, None, steer, steered=True).pick(5, 1)) == [
        {"http://trap.test/0", "http://maze.test/0"}
    ]


def random_case(seed):
    """Few distinct scores, so ties abound; and one host with a large share of the URLs."""
    chance = random.Random(seed)
    names = [f"h{number}.d{number % 5}.test" for number in range(24)]
    scores = chance.choice([[1.0], [0.5, 1.0, 2.0], [n / 64 for n in range(-8, 200)]])
    records = [
        record(
            f"http://{chance.choice([names[0], chance.choice(names), chance.choice(names)])}/{n}",
            score=chance.choice(scores),
            depth=chance.choice([None, 0, 1, 2]),
            next_fetch=chance.choice([day(-1), START, START, START, day(1), day(91)]),
            reason="throttled" if seed % 2 and chance.random() < 0.05 else None,
        )
        for n in range(600)
    ]
    traits = [{}, {"cap": 0}, {"cap": 3}, {"cap": 40}, {"delay": 8.0}, {"stopped": True}]
    traits += [{"blocked_until": day(1)}, {"blocked_until": START}]
    hosts = {name: chance.choice(traits) for name in chance.sample(names, 14)}
    settings = {
        "generate.max_per_key": chance.choice([None, -1, 4, 30]),
        "generate.count_by": chance.choice(["host", "domain"]),
        "generate.min_score": chance.choice([0, 0.75]),
        "partition.mode": chance.choice(["host", "domain"]),
        "fetch.time_limit": chance.choice([20, 10_000]),
    }
    return records, hosts, settings, chance.choice([1, 15, 60, 1000]), chance.choice([1, 1, 3])


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 40))]
)
def test_generate_matches_the_model(session, select, seed):
    records, hosts, settings, top_n, segments = random_case(seed)
    session.conf.set("spark.sql.shuffle.partitions", 1 + seed % 3)
    selection = select(records, hosts, settings)
    # A sample that misleads, in either direction, may cost time but never changes the result.
    sample = Sample(selection.crawldb.where("hash(host) % 2 = 0"), [0.5, 0.01, 1][seed % 3])
    picks = selection.pick(top_n, segments, sample)

    expected = model_picks(records, hosts, load_config(settings), START, top_n, segments)
    assert urls_of(picks) == expected
    if seed % 3 == 0:
        decisions = dict(selection.decisions(picks).groupBy("decision").count().collect())
        assert sum(decisions.values()) == len(records)
        assert decisions["picked"] == sum(map(len, expected))
