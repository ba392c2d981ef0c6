"""Finds the WARC files that a user names, and brings the bytes of each to one executor's task.

A task opens a local file itself. Any other comes through Spark's text source, since only Java can
reach every file system.
"""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Final, NamedTuple

import pyarrow as pa

from sparkcrawl.bridges.warc.records import PIECE_BYTES, read_records
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.spark.optimizer import balanced_union
from sparkcrawl.store.filesystem import FileSystem, LocalFileSystem, is_local, locate

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_SUFFIXES: Final = (".warc", ".warc.gz", ".wacz")
_WILDCARD: Final = re.compile(r"[*?[]")

_SNIFFED_PIECES: Final = 64
_SNIFFED_BLOCK_BYTES: Final = 2**20
_ZIP_HEADER: Final = struct.Struct("<26xHH")  # it ends with the lengths of a name and an extra
_UNREAD_FORMATS: Final = {
    rb"filedesc://": "is an ARC file: convert it with `warcio recompress`",
    rb"\x28\xb5\x2f\xfd|\x5d\x2a\x4d\x18": "is compressed with Zstandard: decompress it first",
}

# Each file is then one task's, and Hadoop leaves a `.gz` as it is.
_UNSPLIT: Final = dict.fromkeys(
    ("spark.sql.files.maxPartitionBytes", "spark.sql.files.openCostInBytes"), str(2**50)
)
_AS_STORED: Final = {
    "io.compression.codecs": "org.apache.hadoop.io.compress.PassthroughCodec",
    "io.compress.passthrough.extension": ".gz",
    # Spark's own Hadoop jars are shaded, which has renamed that setting by accident.
    "org.apache.hadoop.shaded.io.compress.passthrough.extension": ".gz",
    "encoding": "ISO-8859-1",  # of the separator alone
    "ignoreMissingFiles": "false",
    "ignoreCorruptFiles": "false",
}


class Span(NamedTuple):
    """Where a WARC lies in a file: all of it, or one entry of a WACZ."""

    name: str
    start: int
    size: int
    is_deflated: bool = False


class Archive(NamedTuple):
    path: str
    size: int
    spans: tuple[Span, ...]
    separator: bytes  # two bytes that occur often enough to cut it into pieces that fit in memory


# On the driver: finding files, and checking what they are.


def find_archives(spark: "SparkSession | None", paths: Iterable[str | Path]) -> list[Archive]:
    """Returns the files that some files, folders and globs name. Raises for one that is no WARC."""
    found: dict[str, Archive] = {}
    for given in paths:
        if not str(given).strip():
            raise InputError("a PATH is empty: name a WARC file, a folder or a glob")
        place = locate(given)
        files = open_filesystem(spark, place)
        named = [place] if files.stat(place) else _matches(files, place)
        if not named:
            raise InputError(f"no such file or folder: {given}")
        listed = [file for path in named for file in _files_at(files, path)]
        if not listed:
            raise InputError(f"{given} holds no file that ends in {', '.join(_SUFFIXES)}")
        found |= {path: _archive(files, path, size) for path, size in listed if path not in found}
    return [found[path] for path in sorted(found)]


def _matches(files: FileSystem, pattern: str) -> list[str]:
    """Returns the paths that a glob matches. `**` stands for any folders."""
    root = re.match(r"(?:[^/]*:/(?:/[^/]*/)?|/)?", pattern)
    assert root
    paths = [root[0]]
    for part in pattern[root.end() :].split("/"):
        if part == "**":
            paths = [folder for path in paths for folder in _folders(files, path)]
        elif _WILDCARD.search(part):
            listed = ((path, name) for path in paths for name in files.names(path))
            paths = [f"{path}{name}/" for path, name in listed if _fits(name, part)]
        else:
            paths = [f"{path}{part}/" for path in paths]
    return [path[:-1] for path in paths if files.stat(path[:-1])]


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or (fnmatchcase(name, pattern) and not name.startswith("."))


def _folders(files: FileSystem, folder: str) -> Iterator[str]:
    """Yields a folder and all below it, each with a final slash."""
    yield folder
    for entry in files.entries(folder):
        below = f"{folder}{entry.name}/"
        is_link = is_local(below) and Path(below).is_symlink()  # which may lead back up
        if entry.is_folder and not entry.name.startswith(".") and not is_link:
            yield from _folders(files, below)


def _files_at(files: FileSystem, path: str) -> list[tuple[str, int]]:
    """Returns a file with its size, or else a folder's WARC files, going by their names."""
    if (found := files.stat(path)) and not found.is_folder:
        return [(path, found.size)]
    return [
        (f"{folder}{entry.name}", entry.size)
        for folder in _folders(files, f"{path}/")
        for entry in files.entries(folder)
        if entry.name.lower().endswith(_SUFFIXES) and not entry.name.startswith(".")
        if entry.size and not entry.is_folder
    ]


def _archive(files: FileSystem, path: str, size: int) -> Archive:
    if not size:
        raise InputError(f"{path} is empty")
    if not is_local(path) and path.rpartition("/")[2].startswith(("_", ".")):
        raise InputError(f"Spark passes over a name that begins with _ or a dot: rename {path}")
    with files.open(path) as file:
        start = file.read(4)
        if start == b"PK\x03\x04":
            return Archive(path, size, _entries(file, path), b"\x1f\x8b")
        file.seek(0)
        if fault := _fault(list(islice(_pieces(file), 1)), _pieces(file)):
            raise InputError(f"{path} {fault}")
    return Archive(path, size, (Span(path, 0, size),), b"\r\n" if start == b"WARC" else b"\x1f\x8b")


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")


