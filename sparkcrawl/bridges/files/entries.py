"""Names a table's columns, and finds the one that holds URLs or domains."""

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

# § Entries, into which every file format is read: a URL or name as written, and its fields.

ENTRIES: Final = columns(url=TEXT, fields=TEXT_MAP, rejected=TEXT, source=TEXT, line=LONG)
_BATCH_BYTES = 16 * 1024 * 1024

# A row of a table that starts with `#`. It is counted, as the `#` may be part of its first cell.
COMMENTED_OUT = "commented_out"

# Besides white space, what pasting and joining files leave at the ends of a cell.
BLANKS = " \t\r\n\v\f\x1a\xa0\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"

# How comments start, and the fences around text copied from Markdown.
REMARKS = ("#", "// ", "```")


class Listing(NamedTuple):
    batches: Iterable[pa.RecordBatch]
    decimal_comma: bool = False  # semicolons part the cells, so `1,234` is a little over one


class ListEntry(NamedTuple):
    line: int
    url: str
    fields: Sequence[tuple[str, str]] = ()
    rejected: str | None = None


class Fields(NamedTuple):
    """The keys and values of many rows, flat, with the row that each belongs to."""

    rows: Any
    keys: pa.Array
    values: pa.Array

    @classmethod
    def of(cls, maps: pa.MapArray) -> "Fields":
        pairs = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))
        return cls(pc.list_parent_indices(pairs).to_numpy(), *pairs.flatten().flatten())

    def where(self, mask: Any) -> "Fields":
        wanted = np.asarray(mask)
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def take(self, indices: Any) -> "Fields":
        return Fields(self.rows[indices], self.keys.take(indices), self.values.take(indices))

    def to_maps(self, length: int) -> pa.MapArray:
        """A map for each row.

        Of equal keys the last is kept, since Spark refuses a repeated one.
        """
        fields = self
        if (np.diff(self.rows) <= 0).any():
            codes = pc.dictionary_encode(self.keys).indices.to_numpy()
            pairs = self.rows.astype(np.int64) << 32 | codes
            fields = self.take(len(pairs) - 1 - np.unique(pairs[::-1], return_index=True)[1])
        offsets = np.zeros(length + 1, np.int32)
        np.cumsum(np.bincount(fields.rows, minlength=length), out=offsets[1:])
        return pa.MapArray.from_arrays(offsets, fields.keys, fields.values)


def entry_batch(
    urls: pa.Array, fields: pa.Array, source: str, lines: Any, rejected: Any = None
) -> pa.RecordBatch:
    count = len(urls)
    rejected = pa.nulls(count, TEXT) if rejected is None else rejected
    sources = pa.repeat(pa.scalar(storable(source), TEXT), count)
    return pa.record_batch([urls, fields, rejected, sources, lines], schema=ENTRIES)


def batched(entries: Iterable[ListEntry], source: str) -> Iterator[pa.RecordBatch]:
    for chunk in _chunks(entries):
        lines, urls, fields, rejected = zip(*chunk, strict=True)
        yield entry_batch(
            pa.array(urls, TEXT),
            pa.array(fields, TEXT_MAP),
            source,
            pa.array(lines, LONG),
            pa.array(rejected, TEXT),
        )


def _chunks(entries: Iterable[ListEntry]) -> Iterator[list[ListEntry]]:
    """Bounded by their rough size in memory, since a row may be tiny or a megabyte."""
    chunk, size = [], 0
    for entry in entries:
        chunk.append(entry)
        size += 256 + len(entry.url)
        for key, value in entry.fields:
            size += 128 + len(key) + len(value)
        if size > _BATCH_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def storable(text: str) -> str:
    """Text without lone surrogates, which file names and JSON can hold and Arrow refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def uncommented(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Where every row starts with `#`, those are likelier to be ticket numbers than comments."""
    first, any_kept = None, False
    for batch in filter(len, batches):
        kept = batch.filter(pc.not_equal(batch["rejected"], COMMENTED_OUT).fill_null(True))
        first, any_kept = first or place(batch, 0), any_kept or bool(kept.num_rows)
        yield kept
    if first and not any_kept:
        raise InputError(f"{first}: every row starts with #, as a comment does; move that column")


def place(entries: pa.RecordBatch | pa.Table, row: int) -> str:
    return f"{entries['source'][row]}, line {entries['line'][row]}"


def refusal(entries: pa.RecordBatch | pa.Table, row: int, expected: str) -> InputError:
    """The error for a bad entry in a file that must be right as a whole."""
    text = entries["url"][row].as_py()[:80]
    cause = {
        None: f"{text!r} is not {expected}",
        "extra_cells": "more cells than the header has; put quotes around a cell with a delimiter",
        "no_url": f"{expected} is missing",
        "bad_json": "not a JSON object",
    }[entries["rejected"][row].as_py()]
    return InputError(f"{place(entries, row)}: {cause}")


# § Tells URLs and bare domain names from other text.

