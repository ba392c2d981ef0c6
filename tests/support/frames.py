"""Small DataFrames from dictionaries, with no Python worker behind them."""

import json
from datetime import datetime

import pyarrow as pa
from pyspark.sql import functions as F

from sparkcrawl.spark import sql
from tests.support.crawls import START


def frame(spark, columns, records):
    """Rows of an Arrow schema. What a record leaves out is null."""
    text = json.dumps(list(records), default=datetime.isoformat)
    kind = sql.sql_type(pa.list_(pa.struct(columns)))
    listed = F.inline(F.from_json(F.lit(text), kind, {"mode": "FAILFAST"}))
    return spark.range(1, numPartitions=1).select(listed)


def place(url):
    host = url.split("/")[2]
    return {"url": url, "host": host, "domain": ".".join(host.split(".")[-2:])}


def record(url, **more):
    """A CrawlDb row that is due."""
    usual = {"status": "unfetched", "score": 1.0, "depth": 0, "retries": 0, "interval": 2_592_000}
    return place(url) | usual | {"next_fetch": START} | more
