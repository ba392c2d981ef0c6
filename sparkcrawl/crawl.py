"""`Crawl`, the Python API: a method for each command, in a module for each group of commands."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, Self

from pyspark.sql import DataFrame, SparkSession

from sparkcrawl import results
from sparkcrawl.bridges.search.server import EngineClient
from sparkcrawl.clock import Clock, Span, Time, to_seconds
from sparkcrawl.commands import blocks, exchange, explain, export, report, status, upkeep
from sparkcrawl.commands.hosts import (
    confirm_shutout,
    load_host_metadata,
    remove_host,
    restore_host,
    settle,
)
from sparkcrawl.commands.query import changes, view
from sparkcrawl.commands.query import sql as run_sql
from sparkcrawl.config import Config
from sparkcrawl.errors import InputError
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.results import AnySummary, ConfigSummary, NoSegment
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.spark.launch import use_this_python_locally
from sparkcrawl.stages import fetch, generate, index, inject, loop, parse, rank
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.delivery import resend as resend_all
from sparkcrawl.stages.inject import Known
from sparkcrawl.stages.loop import Budget, run_rounds
from sparkcrawl.stages.update import update
from sparkcrawl.store.settings import Settings, open_crawl
from sparkcrawl.store.tables import TableReader
from sparkcrawl.web.fetcher.parsing import check_parse_settings

# § `Crawl.config`, which is both the settings in force and the command that lists them.


class CallableConfig(Config):
    """A `Config` that can be called. It compares, prints and pickles as a plain one."""

    __slots__ = ("_command",)
    _command: Callable[[Sequence[str]], ConfigSummary]

    @classmethod
    def of(cls, config: Config, command: Callable[[Sequence[str]], ConfigSummary]) -> Self:
        made = cls(*_sections(config))
        object.__setattr__(made, "_command", command)
        return made

    def __call__(self, unset: str | Iterable[str] | None = None) -> ConfigSummary:
        """Lists each setting that is not at its default, and where it came from.

        Args:
            unset: Remembered settings to forget first: a key, a table's entry or a whole section.

        Returns:
            The `settings`, with their secrets masked.

        Raises:
            InputError: A key is unknown, or the settings that would be left do not go together.
        """
        return self._command([unset] if isinstance(unset, str) else list(unset or ()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and _sections(self) == _sections(other)

    def __repr__(self) -> str:
        return repr(Config(*_sections(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Config, _sections(self)


def _sections(config: Config) -> tuple[Any, ...]:
    return tuple(getattr(config, each.name) for each in fields(Config))


# § What the groups of commands share: the opened crawl.


class OpenCrawl:
    def __init__(
        self,
        spark: SparkSession,
        path: str | Path,
        config: Settings = None,
        *,
        now: Time | None = None,
        run_id: str | None = None,
    ) -> None:
        log, settings = open_crawl(spark, path, config)
        self._opened = CrawlContext(spark, log, settings, Clock(now), run_id or None, settle)
        use_this_python_locally(spark)

    def __repr__(self) -> str:
        return f"Crawl({self.path!r})"

    @property
    def path(self) -> str:
        """The crawl's folder, as an absolute path or a URI."""
        return self._opened.log.root

    @property
    def config(self) -> CallableConfig:
        """The settings in force. Called, as in `config(unset=KEY)`, it is the config command."""
        context = self._context
        command = partial(
            status.config, context.log, context.settings_reader, run_id=context.run_id
        )
        return CallableConfig.of(context.config, command)

    @property
    def _context(self) -> CrawlContext:
        """The context for a command, which sees all that has changed since the last one."""
        self._opened.refresh()
        return self._opened

    def _once(
        self, command: str, work: Callable[..., AnySummary], *arguments: object
    ) -> AnySummary:
        """Calls `work(context, *arguments)` under the claim, unless this run has done so."""
        context = self._context
        return context.once(command, arguments, lambda: work(context, *arguments))


# § `Crawl`'s methods that run rounds, whole or a stage at a time.

Seeds = DataFrame | str | Path | Iterable[str | Path]


