import gzip
from io import BytesIO

import pyarrow as pa
from warcio.archiveiterator import ArchiveIterator

from sparkcrawl.bridges.warc.writing import warc_records
from sparkcrawl.store import schema
from tests.support.pages import URL, content_row


def members(*rows):
    columns = schema.extended(schema.CONTENT, broken=schema.BOOL)
    return list(warc_records([pa.RecordBatch.from_pylist(list(rows), columns)]))


def read(*rows):
    """Each record and its payload, as warcio reads and verifies them."""
    records = []
    for record in ArchiveIterator(BytesIO(b"".join(members(*rows))), check_digests="raise"):
        records.append((record, record.content_stream().read()))
        assert record.digest_checker.passed
    return records


def test_a_file_is_warcinfo_then_a_response_for_each_row():
    tricky = b"\r\n\r\nWARC/1.1\r\n\x00\xff"
    (info, about), (page, body), (cut, rest) = read(
        content_row(tricky), content_row(b"", http_status=299, truncated=True)
    )

    assert [record.rec_type for record in (info, page, cut)] == ["warcinfo", "response", "response"]
    assert b"software: sparkcrawl" in about
    assert (body, rest) == (tricky, b"")
    assert page.rec_headers["WARC-Target-URI"] == URL
    assert page.rec_headers["WARC-Date"] == "2026-01-02T03:04:05Z"
    assert page.rec_headers["WARC-Warcinfo-ID"] == info.rec_headers["WARC-Record-ID"]
    assert (page.http_headers.statusline, cut.http_headers.get_statuscode()) == ("200 OK", "299")
    assert [record.rec_headers["WARC-Truncated"] for record in (page, cut)] == [None, "length"]


def test_a_broken_connection_is_named_and_a_hash_route_is_not_in_the_uri():
    _, (record, _) = read(content_row(b"half", url=f"{URL}#/guide", truncated=True, broken=True))
    assert record.rec_headers["WARC-Truncated"] == "disconnect"
    assert record.rec_headers["WARC-Target-URI"] == URL


def test_headers_agree_with_the_decompressed_body():
    headers = {
        "content-encoding": "gzip",
        "transfer-encoding": "chunked",
        "content-length": "3",
        "link": "<a>\n<é>",
    }
    _, (record, body) = read(content_row(b"plain text", headers=list(headers.items())))

    assert body == b"plain text"
    assert record.http_headers.headers == [
        ("x-crawler-content-encoding", "gzip"),
        ("x-crawler-transfer-encoding", "chunked"),
        ("x-crawler-content-length", "3"),
        ("link", "<a>"),
        ("link", "<é>"),
        ("content-length", "10"),
    ]


def test_odd_text_in_a_url_or_a_header_stays_in_its_line():
    headers = [("x-note", "a\r\n\r\nb"), ("bad\r\nname", "x")]
    _, (record, body) = read(content_row(b"body", url="http://a.test/é\r\nX: y", headers=headers))

    assert record.rec_headers["WARC-Target-URI"] == "http://a.test/%C3%A9%0D%0AX:%20y"
    assert body == b"body"


def test_each_record_can_be_unzipped_alone():
    _, _, last = members(content_row(b"first"), content_row(b"second"))
    record = gzip.decompress(last)
    assert record.startswith(b"WARC/1.1\r\n") and record.endswith(b"second\r\n\r\n")
