"""A whole list: many keys, slices, and bounds on memory."""

import threading
import time
import tracemalloc

import pytest

from sparkcrawl.demo.server import Reply
from sparkcrawl.web.fetcher.context import BATCH_BYTES
from sparkcrawl.web.fetcher.task import fetch_list
from tests.support.fetching import batch_of, fetch, job_of, url_row
from tests.support.web import most_at_once


def urls(hosts, each):
    return [f"http://h{host:03}.test/{page}" for host in range(hosts) for page in range(each)]


def test_empty_list_gives_nothing():
    assert list(fetch_list([batch_of([])], job_of())) == []


def test_every_url_is_asked_for_once_and_in_order_however_the_batches_fall(web):
    wanted = urls(45, 2) + [f"http://long.test/{page}" for page in range(40)]
    batches = [batch_of(wanted[start : start + 7]) for start in range(0, len(wanted), 7)]
    output = fetch_list(batches, job_of(proxy=web.proxy, connections=1))
    rows = [(table, row) for table, batch in output for row in batch.to_pylist()]
    assert sorted(row["url"] for table, row in rows if table == "fetches") == sorted(wanted)
    assert sorted(web.urls(), key=lambda url: url.split("/")[2]) == wanted
    assert sum(table == "pacing" for table, _ in rows) == 46


def test_keys_run_side_by_side_up_to_the_limit_on_connections(web, monkeypatch):
    monkeypatch.setattr("sparkcrawl.web.http.slots.SLOW_SECONDS", 60)  # a busy machine is not slow
    for url in urls(8, 2):
        web.page(url, delay=0.15)
    fetch(urls(8, 2), proxy=web.proxy, connections=4)
    assert 1 < most_at_once(web.log) <= 4
    assert min(gap for host in range(8) for gap in web.gaps(f"h{host:03}.test")) >= 0


def test_giant_key_does_not_stall_the_next(web):
    giant = [url_row(f"http://a.test/{page}", delay=0.05) for page in range(3000)]
    web.reply("http://a.test/10", 429)
    fetch([*giant, "http://b.test/"], proxy=web.proxy)
    assert web.urls().index("http://b.test/") < web.urls().index("http://a.test/10")


def test_urls_past_the_slice_get_no_row_unless_it_is_the_last(web):
    rows = [url_row(url, delay=20 if "h000" in url else 0) for url in urls(2, 2)]
    rows[0]["delay"] = 0
    reached = ["http://h000.test/0", "http://h001.test/0", "http://h001.test/1"]
    middle = fetch(rows, proxy=web.proxy, seconds=15)
    last = fetch(rows, proxy=web.proxy, seconds=15, final=True)
    assert sorted(row.url for row in middle.fetches) == reached
    assert len(middle.pacing) == 2
    assert [(row.url, row.outcome) for row in last.fetches if row.reason == "time_limit"] == [
        ("http://h000.test/1", "deferred")
    ]


def test_shortest_slice_still_makes_progress(web):
    result = fetch(urls(3, 3), proxy=web.proxy, seconds=0, delay=0.05)
    assert [row.url for row in result.fetches] == web.urls() == ["http://h000.test/0"]


def test_spent_time_limit_defers_everything_unasked(web):
    result = fetch(urls(3, 3), proxy=web.proxy, seconds=0, final=True)
    assert result.outcomes == [("deferred", "time_limit")] * 9
    assert web.log == []


def test_requests_wait_for_a_slow_reader_and_end_when_it_leaves(web):
    web.site("h000.test", lambda *_: Reply(body=bytes(1_000_000)))
    output = fetch_list([batch_of(urls(1, 200))], job_of(proxy=web.proxy))
    assert next(output)[1].nbytes < BATCH_BYTES + 1_100_000
    time.sleep(0.5)
    output.close()
    assert len(web.log) < 20
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("fetch")]


def test_fault_in_the_task_reaches_the_caller(web, monkeypatch):
    monkeypatch.setattr("tests.support.web.resolve", lambda host: 1 / 0)
    with pytest.raises(ExceptionGroup) as caught:
        fetch(["http://a.test/"])
    assert caught.group_contains(ZeroDivisionError)


def test_memory_does_not_grow_with_the_list(web):
    rows = [url_row(f"http://a.test/{page:02000}", host_blocked_until=4e9) for page in range(500)]
    batch = batch_of(rows)
    tracemalloc.start()
    total = sum(rows.num_rows for _, rows in fetch_list([batch] * 30, job_of(proxy=web.proxy)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 15_000  # 30 MB of URLs
    assert peak < 12_000_000