class RoundCommands(OpenCrawl):
    def crawl(
        self,
        seeds: Seeds | None = None,
        rounds: int = 10,
        *,
        max_pages: int | None = None,
        max_time: Span | None = None,
        wait: Span = 0,
        column: str | None = None,
        on_inject: Callable[[results.InjectSummary], None] = lambda _: None,
        on_round: Callable[[results.RoundSummary], None] = lambda _: None,
    ) -> results.CrawlSummary:
        """Injects seeds, then runs whole rounds until nothing is due or a budget is spent.

        Args:
            seeds: As for `inject`. Without them the crawl must exist.
            rounds: The most rounds to run. Negative means no limit.
            max_pages: The most page requests.
            max_time: Seconds, or text such as "6h". The fetch ends then; its round is finished.
            wait: The longest pause for the next URL to fall due.
            column: As for `inject`.
            on_inject: Called with the result of `inject`.
            on_round: Called after each round, with its counts.

        Returns:
            The counts of each round, and why the crawl stopped.

        Raises:
            InputError: A budget, a rule or a setting is bad, or no seed is usable.
        """
        context = self._context
        seconds = math.inf if max_time is None else to_seconds(max_time, "--max-time")
        budget = Budget(
            rounds=math.inf if rounds < 0 else rounds,
            pages=math.inf if max_pages is None or max_pages < 0 else max_pages,
            deadline=time.monotonic() + seconds,
            wait=to_seconds(wait, "--wait"),
        )
        generate.check_rules(context)
        _check_fetch(context)
        check_parse_settings(context.config.parse)
        if context.config.index.engine:
            EngineClient(context.config.index).close()  # checks its settings, and sends nothing
        injected = None
        if seeds is not None:
            on_inject(injected := _inject(context, seeds, "keep", column))
        with context.claim("crawl"):
            is_repeat = context.log.read().run(context.run_id).rounds > 0
            summary = run_rounds(context, budget, on_round)
            if is_repeat:
                context.skip_remembering()
            return {"inject": injected, **summary}

    def inject(
        self,
        seeds: Seeds,
        *,
        overwrite: bool = False,
        update: bool = False,
        column: str | None = None,
    ) -> results.InjectSummary:
        """Adds seeds to CrawlDb, and creates the crawl if it is new.

        Args:
            seeds: URLs, seed files, folders of them, or a DataFrame.
            overwrite: Start known URLs afresh.
            update: Give known URLs the seed's score and metadata.
            column: The column of URLs, by header or number.

        Returns:
            How many seeds were new, known, repeated and rejected, and why.

        Raises:
            InputError: A file is missing or unreadable, or no seed is usable.
        """
        known: Known = "overwrite" if overwrite else "update" if update else "keep"
        return _inject(self._context, seeds, known, column)

    def generate(
        self, top_n: int | None = None, segments: int = 1, *, dry_run: bool = False
    ) -> results.GenerateSummary | results.DryRunSummary:
        """Picks the best due URLs, and writes their fetch lists.

        Args:
            top_n: URLs in each segment, by default `generate.top_n`. Negative means no limit.
            segments: The most segments to write.
            dry_run: Write nothing, and count what each rule would hold back.

        Returns:
            The new segments and their sizes, or the dry run's counts.

        Raises:
            InputError: A rule is bad, or `segments` is under 1.
        """
        context = self._context
        limit = context.config.generate.top_n if top_n is None else top_n
        if segments < 1:
            raise InputError(f"--segments must be 1 or more, not {segments}")
        generate.check_rules(context)
        context.check_policy()
        if dry_run:
            context.settings.announce()
            with translate_errors("generate"):
                return generate.dry_run(context, limit, segments)
        return context.once(
            "generate", (top_n, segments), lambda: generate.generate(context, limit, segments)
        )

    def fetch(self) -> results.FetchSummary | NoSegment:
        """Fetches the oldest segment that waits for it.

        Returns:
            Its URLs, by outcome. `segment` is None if none waits.

        Raises:
            InputError: A `[fetch]` setting is bad, or `spark.speculation` is on.
        """
        _check_fetch(self._context)
        return self._next("fetch", None, fetch.fetch)

    def parse(
        self, segment: int | None = None, *, all: bool = False
    ) -> results.ParseSummary | NoSegment:
        """Parses the oldest fetched segment.

        Args:
            segment: Instead, parse this finished segment's stored responses again.
            all: Instead, parse every URL's latest stored response again.

        Returns:
            Its pages, by outcome and reason, their links, and the errors of `parse.function`.
            `segment` is None if none waits.

        Raises:
            InputError: `parse.function` cannot be loaded, `segment` has no page, or a segment to
                parse again is still open.
        """
        check_parse_settings(self.config.parse)
        if all and segment is not None:
            raise InputError("give --all or --segment, not both")
        if all:
            return self._once("parse all", parse.parse_all)
        if segment is None:
            return self._next("parse", "fetch", parse.parse)
        return self._once("parse", parse.parse_segment, segment)

    def update(self) -> results.UpdateSummary | NoSegment:
        """Merges the oldest parsed segment into CrawlDb and HostDb.

        Returns:
            How many URLs are new and changed. `segment` is None if none waits.
        """
        context = self._context
        with context.claim("update"):
            summary = self._next("update", "parse", update)
            loop.compact(context)
            return summary

    def index(self, *, no_crawldb: bool = False, resend: bool = False) -> results.IndexSummary:
        """Writes documents and deletions to `documents`, and to the search engine if one is set.

        Args:
            no_crawldb: Go by the parsed segments alone, with no update first.
            resend: Send the search engine all documents again, and delete all that are gone.

        Returns:
            How many documents were indexed, deleted, rejected and, with an engine, unchanged.

        Raises:
            InputError: `resend` is given with no search engine set.
            CrawlError: The search engine cannot be reached, or refuses the requests.
        """
        if resend and not self.config.index.engine:
            raise InputError("--resend needs index.engine and index.url")
        if resend:
            return self._once("index resend", resend_all)
        return self._once("index", index.index, not no_crawldb)

    def drop(self, segment: int) -> results.DropSummary:
        """Gives up an open segment, so that its URLs can be handed out again.

        Args:
            segment: Its number, as `status` lists it.

        Returns:
            The segment, and how many URLs it held.

        Raises:
            InputError: It is not open, or its pages have replaced earlier ones for good.
        """
        return self._once("drop", generate.drop_segment, segment)

    def _next(
        self, stage: str, after: str | None, run: Callable[[CrawlContext, int], AnySummary]
    ) -> AnySummary | NoSegment:
        def work(context: CrawlContext) -> AnySummary | NoSegment:
            segment = context.log.read().waiting(stage, after)
            return NoSegment(segment=None) if segment is None else run(context, segment.number)

        return self._once(stage, work)


