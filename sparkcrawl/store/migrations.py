"""Brings a crawl that was stored in format 1 or 2 into today's format.

All that is known of those formats is here. An old commit is read with `upgraded_commit`, and stays
marked `unmigrated` until the first command that writes runs `migrate`, which ends in one commit.
Until then, readers get the same rows through `upgraded_rows`, and change nothing.

`status` imports this module, so it imports neither Spark nor Arrow until they are needed.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from sparkcrawl.config import Schedule
from sparkcrawl.store.dialects import SPARK, Dialect
from sparkcrawl.store.state import State
from sparkcrawl.values import DAY

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

    from sparkcrawl.store.log import CommitLog
    from sparkcrawl.store.transaction import Transaction

# SQL for the `scheduled_wait` of a row that does not record one, as Nutch's rows do not either.
INFERRED_WAIT: Final = """if((retries = 0 OR status = 'gone')
    AND unix_millis(next_fetch) - unix_millis(last_fetch) = bigint(`interval`) * 1000,
    double(`interval`), NULL)"""

_FORMAT_1_INTERVAL: Final = 30 * DAY  # its default
_INTERVALS_IF_ADAPTIVE: Final = 3  # different ones, at least, among linked URLs
_IS_COOKIE: Final = "it.key LIKE 'set-cookie%'"
# `text_hash` as the parser computes it for a page with no main text, which format 1 never had.
_TEXT_HASH: Final = """md5(concat(nvl(title, ''), chr(10),
    translate(text, concat(' ', chr(9), chr(10), chr(12), chr(13)), '')))"""
_LACKS_TEXT_HASH: Final = "text_hash IS NULL AND text IS NOT NULL"
_REFUSALS: Final = """concat(nvl(filter(optouts, it -> it NOT LIKE 'robots.txt:%'), array()),
    if(noindex, array('noindex'), array()))"""

# For each table, SQL that is true of the rows that must change.
_IS_OUTDATED: Final = {
    "crawldb": f"""status IS NOT NULL AND (default_interval IS NULL
        OR scheduled_wait IS NULL AND {INFERRED_WAIT} IS NOT NULL)""",
    "pages": f"{_LACKS_TEXT_HASH} AND outcome = 'parsed'",
    "documents": _LACKS_TEXT_HASH,
    "content": f"exists(map_entries(headers), it -> {_IS_COOKIE})",
}


def upgraded_commit(record: dict[str, Any]) -> dict[str, Any]:
    """Returns an old commit's JSON with the fields that later formats have added."""
    if missing := {"version", "tables", "segments"} - record.keys():
        raise KeyError(missing)
    upgraded = vars(State()) | record
    unmigrated = {"former_interval": upgraded.pop("former_interval", None)}
    return upgraded | {"unmigrated": unmigrated, "takedowns": None, "signature_of": "unknown"}


def migrate(txn: "Transaction", schedule: Schedule) -> None:
    """Rewrites the parts that hold outdated rows. The others stay as they are."""
    state, takedowns = txn.state, taken_down(txn.log, txn.state)
    for name, is_outdated in _IS_OUTDATED.items():
        values = _new_values(name, txn.read(name), state, schedule)
        txn.rewrite(name, is_outdated, partial(_assigned, values=values))
    _record_refusals(txn)
    txn.change(lambda state: replace(state, unmigrated=None, takedowns=takedowns))


def upgraded_rows(
    name: str, rows: "DataFrame", state: State, schedule: Schedule | None
) -> "DataFrame":
    """Returns a table's rows as `migrate` would store them.

    CrawlDb changes only in hidden columns, which a reader with no `schedule` does not use.
    """
    if not state.unmigrated or name not in _IS_OUTDATED or (name == "crawldb" and not schedule):
        return rows
    return _assigned(rows, _new_values(name, rows, state, schedule or Schedule()))


def upgraded_columns(name: str, sql: Dialect) -> dict[str, str]:
    """Returns SQL for those of a table's public columns that `migrate` changes."""
    kept = sql.filter("map_entries(headers)", f"NOT {_IS_COOKIE}")
    return {"headers": f"map_from_entries({kept})"} if name == "content" else {}


