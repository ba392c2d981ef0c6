"""Decompresses a body, and never makes much more of it than a limit."""

import codecs
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

from sparkcrawl.web.http.result import EncodingError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ACCEPTED = "gzip, deflate, br, zstd"
MAX_LAYERS = 3
MAX_MEMBERS = 1000  # gzip streams or zstd frames, one after another

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_TRAILER_BYTES = 8
_ZSTD_FRAME = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_UNSUPPORTED = {"compress", "x-compress", "dcb", "dcz"}
_DOCUMENT_MAGIC = (b"%PDF-", b"PK\x03\x04", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_ASCII_TEXT = re.compile(rb"[\t-\r -~]")
_SNIFFED_BYTES = 512

_Decoded = tuple[bytes, bool]  # the content, and whether its stream came to its end


def decode(body: bytes, encodings: str, limit: int) -> tuple[bytes, bool]:
    """Returns the first `limit` bytes of the content, and whether more is missing."""
    # Servers also put charsets and "none" in these headers, which browsers ignore.
    names = encodings.lower().replace(",", " ").split()
    layers = [name for name in names if name in _DECODERS or name in _UNSUPPORTED]
    if len(layers) > MAX_LAYERS or _UNSUPPORTED.intersection(layers):
        raise EncodingError(f"cannot decode {', '.join(layers[: MAX_LAYERS + 1])}")
    whole = True
    for name in reversed(layers if body else []):
        body, ended = _decode_layer(body, name, limit + 1)
        whole &= ended
    return body[:limit], not whole or len(body) > limit


def _decode_layer(data: bytes, name: str, room: int) -> _Decoded:
    """Undoes one encoding. It trusts the bytes over the header, which is often wrong."""
    decoder = _DECODERS[name]
    if data.startswith(_GZIP_MAGIC):
        decoder = _gunzip
    elif _ZSTD_FRAME.match(data):
        decoder = _unzstd
    try:
        content, ended = decoder(data, room)
    except (zlib.error, brotli.error, zstd.ZstdError):
        if not _is_plain(data):
            raise EncodingError(f"the body is not valid {name}") from None
        return data, True
    # Brotli and bare deflate have no signature, so plain text can pass for their start.
    is_doubtful = not ended or len(content) < len(data) // 2
    return (data, True) if is_doubtful and _is_plain(data) else (content, ended)


def _is_plain(data: bytes) -> bool:
    start = data[:_SNIFFED_BYTES]
    is_text = _ASCII_TEXT.search(start) is not None and not _BINARY.search(start)
    return is_text or start.startswith(_DOCUMENT_MAGIC)


def _members(
    data: bytes, room: int, new_stream: Callable[[], Any], is_next: Callable[[bytes], object]
) -> _Decoded:
    members = []
    for _ in range(MAX_MEMBERS):
        stream = new_stream()
        members.append(stream.decompress(data, room))
        room -= len(members[-1])
        data = stream.unused_data
        if room <= 0 or not is_next(data):
            return b"".join(members), stream.eof
    return b"".join(members), False


def _gunzip(data: bytes, room: int) -> _Decoded:
    try:
        return _members(data, room, _new_gzip_stream, _is_gzip)
    except zlib.error as error:
        if "length check" not in str(error) and "data check" not in str(error):
            raise
    # Browsers ignore a wrong checksum.
    return _members(data[:-_GZIP_TRAILER_BYTES], room, _new_gzip_stream, _is_gzip)


def _new_gzip_stream() -> Any:
    return zlib.decompressobj(zlib.MAX_WBITS | 32)  # which reads zlib's wrapper too


def _is_gzip(data: bytes) -> bool:
    return data.startswith(_GZIP_MAGIC)


def _inflate(data: bytes, room: int) -> _Decoded:
    try:
        return _members(data, room, _new_gzip_stream, _is_gzip)
    except zlib.error:
        stream = zlib.decompressobj(-zlib.MAX_WBITS)  # some servers leave the wrapper out
        return stream.decompress(data, room), stream.eof


def _unbrotli(data: bytes, room: int) -> _Decoded:
    stream = brotli.Decompressor()
    return stream.process(data, output_buffer_limit=room), stream.is_finished()


def _unzstd(data: bytes, room: int) -> _Decoded:
    return _members(data, room, zstd.ZstdDecompressor, _ZSTD_FRAME.match)


_DECODERS: dict[str, Callable[[bytes, int], _Decoded]] = {
    "gzip": _gunzip,
    "x-gzip": _gunzip,
    "deflate": _inflate,
    "br": _unbrotli,
    "zstd": _unzstd,
}
