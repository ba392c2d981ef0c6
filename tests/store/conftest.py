from contextlib import contextmanager

import pytest

from sparkcrawl.config import Storage
from sparkcrawl.spark.session import working_session
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import Transaction


@pytest.fixture
def reader(spark, log):
    return TableReader(working_session(spark), log.files, log.root)


@pytest.fixture
def drafting(log, reader):
    @contextmanager
    def transaction(**settings):
        writer = LogWriter(log, "test", None, 60)
        with writer.claimed(lambda: None):
            made = Transaction(writer, reader, Storage(rows_per_bucket=10, **settings))
            try:
                yield made
                made.commit("test", {})
            finally:
                made.clean_up()

    return transaction
