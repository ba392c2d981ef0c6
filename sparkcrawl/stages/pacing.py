"""Each key's politeness state: its blocks, back-off and Crawl-delay."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import assign, instant, number
from sparkcrawl.store.state import State
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import WRITES_PER_COMMIT

# § Each key's politeness state: its blocks, back-off and Crawl-delay.

KEY_BY_MODE: Final = {"host": "host", "domain": "domain", "ip": "coalesce(ip, host)"}

_NO_PACE: Final = """CAST(NULL AS struct<last_request: timestamp_ltz, crawl_delay: double,
    backoff_level: int, blocked_until: timestamp_ltz, host_blocked_until: timestamp_ltz>)"""


@dataclass(frozen=True)
class PacingTable:
    """The pacing that fetches stored, and operators' blocks, under every key mode used so far."""

    learnt: DataFrame  # the `pacing` table, with each row's `_version`
    ordered: DataFrame | None  # key, mode, until, lifted_before
    modes: Sequence[str]

    def onto(self, rows: DataFrame, mode: str) -> DataFrame:
        """Adds, to rows with `host`, `domain` and `ip`:

        `host_blocked_until`, the end of the longest block that covers them under any mode;
        `pace`, their key's state under this mode; and `latest_pace`, under the one last used.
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
        """The keys that are blocked, or whose Crawl-delay is long or has yet to pass.

        The columns are `mode`, `key` and the fields of `Pacing`, with times in seconds.
        """
        keys = self._standing().selectExpr(
            *("mode", "key", "double(pace.host_blocked_until) blocked_until"),
            *("nvl(pace.backoff_level, 0) backoff_level", "pace.crawl_delay"),
            "double(pace.last_request) last_request",
        )
        return keys.where(
            f"greatest(blocked_until, last_request + crawl_delay) > double({instant(now)}) "
            f"OR crawl_delay > {number(max_wait)}"
        )

    def _standing(self) -> DataFrame:
        rows, host_blocked_until = self.learnt, "blocked_until"
        if self.ordered is not None:
            host_blocked_until = "greatest(blocked_until, until)"
            rows = assign(
                rows.join(self.ordered, ["key", "mode"], how="full"),
                blocked_until="if(_version < lifted_before, NULL, blocked_until)",
                backoff_level="if(_version < lifted_before, 0, backoff_level)",
            )
        stored = "last_request, crawl_delay, backoff_level, blocked_until"
        fields = f"{stored}, {host_blocked_until} host_blocked_until"
        return rows.selectExpr("key", "mode", f"struct({fields}) pace")


def read_pacing(reader: TableReader, state: State, mode: str) -> PacingTable:
    """An operator's block holds under the mode that it was given in, and under the current one."""
    learnt = reader.newest("pacing", state.table("pacing").parts)
    if not state.blocks:
        return PacingTable(learnt, None, state.pacing_modes)
    modes = sorted({mode, *state.pacing_modes, *(block.mode for block in state.blocks.values())})
    orders = [
        {
            "key": key,
            "mode": each,
            "until": block.until if each in (mode, block.mode) else None,
            "lifted_before": (block.lifted + 1) * WRITES_PER_COMMIT,
        }
        for key, block in state.blocks.items()
        for each in modes
    ]
    kind = "array<struct<key: string, mode: string, until: double, lifted_before: bigint>>"
    listed = F.inline(F.from_json(F.lit(json.dumps(orders)), kind))
    rows = reader.spark.range(1, numPartitions=1).select(listed)
    until = F.expr("timestamp_millis(bigint(round(until * 1000)))")
    return PacingTable(learnt, rows.withColumn("until", until), modes)
