"""Defines entries, into which every form of file is read, and what their readers share.

An entry is a URL or a name as it was written, with its fields and its line. The readers share how
to find the column of URLs, how to tell a URL from other text, and how people write numbers.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcrawl.errors import InputError
from sparkcrawl.store.schema import LONG, TEXT, TEXT_MAP, columns
from sparkcrawl.web.urls.domains import has_known_suffix
from sparkcrawl.web.urls.normalize import clean_host

ENTRIES: Final = columns(url=TEXT, fields=TEXT_MAP, rejected=TEXT, source=TEXT, line=LONG)
_BATCH_BYTES = 16 * 1024 * 1024

# A row of a table that starts with `#`. It is counted, as the `#` may be part of its first cell.
COMMENTED_OUT = "commented_out"

# Besides white space, what pasting and joining files leave at the ends of a cell.
BLANKS = " \t\r\n\v\f\x1a\xa0\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"

# How comments start, and the fences around text copied from Markdown.
REMARKS = ("#", "// ", "```")

# These tell URLs and bare domain names from other text.
_WEB_URL = re.compile(r"https?:[/\\]", re.IGNORECASE)
_LETTER = r"(?:[a-z]|[^\s\x00-\x7f])"  # not `\w`, which leaves out accents and vowel signs
_LABEL = rf"(?:{_LETTER}|[0-9_-])++"
_HOST_NAME = rf"(?:{_LABEL}\.)+{_LETTER}{_LABEL}\.?|localhost"
_IP_ADDRESS = r"\d++(?:\.\d++){3}|\[[\da-f:.]++\]"
_BARE_HOST = re.compile(
    rf"(?://)?(?P<host>{_HOST_NAME}|{_IP_ADDRESS})(?::\d++)?(?:[/?#]|\Z)", re.IGNORECASE
)
_NOWHERE = ("0.0.0.0", "127.0.0.1")  # the first column of a blocklist in the form of a hosts file
_WRAPPERS = ('""', "''", "<>", "“”", "‘’")
_COMMENT = re.compile(r"\s#")

# A second URL, unless the query lists URLs; a field without its tab; or text after a URL's end.
_EXTRA_TEXT = re.compile(
    r"\shttps?://|^(?:(?!=https?:).)*[,;|]\"?https?://|^[^?]*\s[\w.]++=|[\t\n]"
    r"|(?:/|\.(?:html?|php|aspx?|pdf|xml))[,;:]?\s",
    re.IGNORECASE,
)
_REMARK_MARK = re.compile(r"\s[-–—(\[{<>|;/*\"']")
_FILE_NAME_END = re.compile(r"\.(?!com|org|net)[a-z][a-z0-9]{1,4}\Z", re.IGNORECASE)

# Top-level domains that, at the end of an argument, more likely end a file's name.
_FILE_SUFFIXES = (".data", ".md", ".new", ".py", ".sh", ".zip")

# What spreadsheets, R and databases write where a number is missing.
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = (*SPREADSHEET_ERRORS, "-", "–", "—", "NA", "N/A", "NAN", "NULL", "NONE", "\\N")

# People write numbers with a decimal point or comma, and may group their digits.
_GROUPING_SPACES = re.compile(r"(?<=\d)[ '’\xa0\u2009\u202f](?=\d{3}(?!\d))")
_TO_ASCII = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
_NUMBER_FORMS = {
    point: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)(?:\{point}\d*)?"
        rf"|\{point}\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}

SAMPLE_ROWS = 200  # the rows that decide the header and the column

_URL_WORDS = ("url", "urls")
_LINK_WORDS = ("seed", "seeds", "seed_url", "uri", "link", "links", "loc", "address", "origin")
_SITE_WORDS = ("website", "websites", "web_site", "site", "sites", "homepage")
_HOST_WORDS = ("host", "hosts", "hostname", "host_name")
_DOMAIN_WORDS = ("domain", "domains", "domain_name")

# Headers, from the most telling to the least.
SEED_HEADERS = (_URL_WORDS, _LINK_WORDS, _SITE_WORDS, _HOST_WORDS, _DOMAIN_WORDS)
HOST_HEADERS = (_HOST_WORDS, _DOMAIN_WORDS, _URL_WORDS, _LINK_WORDS, _SITE_WORDS)
DOMAIN_HEADERS = (_DOMAIN_WORDS, _HOST_WORDS, _URL_WORDS, _LINK_WORDS, _SITE_WORDS)


class Listing(NamedTuple):
    """A listing is an open file's entries, as batches of `ENTRIES`."""

    batches: Iterable[pa.RecordBatch]
    decimal_comma: bool = False  # semicolons part the cells, so `1,234` is a little over one


