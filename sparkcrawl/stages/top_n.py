"""An exact top N that never sorts the whole, and brings only a few rows to the driver."""

from typing import Final

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import parameter
from sparkcrawl.spark.sql import number

ORDER: Final = "priority DESC, behind, level, url"

# Bands are 1.6% wide, so there are at most 28,000 between the smallest float and the largest.
_BAND: Final = "if(priority = 0, 0D, signum(priority) * floor(64 * (ln(abs(priority)) + 128)))"


def best(rows: DataFrame, limit: int | None) -> tuple[DataFrame, int]:
    """The first rows in `ORDER`, and how many they are. `rows` is read several times."""
    bands = rows.groupBy(F.expr(_BAND).alias("band")).count().collect()
    total = sum(size for _, size in bands)
    if limit is None or total <= limit:
        return rows, total
    ahead = 0
    for band, size in sorted(bands, reverse=True):
        if ahead + size >= limit:
            last = nth(rows.where(f"{_BAND} = {parameter(number(band), 'url')}"), limit - ahead)
            return rows.where(up_to(last) if last else F.lit(False)), limit
        ahead += size
    raise AssertionError("the bands hold more rows than the limit")


def nth(rows: DataFrame, place: int) -> Row | None:
    """The sort key of the row at a place, counted from 1."""
    keys = rows.selectExpr(
        "priority", "behind", "level", "url", f"row_number() OVER (ORDER BY {ORDER}) AS place"
    )
    # Spark sorts on an executor, and can spill. With a plain constant it would build a heap.
    found = keys.where(f"place = {parameter(str(place), 'url')}").collect()
    return found[0] if found else None


def up_to(last: Row) -> Column:
    """True for the rows that `ORDER` puts no later than this one."""
    tie = F.struct(*(F.lit(last[name]).alias(name) for name in ("behind", "level", "url")))
    priority, least = F.col("priority"), F.expr(parameter(number(last.priority), "url"))
    return (priority >= least) & ((priority > least) | (F.struct("behind", "level", "url") <= tie))
