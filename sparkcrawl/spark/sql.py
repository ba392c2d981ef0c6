"""Spark SQL for our schemas, for literals, and for small expressions that the stages share."""

from collections.abc import Container, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Final

import pyarrow as pa

from sparkcrawl.store.schema import BOOL, BYTES, DOUBLE, INT, LONG, SCORE, TEXT, TIME

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


URL_KEY: Final = ["host", "url"]  # with the host, a join stays inside CrawlDb's buckets
NO_LIMIT: Final = 2**31 - 1

ORIGIN: Final = "regexp_extract(url, '^[^/]*//[^/?#]*', 0)"


_SQL_TYPES: Final = {
    TEXT: "string",
    INT: "int",
    LONG: "bigint",
    SCORE: "float",
    DOUBLE: "double",
    BOOL: "boolean",
    BYTES: "binary",
    TIME: "timestamp_ltz",
}


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_map(kind):
        return f"map<{sql_type(kind.key_type)}, {sql_type(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"array<{sql_type(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return f"struct<{', '.join(f'`{each.name}`: {sql_type(each.type)}' for each in kind)}>"
    return _SQL_TYPES[kind]


def ddl(schema: pa.Schema) -> str:
    return ", ".join(f"`{each.name}` {sql_type(each.type)}" for each in schema)


def casts(schema: pa.Schema, present: Container[str] = ()) -> list[str]:
    """Returns SQL that selects a schema's columns, with nulls for those that are not present."""
    values = {name: f"`{name}`" if name in present else "NULL" for name in schema.names}
    return [f"CAST({values[each.name]} AS {sql_type(each.type)}) `{each.name}`" for each in schema]


def instant(time: datetime, plus_seconds: float = 0) -> str:
    return f"timestamp_millis({epoch_millis(time, plus_seconds)})"


def epoch_millis(time: datetime, plus_seconds: float = 0) -> int:
    return round((time.timestamp() + plus_seconds) * 1000)


def text(value: str) -> str:
    """Returns a literal for any text. It is in hex, so Spark's rules on escapes cannot alter it."""
    return f"string(X'{value.encode(errors='replace').hex()}')"


def one_of(column: str, words: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(repr, words))})"


def number(value: float | None) -> str:
    return "double(NULL)" if value is None else f"double('{value}')"


def assign(rows: "DataFrame", **values: str) -> "DataFrame":
    """Sets columns, each computed from the rows as they were, in one pass of Spark's analyser."""
    kept = {name: f"`{name}`" for name in rows.columns}  # with no alias, which Spark must undo
    changed = {name: f"{value} AS `{name}`" for name, value in values.items()}
    return rows.selectExpr(*(kept | changed).values())
