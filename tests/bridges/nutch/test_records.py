import struct

import pytest

from sparkcrawl.bridges.nutch import crawldatum, hostdatum, seqfile
from sparkcrawl.bridges.nutch.seqfile import FormatError
from sparkcrawl.bridges.nutch.writables import protocol_status, read_map, write_map
from sparkcrawl.bridges.nutch.writing import part_of
from sparkcrawl.store import schema
from tests.support.nutch import UNFETCHED, datum, meaning, read_database, row_of

URL = "http://a.test/"
FETCHED = (
    bytes.fromhex("07 02 0000018bcfe56800 00 00278d00 3f800000 0000000000000000 02 abcd 01")
    + b"\1\1\0\x28org.apache.nutch.protocol.ProtocolStatus"
    + bytes.fromhex("00000001 8c 055f7073745f 01 02 01 0000000000000000 ffffffff")
)


def imported(value, url=URL):
    return dict.fromkeys(schema.CRAWLDB.names) | row_of(crawldatum, url, value)


def integer(number):
    return "IntWritable", struct.pack(">i", number)


@pytest.mark.parametrize(
    ("number", "encoded"),
    [
        (127, "7f"),
        (128, "8f80"),
        (10**6, "8d0f4240"),
        (-112, "90"),
        (-113, "8770"),
        (-257, "860100"),
    ],
)
def test_variable_length_integers_are_hadoops(number, encoded):
    assert seqfile.vint(number).hex() == encoded
    assert seqfile.read_vint(bytes.fromhex(encoded), 0) == (number, len(encoded) // 2)


def test_keys_go_to_the_part_that_hadoop_would_open():
    keys = ["http://example.com/", "https://example.org/é", "example.com"]
    assert [part_of(key, 7) for key in keys] == [1, 2, 3]


def test_an_ordinary_record_needs_nothing_beyond_our_columns():
    row = imported(FETCHED)
    assert (row["status"], row["signature"], row["imported"]) == ("fetched", "abcd", None)
    assert row["metadata"] == [("_pst_", "success(1), lastModified=0")]
    assert row["next_fetch"] - row["last_fetch"] == 30 * 86_400 * 10**6
    assert crawldatum.to_datum(row) == FETCHED


def test_depths_count_from_zero():
    row = imported(datum(write_map({"_depth_": integer(1), "_maxdepth_": integer(3)})))
    assert (row["depth"], row["max_depth"], row["metadata"]) == (0, 2, [])


def test_nutchs_default_depth_limit_is_no_limit_of_the_urls_own():
    row = imported(datum(write_map({"_maxdepth_": integer(1000)})))
    assert (row["max_depth"], row["imported"]) == (None, None)


def test_a_url_keeps_its_spelling_and_its_host_gets_ours():
    row = imported(UNFETCHED, "HTTP://me@WWW.Example.co.uk:80/a/../b")
    assert row["url"] == "HTTP://me@WWW.Example.co.uk:80/a/../b"
    assert (row["host"], row["domain"]) == ("www.example.co.uk", "example.co.uk")


def test_a_url_with_one_slash_has_the_host_that_a_browser_finds():
    assert imported(UNFETCHED, "https:/a.test/x")["host"] == "a.test"


@pytest.mark.parametrize("url", ["file:/etc/motd", "ftp://a.test/", "http:///x", "", "a.test"])
def test_a_url_without_a_web_host_gives_no_row(url):
    assert crawldatum.to_row(url, UNFETCHED) is None


@pytest.mark.parametrize(
    "entries",
    [
        {"_depth_": integer(0), "_maxdepth_": ("Text", b"\x015")},
        {"fixedInterval": ("FloatWritable", struct.pack(">f", 0.5))},
        {"fixedInterval": ("FloatWritable", bytes.fromhex("7fc00001"))},
        {"_rs_": ("Text", b"\x0212"), "latin": ("Text", b"\x01\xe9")},
        {"nested": ("MapWritable", write_map({"p": protocol_status(12, "http://b.test/")}))},
        {"_pst_": ("ProtocolStatus", bytes.fromhex("0210 0000000000000000 00000001 ffffffff"))},
        {"status": ("ParseStatus", bytes.fromhex("02 01 0064 00000000"))},
    ],
)
def test_odd_metadata_comes_back_exactly(entries):
    assert meaning(crawldatum.to_datum(imported(datum(write_map(entries)))))[1] == entries


@pytest.mark.parametrize("due", [-1, 2**63 - 1])
def test_a_time_that_no_timestamp_holds_comes_back_until_it_is_rescheduled(due):
    row = imported(datum(due=due))
    assert crawldatum.to_datum(row) == datum(due=due)
    assert crawldatum.to_datum(row | {"next_fetch": 5_000_000}) == datum(due=5000)


def test_changed_metadata_wins_over_the_imported_value():
    row = imported(datum(write_map({"rank": integer(1)}))) | {"metadata": [("rank", "top")]}
    assert meaning(crawldatum.to_datum(row))[1] == {"rank": ("Text", b"\3top")}


def test_our_own_redirects_and_denials_carry_the_protocol_status_that_nutch_expects():
    moved = imported(FETCHED) | {
        "status": "redir_perm",
        "reason": "http_301",
        "location": "http://a/",
    }
    assert meaning(crawldatum.to_datum(moved))[1]["_pst_"][1] == bytes.fromhex(
        "02 0c 0000000000000000 00000001 00000009 687474703a2f2f612f"
    )
    denied = imported(crawldatum.to_datum(moved | {"status": "denied", "reason": "robots"}))
    assert denied["status"] == "gone"
    assert denied["metadata"] == [("_pst_", "robots_denied(18), lastModified=0")]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"\6" + UNFETCHED[1:], "version 6"),
        (datum(status=0x21), "0x21"),
        (UNFETCHED + b"\0", "corrupt"),
        (datum(b"\1\1\0\x09com.x.Geo\0\0\0\1\x8c\1k\1"), "'k' has the unknown class 'com.x.Geo'"),
        (datum(b"\0\0\0\0\1\x8c\1k\x87" * 5000), "class 'MapWritable'"),
    ],
    ids=["old", "segment", "long", "plugin", "nested"],
)
def test_a_record_that_cannot_be_read_says_why(value, cause):
    with pytest.raises(FormatError, match=cause):
        crawldatum.to_row(URL, value)