_WEB_URL = re.compile(r"https?:[/\\]", re.IGNORECASE)
_LETTER = r"(?:[a-z]|[^\s\x00-\x7f])"  # not `\w`, which leaves out accents and vowel signs
_LABEL = rf"(?:{_LETTER}|[0-9_-])++"
_NAME = rf"(?:{_LABEL}\.)+{_LETTER}{_LABEL}\.?|localhost"
_ADDRESS = r"\d++(?:\.\d++){3}|\[[\da-f:.]++\]"
_BARE = re.compile(rf"(?://)?(?P<host>{_NAME}|{_ADDRESS})(?::\d++)?(?:[/?#]|\Z)", re.IGNORECASE)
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


def unwrap(text: str) -> str:
    """`text` without blanks and quotes around it, or a comment after it."""
    text = _COMMENT.split(text, 1)[0].strip(BLANKS)
    return text[1:-1].strip(BLANKS) if text[:1] + text[-1:] in _WRAPPERS else text


def as_url(text: str) -> str | None:
    """Text as a URL. A bare domain name, with or without a port and a path, gets `https://`."""
    if _WEB_URL.match(text):
        return text
    return "https://" + text.removeprefix("//") if _BARE.match(text) else None


def has_extra_text(url: str) -> bool:
    """Whether more than a URL is written. A space starts a remark, unless the URL goes on."""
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
    """Whether text is clearly a URL or a domain, unlike `report.pdf` or `jane.doe`."""
    text = unwrap(text).lstrip("*.")
    if _WEB_URL.match(text):
        return "\t" not in text
    bare = None if text in _NOWHERE else _BARE.match(text)
    host = bare and clean_host(bare["host"])
    return bool(host and has_known_suffix(host))


def looks_like_seed(text: str) -> bool:
    """Whether an argument that names no file is a URL or a domain, rather than a mistyped path."""
    text = text.partition("\t")[0].strip()
    if _WEB_URL.match(text) or text in _NOWHERE:
        return True
    is_path = text.startswith((".", "/", "*")) or text.lower().endswith(_FILE_SUFFIXES)
    return not is_path and is_url_or_domain(text)


# § Numbers as people write them: with a decimal point or comma, and perhaps grouped.

# What spreadsheets, R and databases write where a number is missing.
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = (*SPREADSHEET_ERRORS, "-", "–", "—", "NA", "N/A", "NAN", "NULL", "NONE", "\\N")

_SPACES = re.compile(r"(?<=\d)[ '’\xa0\u2009\u202f](?=\d{3}(?!\d))")
_TO_ASCII = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
_FORMS = {
    point: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)(?:\{point}\d*)?"
        rf"|\{point}\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}


def read_number(text: str, point: str) -> float | None:
    """The value of `text` if its decimal mark is `point`, and the other mark groups digits."""
    if len(text) > 64:
        return None
    text = _SPACES.sub("", text.translate(_TO_ASCII))
    if not _FORMS[point].fullmatch(text):
        return None
    number = float(text.replace("," if point == "." else ".", "").replace(",", "."))
    return number if math.isfinite(number) else None


def readings(text: str) -> list[float]:
    """Each value that `text` may have: two for `1,234`, and one for `1,5` or `1,234.5`."""
    values = (read_number(text, point) for point in _FORMS)
    return list(dict.fromkeys(value for value in values if value is not None))


# § Names a table's columns, and finds the one that holds URLs or domains.

SAMPLE_ROWS = 200

_URL = ("url", "urls")
_LIKE_URL = ("seed", "seeds", "seed_url", "uri", "link", "links", "loc", "address", "origin")
_SITE = ("website", "websites", "web_site", "site", "sites", "homepage")
_HOST = ("host", "hosts", "hostname", "host_name")
_DOMAIN = ("domain", "domains", "domain_name")

# Headers, from the most telling to the least.
SEED_HEADERS = (_URL, _LIKE_URL, _SITE, _HOST, _DOMAIN)
HOST_HEADERS = (_HOST, _DOMAIN, _URL, _LIKE_URL, _SITE)
DOMAIN_HEADERS = (_DOMAIN, _HOST, _URL, _LIKE_URL, _SITE)


class NoColumnError(InputError):
    """A table has nothing like the wanted column."""


def identifier(header: str) -> str:
    """`Max. Depth` becomes `max_depth`, and `Priorität` becomes `prioritat`."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header)).casefold()
    return "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", letters)))


def column_names(headers: Sequence[str]) -> list[str]:
    """A distinct identifier for each header."""
    names: dict[str, None] = {}
    for position, header in enumerate(headers, 1):
        name = identifier(header) or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


@dataclass(frozen=True)
class Wanted:
    """The column to look for: the one that the user named, or else one of the usual headers."""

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
        raise NoColumnError(f"{self.source}: no column {column!r} among {_listed(names)}")

    def _only(self, names: list[str], found: list[int]) -> int:
        if not found:
            raise NoColumnError(
                f"{self.source}: no column of URLs or domains among {_listed(names)}; "
                + self.remedy
            )
        if len(found) > 1:
            raise InputError(
                f"{self.source}: {_listed([names[index] for index in found])} all hold URLs or "
                f"domains; {self.remedy}"
            )
        return found[0]


def _holds_urls(sample: Sequence[Sequence[str]], index: int) -> bool:
    cells = [row[index] for row in sample if index < len(row) and row[index]]
    return bool(cells) and 2 * sum(map(is_url_or_domain, cells)) >= len(cells)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:12]) + (", …" if len(names) > 12 else "")
