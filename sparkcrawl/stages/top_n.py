"""Finds generate's exact top N without sorting all rows, or bringing many to the driver.

It counts the rows in narrow bands of priority, and sorts only the band in which the Nth lies.
"""

from typing import Final

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import parameter, row_at
from sparkcrawl.spark.sql import number

ORDER: Final = "priority DESC, behind, level, url"

# Bands are 1.6% wide, so there are at most 28,000 between the smallest float and the largest.
_BAND: Final = "if(priority = 0, 0D, signum(priority) * floor(64 * (ln(abs(priority)) + 128)))"


def best(rows: DataFrame, limit: int | None) -> tuple[DataFrame, int]:
    """Returns the first rows in `ORDER`, and their number. It reads `rows` several times."""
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
    """Returns the `ORDER` columns of the row at a place, counted from 1, or None past the end."""
    found = row_at(rows.select("priority", "behind", "level", "url"), ORDER, place).collect()
    return found[0] if found else None


def up_to(last: Row) -> Column:
    """Returns a test for the rows that `ORDER` puts no later than this one."""
    tie = F.struct(*(F.lit(last[name]).alias(name) for name in ("behind", "level", "url")))
    priority, least = F.col("priority"), F.expr(parameter(number(last.priority), "url"))
    return (priority >= least) & ((priority > least) | (F.struct("behind", "level", "url") <= tie))
