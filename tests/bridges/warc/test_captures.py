import gzip
import math

import brotli
import pytest

from sparkcrawl.bridges.warc.captures import ReadJob, of_file
from sparkcrawl.config import Urls
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.warcs import chunked, message, record, response

URL = "http://a.test/page"
BODY = b"<title>A page</title>" + b"<p>Its words. " * 20
ZIPPED = gzip.compress(BODY)
GZIP, CHUNKED = {"Content-Encoding": "gzip"}, {"Transfer-Encoding": "chunked"}
SECRET = "s3cr3t-s3ss10n"


def read(*records, max_body=10_000, latest=math.inf):
    policy = UrlPolicy(Urls(), deny=["denied.test"], taken_down=["down.test"])
    return list(of_file("a.warc", records, ReadJob((), policy, max_body, latest)))


def request(line=b"GET / HTTP/1.1", **fields):
    return record("request", URL, line + b"\r\n\r\n", **fields)


@pytest.mark.parametrize(
    ("headers", "payload"),
    [
        (CHUNKED, chunked(BODY)),
        (CHUNKED | GZIP, chunked(ZIPPED)),
        ({"Content-Encoding": "br"}, brotli.compress(BODY)),
        # Common Crawl's older files have a decoded body under the headers of the encoded one.
        (CHUNKED | GZIP, BODY),
        (GZIP | {"Content-Length": len(ZIPPED)}, BODY),
        ({"X-Crawler-Content-Encoding": "gzip", "X-Crawler-Transfer-Encoding": "chunked"}, BODY),
        ({"x-orig-content-encoding": "br", "Content-Length": len(BODY)}, BODY),
    ],
)
def test_a_payload_is_decoded_once(headers, payload):
    (row,) = read(response(URL, payload, headers=headers))
    assert (row["outcome"], row["body"], row["truncated"]) == ("fetched", BODY, False)


def test_a_renamed_header_gets_its_name_back_and_a_zipped_file_stays_zipped():
    headers = {"x-crawler-content-encoding": "gzip", "x-crawler-content-length": 5}
    (row,) = read(response(URL, ZIPPED, headers=headers | {"content-length": len(ZIPPED)}))
    assert row["body"] == ZIPPED
    assert dict(row["headers"]).items() >= {("content-encoding", "gzip"), ("content-length", "5")}


@pytest.mark.parametrize(
    "cut",
    [
        response(URL, BODY, headers={"Content-Length": len(BODY)}, WARC_Truncated="length"),
        response(URL, BODY, headers={"Content-Length": len(BODY) + 1}),
        response(URL, chunked(BODY)[:-40], headers=CHUNKED),
        response(URL, ZIPPED[:-12], headers=GZIP),
        response(URL, BODY, status=206, headers={"Content-Range": "bytes 0-300/9999"}),
        response(URL, BODY, WARC_Segment_Number=1),
    ],
)
def test_a_cut_body_is_known_as_one(cut):
    (row,) = read(cut)
    assert row["broken"] and row["truncated"] and BODY.startswith(row["body"])


def test_a_body_past_our_own_limit_is_truncated_as_in_a_fetch():
    (row,) = read(response(URL, gzip.compress(bytes(10**7)), headers=GZIP), max_body=50)
    assert (len(row["body"]), row["truncated"], row["broken"]) == (50, True, False)


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        ([response("http://denied.test/")], "denied_domain"),
        ([response("http://down.test/robots.txt")], "taken_down"),
        ([response("http://a.test/logo.png")], "suffix"),
        ([response("http://[oops/")], "bad_url"),
        ([response(URL, WARC_Resource_Type="xhr")], "part_of_a_page"),
        ([request(b"HEAD / HTTP/1.1"), response(URL)], "not_get"),
        (
            [response(URL, WARC_Record_ID="<r>"), request(b"POST /", WARC_Concurrent_To="<r>")],
            "not_get",
        ),
        ([response(URL, day="soon")], "bad_date"),
        ([response(URL, day="2999-01-01T00:00:00Z")], "bad_date"),
        ([response(URL, status=503)], "http_503"),
        ([response(URL, BODY, headers={"cf-mitigated": "challenge"})], "challenge"),
        ([response(URL, b"\x01\x02\x03", headers=GZIP)], "bad_encoding"),
        ([response(URL, BODY, status=206, headers={"Content-Range": "bytes 5-9/99"})], "cut_body"),
        ([response(URL, status=302, headers={"Location": "?utm_source=x"})], "redirect_to_itself"),
        ([response("http://a.test/robots.txt", b"User-ag", WARC_Truncated="time")], "no_rules"),
        ([response("http://a.test/robots.txt", status=403)], "no_rules"),
        ([response("http://a.test/.well-known/tdmrep.json", BODY)], "no_rules"),
    ],
)
def test_what_is_no_answer_for_a_page_has_its_reason(records, reason):
    (row,) = read(*records, latest=2e9)
    assert row.get("rejected", row.get("skipped")) == reason


