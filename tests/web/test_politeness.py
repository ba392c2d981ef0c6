"""Delays and blocks as the server sees them, then back-off and `Retry-After` on their own."""

import time
from datetime import UTC, datetime
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.web.politeness import Pacing, seconds_to_wait
from tests.support.fetching import cached_robots, fetch, url_row

BLOCKED, MISSING = ("deferred", "blocked"), ("gone", "http_404")
WAITING = ("deferred", "crawl_delay")
SLOW_RULES = "User-agent: *\nCrawl-delay: 600"


def pages(count, host="a.test", **columns):
    return [url_row(f"http://{host}/{number}", **columns) for number in range(count)]


def block_seconds(result):
    (signal,), (pacing,) = result.hostinfo, result.pacing
    assert signal.blocked_until == pacing.blocked_until
    return pacing.blocked_until - pacing.last_request


def test_delay_runs_from_each_response_across_the_hosts_of_a_key(web):
    web.page("http://a.test/0", delay=0.1)
    rows = pages(2, key="k", delay=0.05) + pages(2, "b.test", key="k", delay=0.05)
    fetch(rows, proxy=web.proxy)
    assert len(web.gaps()) == 7
    assert min(web.gaps()) >= 0.05


@pytest.mark.parametrize(("ours", "theirs"), [(0.1, 0.01), (0.01, 0.1)])
def test_longer_of_the_two_delays_holds(web, ours, theirs):
    web.robots("a.test", f"User-agent: *\nCrawl-delay: {theirs}")
    result = fetch(pages(2, delay=ours), proxy=web.proxy)
    assert min(web.gaps()) >= 0.1
    assert [(row.signal, row.crawl_delay) for row in result.hostinfo] == [("crawl_delay", theirs)]
    assert result.pacing[0].crawl_delay == theirs
    assert result.pacing[0].last_request >= web.log[-1].end


def test_delay_of_an_earlier_task_is_owed_and_a_withdrawn_one_is_then_dropped(web):
    last = time.time()
    result = fetch(pages(1, crawl_delay=0.3, last_request=last), proxy=web.proxy)
    assert web.log[0].start >= last + 0.3
    assert result.pacing[0].crawl_delay is None


def test_hosts_that_newly_share_a_key_wait_for_the_latest_of_them(web):
    last = time.time()
    rows = [
        url_row(f"http://h{age}.test/", key="k", delay=0.1, last_request=last - age)
        for age in (90, 0, 60)
    ]
    fetch(rows, proxy=web.proxy)
    assert web.log[0].start >= last + 0.1


def test_clock_set_back_costs_one_delay(web):
    rows = pages(1, delay=0.05, last_request=time.time() + 86_400)
    assert fetch(rows, proxy=web.proxy).outcomes == [MISSING]


def test_long_crawl_delay_allows_one_request_a_turn(web):
    web.robots("a.test", SLOW_RULES)
    first = fetch(pages(2), proxy=web.proxy)
    state = {"crawl_delay": 600, "last_request": first.pacing[0].last_request}
    rows = [cached_robots("a.test", SLOW_RULES), *pages(2, **state)]
    early = fetch(rows, proxy=web.proxy, clock_offset=500)
    due = fetch(rows, proxy=web.proxy, clock_offset=600)
    assert first.outcomes == early.outcomes == [WAITING, WAITING]
    assert early.pacing == []
    assert due.outcomes == [MISSING, WAITING]
    assert web.paths(robots=True) == ["/robots.txt", "/0"]


def test_long_crawl_delay_makes_progress_when_robots_has_expired(web):
    web.redirect("http://a.test/robots.txt", "/rules")
    web.reply("http://a.test/rules", body=SLOW_RULES)
    rows = pages(2, delay=0.05, crawl_delay=600, last_request=time.time() - 200_000)
    assert fetch(rows, proxy=web.proxy).outcomes == [MISSING, WAITING]
    assert min(web.gaps()) >= 0.05


