"""Our messages against the published API classes. Maven does not carry the server itself."""

import json
import time
from pathlib import Path

import grpc
import pytest

from sparkcrawl.bridges.frontier.client import URLInfo, connect
from tests.support.installs import free_port, maven_jars, server

pytestmark = pytest.mark.integration


@pytest.fixture
def frontier(tmp_path):
    jars = maven_jars("urlfrontier-api", "com.github.crawler-commons:urlfrontier-API:2.5")
    source, port = Path(__file__).parent / "java/RecordingFrontier.java", free_port()
    with server(["java", "-cp", f"{jars}/*", source, port], ready=port, log=tmp_path / "log"):
        yield f"127.0.0.1:{port}"


def handed_out(address):
    with grpc.insecure_channel(address) as channel:
        call = channel.unary_stream("/urlfrontier.URLFrontier/GetURLs", None, URLInfo.FromString)
        return {info.key for info in call(b"", timeout=30)}


def test_the_api_understands_us_and_a_block_holds_until_it_ends(frontier, tmp_path):
    with connect(frontier, "news") as client:
        client.ping()
        client.put([("http://a.test/", "a.test", 2), ("http://b.test/", "b.test", None)])
        client.delay([("a.test", 2.5)])
        until = int(time.time()) + 5
        client.block([("a.test", until)])
        assert client.blocked(["a.test", "b.test"]) == {"a.test"}
        assert client.put([("http://b.test/", "b.test", None)]) == {"known": 1}
    assert handed_out(frontier) == {"b.test"}
    time.sleep(max(until + 1.1 - time.time(), 0))
    assert handed_out(frontier) == {"a.test", "b.test"}

    lines = (tmp_path / "log").read_text().splitlines()
    a, b = ({"key": key, "crawlID": "news"} for key in ("a.test", "b.test"))
    depth = {"metadata": {"depth": {"values": ["2"]}}}
    assert [json.loads(line) for line in lines if line.startswith("{")] == [
        {"discovered": {"info": a | {"url": "http://a.test/"} | depth}},
        {"discovered": {"info": b | {"url": "http://b.test/"}}},
        a | {"delayRequestable": 3},
        a | {"time": str(until)},
        {"size": 2**31 - 1, "crawlID": "news"},
        a,
        {"discovered": {"info": b | {"url": "http://b.test/"}}},
    ]
