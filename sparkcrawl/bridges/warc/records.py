"""Cuts the bytes of a WARC file into records, and finds the next one after damage.

warcio reads each record's header. Its own iterator is not used, since that stops at the first
damage, and refuses a file that is gzipped whole.
"""

import hashlib
import re
import tempfile
import zlib
from base64 import b32decode
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from itertools import chain
from typing import IO, Final, NamedTuple

from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecordLoader

PIECE_BYTES: Final = 256 * 1024

_GZIP: Final = b"\x1f\x8b\x08"
_INFLATED_AT_ONCE: Final = 32 * 1024  # zlib copies whatever follows the end of a member
_LOOK_BACK_BYTES: Final = 4 * 2**20  # how far a cut member may run into the next ones unnoticed
_MAX_HEADER_BYTES: Final = 256 * 1024
_START_BYTES: Final = 16  # enough to see the end of one record, and the start of the next

_START: Final = re.compile(rb"WARC/[01]\.\d\d?\r?\n")
_HEADER_END: Final = re.compile(rb"\r?\n\r?\n")
_RECORD_END: Final = re.compile(rb"\r\n\r\n|[\r\n]*(?:WARC/|\Z)")
_PADDING: Final = re.compile(rb"[\r\n\0]*")

_DIGEST_BYTES: Final = {"md5": 16, "sha1": 20, "sha256": 32, "sha512": 64}
_LOADER: Final = ArcWarcRecordLoader()

# Bytes in their order, with None where some are lost.
Pieces = Iterator[bytes | None]


class Record(NamedTuple):
    fields: dict[str, str]  # names in lower case
    block: bytes
    is_whole: bool  # false if the block was longer than the reader keeps

    @property
    def type(self) -> str:
        return self.fields.get("warc-type", "").lower()

    @property
    def uri(self) -> str:
        return self.fields.get("warc-target-uri", "")


def read_records(chunks: Iterable[bytes], keep: int) -> Iterator[Record | None]:
    """Yields a file's records, and None for each damaged one. It keeps `keep` bytes of a block."""
    raw = _Buffer(iter(chunks))
    raw.fill(PIECE_BYTES)
    members = _GzipMembers(raw)
    stream = _Buffer(members.pieces() if _is_gzipped(raw.data) else raw.rest())
    with ExitStack() as spools:
        while stream.skip_padding() or stream.is_at_gap:
            is_checked = members.count > 1  # by a checksum for each record
            record = _take_record(stream, keep, is_checked, spools) if stream.data else None
            if record is None:
                stream.seek(_START)
                stream.is_at_gap &= bool(stream.data)  # a gap here is the same damage
            yield record


def _is_gzipped(start: bytearray) -> bool:
    """Goes by what comes first, a member or a plain record, since the file's start may be lost."""
    member, record = start.find(_GZIP), _START.search(start)
    return member >= 0 and not (record and record.start() < member)


