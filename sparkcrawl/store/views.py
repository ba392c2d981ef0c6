"""What users see that is not stored: `links`, `notices`, and the derived columns of `hostdb`.

Spark and DuckDB both run these definitions, so nothing here imports either.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

from sparkcrawl.spark.sql import one_of
from sparkcrawl.store.dialects import Dialect
from sparkcrawl.store.schema import HOST_KEPT, HOST_RANKS, HOSTDB, STATUSES
from sparkcrawl.store.state import WRITES_PER_COMMIT, State
from sparkcrawl.web.http.result import PRIVATE_ADDRESS, THROTTLING

# Lists of expressions, each of which is selected from the rows that the one before gives.
Selects = Sequence[Sequence[str]]


class View(NamedTuple):
    table: str
    selects: Callable[[Dialect], Selects]


# Links.


def _links(sql: Dialect) -> Selects:
    return (
        ("url", "host", f"{sql.explode}(outlinks) AS link"),
        (
            *("url AS source", "link.target", "link.anchor"),
            *("host AS source_host", "link.host AS target_host", "link.kind", "link.rejected"),
        ),
    )


# Notices.

THROTTLED: Final = tuple(f"http_{status}" for status in THROTTLING)
NOT_ASKED: Final = (PRIVATE_ADDRESS, "robots")
# A host that only ever says "later" gets a notice after so many rounds.
_ROUNDS_OF_THROTTLING: Final = 3


def notices_of_host(sql: Dialect) -> str:
    """Returns SQL for the array of one HostDb row's notices."""
    silence = f"""CASE WHEN {one_of("silent_cause", NOT_ASKED)} THEN silent_cause
        WHEN NOT {one_of("silent_cause", THROTTLED)} OR silent_rounds >= {_ROUNDS_OF_THROTTLING}
        THEN 'unreachable' END"""
    shells = "if(needs_rendering, 'needs_rendering', NULL)"
    own = sql.array(
        sql.struct(cause=silence, detail="silent_cause", since="silent_since"),
        sql.struct(cause=shells, detail="NULL", since="NULL"),
    )
    trap = sql.struct(cause="'trap'", detail="it", since="NULL")
    traps = sql.transform(f"coalesce(traps, {sql.array()})", trap)
    return sql.filter(f"concat({own}, {traps})", "it.cause IS NOT NULL AND removed IS NOT TRUE")


def _notices(sql: Dialect) -> Selects:
    """A notice's `pages` tells how much is at stake."""
    return (
        ("host", "ok", f"{sql.explode}({notices_of_host(sql)}) AS notice"),
        ("host", "notice.cause", "notice.detail", "notice.since", "ok AS pages"),
    )


VIEWS: Final = {"links": View("pages", _links), "notices": View("hostdb", _notices)}


# HostDb.

# An operator may have loaded a column with one of these names before the crawl had its own.
_REPLACEABLE: Final = (*HOST_RANKS, *HOST_KEPT)
_STORED: Final = tuple(name for name in HOSTDB.names if name not in _REPLACEABLE)
_DERIVED: Final = {
    "num_records": " + ".join(STATUSES),
    "redirs": "redir_temp + redir_perm",
    "mean_depth": "depth_sum / nullif(depth_count, 0)",
    "blocked_until": "host_blocked_until",
    "backoff_level": "coalesce(latest_pace.backoff_level, 0)",
    "crawl_delay": "latest_pace.crawl_delay",
    "last_request": "latest_pace.last_request",
}

# The names that an operator's own columns may not have.
HOST_COLUMNS: Final = (*_STORED, *_DERIVED, "seconds_since_step")


def host_columns(sql: Dialect, loaded: Mapping[str, str]) -> list[str]:
    """Returns the columns of `hostdb`, for stored rows with `host_blocked_until` and `latest_pace`.

    Ranks and `kept` come last, and an operator's column of the same name takes the place of one.
    """
    return [
        *_STORED,
        *(f"{value} AS {name}" for name, value in _DERIVED.items()),
        *(
            f"try_cast(metadata[{sql.text(name)}] AS {kind}) AS {sql.name(name)}"
            for name, kind in loaded.items()
        ),
        *(name for name in _REPLACEABLE if name not in map(str.lower, loaded)),
    ]


# The pacing of a host's keys.

KEY_BY_MODE: Final = {"host": "host", "domain": "domain", "ip": "coalesce(ip, host)"}

# What is left of a row of `pacing` that is joined with its operator's order.
AFTER_ORDER: Final = {
    "blocked_until": "if(_version < lifted_before, NULL, blocked_until)",
    "backoff_level": "if(_version < lifted_before, 0, backoff_level)",
}


def pacing_modes(state: State, mode: str) -> Sequence[str]:
    """Returns the modes under which a host may have a key with pacing."""
    if not state.blocks:
        return state.pacing_modes
    return sorted({mode, *state.pacing_modes, *(block.mode for block in state.blocks.values())})


def operators_orders(state: State, mode: str) -> list[dict[str, Any]]:
    """Returns each block and unblock, for each mode. `until` is in milliseconds.

    An operator's block applies under the mode that it was given in, and under the current one.
    """
    modes = pacing_modes(state, mode)
    return [
        {
            "key": key,
            "mode": each,
            "until": round(block.until * 1000)
            if block.until and each in (mode, block.mode)
            else None,
            "lifted_before": (block.lifted + 1) * WRITES_PER_COMMIT,
        }
        for key, block in state.blocks.items()
        for each in modes
    ]