class ListEntry(NamedTuple):
    """This is one entry, for the readers that go row by row."""

    line: int
    url: str
    fields: Sequence[tuple[str, str]] = ()
    rejected: str | None = None


class Fields(NamedTuple):
    """These are the named values of many rows, flat, with the row that each belongs to."""

    rows: Any
    names: pa.Array
    values: pa.Array

    @classmethod
    def of(cls, maps: pa.MapArray) -> "Fields":
        pairs = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))
        return cls(pc.list_parent_indices(pairs).to_numpy(), *pairs.flatten().flatten())

    def where(self, mask: Any) -> "Fields":
        wanted = np.asarray(mask)
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def take(self, indices: Any) -> "Fields":
        return Fields(self.rows[indices], self.names.take(indices), self.values.take(indices))

    def to_maps(self, length: int) -> pa.MapArray:
        """Returns a map for each row. Of equal names the last is kept, as Spark refuses repeats."""
        fields = self
        if (np.diff(self.rows) <= 0).any():
            codes = pc.dictionary_encode(self.names).indices.to_numpy()
            pairs = self.rows.astype(np.int64) << 32 | codes
            fields = self.take(len(pairs) - 1 - np.unique(pairs[::-1], return_index=True)[1])
        offsets = np.zeros(length + 1, np.int32)
        np.cumsum(np.bincount(fields.rows, minlength=length), out=offsets[1:])
        return pa.MapArray.from_arrays(offsets, fields.names, fields.values)


def entry_batch(
    urls: pa.Array, fields: pa.Array, source: str, lines: Any, rejected: Any = None
) -> pa.RecordBatch:
    count = len(urls)
    rejected = pa.nulls(count, TEXT) if rejected is None else rejected
    sources = pa.repeat(pa.scalar(storable(source), TEXT), count)
    return pa.record_batch([urls, fields, rejected, sources, lines], schema=ENTRIES)


def batched(entries: Iterable[ListEntry], source: str) -> Iterator[pa.RecordBatch]:
    for chunk in _bounded_chunks(entries):
        lines, urls, fields, rejected = zip(*chunk, strict=True)
        yield entry_batch(
            pa.array(urls, TEXT),
            pa.array(fields, TEXT_MAP),
            source,
            pa.array(lines, LONG),
            pa.array(rejected, TEXT),
        )


def _bounded_chunks(entries: Iterable[ListEntry]) -> Iterator[list[ListEntry]]:
    """Yields lists of entries of a bounded size in memory. A row may be tiny or a megabyte."""
    chunk, size = [], 0
    for entry in entries:
        chunk.append(entry)
        size += 256 + len(entry.url)
        for name, value in entry.fields:
            size += 128 + len(name) + len(value)
        if size > _BATCH_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def storable(text: str) -> str:
    """Returns text without lone surrogates. File names and JSON can hold them, but not Arrow."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def uncommented(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields the batches without their rows that start with `#`.

    A file with no other rows is refused, since its `#` more likely starts a number, as in `#4711`.
    """
    first, any_kept = None, False
    for batch in filter(len, batches):
        kept = batch.filter(pc.not_equal(batch["rejected"], COMMENTED_OUT).fill_null(True))
        first, any_kept = first or place(batch, 0), any_kept or bool(kept.num_rows)
        yield kept
    if first and not any_kept:
        raise InputError(f"{first}: every row starts with #, as a comment does; move that column")


def place(entries: pa.RecordBatch | pa.Table, row: int) -> str:
    """Returns an entry's file and line, for a message."""
    return f"{entries['source'][row]}, line {entries['line'][row]}"


def refusal(entries: pa.RecordBatch | pa.Table, row: int, expected: str) -> InputError:
    """Returns the error for a bad entry in a file that must be right as a whole."""
    text = entries["url"][row].as_py()[:80]
    cause = {
        None: f"{text!r} is not {expected}",
        "extra_cells": "more cells than the header has; put quotes around a cell with a delimiter",
        "no_url": f"{expected} is missing",
        "bad_json": "not a JSON object",
    }[entries["rejected"][row].as_py()]
    return InputError(f"{place(entries, row)}: {cause}")


class NoColumnError(InputError):
    """A table has nothing like the wanted column."""


