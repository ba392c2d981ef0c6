"""Tells a file's form by its content, never by its name, and reads it into entries.

Compressed files, lines of text and plain lists are read here. Tables go to `spreadsheets`, and JSON
Lines and Parquet to `records`.
"""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice, takewhile
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcrawl.bridges.files.entries import (
    BLANKS,
    REMARKS,
    SAMPLE_ROWS,
    Fields,
    Listing,
    Wanted,
    batched,
    entry_batch,
    is_url_or_domain,
)
from sparkcrawl.bridges.files.records import json_entries, parquet_batches
from sparkcrawl.bridges.files.spreadsheets import (
    HASH_CELL,
    find_delimiter,
    grid_entries,
    read_rows,
    workbook_batches,
)
from sparkcrawl.errors import InputError
from sparkcrawl.store.schema import TEXT
from sparkcrawl.textfiles import decode_stream
from sparkcrawl.web.urls.domains import has_known_suffix

MAX_LINE_LENGTH = 1024 * 1024

# A comment, or what a spreadsheet writes for an empty row.
_NOTHING = rf'^(?:{"|".join(REMARKS)}|[,;"\s]*$)'

MAX_PACKINGS = 3
MAX_WORKBOOK_BYTES = 1024**3  # unzipped; its texts are kept in memory

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1"
_UNREAD_BINARY = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"%PDF": "a PDF file; save its URLs as text or CSV",
}
_UNREAD_TEXT = {
    r"<(?:\?xml|!doctype|html|urlset)": "XML or HTML; to crawl a sitemap, give its URL as a seed",
    r"\{\\rtf": "rich text; save it as plain text",
    r'\[\s*(?:[{"]|$)|\{\s*$': "one JSON document; write JSON Lines, with one object a line",
}
_DAMAGE_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
    ValueError,
    pa.ArrowException,
)


class _TextBlock(NamedTuple):
    first_line: int
    text: str  # lines parted by `\n`, with none after the last


@contextmanager
def open_listing(stream: IO[bytes], wanted: Wanted) -> Iterator[Listing]:
    """Opens a file of any form. Damage, whenever it shows, is raised as `InputError`."""
    try:
        with ExitStack() as stack:
            yield _unpacked_listing(stream, wanted, stack)
    except _DAMAGE_ERRORS as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{wanted.source}: damaged or unreadable: {cause}") from error


