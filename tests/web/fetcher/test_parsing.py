import hashlib
import json
import resource

import psutil
import pyarrow as pa
import pytest

from sparkcrawl.config import Parse
from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.store import schema
from sparkcrawl.web.fetcher import parsing
from sparkcrawl.web.fetcher.parsing import check_parse_settings, parse_pages
from tests.support.pages import FETCHED_AT, POLICY, content_row, parse


def batches(rows, **settings):
    content = pa.RecordBatch.from_pylist(rows, schema.CONTENT)
    return parse_pages([content[:0], content], Parse(**settings), POLICY, "sparkcrawl")


def pages(rows, **settings):
    return pa.Table.from_batches(batches(rows, **settings), schema.PAGES).to_pylist()


def test_each_row_gives_a_row_with_its_provenance():
    body = b"<title>Hi</title><meta name=robots content=noai><a href=/x>go</a>"
    rows = [
        content_row(body, robots_optouts=["noai", "gptbot"], lineage={"depth": 2}, truncated=True),
        content_row(b"http://a.test/listed", headers=[], lineage={"depth": 0}),
        content_row(b"GIF89a", headers=[("content-type", "image/gif")]),
        content_row(None, headers=None),
    ]

    page, sitemap, image, empty = pages(rows)

    assert (page["segment"], page["fetched_at"], page["truncated"]) == (7, FETCHED_AT, True)
    assert (page["title"], page["optouts"]) == ("Hi", ["noai", "gptbot"])
    assert (page["lineage"]["depth"], page["outlinks"][0]["anchor"]) == (2, "go")
    assert page["signature"] == hashlib.md5(body).hexdigest()
    assert page["latency_ms"] > 0
    assert (sitemap["outcome"], sitemap["outlinks"][0]["kind"]) == ("sitemap", "listed")
    assert (image["outcome"], image["reason"]) == ("unsupported", "image/gif")
    assert (empty["outcome"], empty["text"]) == ("parsed", "")


@pytest.mark.parametrize(("signature", "distinct"), [("body", 4), ("text", 3)])
def test_a_text_signature_ignores_markup_and_empty_pages_are_never_alike(signature, distinct):
    bodies = [b"<p>same", b"<div>same", b"", b""]
    rows = [content_row(body, url=f"http://a.test/{n}") for n, body in enumerate(bodies)]
    assert len({page["signature"] for page in pages(rows, signature=signature)}) == distinct


def test_batches_are_bounded_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(parsing, "BATCH_ROWS", 8)
    monkeypatch.setattr(parsing, "BATCH_BYTES", 20_000)
    texts = [f"{n}" + "x" * (15_000 if n < 4 else 0) for n in range(30)]

    output = list(batches([content_row(text.encode()) for text in texts]))

    assert [text for batch in output for text in batch["text"].to_pylist()] == texts
    assert all(batch.num_rows <= 8 and batch.nbytes < 40_000 for batch in output)


def test_a_function_adds_fields():
    settings = Parse(function="tests.support.pages:price")
    fields = dict(parse("<p>only <b class=price>4.50</b>", settings=settings).fields)
    assert fields == {"price": "4.5", "words": json.dumps(["only", "4.50"])}


def test_a_page_that_breaks_or_stalls_the_parser_costs_one_row(capfd):
    reasons = {
        "raise": "function: KeyError",
        "list": "function: AttributeError",
        "surrogate": "function: UnicodeEncodeError",
        "hoard": "out_of_memory",
        "crash": "crashed",
        "stall": "timeout",
    }
    texts = ["fine", *(text for bad in reasons for text in (bad, "fine"))]
    rows = [content_row(text.encode()) for text in texts]

    output = pages(rows, function="tests.support.pages:misbehave", timeout=2, memory_mb=512)

    assert [page["reason"] for page in output] == [reasons.get(text) for text in texts]
    failed = [text for text, page in zip(texts, output, strict=True) if page["outcome"] != "parsed"]
    assert failed == ["hoard", "crash", "stall"]
    assert capfd.readouterr().out == ""


def take_150_mb(page):
    bytearray(150 * 2**20)


def test_the_language_model_leaves_the_smallest_parser_room_for_a_page(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # or NumPy takes memory for each core
    function = "tests.web.fetcher.test_parsing:take_150_mb"
    (page,) = pages([content_row(b"fine")], function=function, memory_mb=256)
    assert (page["outcome"], page["reason"]) == ("parsed", None)


def test_a_parser_with_no_room_to_unpack_the_language_model_names_the_cause():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (32 * 2**20, before[1]))
    try:
        with pytest.raises(CrawlError, match=r"File too large.*TMPDIR"):
            pages([content_row(b"fine")])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_an_abandoned_task_leaves_no_process():
    output = batches([content_row(b"fine")], function="tests.support.pages:misbehave")
    pid = int(dict(next(output)["fields"][0].as_py())["pid"])
    assert psutil.pid_exists(pid)
    output.close()
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("name", ["price", "no.such.module:price", "tests.support.pages:URL"])
def test_a_bad_function_name_is_caught_on_the_driver(name):
    with pytest.raises(InputError, match=r"^parse\.function"):
        check_parse_settings(Parse(function=name))


@pytest.mark.parametrize("reason", ["render_request_failed", "render_timeout", "render_incomplete"])
def test_pages_that_failed_to_render_are_not_alike(reason):
    frame = "<p>The shop sells roses, ferns and hedging, and delivers them in winter." * 20
    drawn = {"rendered_html": frame, "render_reason": reason}
    first, second = pages([content_row(b"", url=f"http://a.test/{n}", **drawn) for n in "12"])
    assert first["signature"] != second["signature"]
    assert first["minhash"] is None


def test_nofollow_links_are_not_counted():
    [page] = pages([content_row(b"<a href=/x>x</a><a rel=nofollow href=/y>y</a>")])
    assert (len(page["outlinks"]), page["link_count"]) == (2, 1)
