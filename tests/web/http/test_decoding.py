import gzip
import tracemalloc
import zlib

import brotli
import pytest

from sparkcrawl.web.http.decoding import decode, zstd
from sparkcrawl.web.http.result import EncodingError

TEXT = b"".join(b"line %d\n" % number for number in range(500))


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(TEXT)),
        ("X-GZIP", gzip.compress(TEXT) + b"\r\n"),
        ("gzip", gzip.compress(TEXT[:9]) + gzip.compress(TEXT[9:])),
        ("deflate", zlib.compress(TEXT)),
        ("deflate", zlib.compress(TEXT, wbits=-15)),
        ("br", brotli.compress(TEXT)),
        ("gzip, br", brotli.compress(gzip.compress(TEXT))),
        ("zstd", zstd.compress(TEXT)),
        ("zstd", zstd.compress(TEXT[:9]) + zstd.compress(TEXT[9:])),
        ("UTF-8", TEXT),
        *((false, TEXT) for false in ("gzip", "deflate", "br", "zstd")),
        ("gzip, gzip", gzip.compress(TEXT)),
        ("br", gzip.compress(TEXT)),
        ("gzip", zstd.compress(TEXT)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_body_is_whole_up_to_the_limit_and_cut_past_it(encoding, body):
    assert decode(body, encoding, len(TEXT)) == (TEXT, False)
    assert decode(body, encoding, len(TEXT) - 1) == (TEXT[:-1], True)


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_bomb_is_never_unpacked(encoding):
    compress = {"gzip": gzip.compress, "br": lambda data: brotli.compress(data, quality=1)}
    compress["zstd"] = zstd.compress
    bomb = compress[encoding](bytes(30_000_000))
    tracemalloc.start()
    decoded = decode(bomb, encoding, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert decoded == (bytes(1000), True)
    assert peak < 1_000_000


def test_stream_that_stops_early_is_flagged():
    body, truncated = decode(gzip.compress(TEXT)[:-100], "gzip", 10**6)
    assert truncated
    assert body == TEXT[: len(body)] != b""


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd", "gzip," * 4])
def test_undecodable_body_is_an_error(encoding):
    with pytest.raises(EncodingError):
        decode(b"\xff" * 50, encoding, 100)


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd"])
def test_plain_body_under_a_false_header_is_kept_whatever_it_starts_with(encoding):
    bodies = [
        bytes([first]) + b"<p>Opening hours</p>" * 9 for first in b"\n" + bytes(range(32, 256))
    ]
    bodies += [b"%PDF-1.7\n\x00\x01", "<p>Часы</p>".encode("utf-16"), "<p>Часы".encode("cp1251")]
    assert [body for body in bodies if decode(body, encoding, 1000) != (body, False)] == []


def test_wrong_gzip_checksum_keeps_the_page():
    assert decode(gzip.compress(TEXT)[:-8] + bytes(8), "gzip", 10**6) == (TEXT, True)
