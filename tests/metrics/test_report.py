from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from sparkcrawl.metrics import charts
from sparkcrawl.metrics.charts import Chart, Series
from sparkcrawl.metrics.depth import depth_metrics
from sparkcrawl.metrics.report import NotableHosts, Shortlist, render
from tests.support.report import card, rows, tooltips
from tests.support.rounds import crowded_snapshot, rounds_of, snapshot


def test_progress_is_drawn_to_scale():
    rounds = rounds_of(
        (1, "fetch", {"outcome.fetched": 10}),
        (2, "fetch", {"outcome.fetched": 30, "outcome.gone": 10}),
    )
    progress = card(render(snapshot(rounds)), "Progress by round")
    bars = [(bar.attrs["y"], bar.attrs["height"]) for bar in progress.css("rect.teal, rect.red")]
    assert bars == [("75%", "25%"), ("25%", "75%"), ("0%", "25%")]
    assert [label.text() for label in progress.css(".y")] == ["0", "10", "20", "30", "40"]
    assert tooltips(progress) == ["Round 1\nfetched: 10", "Round 2\nfetched: 30\ngone: 10"]


def test_depth_shows_shares_with_the_top_scope_and_the_unknown():
    rounds = rounds_of((1, "generate", depth_metrics({2: 2, 11: 1, None: 1}, metric_max=10)))
    depth = card(render(snapshot(rounds)), "Depth over time")
    assert tooltips(depth) == ["Round 1\n2: 50%\n10+: 25%\nunknown: 25%"]


def test_many_depths_share_a_few_bands():
    counts = dict.fromkeys(range(40), 1)
    chart = charts.depth(rounds_of((1, "generate", depth_metrics(counts, metric_max=15))))
    labels = ["0–1", "2–3", "4–5", "6–7", "8–9", "10–11", "12–13", "14+"]
    assert [series.label for series in chart.series] == labels
    assert sum(series.values[1] for series in chart.series) == pytest.approx(1)


def test_errors_add_up_over_rounds_and_stages_without_redirects_and_waits():
    rounds = rounds_of(
        (1, "fetch", {"reason.timeout": 2, "reason.http_404": 3}),
        (1, "parse", {"outcome.failed": 1}),
        (2, "fetch", {"reason.timeout": 4, "reason.http_301": 9, "reason.time_limit": 9}),
    )
    present = [("gone", "timeout", 1), ("fetched", "timeout", 2), ("parse_failed", "bad_pdf", 1)]
    crawl = replace(snapshot(rounds), reasons=[charts.UrlCount(*each) for each in present])
    assert rows(card(render(crawl), "Top errors")) == [
        ["Reason", "Attempts so far", "URLs now"],
        ["timeout", "6", "3"],
        ["http_404", "3", "0"],
        ["parse_failed", "1", "1"],
    ]


def test_a_crawl_with_only_seeds_has_a_report():
    page = render(snapshot(rounds_of((0, "inject", {"new": 2})), totals={"unfetched": 2}))
    assert rows(card(page, "Statuses")) == [["unfetched", "2", "100%"]]
    assert rows(card(page, "Latency percentiles"))[1] == ["fetch", "0", "–", "–", "–"]
    assert "Nothing to show yet" in card(page, "Progress by round").text()


def test_a_round_that_is_under_way_shows_what_it_has():
    page = render(snapshot(rounds_of((1, "generate", {"urls": 5, "hosts": 2}))))
    assert rows(card(page, "Latest rounds"))[1] == ["1", "2", "5", "–", "–"]


def test_text_stays_text_and_the_page_needs_nothing_else():
    odd = '"><script src="x">{{ 1 }}</script>'
    crawl = crowded_snapshot(rounds=1)
    odd_hosts = Shortlist(1, [{**crawl.hosts.slowest.rows[0], "host": odd}])
    rounds = rounds_of((1, "fetch", {f"reason.{odd}": 1}))
    hosts = NotableHosts(slowest=odd_hosts)
    page = render(replace(crawl, name=odd, rounds=rounds, hosts=hosts, notices=[odd]))

    assert LexborHTMLParser(page).css_first("h1").text() == odd
    assert rows(card(page, "Slowest hosts"))[1][0] == rows(card(page, "Top errors"))[1][0] == odd
    assert card(page, "Held back").css_first("p").text() == odd
    assert not LexborHTMLParser(page).css("script, [src], [href]")
    assert "url(" not in page


def test_a_million_hosts_and_a_thousand_rounds_fit_a_small_page():
    page = render(crowded_snapshot(rounds=1000))
    assert len(page.encode()) < 200_000
    assert "The first 10 of 1,000,000." in card(page, "Blocked hosts").text()
    assert tooltips(card(page, "Growth"))[-1].startswith("Round 1000\nknown: 150M")


@given(st.lists(st.floats(1e-6, 1e12), min_size=1, max_size=5))
def test_bars_stay_inside_the_plot_and_fill_most_of_it(values):
    series = [Series("a", "teal", {1: value}) for value in values]
    chart = Chart("bars", [1], series, charts.compact)
    assert -0.001 < min(bar.y for bar in chart.bars()) <= 50
    assert 2 <= len(chart.grid()) <= 5


@pytest.mark.parametrize(
    ("unit", "value", "text"),
    [
        (charts.compact, 999_999, "1M"),
        (charts.size, 0, "0 B"),
        (charts.size, 1_234_567, "1.23 MB"),
        (charts.millis, 0.0421, "0.0421 ms"),
        (charts.millis, 30_000, "30 s"),
        (charts.seconds, 5400, "1.5 h"),
        (charts.percent, 0.001, "<1%"),
        (charts.percent, 0.999, ">99%"),
        (charts.change, -3, "-3"),
        (charts.block_end, 86_400, "1970-01-02 00:00"),
        (charts.block_end, 1e18, "lifted by hand"),
    ],
)
def test_numbers_read_well(unit, value, text):
    assert unit(value) == text
