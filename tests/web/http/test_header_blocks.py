"""Blocks of headers, beside the hpack library's own encoder and decoder."""

from contextlib import suppress

import pytest
from hpack import Decoder, Encoder, HPACKError
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.web.http.header_blocks import NO_TABLE, BlockReader, encode

TEXTS = st.sampled_from([b"etag", b"date", b"x" * 127, b"y" * 3000]) | st.binary(max_size=20)
FIELDS = st.lists(st.tuples(TEXTS, TEXTS), max_size=6)


@given(st.lists(st.tuples(FIELDS, st.booleans(), st.sampled_from([0, 100, 4096])), max_size=4))
def test_what_the_library_writes_is_read(blocks):
    encoder, reader = Encoder(), BlockReader()
    for fields, huffman, room in blocks:
        encoder.header_table_size = room
        assert reader.decode(encoder.encode(fields, huffman)) == fields


@given(FIELDS)
def test_what_we_write_is_read_by_the_library(fields):
    assert Decoder().decode(NO_TABLE + encode(fields), raw=True) == fields


@given(st.binary(max_size=30))
def test_any_bytes_are_read_or_refused(block):
    with suppress(ValueError, IndexError, HPACKError):
        assert isinstance(BlockReader().decode(block), list)


def test_a_short_block_cannot_stand_for_a_huge_head():
    block = Encoder().encode([(b"a", b"b" * 4000)] * 100)
    assert len(block) < 5000
    with pytest.raises(ValueError):
        BlockReader().decode(block)
