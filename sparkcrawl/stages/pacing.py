"""Stores and reads each key's pacing: its block, back-off, Crawl-delay and last request.

A block reaches generate in three steps. First, a fetch task that gets a 429 blocks the key, for as
long as `web/politeness.py` decides, and tells the driver. Second, `PacingJournal` commits the block
to the `pacing` table within seconds, and `keep_task_pacing` stores the tasks' final rows when the
slice ends. Third, `PacingTable.onto` gives each host the end of its longest block, which generate
reads as the host's `blocked_until`.

Until then `Eligibility.candidates`, in `stages/generate.py`, leaves the host's URLs waiting, with
the reason `blocked`. The first generate after that time may pick them again.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Final

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Fetch
from sparkcrawl.errors import CrawlError
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import assign, instant, number, text
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.store import schema
from sparkcrawl.store.state import State, TableParts
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.store.views import AFTER_ORDER, KEY_BY_MODE, operators_orders, pacing_modes
from sparkcrawl.web.concurrency import Concurrency
from sparkcrawl.web.coordination import Coordinator
from sparkcrawl.web.politeness import Pacing

MAX_RESTRICTED_KEYS: Final = 500_000

_NO_PACE: Final = """CAST(NULL AS struct<last_request: timestamp_ltz, crawl_delay: double,
    backoff_level: int, blocked_until: timestamp_ltz, max_in_flight: int,
    host_blocked_until: timestamp_ltz>)"""


@dataclass(frozen=True)
class PacingTable:
    """Combines the pacing that fetches stored with operators' blocks, in every key mode used."""

    learnt: DataFrame  # the `pacing` table, with each row's `_version`
    ordered: DataFrame | None  # operators' blocks: key, mode, until, lifted_before
    modes: Sequence[str]

    def onto(self, rows: DataFrame, mode: str) -> DataFrame:
        """Adds three columns to rows that have `host`, `domain` and `ip`.

        `host_blocked_until` is the end of the longest block that covers the row under any mode.
        `pace` is its key's state under this mode, and `latest_pace` under the mode last used.
        """
        standing = self._standing()
        for each in self.modes:
            keys = standing.where(f"mode = '{each}'").selectExpr("key _key", f"pace _{each}")
            on = F.expr(f"{KEY_BY_MODE[each]} = _key")
            rows = rows.join(hashed(keys), on, how="left").drop("_key")
        paces = [_NO_PACE, _NO_PACE, *(f"_{each}" for each in self.modes)]
        blocks = ", ".join(f"{pace}.host_blocked_until" for pace in paces)
        return assign(
            rows,
            host_blocked_until=f"greatest({blocks})",
            pace=f"_{mode}" if mode in self.modes else _NO_PACE,
            latest_pace=f"greatest({', '.join(paces)})",
        )

    def restricted(self, now: datetime, max_wait: float) -> DataFrame:
        """Returns the keys that are blocked, or whose Crawl-delay is long or has yet to pass.

        The columns are `mode`, `key` and the fields of `Pacing`, with times in seconds.
        """
        keys = self._standing().selectExpr(
            *("mode", "key", "double(pace.host_blocked_until) blocked_until"),
            *("nvl(pace.backoff_level, 0) backoff_level", "pace.crawl_delay"),
            *("double(pace.last_request) last_request", "pace.max_in_flight"),
        )
        return keys.where(
            f"greatest(blocked_until, last_request + crawl_delay) > double({instant(now)}) "
            f"OR crawl_delay > {number(max_wait)}"
        )

    def _standing(self) -> DataFrame:
        """Returns each key's `pace`, with operators' blocks and unblocks applied."""
        rows, host_blocked_until = self.learnt, "blocked_until"
        if self.ordered is not None:
            host_blocked_until = "greatest(blocked_until, until)"
            rows = assign(rows.join(self.ordered, ["key", "mode"], how="full"), **AFTER_ORDER)
        stored = "last_request, crawl_delay, backoff_level, blocked_until, max_in_flight"
        fields = f"{stored}, {host_blocked_until} host_blocked_until"
        return rows.selectExpr("key", "mode", f"struct({fields}) pace")