@pytest.mark.parametrize("counts", [">8q", ">8i"], ids=["since 1.16", "before"])
def test_both_layouts_of_a_host_are_read_and_written_as_the_new(counts):
    head = struct.pack(">fq", 2.5, 1234) + seqfile.text("http://a.test/")
    entries = {"pct50._rs_": ("FloatWritable", struct.pack(">f", 80.1)), "n": integer(3)}
    value = head + struct.pack(counts, 2, 7, 9, 9, 9, 9, 9, 9) + write_map(entries)
    row = dict.fromkeys(schema.HOSTDB.names) | row_of(hostdatum, "A.test", value)
    assert (row["host"], row["dns_failures"], row["connection_failures"]) == ("a.test", 2, 7)
    assert row["latency_p50_ms"] == pytest.approx(80.1)

    exported = hostdatum.to_datum(row | {"unfetched": 3, "gone": 1, "denied": 4})
    assert exported == head + struct.pack(">8q", 2, 7, 3, 0, 0, 0, 0, 5) + write_map(entries)


def test_every_golden_record_comes_back_exactly(corpus):
    records = read_database(corpus / "nutch/golden/crawldb-none")
    assert len(records) == 2000
    for url, value in records.items():
        assert meaning(crawldatum.to_datum(imported(value, url))) == meaning(value)


def test_a_map_is_written_as_hadoop_writes_it():
    data = bytes.fromhex("00 00000001 8c 016b 85 00000001")
    assert write_map({"k": integer(1)}) == data
    assert read_map(data, 0) == ({"k": integer(1)}, len(data))