class _Buffer:
    """The next bytes of a stream. It is filled only up to a gap, until `is_at_gap` is cleared."""

    def __init__(self, pieces: Pieces) -> None:
        self.data = bytearray()
        self.is_at_gap = False
        self._pieces = pieces

    def fill(self, size: int) -> bool:
        while len(self.data) < size and not self.is_at_gap:
            piece = next(self._pieces, ...)
            if piece is ...:
                break
            self.is_at_gap = piece is None
            self.data += piece or b""
        return len(self.data) >= size

    def peek(self, size: int) -> bytes:
        return bytes(memoryview(self.data)[:size])

    def take(self, size: int) -> bytes:
        taken = self.peek(size)
        del self.data[:size]
        return taken

    def rest(self) -> Pieces:
        return chain([self.take(len(self.data))], [None] * self.is_at_gap, self._pieces)

    def put_back(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._pieces = chain(iter(partial(file.read, PIECE_BYTES), b""), self.rest())
        self.is_at_gap = False

    def skip_padding(self) -> bool:
        """Returns whether anything follows the blank lines or zeros here."""
        while self.fill(1) and (padding := _PADDING.match(self.data)) and padding.end():
            del self.data[: padding.end()]
        return bool(self.data)

    def seek(self, pattern: re.Pattern[bytes]) -> bool:
        """Drops the bytes before the pattern, or else all those before the next gap."""
        while not (found := pattern.search(self.data)):
            del self.data[:-_START_BYTES]
            if not self.fill(len(self.data) + 1):
                self.data.clear()
                return False
        del self.data[: found.start()]
        return True


class _GzipMembers:
    """Inflates a file's members one after another, however many records each has."""

    def __init__(self, raw: _Buffer) -> None:
        self.count = 0  # of those that were begun
        self._raw = raw

    def pieces(self) -> Pieces:
        while self._raw.skip_padding():
            self.count += 1
            for piece in self._member():
                yield piece
                if piece is None:
                    self._seek_member()

    def _member(self) -> Pieces:
        """Yields each piece once the next has come, so that the last waits for the checksum."""
        raw, inflater, held, at = self._raw, _new_inflater(), b"", 0
        try:
            while not inflater.eof:
                raw.fill(at + 1)
                given = raw.data[at : at + _INFLATED_AT_ONCE]
                piece = inflater.decompress(given, PIECE_BYTES)
                if not (given or piece):
                    yield from (held, None)
                    return
                left = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                at += len(given) - len(left)
                if piece:
                    yield held
                    held = piece
                if at > 2 * _LOOK_BACK_BYTES:
                    del raw.data[:_LOOK_BACK_BYTES]
                    at -= _LOOK_BACK_BYTES
        except zlib.error:
            yield None
            return
        del raw.data[:at]
        yield held

    def _seek_member(self) -> None:
        """Goes to the next member that begins a record. A gzipped payload may look like one too."""
        raw, magic = self._raw, re.compile(re.escape(_GZIP))
        del raw.data[:1]
        while raw.seek(magic):
            raw.fill(_INFLATED_AT_ONCE)
            if _begins_record(raw.data[:_INFLATED_AT_ONCE]):
                return
            del raw.data[:1]


def _new_inflater() -> "zlib._Decompress":
    return zlib.decompressobj(zlib.MAX_WBITS | 16)


def _begins_record(member: bytearray) -> bool:
    try:
        return _START.match(_new_inflater().decompress(member, _START_BYTES)) is not None
    except zlib.error:
        return False


def _take_record(stream: _Buffer, keep: int, is_checked: bool, spools: ExitStack) -> Record | None:
    """Takes a record off the stream. Of a damaged one, it takes nothing that may begin another."""
    fields = _take_header(stream)
    length = fields.get("content-length", "")
    if not ("warc-type" in fields and length.isdecimal() and len(length) < 20):
        return None
    if (size := int(length)) > keep:
        stream.fill(keep)
        record = Record(fields, stream.peek(keep), False)
        return record if _skip_block(stream, size, spools) else None
    if not _ends_at(stream, size):
        return None
    record = Record(fields, stream.peek(size), True)
    # A length that is too great may end at another record's blank line.
    if not ((is_checked and b"\nWARC/" not in record.block) or _matches_digests(record)):
        return None
    del stream.data[:size]
    return record


def _take_header(stream: _Buffer) -> dict[str, str]:
    while not (end := _HEADER_END.search(stream.data, 0, _MAX_HEADER_BYTES)):
        if len(stream.data) >= _MAX_HEADER_BYTES or not stream.fill(len(stream.data) + 1):
            break
    # A header that was cut runs into the next record's.
    second = end and _START.search(stream.data, 1, end.end())
    if not end or second or not _START.match(stream.data):
        del stream.data[:1]
        return {}
    try:
        header = BytesIO(stream.take(end.end()))
        record = _LOADER.parse_record_stream(header, known_format="warc", no_record_parse=True)
    except ArchiveLoadFailed:
        return {}
    return {name.lower(): value for name, value in record.rec_headers.headers}


def _ends_at(stream: _Buffer, size: int) -> bool:
    stream.fill(size + _START_BYTES)
    return len(stream.data) >= size and _RECORD_END.match(stream.data, size) is not None


def _skip_block(stream: _Buffer, size: int, spools: ExitStack) -> bool:
    """Passes over a long block, and returns whether its record ends there.

    If it does not, its length was wrong. So the bytes from the first sign of another record are
    kept on disk meanwhile, to be read again.
    """
    spool = None
    while size > PIECE_BYTES and stream.fill(PIECE_BYTES + _START_BYTES):
        if spool is None and _START.search(stream.data, 0, PIECE_BYTES + _START_BYTES):
            spool = spools.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        piece = stream.take(PIECE_BYTES)
        size -= len(piece)
        if spool:
            spool.write(piece)
    if size <= PIECE_BYTES + _START_BYTES and _ends_at(stream, size):
        del stream.data[:size]
        if spool:
            spool.close()
        return True
    if spool:
        stream.put_back(spool)
    return False


def _matches_digests(record: Record) -> bool:
    """Returns False if a response fits none of its digests. Some tools get one of the two wrong."""
    fields = record.fields
    if not (record.type == "response" and "warc-block-digest" in fields):
        return True
    head = _HEADER_END.search(record.block)
    payload = record.block[head.end() :] if head else b""
    return _has_digest(record.block, fields["warc-block-digest"]) or (
        "warc-payload-digest" in fields and _has_digest(payload, fields["warc-payload-digest"])
    )


def _has_digest(data: bytes, digest: str) -> bool:
    """A digest that cannot be read, as one of an unknown algorithm, shows no damage."""
    algorithm, _, value = (plain_digest(digest) or "").partition(":")
    return not value or hashlib.new(algorithm, data, usedforsecurity=False).hexdigest() == value


def plain_digest(digest: str) -> str | None:
    """Returns a digest as `sha1:` and hex digits, say, whether it was in hex or in base 32."""
    algorithm, _, value = digest.strip().partition(":")
    algorithm, value = algorithm.lower().replace("-", ""), value.rstrip("=")
    if (size := _DIGEST_BYTES.get(algorithm)) is None:
        return None
    try:
        is_hex, padded = len(value) == 2 * size, value + "=" * (-len(value) % 8)
        data = bytes.fromhex(value) if is_hex else b32decode(padded, casefold=True)
    except ValueError:
        return None
    return f"{algorithm}:{data.hex()}" if len(data) == size else None
