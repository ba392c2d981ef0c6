"""Lists the hosts that a commit has taken down, with no Spark."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.state import State

if TYPE_CHECKING:
    import pyarrow as pa


def taken_down(log: CommitLog, state: State) -> tuple[str, ...]:
    if state.takedowns is not None:
        return state.takedowns
    return _marked_in_hostdb(log, state) if state.total("takedowns") else ()


def with_takedowns_listed(log: CommitLog, state: State) -> State:
    return replace(state, takedowns=taken_down(log, state))


def _marked_in_hostdb(log: CommitLog, state: State) -> tuple[str, ...]:
    """Formats 1 and 2 have only `hostdb.removed`. Two passes keep other hosts out of memory."""
    import pyarrow.compute as pc

    ever = [
        host
        for rows in _host_rows(log, state)
        for host in rows.filter(pc.field("removed"))["host"].to_pylist()
    ]
    if not ever:
        return ()
    versions = [
        row
        for rows in _host_rows(log, state)
        for row in rows.filter(pc.field("host").isin(ever)).to_pylist()
    ]
    newest = {row["host"]: row for row in sorted(versions, key=lambda row: row["_version"])}
    return tuple(sorted(host for host, row in newest.items() if row["removed"]))


def _host_rows(log: CommitLog, state: State) -> Iterator["pa.Table"]:
    from sparkcrawl.store import schema
    from sparkcrawl.store.parquet import read_small

    columns = schema.columns(host=schema.TEXT, removed=schema.BOOL, _version=schema.LONG)
    for part in state.table("hostdb").parts:
        for name, size in part.files.items():
            yield read_small(log.files, log.root, (replace(part, files={name: size}),), columns)
