"""Checkpoints for iterative jobs: Parquet files that last until their transaction ends.

Unlike Spark's local checkpoints, they outlive an executor and take none of its memory.
"""

from collections import Counter

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkcrawl.spark import sql
from sparkcrawl.spark.session import as_bucketed
from sparkcrawl.spark.sizing import shuffle_width
from sparkcrawl.store.filesystem import FileSystem
from sparkcrawl.store.tables import PartWriter, TableReader


class Checkpoints:
    def __init__(self, reader: TableReader, files: FileSystem, root: str, folder: str) -> None:
        self._reader = reader
        self._files, self._root, self._folder = files, root, folder
        self._saves: Counter[str] = Counter()

    def save(self, name: str, rows: DataFrame, columns: pa.Schema) -> DataFrame:
        """Writes rows, bucketed by their first column, and reads them back with a fresh plan.

        It deletes the last checkpoint of the same name.
        """
        earlier = self._saves[name]
        self._saves[name] += 1
        key, buckets = columns.names[0], shuffle_width(self._reader.spark)
        parts = PartWriter(self._files, self._root).bucketed(
            rows.selectExpr(*sql.casts(columns, rows.columns)),
            f"{self._folder}/{name}-{earlier + 1}",
            [key],
            buckets,
            sort=False,
        )
        if earlier:
            self._files.delete(f"{self._root}/{self._folder}/{name}-{earlier}")
        saved = self._reader.files(parts, columns)
        return as_bucketed(saved, buckets, key) if parts else saved
