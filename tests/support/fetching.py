"""Runs a fetch task without Spark."""

import time
import zlib
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit

import pyarrow as pa

from sparkcrawl.config import Fetch, Urls
from sparkcrawl.web.fetcher.job import INPUT, TABLES, FetchJob
from sparkcrawl.web.fetcher.task import fetch_list
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.web import RESOLVER


def url_row(url, **columns):
    """Times are given in seconds."""
    host = urlsplit(url).hostname
    return {"key": host, "url": url, "host": host, "domain": host, **columns}


def cached_robots(host, body="", status=200, **columns):
    origin = f"http://{host}"
    row = {"key": host, "origin": origin, "robots_status": status, "robots_body": body.encode()}
    return row | columns


def host_row(host, known=(), **columns):
    """What a task that follows links is told of a host."""
    hashes = [zlib.crc32(url.encode()) for url in known]
    row = {"key": host, "host": host, "in_scope": True, "room": 10**6, "listed": 0, "known": hashes}
    return row | columns


def batch_of(rows):
    rows = [url_row(row) if isinstance(row, str) else row for row in rows]
    times = {field.name for field in INPUT if pa.types.is_timestamp(field.type)}
    rows = [
        {
            name: round(value * 1e6) if name in times and value else value
            for name, value in row.items()
        }
        for row in sorted(rows, key=lambda row: row["key"])
    ]
    return pa.RecordBatch.from_pylist(rows, INPUT)


def job_of(seconds=60, final=False, clock_offset=0, mode="host", **settings):
    settings = Fetch(**{"delay": 0, "resolver": RESOLVER, **settings})
    return FetchJob(settings, UrlPolicy(Urls()), 7, mode, clock_offset, seconds, final)


def fetch(rows, job=None, attempt=None, **options):
    """Each table as a list of rows, with times in seconds. A row may be a bare URL.

    `job` sets further fields of the `FetchJob`.
    """
    started, whole_job = time.time(), replace(job_of(**options), **job or {})
    batches = list(fetch_list([batch_of(rows)], whole_job, attempt))
    result = SimpleNamespace(started=started, ended=time.time(), **{name: [] for name in TABLES})
    for table, batch in batches:
        batch.validate(full=True)
        for row in batch.to_pylist():
            plain = {name: _plain(value) for name, value in row.items()}
            getattr(result, table).append(SimpleNamespace(**plain))
    result.outcomes = [(row.outcome, row.reason) for row in result.fetches]
    return result


def _plain(value):
    return value.timestamp() if hasattr(value, "timestamp") else value