def taken_down(log: "CommitLog", state: State) -> tuple[str, ...]:
    """Returns the hosts that a commit has taken down. Old formats mark them only in HostDb."""
    if state.takedowns is not None:
        return state.takedowns
    return _removed_in_hostdb(log, state) if state.total("takedowns") else ()


def _record_refusals(txn: "Transaction") -> None:
    """Copies what each stored page refuses into `signals`, which a cut body is compared with."""
    key = ["host", "url"]
    pages = txn.read("pages").selectExpr(*key, f"{_REFUSALS} AS page").where("size(page) > 0")
    values = {"signals": "if(page IS NULL, signals, to_json(struct(page)))"}

    def recorded(rows: "DataFrame") -> "DataFrame":
        return _assigned(rows.join(pages, key, how="left"), values).select(*rows.columns)

    txn.rewrite("crawldb", pages.select(*key), recorded)


def _new_values(name: str, rows: "DataFrame", state: State, schedule: Schedule) -> dict[str, str]:
    if name == "content":
        return upgraded_columns(name, SPARK)
    if name != "crawldb":
        return {"text_hash": f"if({_IS_OUTDATED[name]}, {_TEXT_HASH}, text_hash)"}
    recorded = state.unmigrated and state.unmigrated.former_interval
    commonest = _commonest_intervals(rows)
    former = recorded or next(iter(commonest), round(schedule.interval))
    # Format 1 did not remember settings, so the command that migrates may lack the crawl's own.
    is_adaptive = schedule.mode == "adaptive" or len(commonest) == _INTERVALS_IF_ADAPTIVE
    return {
        "default_interval": f"nvl(default_interval, {_guessed_default(former, is_adaptive)})",
        "scheduled_wait": f"nvl(scheduled_wait, {INFERRED_WAIT})",
    }


def _assigned(rows: "DataFrame", values: dict[str, str]) -> "DataFrame":
    from sparkcrawl.spark.sql import assign

    return assign(rows, **values)


def _guessed_default(former: int, is_adaptive: bool) -> str:
    """Returns SQL for the `schedule.interval` behind a format 1 row's interval, or 0 for none.

    Only a seed or an adaptive schedule gave a URL an interval of its own.
    """
    if is_adaptive:
        cases = "WHEN depth > 0 AND status = 'unfetched' THEN `interval`"
    else:
        cases = f"""WHEN depth > 0 AND status IN ('gone', 'denied', 'parse_failed') THEN {former}
            WHEN depth > 0 OR `interval` = {former} THEN `interval`"""
    return f"""CASE WHEN fixed_interval IS NOT NULL THEN 0 {cases}
        WHEN `interval` = {_FORMAT_1_INTERVAL} THEN `interval` ELSE 0 END"""


def _commonest_intervals(crawldb: "DataFrame") -> list[int]:
    """Returns the intervals of most linked URLs. The first is the `schedule.interval` they got."""
    linked = "depth > 0 AND status IN ('fetched', 'not_modified', 'duplicate', 'unfetched')"
    counts = crawldb.where(f"{linked} AND default_interval IS NULL").groupBy("interval").count()
    in_order = counts.orderBy(["count", "interval"], ascending=[False, True])
    return [row["interval"] for row in in_order.take(_INTERVALS_IF_ADAPTIVE)]


def _removed_in_hostdb(log: "CommitLog", state: State) -> tuple[str, ...]:
    """Reads HostDb twice, so that only the hosts that were ever removed are kept in memory."""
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


def _host_rows(log: "CommitLog", state: State) -> Iterator["pa.Table"]:
    from sparkcrawl.store import schema
    from sparkcrawl.store.parquet import read_small

    columns = schema.columns(host=schema.TEXT, removed=schema.BOOL, _version=schema.LONG)
    for part in state.table("hostdb").parts:
        for name, size in part.files.items():
            yield read_small(log.files, log.root, (replace(part, files={name: size}),), columns)
