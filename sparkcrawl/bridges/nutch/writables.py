"""Reads and writes Hadoop's MapWritable, and turns Nutch's metadata into our map of text.

Nutch casts values without checking, so an export must give each its class again. Most classes
follow from the entry's key. The others are remembered in the `imported` column, as `key: [class,
hex]`.
"""

import json
import re
import struct
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from sparkcrawl.bridges.nutch import seqfile
from sparkcrawl.bridges.nutch.seqfile import FormatError

Writable = tuple[str, bytes]  # the class's short name, and the value as serialised
WritableReader = Callable[[bytes, int], tuple[object, int]]

PROTOCOL_CODES = {
    1: "success", 2: "failed", 10: "proto_not_found", 11: "gone", 12: "moved", 13: "temp_moved",
    14: "notfound", 15: "retry", 16: "exception", 17: "access_denied", 18: "robots_denied",
    19: "redir_exceeded", 20: "notfetching", 21: "notmodified", 22: "wouldblock", 23: "blocked",
}  # fmt: skip

_KINDS = {
    0x82: "BooleanWritable", 0x83: "BytesWritable", 0x84: "FloatWritable", 0x85: "IntWritable",
    0x86: "LongWritable", 0x87: "MapWritable", 0x88: "MD5Hash", 0x89: "NullWritable",
    0x8B: "SortedMapWritable", 0x8C: "Text", 0x8E: "VIntWritable", 0x8F: "VLongWritable",
    0x81: "ArrayWritable", 0x8A: "ObjectWritable", 0x8D: "TwoDArrayWritable",
}  # fmt: skip
_IDS = {kind: number for number, kind in _KINDS.items()}

# These have no fixed id, so each map that uses one names it.
_CLASSES = {
    "ByteWritable": b"org.apache.hadoop.io.ByteWritable",
    "ShortWritable": b"org.apache.hadoop.io.ShortWritable",
    "DoubleWritable": b"org.apache.hadoop.io.DoubleWritable",
    "ProtocolStatus": b"org.apache.nutch.protocol.ProtocolStatus",
    "ParseStatus": b"org.apache.nutch.parse.ParseStatus",
}
_KINDS_BY_CLASS = {name: kind for kind, name in _CLASSES.items()}

_MAX_NESTING = 16
_PROTOCOL_STATUS = struct.Struct(">bbq")
_PARSE_STATUS = struct.Struct(">bbh")
_PROTOCOL_TEXT = re.compile(r"\w+\((-?\d+)\), lastModified=(-?\d+)(?:: (.*))?", re.DOTALL)

_USUAL_KINDS = re.compile(
    r"(?P<ProtocolStatus>_pst_)"
    r"|(?P<IntWritable>_rs_|_depth_|_maxdepth_)"
    r"|(?P<LongWritable>_ngt_|_variableFetchDelay_|num\.overdue|Content-Type\..+)"
    r"|(?P<FloatWritable>fixedInterval|(?:min|max|avg|pct\d+)\..+)"
)

Pairs = list[tuple[str, str]]


def to_text(entries: Mapping[str, Writable], extras: dict[str, Any]) -> Pairs:
    """Returns metadata as text. Entries that text alone would not restore are added to `extras`."""
    pairs = []
    for key, value in entries.items():
        shown, is_usual = _describe(key, value)
        pairs.append((key, shown))
        if not is_usual:
            extras.setdefault("metadata", {})[key] = [value[0], value[1].hex()]
    return pairs


def to_typed(
    pairs: Iterable[tuple[str, str | None]] | None, extras: Mapping[str, Any]
) -> dict[str, Writable]:
    """Returns our metadata with each value in the class that Nutch expects."""
    originals = extras.get("metadata", {})
    entries = {}
    for key, shown in pairs or ():
        original = key in originals and (originals[key][0], bytes.fromhex(originals[key][1]))
        if original and show(original) == shown:
            entries[key] = original
        elif shown is not None:
            entries[key] = _usual_writable(key, shown)
    return entries


def dump_extras(extras: Mapping[str, Any]) -> str | None:
    return json.dumps(extras, separators=(",", ":")) if extras else None


def load_extras(imported: str | None) -> dict[str, Any]:
    return json.loads(imported) if imported else {}


@lru_cache(8192)
def _describe(key: str, value: Writable) -> tuple[str, bool]:
    shown = show(value)
    return shown, _usual_writable(key, shown) == value


def _usual_writable(key: str, shown: str) -> Writable:
    found = _USUAL_KINDS.fullmatch(key)
    return parse((found and found.lastgroup) or "Text", shown)


def read_map(data: bytes, at: int, nesting: int = 0) -> tuple[dict[str, Writable], int]:
    kinds, at = _class_table(data, at)
    count, at = seqfile.read_count(data, at)
    entries = {}
    for _ in range(count):
        if data[at] != _IDS["Text"]:
            raise FormatError("a metadata key that is not Text")
        key, at = seqfile.read_text(data, at + 1)
        kind, start = kinds.get(data[at]) or f"number {data[at]}", at + 1
        if kind in _READERS:
            _, at = _READERS[kind](data, start)
        elif kind.endswith("MapWritable") and kind in _IDS and nesting < _MAX_NESTING:
            _, at = read_map(data, start, nesting + 1)
        else:  # an entry does not state its length, so it cannot be passed over
            raise FormatError(f"metadata {key[:100]!r} has the unknown class {kind[:200]!r}")
        entries[key] = kind, data[start:at]
    return entries, at


