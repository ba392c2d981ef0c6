"""Gives every command what it works with: the Spark session, settings, clock, log and claim."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, cast

from pyspark.sql import DataFrame, SparkSession

from sparkcrawl.clock import Clock
from sparkcrawl.config import Config
from sparkcrawl.errors import InputError
from sparkcrawl.results import AnySummary
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.spark.session import working_session
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.filesystem import locate
from sparkcrawl.store.log import CommitLog, already_done, fingerprint
from sparkcrawl.store.migrations import migrate, taken_down
from sparkcrawl.store.settings import SettingsReader
from sparkcrawl.store.state import FORMAT_VERSION, State
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.web.urls.policy import UrlPolicy

logger = logging.getLogger("sparkcrawl")


class CrawlContext:
    def __init__(
        self,
        spark: SparkSession,
        log: CommitLog,
        settings_reader: SettingsReader,
        clock: Clock,
        run_id: str | None,
        on_claim: Callable[["CrawlContext"], object],
    ) -> None:
        self.settings_reader = settings_reader
        self.settings = settings_reader.current()
        self.callers_spark = spark
        self.spark = working_session(spark)
        self.reader = TableReader(self.spark, log.files, log.root)
        self.reader.schedule = self.config.schedule
        self.log = log
        self.clock = clock
        self.run_id = run_id
        self._on_claim = on_claim
        self._writer: LogWriter | None = None
        self._finishing: tuple[str, ...] = ()
        self._policy: tuple[tuple[str, ...], UrlPolicy] | None = None

    def refresh(self) -> None:
        """Reads settings and domain lists anew, unless a command that writes is under way."""
        if not self._writer:
            self.settings, self._policy = self.settings_reader.current(), None
            self.reader.schedule = self.config.schedule

    @property
    def config(self) -> Config:
        return self.settings.config

    @property
    def policy(self) -> UrlPolicy:
        """Returns the URL rules, with the takedowns of the latest commit."""
        hosts = taken_down(self.log, self.log.latest() or State())
        if self._policy is None or self._policy[0] != hosts:
            urls, routes = self.config.urls, self.config.fetch.render != "never"
            allow = self._domains(urls.allow_domains, "urls.allow_domains")
            deny = self._domains(urls.deny_domains, "urls.deny_domains")
            self._policy = hosts, UrlPolicy(urls, allow, deny, routes, taken_down=hosts)
        return self._policy[1]

    def check_policy(self) -> None:
        """Raises `InputError` if a domain list is missing or bad."""
        _ = self.policy

    @property
    def writer(self) -> LogWriter:
        assert self._writer, "only the holder of the claim writes"
        return self._writer

    @contextmanager
    def claim(self, command: str, *, create: bool = False) -> Iterator[None]:
        """Makes this the crawl's one writer, unless it is already."""
        if self._writer:
            yield
            return
        if not create:
            self.log.read()
        writer = LogWriter(self.log, command, self.run_id, self.config.store.claim_lease)
        with writer.claimed(on_lost=self._cancel_jobs), translate_errors(command):
            self._writer = writer
            self.spark.sparkContext.addJobTag(writer.token)
            try:
                self._migrate()
                writer.pending = self.settings.remember
                self._on_claim(self)
                yield
            finally:
                self._writer = None
                with suppress(Exception):  # the JVM may be gone
                    self.spark.sparkContext.removeJobTag(writer.token)

    def skip_remembering(self) -> None:
        """Keeps this command from storing its settings, as a finished run must when repeated."""
        self.writer.pending = None

    def once(
        self,
        command: str,
        arguments: object,
        work: Callable[[], AnySummary],
        *,
        create: bool = False,
    ) -> AnySummary:
        """Does a command's work under the claim, unless this run has finished it before."""
        signature = f"{command}:{fingerprint(arguments)}"
        with self.claim(command, create=create):
            if signature in self.log.read().run(self.run_id).finished:
                self.skip_remembering()
                return cast(AnySummary, already_done(self.log, self.run_id, signature))
            self._finishing = (signature,)
            try:
                return work()
            finally:
                self._finishing = ()

    @contextmanager
    def transaction(self, *, cancels_jobs: bool = True) -> Iterator[Transaction]:
        """Yields a transaction. If the block fails, the command's Spark jobs are cancelled.

        A transaction that only runs beside those jobs passes `cancels_jobs=False`.
        """
        txn = Transaction(self.writer, self.reader, self.config.store)
        try:
            yield txn
        except BaseException:
            if cancels_jobs:
                self._cancel_jobs()
            raise
        finally:
            txn.clean_up()

    def commit(
        self, txn: Transaction, action: str, summary: AnySummary, *, last: bool = True
    ) -> AnySummary:
        """Commits, and returns the summary. A command's `last` commit also marks it finished."""
        if last and (finished := self._finishing):
            txn.change(lambda state: state.with_run(self.run_id, finished=finished))
            self._finishing = ()
        txn.commit(action, summary)
        return summary

    @contextmanager
    def caching(self) -> Iterator[Callable[[DataFrame], DataFrame]]:
        """Yields a function that caches a DataFrame until the block ends."""

        def forget(rows: DataFrame) -> None:
            with suppress(Exception):
                rows.unpersist()

        def keep(rows: DataFrame) -> DataFrame:
            cached.callback(forget, rows)
            return rows.persist()

        with ExitStack() as cached:
            yield keep

    def open_input(self, path: str, what: str) -> BinaryIO:
        """Opens a user's file, by a path from the working folder or from the crawl's."""
        for place in (locate(path), f"{self.log.root}/{path}"):
            files = open_filesystem(self.callers_spark, place)
            if (found := files.stat(place)) and not found.is_folder:
                return files.open(place)
            if ":/" in path:
                break
        raise InputError(f"{what}: no such file: {path}")

    def _migrate(self) -> None:
        if self.log.read().unmigrated:
            logger.info(f"migrating the crawl to format {FORMAT_VERSION}")
            with self.transaction() as txn:
                migrate(txn, self.config.schedule)
                txn.commit("migrate", {"format": FORMAT_VERSION})

    def _domains(self, path: str | None, setting: str) -> list[str] | None:
        if path is None:
            return None
        from sparkcrawl.bridges.files.hosts import read_domain_list

        with self.open_input(path, f"{setting}, a domain list") as file:
            return list(read_domain_list(file, path))

    def _cancel_jobs(self) -> None:
        if writer := self._writer:
            with suppress(Exception):
                self.spark.sparkContext.cancelJobsWithTag(writer.token)
