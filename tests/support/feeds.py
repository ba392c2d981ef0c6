"""Consumers of the feed, each of which keeps a copy, and a fresh export to compare it with."""

import os
import pickle
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sparkcrawl import InputError

# Written out, so that a column which the feed wrongly ignores fails a test.
OF_THE_FETCH = ("segment", "fetched_at", "signature", "encoding", "score", "latency_ms")


def records(table):
    maps = [column.name for column in table.schema if pa.types.is_map(column.type)]
    return [
        row | {name: dict(row[name]) for name in maps if row[name] is not None}
        for row in table.to_pylist()
    ]


def by_key(rows, key="url"):
    """A copy, with only the values that describe its pages."""
    ignored = (*OF_THE_FETCH, "change")
    found = {
        row[key]: {name: it for name, it in row.items() if name not in ignored and it is not None}
        for row in rows
    }
    assert len(found) == len(rows), "a key is there twice"
    return found


def exported(crawl, folder, table="documents", **options):
    """The summary and rows of an export into a new folder within `folder`."""
    target = Path(folder, uuid.uuid4().hex)
    summary = crawl.export(table, target, **options)
    return summary, records(pq.read_table(target))


def applied(copy, changes, key="url"):
    gone = {row[key] for row in changes if row["change"] == "deleted"}
    copy = copy | by_key(changes, key)
    return {name: row for name, row in copy.items() if name not in gone}


def delta_rows(folder):
    from deltalake import DeltaTable

    return records(DeltaTable(folder).to_pyarrow_dataset().to_table())


class SinceCopy:
    """Follows `export --since` as the manual says, and starts again when it is told to."""

    def __init__(self, folder, table="documents", key="url", **options):
        self.rows, self.round, self.restarts = {}, 0, 0
        self._folder, self._table, self._key, self._options = folder, table, key, options

    def follow(self, crawl):
        try:
            summary, changes = exported(
                crawl, self._folder, self._table, since=self.round, **self._options
            )
        except InputError as error:
            assert self.round and "--since" in str(error)
            self.rows, self.round, self.restarts = {}, 0, self.restarts + 1
            return self.follow(crawl)
        self.rows, self.round = applied(self.rows, changes, self._key), summary["round"]
        return changes


FUNCTION = f"{__name__}:receive"


def receive(batch):
    """An `index.function`. It writes to a file, which outlives a driver that is killed."""
    inbox = Path(os.environ["FEED_INBOX"])
    with inbox.open("ab", buffering=0) as file:
        file.write(pickle.dumps(batch))
    if inbox.with_suffix(".fails").exists():
        raise ConnectionError("the store is down")


class FunctionCopy:
    def __init__(self, folder, monkeypatch):
        self.rows, self._inbox = {}, Path(folder, "inbox")
        monkeypatch.setenv("FEED_INBOX", str(self._inbox))

    def fails(self, whether):
        flag = self._inbox.with_suffix(".fails")
        flag.touch() if whether else flag.unlink()

    def follow(self):
        """Applies the batches that have come since the last call, and returns them."""
        batches = []
        with self._inbox.open("a+b") as file:
            file.seek(0)
            while file.peek(1):
                batches.append(pickle.load(file))
            file.truncate(0)
        for batch in batches:
            self.rows = applied(self.rows, batch, "id" if "id" in batch[0] else "url")
        return batches