def test_our_own_delay_is_sat_out_even_past_max_wait(web):
    assert fetch(pages(2, delay=0.05), proxy=web.proxy, max_wait=0).outcomes == [MISSING] * 2


@pytest.mark.parametrize(
    ("status", "header", "seconds"), [(429, "120", 120), (503, "9" * 30, 3600)]
)
def test_retry_after_blocks_the_key_and_defers_the_rest(web, status, header, seconds):
    web.reply("http://a.test/1", status, {"Retry-After": header})
    rows = pages(3, key="k") + pages(1, "b.test", key="k")
    result = fetch(rows, proxy=web.proxy, mode="domain", max_retry_after=3600)
    assert result.outcomes == [MISSING, ("throttled", f"http_{status}"), BLOCKED, BLOCKED]
    assert block_seconds(result) == pytest.approx(seconds)
    assert [(row.key, row.mode, row.signal) for row in result.hostinfo] == [
        ("k", "domain", "retry_after")
    ]
    assert web.paths(robots=True) == ["/robots.txt", "/0", "/1"]


def test_date_is_read_on_the_crawls_clock(web):
    until = int(time.time()) + 1_000_500
    web.reply("http://a.test/0", 429, {"Retry-After": formatdate(until, usegmt=True)})
    result = fetch(pages(1), proxy=web.proxy, clock_offset=1_000_000)
    assert result.pacing[0].blocked_until == pytest.approx(until, abs=0.001)