def _class_table(data: bytes, at: int) -> tuple[Mapping[int, str], int]:
    count, at = data[at], at + 1
    kinds = dict(_KINDS) if count else _KINDS
    for _ in range(count):
        number, size = struct.unpack_from(">BH", data, at)
        name, at = seqfile.read_bytes(data, at + 3, size)
        kinds[number] = _KINDS_BY_CLASS.get(name) or name.decode()
    return kinds, at


def write_map(entries: Mapping[str, Writable]) -> bytes:
    named = sorted({kind for kind, _ in entries.values()} - _IDS.keys())
    ids = _IDS | {kind: number for number, kind in enumerate(named, 1)}
    data = bytearray([len(named)])
    for kind in named:
        data += struct.pack(">BH", ids[kind], len(_CLASSES[kind])) + _CLASSES[kind]
    data += seqfile.INT.pack(len(entries))
    for key, (kind, payload) in entries.items():
        data += bytes([ids["Text"]]) + seqfile.text(key) + bytes([ids[kind]]) + payload
    return bytes(data)


def show(value: Writable) -> str:
    """Returns a value as text, much as Nutch's dumps and expressions see it."""
    kind, payload = value
    if kind not in _READERS:
        entries, _ = read_map(payload, 0)
        return "{" + ", ".join(f"{key}={show(entry)}" for key, entry in entries.items()) + "}"
    content, _ = _READERS[kind](payload, 0)
    if kind == "FloatWritable":
        return str(np.float32(content))  # type: ignore[arg-type]
    return str(content).lower() if kind == "BooleanWritable" else str(content)


def parse(kind: str, shown: str) -> Writable:
    """Returns the value of this class that `show` gave, or Text where there is none."""
    with suppress(ValueError, OverflowError, struct.error):
        if kind == "IntWritable":
            return kind, seqfile.INT.pack(int(shown))
        if kind == "LongWritable":
            return kind, seqfile.LONG.pack(int(shown))
        if kind == "FloatWritable":
            return kind, seqfile.FLOAT.pack(float(shown))
        if kind == "ProtocolStatus" and (found := _PROTOCOL_TEXT.fullmatch(shown)):
            return protocol_status(int(found[1]), found[3], int(found[2]))
    return "Text", seqfile.text(shown)


def protocol_status(code: int, argument: str | None = None, modified: int = 0) -> Writable:
    head = _PROTOCOL_STATUS.pack(2, code, modified)
    if argument is None:
        return "ProtocolStatus", head + seqfile.INT.pack(-1)
    raw = argument.encode()
    return "ProtocolStatus", head + seqfile.INT.pack(1) + seqfile.INT.pack(len(raw)) + raw


def _fixed_reader(layout: str) -> WritableReader:
    number = struct.Struct(layout)
    return lambda data, at: (number.unpack_from(data, at)[0], at + number.size)


def _read_text(data: bytes, at: int) -> tuple[str, int]:
    raw, at = seqfile.read_sized(data, at)
    return raw.decode(errors="replace"), at


def _read_hex(data: bytes, at: int, size: int) -> tuple[str, int]:
    raw, at = seqfile.read_bytes(data, at, size)
    return raw.hex(), at


def _read_arguments(data: bytes, at: int, version: int) -> tuple[str, int]:
    if version != 2:
        raise FormatError(f"a status of version {version}; only 2 can be read")
    if seqfile.INT.unpack_from(data, at) == (-1,):
        return "", at + 4
    count, at = seqfile.read_count(data, at)
    arguments = []
    for _ in range(count):
        (size,) = seqfile.INT.unpack_from(data, at)
        raw, at = (b"null", at + 4) if size == -1 else seqfile.read_bytes(data, at + 4, size)
        arguments.append(raw.decode(errors="replace"))
    return ": " + ", ".join(arguments) if arguments else "", at


def _read_protocol_status(data: bytes, at: int) -> tuple[str, int]:
    version, code, modified = _PROTOCOL_STATUS.unpack_from(data, at)
    arguments, at = _read_arguments(data, at + _PROTOCOL_STATUS.size, version)
    return f"{PROTOCOL_CODES.get(code, 'null')}({code}), lastModified={modified}{arguments}", at


def _read_parse_status(data: bytes, at: int) -> tuple[str, int]:
    version, major, minor = _PARSE_STATUS.unpack_from(data, at)
    arguments, at = _read_arguments(data, at + _PARSE_STATUS.size, version)
    name = {0: "notparsed", 1: "success", 2: "failed"}.get(major, "unknown")
    return f"{name}({major},{minor}){arguments}", at


_READERS: dict[str, WritableReader] = {
    "BooleanWritable": _fixed_reader(">?"),
    "ByteWritable": _fixed_reader(">b"),
    "ShortWritable": _fixed_reader(">h"),
    "IntWritable": _fixed_reader(">i"),
    "LongWritable": _fixed_reader(">q"),
    "FloatWritable": _fixed_reader(">f"),
    "DoubleWritable": _fixed_reader(">d"),
    "VIntWritable": seqfile.read_vint,
    "VLongWritable": seqfile.read_vint,
    "Text": _read_text,
    "NullWritable": lambda data, at: ("", at),
    "BytesWritable": lambda data, at: _read_hex(data, at + 4, seqfile.INT.unpack_from(data, at)[0]),
    "MD5Hash": lambda data, at: _read_hex(data, at, 16),
    "ProtocolStatus": _read_protocol_status,
    "ParseStatus": _read_parse_status,
}
