"""Reads and writes Hadoop's SequenceFile, version 6, with Text keys.

A file is read as *stretches*, the bytes between two of its sync markers. Each stands alone.
Hadoop's numbers, strings and compression codecs are here too. A reader of a number or a string
returns the value and the position after it.
"""

import bz2
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

INT = struct.Struct(">i")
LONG = struct.Struct(">q")
FLOAT = struct.Struct(">f")

CORRUPT_RECORD = "a cut or corrupt record"

# Hadoop closes a block at 1 MB, unless a site raises io.seqfile.compress.blocksize.
MAX_BLOCK = 256 * 1024 * 1024

Decompress = Callable[[bytes], bytes]

TEXT = "org.apache.hadoop.io.Text"
MARKER_SIZE = 16

_MAGIC = b"SEQ\x06"
_ESCAPE = b"\xff\xff\xff\xff"  # in place of a record's length, announces a marker
_SYNC_INTERVAL = 100 * 1024
_LENGTHS = struct.Struct(">ii")

Record = tuple[int, bytes, bytes]  # offset in the stretch, key with its length, value


class FormatError(Exception):
    """Bytes are not what Hadoop or Nutch writes. `offset` is that of the record or block."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause)
        self.offset = offset


# All that reading damaged bytes can raise. Catching it once a record is cheaper than checking.
MALFORMED = (FormatError, IndexError, struct.error, UnicodeError, zlib.error)


def located(error: Exception, offset: int) -> FormatError:
    """Returns any of the `MALFORMED` errors as a `FormatError` at an offset."""
    if isinstance(error, FormatError):
        return FormatError(str(error), offset)
    if isinstance(error, UnicodeError):
        return FormatError("text that is not UTF-8", offset)
    if isinstance(error, zlib.error):
        return FormatError("corrupt compressed data", offset)
    return FormatError(CORRUPT_RECORD, offset)


class Header(NamedTuple):
    key_class: str
    value_class: str
    codec: str | None
    in_blocks: bool
    marker: bytes
    size: int


def read_header(data: bytes) -> Header:
    if not data.startswith(_MAGIC[:3]):
        raise FormatError("not a Hadoop SequenceFile" if data else "the file is empty")
    try:
        if data[3] != _MAGIC[3]:
            raise FormatError(f"SequenceFile version {data[3]}; only 6 can be read")
        return _parse_header(data)
    except MALFORMED as error:
        raise located(error, 0) from None


def _parse_header(data: bytes) -> Header:
    key_class, at = read_text(data, len(_MAGIC))
    value_class, at = read_text(data, at)
    (compressed, in_blocks), at = read_bytes(data, at, 2)
    codec = None
    if compressed or in_blocks:
        codec, at = read_text(data, at)
        decompressor(codec)
    notes, at = read_count(data, at)
    for _ in range(2 * notes):
        _, at = read_sized(data, at)
    marker, at = read_bytes(data, at, MARKER_SIZE)
    return Header(key_class, value_class, codec, bool(in_blocks), marker, at)


def read_stretch(header: Header, data: bytes) -> Iterator[Record]:
    decompress = decompressor(header.codec) if header.codec else None
    if header.in_blocks and decompress:
        return _block_records(data, decompress)
    return _plain_records(data, decompress)


def _plain_records(data: bytes, decompress: Decompress | None) -> Iterator[Record]:
    at, size = 0, len(data)
    try:
        while at < size and not (at + 4 == size and data.endswith(_ESCAPE)):
            length, key_length = _LENGTHS.unpack_from(data, at)
            split, end = at + 8 + key_length, at + 8 + length
            if not 0 < key_length <= length or end > size:
                raise FormatError(CORRUPT_RECORD)
            value = data[split:end]
            yield at, data[at + 8 : split], decompress(value) if decompress else value
            at = end
    except MALFORMED as error:
        raise located(error, at) from None


def _block_records(data: bytes, decompress: Decompress) -> Iterator[Record]:
    if data == _ESCAPE:  # between the header and the first block
        return
    try:
        count, at = read_vint(data, 0)
        columns = []
        for _ in ("keys", "values"):
            lengths, at = read_sized(data, at)
            items, at = read_sized(data, at)
            columns.append(_block_items(count, decompress(lengths), decompress(items)))
        if data[at:] not in (b"", _ESCAPE):
            raise FormatError("a corrupt sync marker after this block")
        for key, value in zip(*columns, strict=True):
            yield 0, key, value
    except MALFORMED as error:
        raise located(error, 0) from None


def _block_items(count: int, lengths: bytes, data: bytes) -> Iterator[bytes]:
    at = start = 0
    for _ in range(count):
        length, at = read_vint(lengths, at)
        item, start = read_bytes(data, start, length)
        yield item
    if start != len(data):
        raise FormatError("a corrupt block")


class SequenceFileWriter:
    """Builds an uncompressed SequenceFile, whose bytes the caller takes in chunks."""

    def __init__(self, value_class: str) -> None:
        # Executors can write only files that end with a zero byte, and this ends with a marker.
        self._marker = os.urandom(MARKER_SIZE - 1) + b"\0"
        classes = text(TEXT) + text(value_class)
        self._pending = bytearray(_MAGIC + classes + b"\0\0" + INT.pack(0) + self._marker)
        self._taken = 0
        self._synced = self.position

    @property
    def position(self) -> int:
        return self._taken + len(self._pending)

    def append(self, key: str, value: bytes) -> None:
        if self.position - self._synced >= _SYNC_INTERVAL:
            self._sync()
        stored = text(key)
        self._pending += _LENGTHS.pack(len(stored) + len(value), len(stored)) + stored + value

    def take(self) -> bytes:
        data = bytes(self._pending)
        self._taken += len(data)
        self._pending.clear()
        return data

    def finish(self) -> bytes:
        if self.position > self._synced:
            self._sync()
        return self.take()

    def _sync(self) -> None:
        self._pending += _ESCAPE + self._marker
        self._synced = self.position


def read_vint(data: bytes, at: int) -> tuple[int, int]:
    first = data[at]
    if first < 0x80:
        return first, at + 1
    if first >= 0x90:
        return first - 256, at + 1
    negative = first < 0x88
    digits, at = read_bytes(data, at + 1, (0x88 if negative else 0x90) - first)
    number = int.from_bytes(digits)
    return ~number if negative else number, at


def read_bytes(data: bytes, at: int, size: int) -> tuple[bytes, int]:
    end = at + size
    if size < 0 or end > len(data):
        raise FormatError(CORRUPT_RECORD)
    return data[at:end], end


def read_sized(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = read_vint(data, at)
    return read_bytes(data, at, size)


def read_text(data: bytes, at: int) -> tuple[str, int]:
    raw, at = read_sized(data, at)
    return raw.decode(), at


def read_count(data: bytes, at: int) -> tuple[int, int]:
    """Returns a number of items, each of which takes a byte or more."""
    (count,) = INT.unpack_from(data, at)
    if not 0 <= count <= len(data):
        raise FormatError(CORRUPT_RECORD)
    return count, at + 4


def vint(number: int) -> bytes:
    if -112 <= number <= 127:
        return bytes([number & 0xFF])
    magnitude = ~number if number < 0 else number
    size = (magnitude.bit_length() + 7) // 8
    return bytes([(0x88 if number < 0 else 0x90) - size]) + magnitude.to_bytes(size)


def sized(data: bytes) -> bytes:
    return vint(len(data)) + data


def text(value: str) -> bytes:
    return sized(value.encode())


def decompressor(codec: str) -> Decompress:
    expand = _CODECS.get(codec.removeprefix("org.apache.hadoop.io.compress."))
    if expand is None:
        raise FormatError(f"unknown compression codec {codec!r}")

    def decompress(data: bytes) -> bytes:
        try:
            return expand(data)
        except (OSError, EOFError, pa.ArrowException):
            raise FormatError("corrupt compressed data") from None

    return decompress


def _check_block_size(size: int) -> None:
    if not 0 <= size < MAX_BLOCK:
        raise FormatError(f"corrupt compressed data, or a block of over {MAX_BLOCK >> 20} MiB")


def _decompress_whole(stream: Any, data: bytes) -> bytes:
    plain: bytes = stream.decompress(data, MAX_BLOCK)
    _check_block_size(len(plain))
    if not stream.eof:
        raise EOFError
    return plain


def _decompress_zstd(data: bytes) -> bytes:
    stream = pa.CompressedInputStream(pa.BufferReader(data), "zstd")
    plain = bytearray()
    while more := stream.read(64 * 1024):
        plain += more
        _check_block_size(len(plain))
    return bytes(plain)


def _decompress_framed(data: bytes, codec: str, size_of: Callable[[bytes], int]) -> bytes:
    """Decompresses Hadoop's block framing: each block's plain size, and then its raw chunks."""
    plain, wanted, at = bytearray(), 0, 0
    while at < len(data):
        (size,) = INT.unpack_from(data, at)
        at += 4
        if len(plain) == wanted:
            wanted += size
            _check_block_size(wanted)
            continue
        chunk, at = read_bytes(data, at, size)
        if (plain_size := size_of(chunk)) > wanted - len(plain):
            raise EOFError
        plain += pa.decompress(chunk, plain_size, codec, asbytes=True)
    if len(plain) != wanted:
        raise EOFError
    return bytes(plain)


def _snappy_size(chunk: bytes) -> int:
    size = 0
    for place, byte in enumerate(chunk[:5]):
        size |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            break
    return size


def _lz4_size(chunk: bytes) -> int:
    """Returns the plain size of a raw LZ4 block, which Arrow needs and the block does not state."""
    size = at = 0
    while True:
        token = chunk[at]
        literals, at = _lz4_length(chunk, at + 1, token >> 4)
        at += literals
        if at >= len(chunk):
            return size + literals
        copied, at = _lz4_length(chunk, at + 2, token & 15)
        size += literals + copied + 4


def _lz4_length(chunk: bytes, at: int, length: int) -> tuple[int, int]:
    goes_on = length == 15
    while goes_on:
        length += chunk[at]
        goes_on = chunk[at] == 255
        at += 1
    return length, at


_CODECS: dict[str, Decompress] = {
    "DefaultCodec": lambda data: _decompress_whole(zlib.decompressobj(), data),
    "DeflateCodec": lambda data: _decompress_whole(zlib.decompressobj(), data),
    "GzipCodec": lambda data: _decompress_whole(zlib.decompressobj(16 + zlib.MAX_WBITS), data),
    "BZip2Codec": lambda data: _decompress_whole(bz2.BZ2Decompressor(), data),
    "SnappyCodec": lambda data: _decompress_framed(data, "snappy", _snappy_size),
    "Lz4Codec": lambda data: _decompress_framed(data, "lz4_raw", _lz4_size),
    "ZStandardCodec": _decompress_zstd,
}
