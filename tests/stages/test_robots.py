"""A changed robots.txt makes the URLs that it affects due, and no others."""

import json
from base64 import b64encode
from unittest.mock import Mock

import pytest

from sparkcrawl.stages import robots
from sparkcrawl.store import schema
from sparkcrawl.web.robots import UNREAD
from tests.support.crawls import crawl_of, day, rows
from tests.support.frames import frame, place, record
from tests.support.web import TDMREP, Web

A = "http://a.test"


def file(segment, **more):
    return {"segment": segment, "origin": A, "host": "a.test", "fetched_at": day(segment)} | more


@pytest.mark.parametrize(
    ("files", "is_changed"),
    [
        ([file(3, body=b"")], False),
        ([file(1, body=b"aaaa"), file(2), file(3, body=b""), file(4, body=b"bbbb")], False),
        ([file(1, body=b"aaaa"), file(3, reason="http_500")], False),
        ([file(1, body=b"aaaa"), file(2, reason="http_500"), file(3)], True),
        ([file(2), file(3, tdmrep=b"aaaa")], True),
    ],
)
def test_a_file_is_compared_with_the_last_usable_one_before_it(spark, files, is_changed):
    as_base64 = [
        {k: b64encode(v).decode() if isinstance(v, bytes) else v for k, v in f.items()}
        for f in files
    ]
    assert robots.changed_files(frame(spark, schema.ROBOTS, as_base64), 3).count() == is_changed


def test_a_page_fetched_before_its_tdmrep_could_be_read_is_outdated(spark):
    reserved = b64encode(b'[{"location": "/", "tdm-reservation": 1}]').decode()
    files = [
        file(1, tdmrep=b64encode(UNREAD).decode()),
        file(2, tdmrep=reserved, fetched_at=day(1)),
    ]
    changed = robots.changed_files(frame(spark, schema.ROBOTS, files), 2)
    times = {f"{A}/earlier": day(1, seconds=1), f"{A}/now": day(1, hours=1)}
    known = [record(url, status="fetched", last_fetch=time) for url, time in times.items()]
    fetches = frame(spark, schema.FETCHES, [place(f"{A}/now") | {"started_at": day(1, hours=1)}])
    found = robots.outdated(frame(spark, schema.CRAWLDB, known), changed, fetches, "sparkcrawl")
    assert [row.url for row in found.collect()] == [f"{A}/earlier"]


@pytest.mark.slow
def test_documents_follow_a_changed_robots_txt_at_once(spark, tmp_path, monkeypatch):
    compared = Mock(wraps=robots.changed_files)
    monkeypatch.setattr(robots, "changed_files", compared)
    paths = ["/closes", "/no-ai/asked", "/no-ai/other", "/opens", "/same", "/shut", "/tdm"]
    with Web() as web:
        for path in paths:
            web.page(A + path)
        web.robots("a.test", "User-agent: *\nDisallow: /opens\nDisallow: /shut")
        crawl_of(spark, tmp_path, web, now=day(0)).crawl([A + path for path in paths], rounds=1)

        rules = "Disallow: /closes\nDisallow: /shut\nContent-Signal: /no-ai/ ai-train=no"
        web.robots("a.test", f"User-agent: *\n{rules}")
        web.reply(A + TDMREP, body=json.dumps([{"location": "/tdm", "tdm-reservation": 1}]))
        web.log.clear()
        crawl = crawl_of(spark, tmp_path, web, now=day(2))
        crawl.recrawl("url LIKE '%/asked'")
        rounds = crawl.crawl()["rounds"]

    assert [each["urls"] for each in rounds] == [1, 4]
    assert {call.args[1] for call in compared.call_args_list} == {2}, "other rounds ran a job"
    assert sorted(web.paths()) == ["/no-ai/asked", "/no-ai/other", "/opens", "/tdm"]
    assert dict(rows(crawl, "documents", "substr(url, 14)", "size(optouts)")) == {
        **dict.fromkeys(("/no-ai/asked", "/no-ai/other", "/tdm"), 1),
        **dict.fromkeys(("/opens", "/same"), 0),
    }
