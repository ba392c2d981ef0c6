"""A crawl's tables as Spark and as DuckDB give them, in one form."""

from datetime import datetime

from sparkcrawl import connect_duckdb
from sparkcrawl.store.schema import PUBLIC_TABLES


def assert_engines_agree(crawl, version=None, tables=PUBLIC_TABLES):
    """Compares the columns, their order and every value. It returns the number of rows."""
    sizes = {}
    with connect_duckdb(crawl.path, version) as duck:
        for name in tables:
            ours, theirs = duck.sql(f"FROM {name}"), crawl.table(name, version)
            assert (name, ours.columns) == (name, theirs.columns)
            found = _comparable(ours.fetchall())
            assert (name, found) == (name, _comparable(theirs.collect()))
            sizes[name] = len(found)
    return sizes


def _comparable(rows):
    return sorted(repr([_plain(value) for value in row]) for row in rows)


def _plain(value):
    if hasattr(value, "asDict"):
        value = value.asDict()
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, datetime):
        return "time", value.timestamp()
    return bytes(value) if isinstance(value, bytearray) else value
