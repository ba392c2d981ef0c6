import gzip
import random
import tracemalloc
from itertools import chain, repeat

import pytest

from sparkcrawl.bridges.warc.records import plain_digest, read_records
from tests.support.warcs import by_record, digest, record, response

NOISE = random.Random(1).randbytes(700_000)
# A body may hold a record of its own, plain or gzipped, which is none of the file's.
INNER = response("http://inner.test/", b"inner")
BODIES = [b"first", NOISE[:5000], INNER + gzip.compress(INNER), NOISE, b"", b"last"]
RECORDS = [response(f"http://a.test/{n}", body) for n, body in enumerate(BODIES)]


def in_small_members(records):
    data = b"".join(records)
    return by_record(data[at : at + 65_000] for at in range(0, len(data), 65_000))


FORMS = {
    "plain": b"".join,
    "by record": by_record,
    "whole": lambda records: gzip.compress(b"".join(records)),
    "bgzip": in_small_members,
}


def numbers(data, piece=100_000, keep=10**6):
    """Each record's number, and None for each damaged one."""
    chunks = (data[at : at + piece] for at in range(0, len(data), piece))
    return [each and int(each.uri.rpartition("/")[2]) for each in read_records(chunks, keep)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("piece", "keep"), [(997, 10**6), (10**7, 1000)])
def test_every_form_gives_the_same_records(form, piece, keep):
    assert numbers(FORMS[form](RECORDS) + b"\0" * 600, piece, keep) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("which", [0, 1, 3, 5])
@pytest.mark.parametrize("harm", ["flip", "cut", "start", "header"])
def test_a_damaged_record_costs_only_itself(pack, which, harm):
    packed = [pack(each) for each in RECORDS]
    good, late = packed[which], len(packed[which]) - 7
    packed[which] = {
        "flip": good[:late] + bytes([good[late] ^ 1]) + good[late + 1 :],
        "cut": good[: len(good) * 2 // 3],
        "start": b"garbage" + good[7:],
        "header": good[:40],
    }[harm]
    assert numbers(b"".join(packed)) == [None if n == which else n for n in range(6)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("length", [3, 400, 500_000, 10**15, "many", "-1", None])
def test_a_wrong_length_swallows_no_other_record(form, length):
    wrong = response("http://a.test/9", b"wrong", Content_Length=length)
    assert numbers(FORMS[form]([wrong, *RECORDS]), keep=2000) == [None, 0, 1, 2, 3, 4, 5]


def test_a_file_that_is_gzipped_whole_is_read_up_to_its_cut():
    assert numbers(FORMS["whole"](RECORDS)[:300_000]) == [0, 1, 2, None]


def test_one_right_digest_is_enough():
    assert numbers(response("http://a.test/0", b"x", WARC_Block_Digest=digest(b"?"))) == [0]


def test_wgets_brackets_are_no_part_of_a_uri():
    assert next(read_records([response("<http://a.test/>")], 100)).uri == "http://a.test/"


def test_a_long_block_is_not_held_in_memory():
    head = record("response", "http://a.test/0", b"", Content_Length=200 * 2**20)[:-4]
    chunks = chain([head], repeat(bytes(2**20), 200), [b"\r\n\r\n", RECORDS[5]])
    tracemalloc.start()
    video, last = read_records(chunks, 2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(video.block), video.is_whole, last.is_whole) == (2**20, False, True)
    assert peak < 10 * 2**20


def test_digests_are_equal_in_hex_and_in_base_32():
    in_hex = "sha1:da39a3ee5e6b4b0d3255bfef95601890afd80709"
    assert plain_digest(digest(b"")) == plain_digest(in_hex.upper().replace("A1", "A-1")) == in_hex
    assert plain_digest("crc:1") is plain_digest("sha1:é") is plain_digest("sha1:") is None