def per_request(seconds: str, settings: Fetch) -> str:
    """Returns SQL for how much of its key's time a request takes, given its own `seconds`.

    That is less where the `host` may have several in flight, unless it has a `crawl_delay`.
    """
    concurrency = Concurrency(settings)
    if concurrency.by_host:
        table = ", ".join(f"{text(host)}, {most}" for host, most in concurrency.by_host.items())
        most = f"nvl(try_element_at(map({table}), host), 1)"
    elif concurrency.default > 1:
        most = str(concurrency.default)
    else:
        return seconds
    return f"{seconds} / if(crawl_delay > 0, 1, {most})"


def read_pacing(reader: TableReader, state: State, mode: str) -> PacingTable:
    """Returns a commit's pacing."""
    learnt, modes = reader.newest("pacing", state.table("pacing").parts), pacing_modes(state, mode)
    if not (orders := operators_orders(state, mode)):
        return PacingTable(learnt, None, modes)
    kind = "array<struct<key: string, mode: string, until: bigint, lifted_before: bigint>>"
    listed = F.inline(F.from_json(F.lit(json.dumps(orders)), kind))
    rows = reader.spark.range(1, numPartitions=1).select(listed)
    return PacingTable(learnt, rows.withColumn("until", F.timestamp_millis("until")), modes)


def restricted_keys(
    context: CrawlContext, txn: Transaction, mode: str
) -> dict[str, dict[str, Pacing]] | None:
    """Returns the keys that are blocked or owed a Crawl-delay, by mode, or None if too many are.

    Redirects and rendered pages can reach other tasks' keys, so every task gets this list. It is
    read before the tasks start, since they leave no core free for a look-up.
    """
    if not (txn.state.table("pacing").parts or txn.state.blocks):
        return {}
    pacing = read_pacing(txn.reader, txn.state, mode)
    restricted = pacing.restricted(context.clock.now(), context.config.fetch.max_wait)
    rows = restricted.coalesce(1).limit(MAX_RESTRICTED_KEYS + 1).collect()
    if len(rows) > MAX_RESTRICTED_KEYS:
        logger.warning(
            f"over {MAX_RESTRICTED_KEYS:,} keys are blocked, so redirects of robots.txt may reach "
            "them, and rendered pages make no requests to other hosts"
        )
        return None
    by_mode: dict[str, dict[str, Pacing]] = {}
    for key_mode, key, *values in rows:
        by_mode.setdefault(key_mode, {})[key] = Pacing(*values)
    return by_mode


class PacingJournal:
    """Commits the blocks and Crawl-delays that tasks report, so that no kill can lose them."""

    def __init__(self, context: CrawlContext, coordinator: Coordinator, mode: str) -> None:
        self._context, self._coordinator, self._mode = context, coordinator, mode
        self._unsaved = False
        self._last: TableParts = ()

    def commit(self) -> None:
        self._unsaved |= self._coordinator.take_news()
        if not self._unsaved:
            return
        rows = [pacing.row(key, self._mode) for key, pacing in self._coordinator.learnt().items()]
        with suppress(CrawlError), self._context.transaction(cancels_jobs=False) as txn:
            txn.swap("pacing", old=self._last)
            parts = txn.upsert("pacing", pa.Table.from_pylist(rows, schema.PACING))
            txn.change(lambda state: with_pacing_mode(state, self._mode))
            txn.commit("pacing", {})
            self._unsaved, self._last = False, parts


def keep_task_pacing(txn: Transaction, written: TableParts, mode: str) -> None:
    """Stores the pacing rows that a slice's tasks wrote."""
    if not written:
        return
    txn.catch_up()  # otherwise an unblock during the slice would also lift a later block
    txn.upsert("pacing", txn.reader.files(written, schema.PACING))
    txn.discard(written)
    txn.change(partial(with_pacing_mode, mode=mode))


def keep_shared_pacing(txn: Transaction, shared: dict[str, Pacing], mode: str) -> None:
    """Stores the driver's pacing for the keys that several tasks asked.

    It must follow `keep_task_pacing`, since no one task knows all of such a key's state.
    """
    if shared:
        rows = [pacing.row(key, mode) for key, pacing in shared.items()]
        txn.upsert("pacing", pa.Table.from_pylist(rows, schema.PACING))
        txn.change(partial(with_pacing_mode, mode=mode))


def with_pacing_mode(state: State, mode: str) -> State:
    return replace(state, pacing_modes=tuple(sorted({*state.pacing_modes, mode})))
