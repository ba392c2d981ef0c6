"""Says what a change is, for `changes`, `export --since`, Delta, `index.function` and engines.

A row has changed if one of its columns has, other than those that describe only the fetch. So a
new column counts by itself. A row that enters a copy is added, and one that leaves it is deleted.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.results import ChangeCounts
from sparkcrawl.spark.sql import text

# These differ from fetch to fetch, or with markup, and are no reason to hand a page on.
OF_THE_FETCH: Final = ("segment", "fetched_at", "signature", "encoding", "score", "latency_ms")

# With nulls left out, a new column changes only the rows that have a value in it.
_AS_JSON: Final = "map('ignoreNullFields', 'true', 'timeZone', 'UTC')"


def describing(columns: Iterable[str]) -> list[str]:
    """Returns those of a page's columns that describe the page."""
    return [name for name in columns if name not in OF_THE_FETCH]


def content_hash(values: Iterable[str], salt: str = "") -> str:
    """Returns SQL for a hash of some SQL values, each with its name."""
    return f"xxhash64({text(salt)}, to_json(struct({', '.join(values)}), {_AS_JSON}))"


def quoted(columns: Iterable[str]) -> list[str]:
    return [f"`{name.replace('`', '``')}`" for name in columns]


def hashes(rows: DataFrame, key: Sequence[str], columns: Iterable[str]) -> DataFrame:
    """Returns each row's `key`, and as `_hash` the hash of those `columns` that the rows have."""
    present = sorted({*key, *columns}.intersection(rows.columns))
    return rows.selectExpr(*quoted(key), f"{content_hash(quoted(present))} _hash")


def differences(before: DataFrame, after: DataFrame, key: Sequence[str]) -> DataFrame:
    """Returns the `key` and `change` of each row that differs, given two sides with a `_hash`.

    `_old` and `_new` have each side's other columns. A null hash stands for an unknown content.
    """

    def side(rows: DataFrame, name: str) -> DataFrame:
        others = quoted(column for column in rows.columns if column not in key)
        return rows.selectExpr(*quoted(key), f"struct({', '.join(others)}) {name}")

    change = """CASE WHEN _old IS NULL THEN 'added' WHEN _new IS NULL THEN 'deleted'
        WHEN NOT _old._hash <=> _new._hash THEN 'changed' END"""
    rows = side(before, "_old").join(side(after, "_new"), list(key), how="full")
    return rows.withColumn("change", F.expr(change)).where("change IS NOT NULL")


def merged(found: Sequence[DataFrame], key: Sequence[str], *more: str) -> DataFrame:
    """Makes one list of the differences from several versions. `more` are further aggregates.

    A row that any of the versions lacks counts as added.
    """
    rows = reduce(DataFrame.unionByName, found)
    return rows.groupBy(*quoted(key)).agg(*map(F.expr, ("min(change) change", *more)))


def total(counts: ChangeCounts) -> int:
    return counts["added"] + counts["changed"] + counts["deleted"]


def counted(changes: DataFrame) -> ChangeCounts:
    counts = Counter(dict(map(tuple, changes.groupBy("change").count().collect())))
    return {"added": counts["added"], "changed": counts["changed"], "deleted": counts["deleted"]}