@pytest.mark.parametrize("kind", ["prefetch", "fetch", "xhr"])
def test_a_page_that_a_browser_loaded_ahead_is_a_page_but_a_fragment_is_not(kind):
    bodies = b"<!DOCTYPE html>" + BODY, b"<li>More", b'{"html": "<html>"}'
    rows = read(*(response(URL, body, WARC_Resource_Type=kind) for body in bodies))
    assert [row.get("rejected") for row in rows] == [None, "part_of_a_page", "part_of_a_page"]


@pytest.mark.parametrize("body", [b"A guide to pots\nand much more", b"Add\nwater to it"])
def test_a_decoded_text_that_begins_like_a_chunk_stays_whole(body):
    (row,) = read(response(URL, body, headers=CHUNKED))
    assert (row["body"], row["truncated"]) == (body, False)


def test_another_responses_request_is_not_taken_for_this_ones():
    posted = response(URL, WARC_Record_ID="<r>"), request(b"POST /", WARC_Concurrent_To="<r>")
    assert read(*posted, response(URL, BODY))[1]["body"] == BODY


def test_cookies_and_logins_reach_no_row():
    sent = f"GET / HTTP/1.1\r\nCookie: a=1; b={SECRET}b\r\nAuthorization: Bearer {SECRET}c"
    headers = {
        "Set-Cookie": f"__Host-a={SECRET}; Secure",
        "X-Archive-Orig-Set-Cookie": "d=another-s3cr3t",
        "Authorization": "Basic another-s3cr3t",
        "X-Echo": f"{SECRET}",
    }
    url = f"http://me:{SECRET}@a.test/page"
    echoes = {"X-User": f"{SECRET}b", "X-Token": f"{SECRET}c", "X-Csrf": f"{SECRET}d"}
    echoes["Set-Cookie"] = f"a=1; Expires=Wed, 21 Oct 2026 07:28:00 GMT, csrf={SECRET}d; Secure"
    rows = read(
        response(url, BODY, headers=headers),
        request(sent.encode()),
        response(URL, BODY, headers=echoes),
    )
    assert [row["url"] for row in rows] == [URL, URL] and "s3cr3t" not in repr(rows)


def test_only_the_webs_responses_are_captures():
    rows = read(
        record("warcinfo", None, b"software: Heritrix"),
        record("response", "dns:a.test", b"20251201000000\na.test. 60 IN A 192.0.2.1"),
        record("resource", f"urn:pageinfo:{URL}", b"{}"),
        record("metadata", URL, b"outlink: /next"),
        record("response", URL, b"HTTP/1.1 100 Continue\r\n\r\n" + message(200, {}, BODY)),
        record("response", URL, b"HTTP/2 200\r\n\r\n" + BODY, "2025-12-01T00:00:00.123456789Z"),
        record("resource", URL, BODY, Content_Type="text/html"),
        record("response", URL, b"not HTTP\n"),
    )
    assert [row.get("body") for row in rows] == [BODY, BODY, BODY, None]
    assert rows[1]["at"] - rows[0]["at"] == 123_000 and rows[3] == {"damaged_file": b"a.warc"}