@pytest.mark.parametrize("header", ["0", "-5", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"])
def test_unusable_retry_after_gives_the_ordinary_back_off(web, header):
    web.reply("http://a.test/0", 429, {"Retry-After": header})
    result = fetch(pages(1), proxy=web.proxy)
    assert result.hostinfo[0].signal == "backoff"
    assert 60 <= block_seconds(result) < 70


@pytest.mark.parametrize("status", [200, 301, 500])
def test_retry_after_on_another_status_is_ignored(web, status):
    web.reply("http://a.test/0", status, {"Retry-After": "120"})
    result = fetch(pages(2), proxy=web.proxy)
    assert result.outcomes[1] == MISSING
    assert result.hostinfo == []


@pytest.mark.parametrize(
    ("status", "quiet", "level"), [(503, 60, 4), (503, 1900, 1), (200, 60, 3), (200, 1900, 0)]
)
def test_level_carries_over_until_it_is_forgiven(web, status, quiet, level):
    web.reply("http://a.test/0", status)
    rows = pages(1, backoff_level=3, blocked_until=time.time() - quiet)
    assert fetch(rows, proxy=web.proxy).pacing[0].backoff_level == level


def test_three_network_failures_in_a_row_back_off(web):
    for number in (0, 1, 3, 4, 5):
        web.reply(f"http://a.test/{number}", None)
    result = fetch(pages(7), proxy=web.proxy)
    failed = ("failed", "connection")
    assert result.outcomes == [failed, failed, MISSING, failed, failed, failed, BLOCKED]
    assert 60 <= block_seconds(result) < 70


def test_host_that_hangs_on_two_of_every_three_pages_is_backed_off(web):
    for number in range(12):
        web.page(f"http://a.test/{number}", delay=0 if number % 3 == 2 else 5)
    result = fetch([cached_robots("a.test"), *pages(12)], proxy=web.proxy, timeout=0.1)
    assert result.outcomes[7:] == [BLOCKED] * 5
    assert [row.signal for row in result.hostinfo] == ["backoff"]


def test_task_with_only_blocked_keys_sends_nothing(web):
    result = fetch(pages(600, blocked_until=time.time() + 600), proxy=web.proxy)
    assert result.outcomes == [BLOCKED] * 600
    assert web.log == result.pacing == []


def test_a_hosts_block_stops_its_own_urls_and_stays_out_of_the_pacing_row(web):
    blocked = pages(1, key="k", host_blocked_until=time.time() + 600)
    released = pages(1, "b.test", key="k", host_blocked_until=time.time() - 1)
    result = fetch(blocked + released, proxy=web.proxy)
    assert result.outcomes == [BLOCKED, MISSING]
    assert [row.blocked_until for row in result.pacing] == [None]
    assert web.paths("a.test", robots=True) == []


def test_back_off_doubles_from_a_minute_up_to_a_day_with_added_jitter():
    pacing, now, lengths = Pacing(), 0, []
    for _ in range(20):
        pacing.back_off(now)
        lengths.append(pacing.blocked_until - now)
        now = pacing.blocked_until
    shares = [length / (60 * 2**step) for step, length in enumerate(lengths[:11])]
    assert 1 <= min(shares) < max(shares) <= 1.1
    assert {round(length) for length in lengths[11:]} == {86_400}


def test_ten_refusals_in_one_block_escalate_once():
    pacing = Pacing()
    for moment in range(10):
        pacing.back_off(moment)
    assert pacing.backoff_level == 1
    assert pacing.blocked_until <= 66


def test_short_retry_after_does_not_cut_a_long_block():
    pacing = Pacing(blocked_until=600)
    pacing.block(5)
    assert pacing.blocked_until == 600


def test_level_is_forgiven_thirty_minutes_after_the_block_ends():
    soon, late = Pacing(1000, backoff_level=4), Pacing(1000, backoff_level=4)
    soon.back_off(1000 + 1799)
    late.back_off(1000 + 1800)
    assert (soon.backoff_level, late.backoff_level) == (5, 1)


NOW = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
DATES = [
    "Tue, 01 Jan 2030 00:02:00 GMT",
    "Tuesday, 01-Jan-30 00:02:00 GMT",
    "Tue Jan  1 00:02:00 2030",
]


@pytest.mark.parametrize(
    "header", ["120", " 120\t", "000120", "5\n120", DATES[0], "Tue, 01 Jan 2030 00:01:60 GMT"]
)
def test_seconds_and_dates_are_read(header):
    assert seconds_to_wait(header, NOW) == 120


@pytest.mark.parametrize(
    "header",
    [
        *("", "0", "-5", "+5", "1.5", "1e3", "1_0", "inf", "nan", "soon", "120 s", "١٢٠", "²"),
        "Mon, 31 Dec 2029 23:59:59 GMT",
        "Sat, 30 Feb 2030 00:00:00 GMT",
        "Tue, 01 Jan 2030 25:00:00 GMT",
        "Tue, 01 Jan 2030 05:00:00 PST",
        "Tue, 01 Jan 0000 00:00:00 GMT",
    ],
)
def test_zero_the_past_and_nonsense_are_unusable(header):
    assert seconds_to_wait(header, NOW) is None


@pytest.mark.parametrize("header", DATES[1:])
def test_obsolete_dates_are_read(header):
    assert seconds_to_wait(header, NOW) == 120


def test_two_digit_year_over_fifty_years_ahead_lies_in_the_past():
    assert seconds_to_wait("Monday, 01-Jan-80 00:00:00 GMT", NOW) > 1e9
    assert seconds_to_wait("Thursday, 01-Jan-81 00:00:00 GMT", NOW) is None


def test_any_number_of_digits_is_a_long_wait():
    assert seconds_to_wait("9" * 60_000, NOW) > 1e12


@given(st.integers(1, 10**10))
def test_dates_from_the_standard_library_are_read_back(seconds):
    assert seconds_to_wait(formatdate(NOW + seconds, usegmt=True), NOW) == seconds


@given(
    st.sampled_from([*DATES, ""]),
    st.integers(0, 32),
    st.integers(0, 4),
    st.text() | st.text("0159 ", max_size=4),
)
def test_damaged_header_gives_a_wait_or_nothing(date, at, removed, inserted):
    wait = seconds_to_wait(date[:at] + inserted + date[at + removed :], NOW)
    assert wait is None or wait > 0
