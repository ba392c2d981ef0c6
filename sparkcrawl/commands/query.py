"""Reads the tables as users see them: `Crawl.table`, and the command sql."""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.errors import InputError
from sparkcrawl.spark.failures import first_sentence, translate_errors
from sparkcrawl.spark.session import query_session
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.extract import view
from sparkcrawl.store.schema import PUBLIC_TABLES
from sparkcrawl.store.tables import TableReader

JSON_OPTIONS: Final = {
    "ignoreNullFields": "false",
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'",
}


def table(context: CrawlContext, name: str, version: int | None) -> DataFrame:
    log, mode = context.log, context.config.partition.mode
    reader = TableReader(context.callers_spark, log.files, log.root, tuned=False)
    return view(reader, log.read(version), name, mode, context.clock.now())


def sql(context: CrawlContext, query: str, version: int | None) -> DataFrame:
    """Runs a query. All of its tables are read from the same commit."""
    state, spark = context.log.read(version), query_session(context.callers_spark)
    reader = TableReader(spark, context.log.files, context.log.root)
    words = set(re.findall(r"\w+", query.lower()))
    mode, now = context.config.partition.mode, context.clock.now()
    for name in PUBLIC_TABLES:
        if name in words or "show" in words:  # opening a table checks each of its files
            view(reader, state, name, mode, now).createOrReplaceTempView(name)
    try:
        return spark.sql(query)
    except (ParseException, AnalysisException) as error:
        if "TABLE_OR_VIEW_NOT_FOUND" in str(error):
            missing = re.findall(r"`([^`]*)`", str(error))[0]
            raise InputError(f"no table {missing}: there are {', '.join(PUBLIC_TABLES)}") from None
        raise InputError(f"bad query: {first_sentence(error)}") from None


def plain_rows(rows: DataFrame) -> Iterator[list[Any]]:
    """Yields each row's values as JSON has them, with times in UTC, a partition at a time."""
    numbered = rows.toDF(*(f"c{place}" for place in range(len(rows.columns))))
    lines = numbered.select(F.to_json(F.struct("*"), JSON_OPTIONS))
    with translate_errors("sql"):
        for (line,) in lines.toLocalIterator(prefetchPartitions=True):
            yield list(json.loads(line).values())


def plain_records(rows: DataFrame) -> list[dict[str, Any]]:
    """Collects a few rows as dictionaries, with their values as JSON has them."""
    lines = rows.select(F.to_json(F.struct("*"), JSON_OPTIONS)).collect()
    return [json.loads(line) for (line,) in lines]
