"""Writes and reads HTTP/2's blocks of headers (HPACK, RFC 7541).

The tables and the Huffman code are the hpack library's. Its own loops add a third to the cost of a
request, mostly by decoding the same values again and again.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Final

from hpack.hpack import encode_integer
from hpack.huffman_table import decode_huffman
from hpack.table import HeaderTable

from sparkcrawl.web.http.wire import MAX_HEAD_BYTES

Field = tuple[bytes, bytes]

NO_TABLE: Final = b"\x20"  # begins a block, to say that the sender's table has no room

_FIELD_OVERHEAD: Final = 32
_MAX_INTEGER_BITS: Final = 28
_MAX_CACHED_BYTES: Final = 256

_decode_cached = lru_cache(1024)(decode_huffman)


def encode(fields: Iterable[Field]) -> bytes:
    """Returns a block of plain literals, which is no longer than HTTP/1.1's head."""
    return b"".join([b"\0%b%b%b%b" % (_length(n), n, _length(v), v) for n, v in fields])


def _length(text: bytes) -> bytes:
    return len(text).to_bytes() if len(text) < 0x7F else bytes(encode_integer(len(text), 7))


class BlockReader:
    """Decodes one connection's blocks, each of which may refer to those before it."""

    def __init__(self) -> None:
        self._table = HeaderTable()

    def decode(self, block: bytes) -> list[Field]:
        """Raises `ValueError`, `IndexError` or `HPACKError` for a block that is not valid."""
        fields, size, at = [], 0, 0
        while at < len(block):
            if block[at] & 0xE0 == 0x20:
                room, at = _integer(block, at, 0x1F)
                self._table.maxsize = min(room, HeaderTable.DEFAULT_SIZE)
                continue
            field, at = self._field(block, at)
            fields.append(field)
            size += len(field[0]) + len(field[1]) + _FIELD_OVERHEAD
            if size > MAX_HEAD_BYTES:  # one byte can stand for a long field
                raise ValueError
        return fields

    def _field(self, block: bytes, at: int) -> tuple[Field, int]:
        if block[at] & 0x80:
            index, at = _integer(block, at, 0x7F)
            return self._table.get_by_index(index), at
        is_for_table = block[at] & 0x40
        index, at = _integer(block, at, 0x3F if is_for_table else 0x0F)
        name, at = (self._table.get_by_index(index)[0], at) if index else _string(block, at)
        value, at = _string(block, at)
        if is_for_table:
            self._table.add(name, value)
        return (name, value), at


def _integer(block: bytes, at: int, mask: int) -> tuple[int, int]:
    """Returns the number that begins under `mask`, and the position after it."""
    number = block[at] & mask
    if number < mask:
        return number, at + 1
    for shift in range(0, _MAX_INTEGER_BITS, 7):
        at += 1
        number += (block[at] & 0x7F) << shift
        if block[at] < 0x80:
            return number, at + 1
    raise ValueError


def _string(block: bytes, at: int) -> tuple[bytes, int]:
    length, start = _integer(block, at, 0x7F)
    text = block[start : start + length]
    if len(text) < length:
        raise ValueError
    if block[at] & 0x80:
        text = _decode_cached(text) if length <= _MAX_CACHED_BYTES else decode_huffman(text)
    return text, start + length
