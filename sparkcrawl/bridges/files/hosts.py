"""Reads the files that list hosts: domain lists, and the metadata of `hosts load`."""

import re
import unicodedata
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcrawl.bridges.files.entries import (
    DOMAIN_HEADERS,
    ENTRIES,
    HOST_HEADERS,
    MISSING,
    Fields,
    Wanted,
    as_url,
    column_names,
    place,
    read_number,
    refusal,
    uncommented,
    unwrap,
)
from sparkcrawl.bridges.files.forms import open_listing
from sparkcrawl.errors import InputError
from sparkcrawl.store.schema import BOOL, DOUBLE, TEXT
from sparkcrawl.values import parse_truth
from sparkcrawl.web.urls.domains import is_address
from sparkcrawl.web.urls.normalize import clean_host

# `*.name` and `.name` say what every name here means. The rest is how blocklists are published.
_DECORATION = re.compile(r"^(?:\*?\.|\|\||(?:0\.0\.0\.0|127\.0\.0\.1) +)|\^$")

# Postcodes, ids and the like, which make their column text however many others are numbers.
_CODE = re.compile(r"0\d+|\d{16,}|(?=.*\d)(?=.*[A-Z])(?![\d.,]+E[-+]?\d+\Z)[A-Z\d -]{1,32}")


def read_domain_list(source: BinaryIO, name: str) -> Iterator[str]:
    """Yields a file's names, normalised. A bad line is an error: skipping it would lift a ban."""
    remedy = "give one the header `domain`"
    wanted = Wanted(name, headers=DOMAIN_HEADERS, remedy=remedy, takes_suffixes=True)
    with open_listing(source, wanted) as listing:
        for batch in uncommented(listing.batches):
            entries = zip(batch["url"].to_pylist(), batch["rejected"].to_pylist(), strict=True)
            for row, (text, rejected) in enumerate(entries):
                if rejected or not (host := _listed_domain(text)):
                    raise refusal(batch, row, "a domain name")
                yield host


def _listed_domain(text: str) -> str | None:
    if (host := clean_host(text)) == text:
        return host
    text = _DECORATION.sub("", unwrap(text))
    host = clean_host(text)
    # A browser would take `2024` for an address, and the range `10.0.0.0/8` for a single one.
    if host and is_address(host) and ":" not in text and host != text:
        return None
    return host


def read_host_metadata(source: BinaryIO, name: str, column: str | None = None) -> pa.Table:
    """Returns `host`, and each other column as doubles, booleans or text. An empty cell is null."""
    with open_listing(source, Wanted(name, column, HOST_HEADERS)) as listing:
        entries = pa.Table.from_batches(uncommented(listing.batches), ENTRIES)
    hosts = _host_column(entries)
    texts = _text_columns(entries)
    if hosts and not texts:
        raise InputError(f"{name}: no metadata beside the hosts; each column needs a header")
    table = {"host": pa.array(hosts, TEXT)}
    for header, cells in texts.items():
        try:
            table[header] = _typed_column(cells, listing.decimal_comma)
        except _CellError as error:
            row = cells.index(error.text).as_py()
            raise InputError(f"{place(entries, row)}, column {header}: {error}") from None
    return _one_row_each(pa.table(table), entries)


def _host_column(entries: pa.Table) -> list[str]:
    hosts = []
    written = zip(entries["url"].to_pylist(), entries["rejected"].to_pylist(), strict=True)
    for row, (text, rejected) in enumerate(written):
        host = clean_host(as_url(unwrap(text)) or (text if ":" in text else ""))
        if rejected or host is None:
            raise refusal(entries, row, "a host name")
        hosts.append(host)
    return hosts


def _text_columns(entries: pa.Table) -> dict[str, pa.Array]:
    fields = Fields.of(entries["fields"].combine_chunks())
    headers = fields.names.unique().to_pylist()
    names = column_names(
        ["host", *(f"_{header}" if header[:1].isdigit() else header for header in headers)]
    )
    columns = {}
    for header, name in zip(headers, names[1:], strict=True):
        given = fields.where(
            pc.and_(pc.equal(fields.names, header), pc.not_equal(fields.values, ""))
        )
        positions = np.full(entries.num_rows, -1)
        positions[given.rows] = np.arange(len(given.rows))
        columns[name] = given.values.take(pa.array(positions, mask=positions < 0))
    return columns


class _CellError(Exception):
    def __init__(self, text: str, cause: str) -> None:
        super().__init__(f"{text[:80]!r} {cause}")
        self.text = text


def _typed_column(cells: pa.Array, decimal_comma: bool) -> pa.Array:
    """Returns a column as doubles, booleans or text.

    A cell such as `n/a` is null, except in text.
    """
    distinct = cells.drop_null().unique().to_pylist()
    texts = [text for text in distinct if text.upper() not in MISSING]
    if texts and not any(map(_CODE.fullmatch, texts)):
        positions = pc.index_in(cells, pa.array(texts, TEXT))
        truths = [parse_truth(text) for text in texts]
        if None not in truths and not all(map(str.isdigit, texts)):
            return pa.array(truths, BOOL).take(positions)
        if numbers := _number_column(texts, decimal_comma):
            return pa.array(numbers, DOUBLE).take(positions)
    composed = pa.array([unicodedata.normalize("NFC", text) for text in distinct], TEXT)
    return composed.take(pc.index_in(cells, pa.array(distinct, TEXT)))


def _number_column(texts: list[str], decimal_comma: bool) -> list[float | None] | None:
    """Returns the texts as numbers, or None if most are words.

    One decimal mark should fit the whole column. Where both do, the file's own is taken.
    """
    own, other = ",." if decimal_comma else ".,"
    likely, unlikely = ([read_number(text, mark) for text in texts] for mark in (own, other))
    pairs = list(zip(texts, likely, unlikely, strict=True))
    if words := [text for text, first, second in pairs if first is None and second is None]:
        if 2 * len(words) < len(texts):
            raise _CellError(words[0], "is not a number, as most in its column are")
        return None
    if (None in likely) != (None in unlikely):
        return unlikely if None in likely else likely
    has_whole = any(map(str.isdigit, texts))
    for text, first, second in pairs:
        # Whatever pads `1.200` with zeros would have padded the whole numbers too.
        is_doubtful = None in likely or other in text or (has_whole and text.endswith("0"))
        if first is not None and second is not None and first != second and is_doubtful:
            raise _CellError(text, f"may be {first:g} or {second:g}; write it without grouping")
    return [second if first is None else first for _, first, second in pairs]


def _one_row_each(table: pa.Table, entries: pa.Table) -> pa.Table:
    """Returns each host's first row, and refuses a later row that differs from it."""
    first_rows: dict[str, int] = {}
    for row, host in enumerate(table["host"].to_pylist()):
        first = first_rows.setdefault(host, row)
        if first != row and not table.slice(first, 1).equals(table.slice(row, 1)):
            raise InputError(
                f"{place(entries, row)}: {host} has other values on line {entries['line'][first]}"
            )
    return table.take(pa.array(first_rows.values(), pa.int64()))