def _inject(
    context: CrawlContext, seeds: Seeds, known: Known, column: str | None
) -> results.InjectSummary:
    with translate_errors("inject"):
        if isinstance(seeds, DataFrame):
            return inject.inject_frame(context, seeds, known, column)
        listed = [seeds] if isinstance(seeds, str | Path) else seeds
        return inject.inject_listed(context, list(map(str, listed)), known, column)


def _check_fetch(context: CrawlContext) -> None:
    context.settings.require_secrets()
    context.check_policy()
    fetch.check_fetch(context)


# § `Crawl`'s methods that only read. They take no claim, and send no site a request.


class QueryCommands(OpenCrawl):
    def table(self, name: str, version: int | None = None) -> DataFrame:
        """Reads a table.

        Args:
            name: One of the tables in `docs/tables.md`.
            version: The commit to read, by default the latest.

        Returns:
            Its rows, in the caller's session.

        Raises:
            InputError: There is no such table or version.
        """
        context = self._context
        reader = TableReader(context.callers_spark, context.log.files, self.path, tuned=False)
        state, now = context.log.read(version), context.clock.now()
        with translate_errors("table"):
            return view(reader, state, name, self.config.partition.mode, now)

    def sql(self, query: str, version: int | None = None) -> DataFrame:
        """Runs Spark SQL over the tables.

        Args:
            query: It names the tables as they are, such as `SELECT url FROM documents`.
            version: The commit that all its tables are read from, by default the latest.

        Returns:
            The query's rows.

        Raises:
            InputError: The query is bad, or there is no such table or version.
        """
        with translate_errors("sql"):
            return run_sql(self._context, query, version)

    def changes(self, since: int | None = None) -> DataFrame:
        """Lists the documents that differ from the end of a round, markup and menus aside.

        Args:
            since: The round, by default the last but one. 0 is the empty crawl.

        Returns:
            `url` and `change`, which is `added`, `changed` or `deleted`, in the order of URLs.

        Raises:
            InputError: The round is not finished, or vacuum has removed its version.
        """
        with translate_errors("changes"):
            return changes(self._context, since)

    def status(self) -> results.StatusSummary:
        """Tells where the crawl stands, from the commit log alone.

        Returns:
            Its totals, open segments, writer and operator's blocks.
        """
        return status.status(self._context.log, self._context.clock.now())

    def explain(self, url: str) -> results.ExplainSummary:
        """Tells why a URL is or is not fetched next.

        Args:
            url: It is normalised as a seed would be.

        Returns:
            The verdict, as a code and in words, with the URL's row, fetches and inbound links,
            and its keeper if it is a duplicate or a near-duplicate.

        Raises:
            InputError: It is not an http or https URL.
        """
        context = self._context
        with translate_errors("explain"):
            summary = explain.explain(context, url)
        context.settings.announce()
        return summary

    def report(self, out: str | Path | None = None) -> str:
        """Writes one HTML page about the crawl.

        Args:
            out: The file to write, by default the crawl's `report.html`.

        Returns:
            The file's path.

        Raises:
            InputError: `out` is a folder, or one of the crawl's own files.
        """
        with translate_errors("report"):
            return report.report(self._context, out)

    def metrics(self, push: str | None = None) -> str:
        """Reads the crawl's metrics.

        Args:
            push: The URL of a Pushgateway that gets them too.

        Returns:
            Text in Prometheus's format.

        Raises:
            InputError: `push` is not a usable URL.
            CrawlError: The Pushgateway cannot be reached, or refuses them.
        """
        with translate_errors("metrics"):
            return report.metrics(self._context, push)

    def latency(
        self,
        stage: str,
        rounds: int | Iterable[int] | None = None,
        hosts: str | Iterable[str] | None = None,
    ) -> Digest:
        """Merges a stage's stored latency digests.

        Args:
            stage: `fetch`, `parse` or `index`.
            rounds: Only these rounds.
            hosts: Only these hosts, for `fetch`.

        Returns:
            One t-digest of milliseconds.

        Raises:
            InputError: The stage keeps no latency, or none by host.
        """
        with translate_errors("latency"):
            return report.latency(self._context, stage, rounds, hosts)

    def probability_depth_at_most(self, x: float, window: Span | bool | None = None) -> float:
        """Tells how shallow the URLs are that generate has handed out.

        Args:
            x: A link depth.
            window: Count only this last stretch of time. True means `depth.window`.

        Returns:
            P(depth ≤ x), or NaN if no URL was handed out.

        Raises:
            InputError: `window` is not a duration.
        """
        return report.probability_depth_at_most(self._context, x, window)


