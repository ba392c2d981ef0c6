"""Aliases, rights and mappings, against the stand-in."""

import pytest

from sparkcrawl.bridges.search.send import count_missing, finish, prepare
from sparkcrawl.config import Index
from sparkcrawl.errors import CrawlError
from sparkcrawl.store.state import FieldColumn
from tests.support.indexing import opensearch_stand_in
from tests.support.search_engines import FETCHED_AT, deletion, document, send_rows

URL = "http://a.test/"


@pytest.fixture
def server():
    with opensearch_stand_in() as served:
        served.index = Index("opensearch", served.url)
        yield served


@pytest.mark.parametrize("row", [document(URL), deletion(URL)])
def test_an_alias_with_no_write_index_is_an_error(server, row):
    server.no_write_index = True
    with pytest.raises(CrawlError, match="no write index"):
        send_rows([row], server.index)


def test_a_user_who_may_only_write_can_index(server):
    server.write_only = True
    prepare(server.index)
    send_rows([document(URL)], server.index)
    finish(server.index)
    assert server.received == [URL]


@pytest.mark.parametrize("write_only", [False, True])
def test_missing_documents_are_counted_and_none_is_changed(server, write_only):
    long = URL + "x" * 600
    send_rows([document(URL), document(long), document(f"{URL}other")], server.index)
    server.write_only, before = write_only, dict(server.documents)
    assert count_missing([URL, long, f"{URL}lost"], server.index) == 1
    assert server.documents == before


def test_new_columns_are_sent_and_hidden_ones_are_not(server):
    new = {"main_text": "# Title", "detected_language": "de", "near_duplicate_of": f"{URL}x"}
    send_rows([document(URL, **new, published_at=FETCHED_AT, minhash=b"1")], server.index)
    times = dict.fromkeys(("fetched_at", "published_at"), "2026-01-02T03:04:05.678Z")
    assert server.documents[URL] == {"url": URL, "host": "a.test", **new, **times}


def test_only_an_index_that_we_created_gets_mappings_for_new_fields(server):
    owners = {"crawl_score": {"type": "double"}}
    server.mappings = {"properties": dict(owners)}
    prepare(server.index)
    assert server.mappings["properties"] == owners

    server.mappings["date_detection"] = False
    prepare(server.index)
    wanted = {**owners, "published_at": {"type": "date"}, "main_text": {"type": "text"}}
    assert server.mappings["properties"].items() >= wanted.items()


def typed(**types):
    return [FieldColumn(name, kind, f"{name}:1") for name, kind in types.items()]


def test_fields_are_mapped_and_sent_in_their_types(server):
    fields = typed(price="decimal(10,2)", sizes="array<bigint>", day="date", sku="string")
    prepare(server.index, fields)
    stored = {"price:1": "0.00", "sizes:1": '["1", null]', "day:1": "2026-01-02", "sku:0": "old"}
    send_rows([document(URL, field_values=stored)], server.index, fields)
    mapped = {name: it["type"] for name, it in server.mappings["properties"].items()}
    assert mapped == {"price": "double", "sizes": "long", "day": "date", "sku": "keyword"}
    sent = {name: server.documents[URL].get(name) for name in mapped}
    assert sent == {"price": 0, "sizes": [1], "day": "2026-01-02T00:00:00.000Z", "sku": None}


def test_a_new_type_that_the_index_would_cut_is_refused(server):
    server.mappings = {"date_detection": False, "properties": {"crawl_score": {"type": "float"}}}
    prepare(server.index, typed(price="bigint"))
    prepare(server.index, typed(price="int"))
    with pytest.raises(CrawlError, match=r"has price as long, but fields\.price needs double"):
        prepare(server.index, typed(price="double"))
