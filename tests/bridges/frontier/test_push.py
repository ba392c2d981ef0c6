import socket

import pytest

from sparkcrawl.bridges.frontier.client import FAILED, connect
from sparkcrawl.bridges.frontier.push import FrontierServer, push
from sparkcrawl.errors import CrawlError, InputError
from tests.support.frontier import Queue, serving


@pytest.fixture
def frontier():
    with serving() as stand_in:
        yield stand_in


@pytest.fixture
def tables(spark):
    urls = spark.sql(
        """SELECT concat('http://a.test/', id) url, 'a.test' key, 1 depth, id score FROM range(1500)
        UNION ALL SELECT 'http://b.test/', 'b.test', null, 1"""
    )
    queues = spark.sql("VALUES ('a.test', 99.5D, 0.1D), ('b.test', null, 5D) t(key, until, delay)")
    return urls, queues


def test_urls_arrive_best_first_and_then_their_blocks_and_delays(frontier, tables):
    counts = push(FrontierServer(frontier.address, "news"), *tables)
    assert counts == {
        "urls": 1501,
        "known": 0,
        "refused": 0,
        "blocks": 1,
        "already_blocked": 0,
        "delays": 2,
    }
    urls = {f"http://a.test/{n}": 1 for n in reversed(range(1500))}
    assert frontier.queues == {
        ("news", "a.test"): Queue(urls, blocked_until=100, delay=1),
        ("news", "b.test"): Queue({"http://b.test/": None}, delay=5),
    }
    assert list(frontier.queues["news", "a.test"].urls) == list(urls)


def test_a_failure_on_an_executor_is_one_line(frontier, tables):
    frontier.answers["http://b.test/"] = [FAILED] * 3
    with pytest.raises(CrawlError, match=r"^[^\n]*failed to store http://b.test/; push again"):
        push(FrontierServer(frontier.address), *tables)


def test_a_failed_url_is_sent_again_and_a_known_one_is_not_called_refused(frontier):
    frontier.answers = {"http://a.test/1": [FAILED]}
    urls = [("http://a.test/1", "a.test", 0), ("http://a.test/2", "k" * 256, 0)]
    with connect(frontier.address) as client:
        assert client.put(urls) == {"refused": 1}
        assert client.put(urls) == {"known": 1, "refused": 1}
    assert frontier.queues["", "a.test"].urls == {"http://a.test/1": 0}


def test_a_blocked_queue_is_told_from_active_empty_and_missing_ones(frontier):
    for number in range(150):  # more than the server's default page
        frontier.queues["news", f"{number}.test"] = Queue({"url": 0})
    frontier.queues["news", "blocked.test"] = Queue({"url": 0}, blocked_until=2**40)
    frontier.queues["news", "empty.test"] = Queue()
    with connect(frontier.address, "news") as client:
        keys = ["149.test", "blocked.test", "empty.test", "missing.test"]
        assert client.blocked(keys) == {"blocked.test"}


def test_a_server_that_lists_no_queues_has_none_blocked():
    with serving(without="ListQueues") as frontier, connect(frontier.address) as client:
        assert client.blocked(["a.test"]) == set()


def test_a_crawl_id_whose_urls_would_never_be_handed_out_is_refused():
    with pytest.raises(InputError, match="crawl id with _"):
        FrontierServer("127.0.0.1:1", "my_news")


def test_a_server_that_is_down_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(CrawlError, match=f"cannot reach the URLFrontier server at {address}"):
            FrontierServer(address).ping()


def test_another_service_is_told_apart():
    with serving("other.Service") as other, pytest.raises(CrawlError, match="not URLFrontier"):
        FrontierServer(other.address).ping()


@pytest.mark.parametrize("address", ["", "http://127.0.0.1:1", "127.0.0.1:70000", "127.0.0.1:"])
def test_a_malformed_address_is_bad_usage(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        FrontierServer(address).ping()