# § `Crawl`'s methods with which an operator steers hosts and URL rules.


class HostCommands(OpenCrawl):
    def block(
        self, key: str, duration: Span | None = None, *, until: Time | None = None
    ) -> results.BlockSummary:
        """Stops requests to a key. It takes no claim, so it reaches a running fetch's next slice.

        Args:
            key: A host, a domain or an address, as `partition.mode` has it.
            duration: Seconds, or text such as "12h".
            until: When the block ends. With neither, it lasts until `unblock`.

        Returns:
            The key, and when its block ends.

        Raises:
            InputError: The key is bad, the end is past, or both ends are given.
        """
        return self._block_editor().block(key, duration, until)

    def unblock(self, key: str) -> results.BlockSummary:
        """Lifts a key's blocks: the operator's, and those that the site asked for.

        Args:
            key: As for `block`.

        Returns:
            The key.

        Raises:
            InputError: The key is not a host, a domain or an address.
        """
        return self._block_editor().unblock(key)

    def load_hosts(self, file: str | Path, column: str | None = None) -> results.LoadHostsSummary:
        """Adds a file's columns to `hostdb`, where rules can use them.

        Args:
            file: A table with a row for each host.
            column: The column of hosts, by header or number.

        Returns:
            How many hosts were loaded, and each column's type.

        Raises:
            InputError: The file is missing or unreadable, or names a column that `hostdb` has.
        """
        return load_host_metadata(self._context, str(file), column)

    def remove_host(self, host: str) -> results.RemoveHostSummary:
        """Takes a host down until `restore_host`: erases its URLs, pages and anchor texts.

        Args:
            host: Its name. The same name with or without `www.` goes too. Other subdomains stay.

        Returns:
            How many URLs and documents were removed.

        Raises:
            InputError: The crawl has neither name.
        """
        return self._once("hosts remove", remove_host, host)

    def restore_host(self, host: str) -> results.RestoreHostSummary:
        """Lifts a takedown. Nothing comes back by itself: give the host a seed, and crawl.

        Args:
            host: Its name, with or without `www.`.

        Returns:
            The names that are no longer taken down.

        Raises:
            InputError: The host is not taken down.
        """
        return self._once("hosts restore", restore_host, host)

    def rank(self, pages: bool = False) -> results.RankSummary:
        """Ranks hosts by the stored links, and sets `pagerank` and `harmonic` in `hostdb`.

        Args:
            pages: Also set each URL's `pagerank` in `crawldb`.

        Returns:
            The size of each graph, and the best hosts.

        Raises:
            CrawlBusyError: Another writer holds the crawl.
        """
        return self._once("rank", rank.rank, pages)

    def confirm_shutout(self, host: str) -> results.ConfirmSummary:
        """Accepts that a host has shut us out: deletes its pages on hold, and ends the warning.

        Args:
            host: Its name, as `status` lists it.

        Returns:
            How many URLs were on hold, and how many documents were deleted.

        Raises:
            InputError: The host has not shut us out.
        """
        return self._once("hosts confirm", confirm_shutout, host)

    def recrawl(self, where: str | None = None) -> results.RecrawlSummary:
        """Makes the URLs that have been tried due now. Their intervals stay.

        Args:
            where: A rule over `crawldb`, to recrawl only the URLs for which it is true.

        Returns:
            How many URLs it made due.

        Raises:
            InputError: The rule is bad.
        """
        return self._once("recrawl", upkeep.recrawl, where)

    def refilter(self, *, dry_run: bool = False) -> results.RefilterSummary:
        """Applies the `[urls]` settings to the stored URLs.

        Args:
            dry_run: Only count.

        Returns:
            How many URLs each rule affects, and how many documents were deleted.

        Raises:
            InputError: A segment is still open under the old rules.
        """
        if not dry_run:
            return self._once("refilter", upkeep.refilter, False)
        context = self._context
        with translate_errors("refilter"):
            summary = upkeep.refilter(context, True)
        context.settings.announce()
        return summary

    def _block_editor(self) -> blocks.BlockEditor:
        context = self._context
        return blocks.BlockEditor(
            context.log, context.settings, context.clock.now(), context.run_id
        )