@dataclass(frozen=True)
class Wanted:
    """Describes the column to look for: the one that the user named, or a usual header."""

    source: str
    column: str | None = None
    headers: tuple[tuple[str, ...], ...] = SEED_HEADERS
    remedy: str = "name one with --column"
    takes_suffixes: bool = False  # such as `gov`, which look like headers

    def is_header(self, cell: str) -> bool:
        name = identifier(cell[:200])
        if self.column and not self.column.isdecimal() and name == identifier(self.column):
            return True
        return any(name in tier for tier in self.headers)

    def find(self, headers: Sequence[str], sample: Sequence[Sequence[str]] = ()) -> int:
        """Returns the position of the wanted column, going by its header or else by its cells."""
        names = column_names(headers)
        if self.column:
            return self._named(names, self.column)
        filled = [index for index in range(len(names)) if _holds_urls(sample, index)]
        for tier in self.headers:
            named = [index for index, header in enumerate(headers) if identifier(header) in tier]
            if filled and tier is not self.headers[0]:
                named = [index for index in named if index in filled]  # `Site` may be its name
            if named:
                return self._only(names, named)
        return self._only(names, filled) if len(names) != 1 else 0

    def _named(self, names: list[str], column: str) -> int:
        if identifier(column) in names:
            return names.index(identifier(column))
        if column.isdecimal() and 1 <= int(column) <= len(names):
            return int(column) - 1
        raise NoColumnError(f"{self.source}: no column {column!r} among {_short_list(names)}")

    def _only(self, names: list[str], found: list[int]) -> int:
        if not found:
            raise NoColumnError(
                f"{self.source}: no column of URLs or domains among {_short_list(names)}; "
                + self.remedy
            )
        if len(found) > 1:
            raise InputError(
                f"{self.source}: {_short_list([names[index] for index in found])} all hold URLs or "
                f"domains; {self.remedy}"
            )
        return found[0]


def identifier(header: str) -> str:
    """Returns a header as an identifier: `max_depth` for `Max. Depth`, `grosse` for `Größe`."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header)).casefold()
    return "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", letters)))


def column_names(headers: Sequence[str]) -> list[str]:
    """Returns a distinct identifier for each header."""
    names: dict[str, None] = {}
    for position, header in enumerate(headers, 1):
        name = identifier(header) or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def _holds_urls(sample: Sequence[Sequence[str]], index: int) -> bool:
    cells = [row[index] for row in sample if index < len(row) and row[index]]
    return bool(cells) and 2 * sum(map(is_url_or_domain, cells)) >= len(cells)


def _short_list(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:12]) + (", …" if len(names) > 12 else "")


def unwrap(text: str) -> str:
    """Returns text without the blanks and quotes around it, or a comment after it."""
    text = _COMMENT.split(text, 1)[0].strip(BLANKS)
    return text[1:-1].strip(BLANKS) if text[:1] + text[-1:] in _WRAPPERS else text


def as_url(text: str) -> str | None:
    """Returns text as a URL.

    A bare domain name, with or without a port and a path, gets `https://`.
    """
    if _WEB_URL.match(text):
        return text
    return "https://" + text.removeprefix("//") if _BARE_HOST.match(text) else None


def has_extra_text(url: str) -> bool:
    """Tells whether more than a URL is written. A space starts a remark, unless the URL goes on."""
    path, _, query = url.partition("?")
    if _EXTRA_TEXT.search(url) or _REMARK_MARK.search(query):
        return True
    if len(path.split()) == 1 or _FILE_NAME_END.search(path):
        return False
    first, *words = path.rpartition("/")[2].split() or [""]
    is_title = not words or not any(word[0].islower() for word in (first, *words))  # `/New York`
    return bool(_REMARK_MARK.search(path)) or not (is_title or query)


def is_web_url(text: str) -> bool:
    return _WEB_URL.match(text) is not None


def is_url_or_domain(text: str) -> bool:
    """Tells whether text is clearly a URL or a domain, unlike `report.pdf` or `jane.doe`."""
    text = unwrap(text).lstrip("*.")
    if _WEB_URL.match(text):
        return "\t" not in text
    bare = None if text in _NOWHERE else _BARE_HOST.match(text)
    host = bare and clean_host(bare["host"])
    return bool(host and has_known_suffix(host))


def looks_like_seed(text: str) -> bool:
    """Tells whether an argument that names no file is a URL or a domain, not a mistyped path."""
    text = text.partition("\t")[0].strip()
    if _WEB_URL.match(text) or text in _NOWHERE:
        return True
    is_path = text.startswith((".", "/", "*")) or text.lower().endswith(_FILE_SUFFIXES)
    return not is_path and is_url_or_domain(text)


def read_number(text: str, point: str) -> float | None:
    """Returns the value of `text` if `point` is its decimal mark, and the other groups digits."""
    if len(text) > 64:
        return None
    text = _GROUPING_SPACES.sub("", text.translate(_TO_ASCII))
    if not _NUMBER_FORMS[point].fullmatch(text):
        return None
    number = float(text.replace("," if point == "." else ".", "").replace(",", "."))
    return number if math.isfinite(number) else None


def readings(text: str) -> list[float]:
    """Returns each value that `text` may have: two for `1,234`, and one for `1,5` or `1,234.5`."""
    values = (read_number(text, point) for point in _NUMBER_FORMS)
    return list(dict.fromkeys(value for value in values if value is not None))
