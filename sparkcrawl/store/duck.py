"""Gives DuckDB a view for each public table of a local crawl. It needs no Java, and writes nothing.

This is `store/tables.py` for another engine. The columns come from `store/schema.py` and
`store/views.py`, as Spark's do.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Final

import duckdb
import pyarrow as pa

from sparkcrawl.config import Config
from sparkcrawl.errors import CrawlError, InputError, StorageError, damaged
from sparkcrawl.store import schema, views
from sparkcrawl.store.dialects import DUCKDB
from sparkcrawl.store.fields import typed_columns
from sparkcrawl.store.filesystem import is_local, locate, temporary_name
from sparkcrawl.store.migrations import upgraded_columns
from sparkcrawl.store.schema import CATALOG, PUBLIC_TABLES
from sparkcrawl.store.settings import Settings, open_crawl
from sparkcrawl.store.state import State, TableParts

_TYPES: Final = {
    schema.TEXT: "VARCHAR",
    schema.INT: "INTEGER",
    schema.LONG: "BIGINT",
    schema.SCORE: "FLOAT",
    schema.DOUBLE: "DOUBLE",
    schema.BOOL: "BOOLEAN",
    schema.BYTES: "BLOB",
    schema.TIME: "TIMESTAMPTZ",
}

_GLOB_CHARACTER: Final = re.compile(r"[*?[]")
# DuckDB splits a pattern at each backslash, and takes only UTF-8.
_BEYOND_DUCKDB: Final = re.compile(r"\\.*[*?[]|[*?[].*\\|[\ud800-\udfff]", re.DOTALL)


def connect_duckdb(
    path: str | Path, version: int | None = None, *, config: Settings = None
) -> duckdb.DuckDBPyConnection:
    """Returns a DuckDB connection with a view for each table in `docs/tables.md`.

    The views show one commit, whatever is committed later, and give times in UTC. The database is
    in memory and the caller's own.

    Args:
        path: The crawl's folder, on this machine.
        version: A commit, by default the latest.
        config: Settings, as for `Crawl`.

    Raises:
        InputError: The folder is not local or holds no crawl, or the version is not kept.
        StorageError: The commit is damaged, or a file is missing.
    """
    database = CrawlDatabase(path, version, config)
    database.bind(PUBLIC_TABLES)
    return database.connection


class CrawlDatabase:
    """A DuckDB database, which gets the views of one commit as they are needed."""

    def __init__(self, path: str | Path, version: int | None, config: Settings) -> None:
        self._root = locate(path)
        if not is_local(self._root):
            raise InputError(
                f"DuckDB reads only a local crawl, and {path} is not: copy it here, or query it "
                "with Spark, by `sql` without --duckdb"
            )
        if _BEYOND_DUCKDB.search(self._root):
            raise InputError(f"DuckDB cannot spell the path {self._root!r}: rename the folder")
        log, settings = open_crawl(None, path, config)
        self._tables = _Tables(log.root, log.read(version), settings.current().config)
        self.connection = _connect()

    def bind(self, names: Iterable[str]) -> None:
        """Makes the views of these tables, which looks for each of their files."""
        for name in names:
            try:
                query = self._tables.public(name)
                self.connection.execute(f"CREATE VIEW IF NOT EXISTS {name} AS {query}")
            except duckdb.Error as error:
                fault = self.damage(error) or CrawlError(f"DuckDB cannot open {name}: {error}")
                raise fault from error

    def damage(self, error: duckdb.Error) -> StorageError | None:
        """Returns our own error, if DuckDB's is about one of the crawl's files."""
        roots = "|".join(map(re.escape, (self._root, _literal_path(self._root))))
        message = str(error).partition("\nLINE")[0]
        found = re.search(rf"(?:{roots})(/data/[\w/=.-]+\.parquet)", message)
        return damaged(self._root + found[1]) if found else None


def _connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "custom_extension_repository": os.devnull,  # so a plain INSTALL stays off the network
            # DuckDB would spill into the working folder, which may be the crawl's.
            "temp_directory": str(Path(tempfile.gettempdir(), temporary_name())),
        }
    )
    return connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")


class _Tables:
    """Writes the queries that give the tables of one commit."""

    def __init__(self, root: str, state: State, config: Config) -> None:
        self._root, self._state, self._mode = root, state, config.partition.mode

    def public(self, name: str) -> str:
        if view := views.VIEWS.get(name):
            return reduce(_select, view.selects(DUCKDB), self._table(view.table))
        rows = self._hosts() if name == "hostdb" else self._table(name)
        if name == "documents":
            rows = _select(rows, ["*", *typed_columns(self._state.fields, DUCKDB)])
        hidden = ", ".join(map(DUCKDB.text, CATALOG[name].hidden))
        return _select(rows, [f"COLUMNS(lambda it: NOT list_contains([{hidden}], it))"])

    def _table(self, name: str) -> str:
        """Returns a table's rows, less those of hosts that are taken down but not yet erased."""
        spec, conditions = CATALOG[name], ["true"]
        if spec.key:
            conditions.append("NOT _deleted")
        if spec.erased and (hosts := self._state.unerased()):
            conditions.append(f"host NOT IN ({', '.join(map(DUCKDB.text, hosts))})")
        upgraded = upgraded_columns(name, DUCKDB) if self._state.unmigrated else {}
        columns = (
            f"{upgraded.get(each, DUCKDB.name(each))} AS {DUCKDB.name(each)}"
            for each in spec.schema.names
        )
        rows = self._responses() if name == "content" else self._newest(name)
        return f"{_select(rows, columns)} WHERE {' AND '.join(conditions)}"

    def _responses(self) -> str:
        """Returns the rows of `content` and its repeats, as `with_repeats` does."""
        content = self._newest("content")
        if not self._state.table("repeats").parts:
            return content
        bodies = _select(content, ["*", "segment AS body_segment"])
        return f"""FROM ({content}) WHERE is_expired IS NOT TRUE UNION ALL BY NAME
            SELECT it.*, body FROM ({bodies}) JOIN ({self._newest("repeats")}) it
            USING ({", ".join(schema.BODY_KEY)})"""

    def _newest(self, name: str) -> str:
        """Returns the stored rows that no later one replaces.

        Unlike a window, the join keeps only the changes' keys in memory, and lets the rows stream.
        """
        spec, parts = CATALOG[name], self._state.table(name).parts
        rows = self._files(parts, spec.stored)
        if not spec.key or len(parts) < 2:
            return rows
        same_row = " AND ".join(f'it."{column}" = later."{column}"' for column in spec.key)
        return f"""SELECT * FROM ({rows}) it ANTI JOIN ({self._files(parts[1:], spec.stored)}) later
            ON {same_row} AND it._version < later._version"""

    def _files(self, parts: TableParts, columns: pa.Schema) -> str:
        """Returns every row of some parts. A column that a file lacks is null."""
        types = {each.name: _sql_type(each.type) for each in columns}
        paths = [f"{self._root}/{part.folder}/{name}" for part in parts for name in part.files]
        if not paths:
            nulls = (f"NULL::{kind} AS {DUCKDB.name(name)}" for name, kind in types.items())
            return f"SELECT {', '.join(nulls)} WHERE false"
        files = DUCKDB.array(*(DUCKDB.text(_literal_path(path)) for path in paths))
        by_name = ", ".join(
            f"'{name}': {{name: '{name}', type: '{kind}', default_value: NULL}}"
            for name, kind in types.items()
        )
        return f"FROM read_parquet({files}, hive_partitioning = false, schema = MAP {{{by_name}}})"

    def _hosts(self) -> str:
        """Returns HostDb with the pacing of each host's keys, as `PacingTable.onto` adds it."""
        modes = views.pacing_modes(self._state, self._mode) or [self._mode]
        keys = DUCKDB.array(
            *(DUCKDB.struct(mode=DUCKDB.text(it), key=views.KEY_BY_MODE[it]) for it in modes)
        )
        orders = DUCKDB.text(json.dumps(views.operators_orders(self._state, self._mode)))
        order = (
            '[{"key": "VARCHAR", "mode": "VARCHAR", "until": "BIGINT", "lifted_before": "BIGINT"}]'
        )
        after_order = ", ".join(f"{it} AS {name}" for name, it in views.AFTER_ORDER.items())
        rows = f"""
            WITH stored AS NOT MATERIALIZED ({self._table("hostdb")}),
            orders AS (SELECT unnest(from_json({orders}, '{order}'), recursive := true)),
            standing AS (
                SELECT * REPLACE ({after_order})
                FROM ({self._newest("pacing")}) FULL JOIN orders USING (key, mode)),
            paces AS (
                SELECT host,
                    max(greatest(blocked_until, to_timestamp(0) + to_milliseconds(until)))
                        AS host_blocked_until,
                    first(standing ORDER BY last_request DESC NULLS LAST,
                        crawl_delay DESC NULLS LAST, backoff_level DESC NULLS LAST) AS latest_pace
                FROM (SELECT host, unnest({keys}, recursive := true) FROM stored)
                JOIN standing USING (key, mode) GROUP BY host)
            FROM stored LEFT JOIN paces USING (host)"""
        return _select(rows, views.host_columns(DUCKDB, self._state.host_columns))


def _select(rows: str, columns: Iterable[str]) -> str:
    return f"SELECT {', '.join(columns)} FROM ({rows})"


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_map(kind):
        return f"MAP({_sql_type(kind.key_type)}, {_sql_type(kind.item_type)})"
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return f"STRUCT({', '.join(f'{DUCKDB.name(it.name)} {_sql_type(it.type)}' for it in kind)})"
    return _TYPES[kind]


def _literal_path(path: str) -> str:
    """Returns a pattern for one path, since DuckDB takes every path with `*`, `?` or `[` as one."""
    return _GLOB_CHARACTER.sub(r"[\g<0>]", path)