# § `Crawl`'s methods that move data to and from other tools.


class ExchangeCommands(OpenCrawl):
    def export(
        self,
        table: str,
        folder: str | Path,
        format: str = "parquet",
        *,
        segment: int | None = None,
        version: int | None = None,
        where: str | None = None,
        include_opted_out: bool = False,
    ) -> results.ExportSummary:
        """Copies a table into plain files.

        Args:
            table: One of the tables in `docs/tables.md`.
            folder: A new or empty folder.
            format: `parquet` or `jsonl`; `warc` for `content`; `markdown`, which is a file for
                each page, for `documents` and `pages`.
            segment: Only this segment's rows.
            version: The commit to read, by default the latest.
            where: Only the rows for which this SQL condition is true.
            include_opted_out: Also the pages that their sites ask not to be used.

        Returns:
            The folder, and the number and size of its files. For a table of pages, also how many
            were left out because they opt out.

        Raises:
            InputError: The folder is not empty, `where` is bad, or the table, format or version
                is unknown.
        """
        with translate_errors("export"):
            return export.export(
                self._context, table, folder, format, segment, version, where, include_opted_out
            )

    def nutch_import(
        self, crawldb: str | Path, hostdb: str | Path | None = None
    ) -> results.NutchImportSummary:
        """Reads Nutch's databases, and creates the crawl if it is new.

        Args:
            crawldb: The folder that holds `current/`. A record replaces its URL's row.
            hostdb: The same, of Nutch's HostDb.

        Returns:
            How many records were new, replaced, repeated and skipped.

        Raises:
            InputError: A database is missing or damaged. The crawl is then left as it was.
        """
        with translate_errors("nutch import"):
            return exchange.import_databases(self._context, crawldb, hostdb)

    def nutch_export(self, folder: str | Path) -> results.NutchExportSummary:
        """Writes CrawlDb and HostDb in Nutch's format, for Nutch to carry on with.

        Args:
            folder: It gets `crawldb` and `hostdb`.

        Returns:
            The folder, and how many URLs and hosts it holds.

        Raises:
            InputError: The folder holds one of the two already.
        """
        with translate_errors("nutch export"):
            return exchange.export_databases(self._context, folder)

    def frontier_push(
        self, address: str, *, segment: int | None = None, crawl_id: str = ""
    ) -> results.FrontierSummary:
        """Sends fetch lists, blocks and delays to a URLFrontier server. The crawl is not changed.

        Args:
            address: `HOST` or `HOST:PORT`.
            segment: By default those that wait to be fetched, or else the latest.
            crawl_id: The crawl's name in the frontier.

        Returns:
            The segments, and how many URLs, blocks and delays were sent.

        Raises:
            InputError: The address, segment or id is bad, or the `frontier` extra is missing.
            CrawlError: The server cannot be reached, or fails.
        """
        with translate_errors("frontier push"):
            return exchange.push_segments(self._context, address, segment, crawl_id)