def _unpacked_listing(stream: IO[bytes], wanted: Wanted, stack: ExitStack) -> Listing:
    for packings in range(MAX_PACKINGS + 1):
        head = stream.read(8)
        stream.seek(0)
        if packings and head.startswith((_ZIP, _PARQUET)):
            stream = _spooled(stream, stack)
        if head.startswith(_PARQUET):
            return Listing(parquet_batches(stream, wanted))
        if head.startswith(_ZIP):
            archive = stack.enter_context(zipfile.ZipFile(stream))
            if _is_workbook(archive, wanted.source):
                return Listing(workbook_batches(stream, wanted))
            stream = stack.enter_context(archive.open(_only_member(archive, wanted.source)))
        elif unpack := next((f for mark, f in _UNPACKERS.items() if head.startswith(mark)), None):
            stream = stack.enter_context(unpack(stream))
        elif cause := _UNREAD_BINARY.get(head[:4]):
            raise InputError(f"{wanted.source}: {cause}")
        else:
            return _text_listing(stream, wanted)
    raise InputError(f"{wanted.source}: compressed more than {MAX_PACKINGS} times over")


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Returns a copy on disk.

    Parquet and zip are read from the end, which a decompressor reaches slowly.
    """
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _is_workbook(archive: zipfile.ZipFile, name: str) -> bool:
    if "xl/workbook.xml" not in archive.namelist():
        return False
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise InputError(f"{name}: a workbook of more than 1 GiB unzipped; save it as CSV")
    return True


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/") and not member.filename.startswith("__MACOSX/")
    ]
    if len(members) != 1:
        raise InputError(
            f"{name}: a zip of {len(members)} files, and not xlsx; unpack it, or save it as CSV"
        )
    if members[0].flag_bits & 1:
        raise InputError(f"{name}: protected by a password; unpack it first")
    return members[0]


def _text_listing(stream: IO[bytes], wanted: Wanted) -> Listing:
    name = wanted.source
    lines = _numbered_lines(_read_blocks(stream, name, quiet=True))
    written = (line for line in lines if _is_written(line[1]))
    sample = [(number, text[:65_536]) for number, text in islice(written, SAMPLE_ROWS)]
    stream.seek(0)
    blocks = _read_blocks(stream, name)
    first = sample[0][1].strip(BLANKS) if sample else ""
    for start, cause in _UNREAD_TEXT.items():
        if re.match(start, first, re.IGNORECASE):
            raise InputError(f"{name}, line {sample[0][0]}: {cause}")
    if first.startswith("{"):
        return Listing(batched(json_entries(_numbered_lines(blocks), sample, wanted), name))
    if delimiter := find_delimiter(sample, wanted):
        rows = read_rows(_numbered_lines(blocks), delimiter, name)
        return Listing(batched(grid_entries(rows, wanted), name), decimal_comma=delimiter == ";")
    return Listing(_list_batches(blocks, sample, wanted))


def _is_written(text: str) -> bool:
    text = text.strip(BLANKS)
    return bool(text) and (not text.startswith(REMARKS) or HASH_CELL.match(text) is not None)


def _read_blocks(stream: IO[bytes], name: str, *, quiet: bool = False) -> Iterator[_TextBlock]:
    """Yields a text file as blocks of whole lines."""
    line, rest = 1, ""
    # No read is longer than a line may be, so only the line that spans two can be too long.
    for decoded in decode_stream(stream, name, MAX_LINE_LENGTH, quiet=quiet):
        text = rest + decoded
        if len(text) > MAX_LINE_LENGTH and text.find("\n", 0, MAX_LINE_LENGTH + 1) < 0:
            raise InputError(f"{name}, line {line}: longer than {MAX_LINE_LENGTH:,} characters")
        if (nul := text.find("\0")) >= 0:
            line += text.count("\n", 0, nul)
            raise InputError(
                f"{name}, line {line}: binary data; expected text, CSV, JSON Lines, Parquet or xlsx"
            )
        whole, ended, rest = text.rpartition("\n")
        if ended:
            yield _TextBlock(line, whole)
            line += whole.count("\n") + 1
    if rest:
        yield _TextBlock(line, rest)


def _numbered_lines(blocks: Iterable[_TextBlock]) -> Iterator[tuple[int, str]]:
    for block in blocks:
        yield from enumerate(block.text.split("\n"), block.first_line)


def _list_batches(
    blocks: Iterable[_TextBlock], sample: Sequence[tuple[int, str]], wanted: Wanted
) -> Iterator[pa.RecordBatch]:
    """Yields the entries of a plain list, without its header."""
    header_line, header = _list_header(sample, wanted)
    for first_line, text in blocks:
        lines = pc.split_pattern(pa.array([text], TEXT), "\n").flatten()
        batch = line_entries(lines, wanted.source, first_line)
        if header:
            is_data = pc.greater(batch["line"], header_line)
            batch = batch.filter(pc.and_(is_data, pc.not_equal(batch["url"], header)))
        if batch.num_rows:
            yield batch


def line_entries(lines: pa.Array, source: str, first_line: int = 1) -> pa.RecordBatch:
    """Returns an entry for each line: a URL, and Nutch's optional `<TAB>name=value` fields."""
    lines = pc.utf8_trim(lines, BLANKS)
    numbers = np.arange(first_line, first_line + len(lines))
    nothing = pc.match_substring_regex(lines, _NOTHING)
    if pc.any(nothing).as_py():
        lines, numbers = lines.filter(pc.invert(nothing)), numbers[~np.asarray(nothing)]
    cells = pc.split_pattern(lines, "\t")
    starts = cells.offsets.to_numpy()[:-1]
    fields = _nutch_fields(cells, starts).to_maps(len(lines))
    return entry_batch(cells.values.take(starts), fields, source, pa.array(numbers))


def _nutch_fields(cells: pa.ListArray, starts: np.ndarray) -> Fields:
    """Returns the lines' fields.

    As in Nutch, the first `=` ends a field's name, and a field that has none is ignored.
    """
    later = np.ones(len(cells.values), bool)
    later[starts] = False
    halves = pc.split_pattern(cells.values.filter(pa.array(later)), "=", max_splits=1)
    offsets = halves.offsets.to_numpy()
    paired = np.diff(offsets) == 2
    rows = pc.list_parent_indices(cells).to_numpy()[later][paired]
    names, texts = offsets[:-1][paired], pc.utf8_trim(halves.values, BLANKS)
    return Fields(rows, texts.take(names), texts.take(names + 1))


def _list_header(sample: Sequence[tuple[int, str]], wanted: Wanted) -> tuple[int, str | None]:
    """Returns the line and the text of a plain list's header, or 0 and None."""
    lines = ((number, text.strip(BLANKS)) for number, text in sample if not text.startswith("#"))
    top = dict(takewhile(lambda line: not is_url_or_domain(line[1].partition("\t")[0]), lines))
    if wanted.takes_suffixes:
        # `site` or `link` alone is a header. Among other suffixes, or as `.site`, it is an entry.
        suffixes = [n for n, text in top.items() if has_known_suffix(text.strip("*.|^").lower())]
        if len(suffixes) > 1 or not all(top[number].isalpha() for number in suffixes):
            top = {number: text for number, text in top.items() if number < suffixes[0]}
    headers = ((number, text) for number, text in top.items() if wanted.is_header(text))
    return max(headers, default=(0, None))