def _fault(first: list[bytes], rest: Iterator[bytes]) -> str | None:
    """Returns why a file that begins so cannot be imported, or None."""
    start = b"".join(first)
    if start.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, 16)
    for magic, fault in _UNREAD_FORMATS.items():
        if re.match(magic, start):
            return fault
    is_warc = start.startswith(b"WARC/")
    records = read_records(chain(first, islice(rest, _SNIFFED_PIECES)), _SNIFFED_BLOCK_BYTES)
    for record in filter(None, records):
        is_json = "json" in record.fields.get("content-type", "")
        if record.type == "conversion":
            return "is a WET file, with text and no responses: import the WARC file of that name"
        if record.type == "metadata" and is_json and b'"Envelope"' in record.block:
            return (
                "is a WAT file, with metadata and no responses: import the WARC file of that name"
            )
        if record.type != "warcinfo":
            return None
        is_warc = True
    return None if is_warc else "is not a WARC file"


def _entries(file: BinaryIO, path: str) -> tuple[Span, ...]:
    """Returns the WARC files in a WACZ, which is a ZIP file, in the order of their bytes."""
    try:
        with zipfile.ZipFile(file) as package:
            entries = sorted(package.infolist(), key=lambda entry: entry.header_offset)
        spans = [_span(file, path, it) for it in entries if it.filename.endswith(_SUFFIXES)]
    except (zipfile.BadZipFile, NotImplementedError, struct.error, ValueError, OSError):
        raise InputError(f"{path} is a cut or damaged ZIP file") from None
    if not spans:
        raise InputError(f"{path} is a ZIP file with no WARC file in it")
    return tuple(spans)


def _span(file: BinaryIO, path: str, entry: zipfile.ZipInfo) -> Span:
    is_deflated, is_encrypted = entry.compress_type == zipfile.ZIP_DEFLATED, entry.flag_bits & 1
    if entry.filename.endswith(".wacz"):
        raise InputError(f"{path} holds other WACZ files: unzip it, and import those")
    if is_encrypted or not (is_deflated or entry.compress_type == zipfile.ZIP_STORED):
        raise InputError(f"{path} is encrypted, or compressed in an unusual way: unzip it first")
    file.seek(entry.header_offset)
    lengths = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
    start = entry.header_offset + _ZIP_HEADER.size + sum(lengths)
    return Span(f"{path}/{entry.filename}", start, entry.compress_size, is_deflated)


# The rows that tell tasks what to read.


@contextmanager
def task_rows(
    spark: "SparkSession", archives: Sequence[Archive], slots: int
) -> Iterator["DataFrame"]:
    """Yields the rows that `warcs_of` takes, which must be read within the block.

    They have the number of a `file`, and unless that is local, a piece of its `data`.
    """
    local = [number for number, each in enumerate(archives) if is_local(each.path)]
    numbers = f"array({', '.join(map(str, local)) or '0'})[int(id)] AS file"
    tasks = max(min(len(local), slots), 1)
    own = spark.range(len(local), numPartitions=tasks).selectExpr(numbers, "binary(NULL) data")
    scans = [_scan(spark, each, n) for n, each in enumerate(archives) if not is_local(each.path)]
    with ExitStack() as restore:
        for name, value in _UNSPLIT.items() if scans else ():
            if before := spark.conf.get(name, None):
                restore.callback(spark.conf.set, name, before)
            restore.callback(spark.conf.unset, name)
            spark.conf.set(name, value)
        yield own.union(balanced_union(scans).coalesce(slots)) if scans else own


def _scan(spark: "SparkSession", archive: Archive, number: int) -> "DataFrame":
    pattern = re.sub(r"[][{}*?\\]", r"\\\g<0>", archive.path)
    lines = spark.read.options(**_AS_STORED).text(
        pattern, lineSep=archive.separator.decode("latin-1")
    )
    return lines.selectExpr(f"{number} AS file", "binary(value) AS data")


# In a task.


def warcs_of(
    batches: Iterable[pa.RecordBatch], archives: Sequence[Archive]
) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yields the name and the bytes of each WARC that a task's rows stand for."""
    rows = chain.from_iterable(
        zip(batch["file"].to_pylist(), batch["data"].to_pylist(), strict=True) for batch in batches
    )
    for number, own in groupby(rows, lambda row: row[0]):
        archive = archives[number]
        with ExitStack() as stack:
            if is_local(archive.path):
                pieces = _pieces(stack.enter_context(LocalFileSystem().open(archive.path)))
            else:
                pieces = (data + archive.separator for _, data in own)
            stream = _Forward(pieces, archive.path)
            for span in archive.spans:
                stored = stream.between(span.start, span.start + span.size)
                yield span.name, _inflated(stored) if span.is_deflated else stored


class _Forward:
    """Gives ranges of a file's bytes, each after the last."""

    def __init__(self, pieces: Iterator[bytes], path: str) -> None:
        self._pieces, self._path = pieces, path
        self._piece, self._at = b"", 0

    def between(self, start: int, end: int) -> Iterator[bytes]:
        while True:
            yield self._piece[max(start - self._at, 0) : max(end - self._at, 0)]
            if self._at + len(self._piece) >= end:
                return
            self._at += len(self._piece)
            self._piece = next(self._pieces, b"")
            if not self._piece:
                raise StorageError(f"{self._path} is shorter than it was when the import began")


def _inflated(pieces: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        for piece in pieces:
            while inflated := inflater.decompress(piece, PIECE_BYTES):
                yield inflated
                piece = inflater.unconsumed_tail
    except zlib.error:
        yield b"the rest is lost"  # which is no record, and so counts as damage
