"""Reads typed records, from JSON Lines, Parquet or a DataFrame. Their values become text."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcrawl.bridges.files.entries import (
    BLANKS,
    REMARKS,
    SAMPLE_ROWS,
    Fields,
    ListEntry,
    Wanted,
    column_names,
    entry_batch,
    identifier,
    storable,
)
from sparkcrawl.store.schema import LONG, TEXT

_BATCH_ROWS = 32_768
_NESTED = "metadata"  # the column whose own names and values are fields
_name_of = lru_cache(1024)(identifier)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return storable(value).strip(BLANKS)
    if value is None or value != value:
        return ""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return storable(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())  # a spreadsheet's date
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def json_entries(
    lines: Iterable[tuple[int, str]], sample: Sequence[tuple[int, str]], wanted: Wanted
) -> Iterator[ListEntry]:
    records = [record for _, text in sample if (record := _json_record(text))]
    names = list({name: None for record in records for name in record})
    cells = [[as_text(record.get(name)) for name in names] for record in records]
    url_name = names[wanted.find(names, cells)] if names else ""
    for number, text in lines:
        if (text := text.strip(BLANKS)) and not text.startswith(REMARKS):
            yield _json_entry(number, text, url_name)


def _json_record(text: str) -> dict[str, Any] | None:
    try:
        record = json.loads(text.strip(BLANKS).removesuffix(","))
    except (ValueError, RecursionError):
        return None
    return {_name_of(k): v for k, v in record.items()} if isinstance(record, dict) else None


def _json_entry(number: int, text: str, url_name: str) -> ListEntry:
    record = _json_record(text)
    if record is None:
        return ListEntry(number, text, rejected="bad_json")
    if not (url := as_text(record.pop(url_name, None))):
        return ListEntry(number, text, rejected="no_url")
    if isinstance(record.get(_NESTED), Mapping):
        record = record.pop(_NESTED) | record
    return ListEntry(
        number, url, [(storable(name), as_text(value)) for name, value in record.items()]
    )


def parquet_batches(stream: IO[bytes], wanted: Wanted) -> Iterator[pa.RecordBatch]:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    url_column, row = None, 1
    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
        if url_column is None:
            sample = [_texts(column[:SAMPLE_ROWS]).to_pylist() for column in batch.columns]
            url_column = wanted.find(batch.schema.names, list(zip(*sample, strict=True)))
        yield record_entries(batch, url_column, wanted.source, row)
        row += batch.num_rows


def record_entries(
    batch: pa.RecordBatch, url_column: int, source: str, first_row: int | None = None
) -> pa.RecordBatch:
    count = batch.num_rows
    parts = [Fields(np.arange(0), pa.array([], TEXT), pa.array([], TEXT))]
    for index, name in enumerate(column_names(batch.schema.names)):
        if index != url_column:
            parts.extend(_column_fields(name, batch.column(index)))
    rows, names, values = zip(*parts, strict=True)
    fields = Fields(np.concatenate(rows), pa.concat_arrays(names), pa.concat_arrays(values))
    urls = _texts(batch.column(url_column))
    rejected = pc.if_else(pc.equal(urls, ""), "no_url", pa.scalar(None, TEXT))
    lines = pa.nulls(count, LONG) if first_row is None else pa.array(np.arange(count) + first_row)
    return entry_batch(urls, fields.to_maps(count), source, lines, rejected)


def _column_fields(name: str, column: pa.Array) -> Iterator[Fields]:
    if name == _NESTED and pa.types.is_map(column.type):
        rows, names, values = Fields.of(column)
        yield Fields(rows, _texts(names), _texts(values))
    elif name == _NESTED and pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from _column_fields(field.name, values)
    else:
        yield Fields(np.arange(len(column)), pa.repeat(name, len(column)), _texts(column))


def _texts(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), pa.scalar(None, kind), column)  # pandas' null
    if not (pa.types.is_nested(kind) or pa.types.is_temporal(kind)):
        try:
            return pc.utf8_trim(column.cast(TEXT), BLANKS).fill_null("")
        except pa.ArrowException:
            pass  # such as bytes that are not UTF-8
    return pa.array(map(as_text, column.to_pylist()), TEXT)