# § `Crawl`'s methods that look after its history and its files.


class UpkeepCommands(OpenCrawl):
    def history(self, limit: int | None = None) -> list[results.CommitSummary]:
        """Lists the commits that changed something.

        Args:
            limit: Only the latest so many.

        Returns:
            The commits, oldest first.
        """
        return status.history(self._context.log, limit)

    def rollback(self, version: int | None = None) -> results.RollbackSummary:
        """Returns to an earlier version, by a new commit.

        Settings, takedowns, blocks and delays stay as they are.

        Args:
            version: By default the one before the latest change.

        Returns:
            The version returned to, and that of the new commit.

        Raises:
            InputError: There is no such version.
            StorageError: One of its files is gone.
        """
        context = self._context
        summary = status.rollback(context.log, version, context.run_id, context.settings)
        if context.log.read().unsettled:
            self._settle_takedowns()
        return summary

    def vacuum(
        self, keep_versions: Span | None = None, keep_content: Span | None = None
    ) -> results.VacuumSummary:
        """Frees the space of old versions and page bodies.

        Args:
            keep_versions: Seconds, or text such as "7d". By default `store.keep_versions`.
            keep_content: The same for bodies. By default `store.keep_content`.

        Returns:
            How many versions, files and bytes were removed.

        Raises:
            InputError: A retention is not a duration.
        """
        store = self.config.store
        versions = to_seconds(
            store.keep_versions if keep_versions is None else keep_versions, "--keep-versions"
        )
        content = (
            store.keep_content
            if keep_content is None
            else to_seconds(keep_content, "--keep-content")
        )
        with self._context.claim("vacuum"):
            return upkeep.vacuum(self._context, versions, content)

    def compact(self) -> results.CompactSummary:
        """Merges every table's changes into its base now. Rounds do so when it pays.

        Returns:
            How many parts of each table were merged.
        """
        with self._context.claim("compact"):
            return loop.compact(self._context, fully=True)

    def check(self) -> results.CheckSummary:
        """Reads every file, and recounts the totals.

        Returns:
            The `problems` found. `ok` is true if there are none.
        """
        with translate_errors("check"):
            return upkeep.check(self._context)

    def _settle_takedowns(self) -> None:
        context = self._context
        context.settings.announced = True  # by the rollback before this
        with context.claim("rollback"):  # every writer begins by settling them
            pass


# § `Crawl`, the Python API: a method for each command, in a module for each group of commands.

__all__ = ["Crawl"]


class Crawl(RoundCommands, QueryCommands, HostCommands, ExchangeCommands, UpkeepCommands):
    """A crawl in a folder.

    Most methods return a plain dictionary, typed in `sparkcrawl.results`. Besides the
    errors that it lists, any method raises `InputError` if the folder holds no crawl and the
    method creates none, `StorageError` if the folder is unreadable or damaged, and `CrawlError`
    if a Spark job fails. One that writes raises `CrawlBusyError` while another writer is at work.
    The last commit stands after any error.

    Args:
        spark: A classic session, which stays the caller's: its settings are never changed.
        path: The crawl's folder, a local path or a Hadoop URI.
        config: A mapping of settings, the path of a TOML file or a list of these, on top of the
            crawl's `crawl.toml` and the settings that it remembers; or a `Config`, used as it is.
            A method that writes makes the crawl remember them.
        now: Sets the crawl's clock.
        run_id: Under the same id, a repeated call finishes what is left and repeats nothing.

    Raises:
        InputError: A setting is unknown or has a bad value.
    """
