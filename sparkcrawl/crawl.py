"""`Crawl`, the Python API, whose methods declare the commands of the command line too.

A new command is its logic in `commands/`, and a method here. Each method imports its own logic,
so that `--help` and `status` can read the declarations without waiting for pyspark. It hands that
logic to `_run` if the command reads, and to `_once` if it writes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Final, ParamSpec, Self, TypeVar

from sparkcrawl import results
from sparkcrawl.clock import Clock, Span, Time
from sparkcrawl.commands import status
from sparkcrawl.commands.declarations import OptionalWord, argument, command
from sparkcrawl.commands.status import CommitSummary, ConfigSummary, RollbackSummary, StatusSummary
from sparkcrawl.config import Config
from sparkcrawl.results import AnySummary
from sparkcrawl.spark.launch import use_this_python_locally
from sparkcrawl.store.settings import Settings, open_crawl

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from sparkcrawl.commands import blocks, exchange, explain, hosts, upkeep, warc
    from sparkcrawl.commands.rounds import Seeds
    from sparkcrawl.metrics.digest import Digest
    from sparkcrawl.stages.context import CrawlContext

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_FOREVER: Final = "10000d"
_SEED_HELP: Final = "a URL, a file or a folder"

# The arguments that several commands have.
_column = argument("--column NAME", "the column of URLs or hosts: a header or a number")
_key = argument("KEY", "a host, a domain or an address, as partition.mode has it")
_row_format = argument(
    "--format", "json is one object a line", choices=("table", "json", "csv"), cli_only=True
)


class Crawl:
    """A crawl in a folder.

    Most methods return a plain dictionary, the same that `--json` prints. A duration is a number of
    seconds, or text such as "6h". A `version` is a commit, by default the latest.

    Any method raises `InputError` for a bad argument, rule, setting or input file, or if the folder
    holds no crawl and the method creates none; `StorageError` if the folder is unreadable or
    damaged; and `CrawlError` if a Spark job fails, or a server cannot be reached or refuses. One
    that writes raises `CrawlBusyError` while another writer is at work. The last commit stands
    after any error.

    Args:
        spark: A classic session, which stays the caller's: its settings are never changed.
        path: The crawl's folder, a local path or a Hadoop URI.
        config: A mapping of settings, the path of a TOML file or a list of these, on top of the
            crawl's `crawl.toml` and the settings that it remembers; or a `Config`, used as it is.
            A method that writes makes the crawl remember them.
        now: Sets the crawl's clock.
        run_id: Under the same id, a repeated call finishes what is left and repeats nothing.
    """

    def __init__(
        self,
        spark: SparkSession,
        path: str | Path,
        config: Settings = None,
        *,
        now: Time | None = None,
        run_id: str | None = None,
    ) -> None:
        from sparkcrawl.commands.hosts import settle
        from sparkcrawl.stages.context import CrawlContext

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
        """The settings in force. Called, as in `config(unset=NAME)`, it is the config command."""
        context = self._context
        run = partial(status.config, context.log, context.settings_reader, run_id=context.run_id)
        return CallableConfig.of(context.config, run)

    # Rounds, whole or a stage at a time.

    @command("everyday", "crawl", "inject, then run whole rounds until nothing is due")
    @argument("--seeds SEED", _SEED_HELP, nargs="+", action="extend")
    @argument("--rounds N", "at most so many (10; -1: no limit)", type=int)
    @argument("--max-pages N", "stop after so many page requests", type=int)
    @argument("--max-time DURATION", "stop after so long, as in 6h")
    @argument("--follow", "also fetch each round's new links (fetch.follow)", cli_only=True)
    @argument(
        "--wait DURATION",
        "when nothing is due, wait for it, up to so long",
        nargs="?",
        const=_FOREVER,
    )
    @_column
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

        It returns the counts of each round, and why the crawl stopped.

        Args:
            seeds: As for `inject`, and so is `column`. Without them the crawl must exist.
            rounds: The most rounds to run. Negative means no limit.
            max_pages: The most page requests.
            max_time: The fetch ends after this duration, and its round is still finished.
            wait: The longest pause for the next URL to fall due.
            on_inject: Called with the result of `inject`.
            on_round: Called after each round, with its counts.
        """
        from sparkcrawl.commands.rounds import budget_of, run_crawl

        context, budget = self._context, budget_of(rounds, max_pages, max_time, wait)
        return run_crawl(context, seeds, column, budget, on_inject, on_round)

    @command("stages", "inject", "add seeds, and create the crawl")
    @argument("SEED", _SEED_HELP, dest="seeds", nargs="+")
    @argument("--overwrite", "start known URLs afresh")
    @argument("--update", "give known URLs the seed's score and metadata")
    @_column
    def inject(
        self,
        seeds: Seeds,
        *,
        overwrite: bool = False,
        update: bool = False,
        column: str | None = None,
    ) -> results.InjectSummary:
        """Adds seeds to CrawlDb, and creates the crawl if it is new.

        It returns how many seeds were new, known, repeated and rejected, and why. It refuses the
        seeds if none is usable.

        Args:
            seeds: URLs, seed files, folders of them, or a DataFrame.
            overwrite: Start known URLs afresh.
            update: Give known URLs the seed's score and metadata.
            column: The column of URLs, by header or number.
        """
        from sparkcrawl.commands.rounds import run_inject

        known: Final = "overwrite" if overwrite else "update" if update else "keep"
        return run_inject(self._context, seeds, known, column)

    @command("stages", "generate", "write fetch lists")
    @argument("--top-n N", "URLs in each segment (generate.top_n)", type=int)
    @argument("--segments K", "how many segments (1)", type=int)
    @argument("--dry-run", "only show what each rule would hold back")
    def generate(
        self, top_n: int | None = None, segments: int = 1, *, dry_run: bool = False
    ) -> results.GenerateSummary | results.DryRunSummary:
        """Picks the best due URLs, writes their fetch lists, and returns the new segments.

        Args:
            top_n: URLs in each segment, by default `generate.top_n`. Negative means no limit.
            segments: The most segments to write, 1 or more.
            dry_run: Write nothing, and count the URLs that each rule would leave waiting.
        """
        from sparkcrawl.commands.rounds import run_generate

        return run_generate(self._context, top_n, segments, dry_run)

    @command("stages", "fetch", "fetch the oldest segment that waits")
    def fetch(self) -> results.FetchSummary | results.NoSegment:
        """Fetches the oldest segment that waits for it, and counts its URLs by outcome.

        It refuses a session in which `spark.speculation` is on.
        """
        from sparkcrawl.commands.rounds import run_fetch

        return run_fetch(self._context)

    @command("stages", "parse", "parse the oldest fetched segment")
    @argument("--segment N", "parse a finished segment again", type=int)
    @argument("--all", "parse every URL's latest stored response again")
    def parse(
        self, segment: int | None = None, *, all: bool = False
    ) -> results.ParseSummary | results.NoSegment:
        """Parses the oldest fetched segment.

        It counts the pages by outcome and reason, their links, and the errors of `parse.function`.

        Args:
            segment: Instead, parse this segment's stored responses again. It must have a page.
            all: Instead, parse every URL's latest stored response again. Both are refused while a
                segment to parse again is still open.
        """
        from sparkcrawl.commands.rounds import run_parse

        return run_parse(self._context, segment, all)

    @command("stages", "update", "merge the oldest parsed segment into CrawlDb and HostDb")
    def update(self) -> results.UpdateSummary | results.NoSegment:
        """Merges the oldest parsed segment into CrawlDb and HostDb; counts new and changed URLs."""
        from sparkcrawl.commands.rounds import run_update

        return run_update(self._context)

    @command("stages", "index", "write documents and deletions")
    @argument("--no-crawldb", "go by the segments alone, with no update first")
    @argument("--resend", "send all documents to the engine or function again")
    def index(self, *, no_crawldb: bool = False, resend: bool = False) -> results.IndexSummary:
        """Writes documents and deletions to `documents`, and to the search engine if one is set.

        It counts the documents that were indexed, deleted, rejected and, with an engine, unchanged.

        Args:
            no_crawldb: Go by the parsed segments alone, with no update first.
            resend: Send the search engine and `index.function`, of which one must be set, all
                documents again, and delete all that are gone.
        """
        from sparkcrawl.commands.rounds import run_index

        return run_index(self._context, no_crawldb, resend)

    @command("stages", "rank", "rank hosts by the link graph")
    @argument("--pages", "also give each page its PageRank")
    def rank(self, pages: bool = False) -> results.RankSummary:
        """Ranks hosts by the stored links, and sets `pagerank` and `harmonic` in `hostdb`.

        With `pages`, it also sets each URL's `pagerank` in `crawldb`. It returns the size of each
        graph, and the best hosts.
        """
        from sparkcrawl.stages.rank import rank

        return self._once("rank", rank, pages)

    # Reading. These take no claim, and send no site a request.

    @command("everyday", "status", "show where the crawl stands")
    def status(self) -> StatusSummary:
        """Returns the totals, open segments, writer, blocks and a running fetch's progress."""
        context = self._context
        return status.status(context.log, context.clock.now())

    @command("everyday", "explain", "show why a URL was or was not fetched")
    @argument("URL")
    def explain(self, url: str) -> explain.ExplainSummary:
        """Tells why an http or https URL, normalised as a seed would be, is or is not fetched next.

        It returns the reason as a code and in words, with the URL's row, fetches and inbound links,
        and its keeper if it is a duplicate or a near-duplicate.
        """
        from sparkcrawl.commands.explain import explain

        return self._run("explain", explain, url)

    def table(self, name: str, version: int | None = None) -> DataFrame:
        """Returns one of the tables in `docs/tables.md`, in the caller's session."""
        from sparkcrawl.commands.query import table

        return self._run("table", table, name, version)

    @command("everyday", "sql", "run SQL over the tables, in Spark or DuckDB")
    @argument("QUERY", "with --duckdb, leave it out for a prompt", action=OptionalWord)
    @argument("--duckdb", "use DuckDB, which needs no Java, on a local crawl", cli_only=True)
    @_row_format
    @argument("--as-of VERSION", "read the tables as of this commit", dest="version", type=int)
    def sql(self, query: str, version: int | None = None) -> DataFrame:
        """Runs Spark SQL, such as `SELECT url FROM documents`, over the tables of one commit."""
        from sparkcrawl.commands.query import sql

        return self._run("sql", sql, query, version)

    @command("everyday", "changes", "list added, changed and deleted documents")
    @argument("--since ROUND", "the end of this round (the start of the last crawl)", type=int)
    @_row_format
    def changes(self, since: int | None = None) -> DataFrame:
        """Lists the documents that have changed since the last `crawl` began, or since a round.

        It returns `url` and `change`, which is `added`, `changed` or `deleted`, in order of URL. A
        changed document has the `columns` that differ.

        Args:
            since: A finished round whose version vacuum has kept. 0 is the empty crawl.
        """
        from sparkcrawl.commands.changes import changes

        return self._run("changes", changes, since)

    @command("everyday", "export", "copy a table into plain files")
    @argument("TABLE")
    @argument("DIR", dest="folder")
    @argument("--format", choices=("parquet", "jsonl", "warc", "markdown", "delta"))
    @argument("--where RULE", "only the rows for which this SQL condition is true")
    @argument("--select COLUMNS", "only these columns, as in 'url, main_text AS text'")
    @argument("--since ROUND", "only the rows that differ from the end of this round", type=int)
    @argument("--include-opted-out", "also the pages whose sites opt out")
    @argument("--segment N", "only this segment's rows", type=int)
    @argument("--as-of VERSION", "read the table as of this commit", dest="version", type=int)
    def export(
        self,
        table: str,
        folder: str | Path,
        format: str = "parquet",
        *,
        segment: int | None = None,
        version: int | None = None,
        where: str | None = None,
        select: str | None = None,
        since: int | None = None,
        include_opted_out: bool = False,
    ) -> results.ExportSummary:
        """Copies a table into plain files in a new or empty folder, or updates a Delta table.

        It returns the folder, and the number and size of its files. For a table of pages, it also
        counts the pages that were left out because they opt out. With `since`, and for Delta, it
        counts the rows that were added, changed and deleted.

        Args:
            format: `parquet` or `jsonl`; `warc` for `content`; `markdown`, which is a file for
                each page, for `documents` and `pages`; or `delta`, which needs the `delta` extra.
            segment: Only this segment's rows.
            where: Only the rows for which this SQL condition is true.
            select: The columns, as a list in SQL, such as `url, main_text AS text`.
            since: Only the rows that differ from the end of this round, with a column `change`.
            include_opted_out: Also the pages that their sites ask not to be used.
        """
        from sparkcrawl.commands.export import export
        from sparkcrawl.stages.extract import Choice

        choice = Choice(table, where, select, segment, include_opted_out)
        return self._run("export", export, choice, folder, format, version, since)

    @command("everyday", "report", "write one HTML page about the crawl")
    @argument("--out FILE", "where it goes (CRAWL/report.html)")
    def report(self, out: str | Path | None = None) -> str:
        """Writes one HTML page about the crawl, and returns its path.

        Args:
            out: The file, by default the crawl's `report.html`. It must not be a folder, or one of
                the crawl's own files.
        """
        from sparkcrawl.commands.report import report

        return self._run("report", report, out)

    @command("everyday", "metrics", "print the crawl's metrics as Prometheus text")
    @argument("--push URL", "also send them to this Pushgateway")
    def metrics(self, push: str | None = None) -> str:
        """Returns the metrics as Prometheus text. `push` is a Pushgateway's URL to send them to."""
        from sparkcrawl.commands.report import metrics

        return self._run("metrics", metrics, push)

    def latency(
        self,
        stage: str,
        rounds: int | Iterable[int] | None = None,
        hosts: str | Iterable[str] | None = None,
    ) -> Digest:
        """Merges a stage's stored latency digests into one t-digest of milliseconds.

        Args:
            stage: `fetch`, `parse` or `index`.
            rounds: Only these rounds.
            hosts: Only these hosts. Only `fetch` keeps latency by host.
        """
        from sparkcrawl.commands.report import latency

        return self._run("latency", latency, stage, rounds, hosts)

    def probability_depth_at_most(self, x: float, window: Span | bool | None = None) -> float:
        """Returns P(link depth ≤ x) for the URLs that generate has handed out, or NaN if none.

        Args:
            window: Count only this last stretch of time. True means `depth.window`.
        """
        from sparkcrawl.commands.report import probability_depth_at_most

        return probability_depth_at_most(self._context, x, window)

    # Steering hosts and URLs.

    @command("everyday", "hosts block", "stop requests to a key, by default until unblock")
    @_key
    @argument("--for DURATION", "for so long, as in 12h", dest="duration")
    @argument("--until TIME", "until this time")
    def block(
        self, key: str, duration: Span | None = None, *, until: Time | None = None
    ) -> blocks.BlockSummary:
        """Stops requests to a key, and returns when the block ends.

        It takes no claim, so it reaches a running fetch's next slice.

        Args:
            key: A host, a domain or an address, as `partition.mode` has it.
            duration: How long the block lasts.
            until: Instead, the future time at which it ends. With neither, `unblock` ends it.
        """
        return self._block_editor().block(key, duration, until)

    @command("everyday", "hosts unblock", "lift a key's blocks, the site's own too")
    @_key
    def unblock(self, key: str) -> blocks.BlockSummary:
        """Lifts a key's blocks: the operator's, and those that the site asked for."""
        return self._block_editor().unblock(key)

    @command("everyday", "hosts load", "add a file's columns to hostdb, for rules to use")
    @argument("FILE")
    @_column
    def load_hosts(self, file: str | Path, column: str | None = None) -> hosts.LoadHostsSummary:
        """Adds a file's columns to `hostdb`, where rules can use them.

        It returns how many hosts were loaded, and each column's type.

        Args:
            file: A table with a row for each host, and no column that is one of `hostdb`'s own.
            column: The column of hosts, by header or number.
        """
        from sparkcrawl.commands.hosts import load_hosts

        return load_hosts(self._context, str(file), column)

    @command("everyday", "hosts remove", "take a host down: URLs, content and documents")
    @argument("HOST")
    def remove_host(self, host: str) -> hosts.RemoveHostSummary:
        """Takes a host down until `restore_host`: erases its URLs, pages and anchor texts.

        The same name with or without `www.` goes too, and the crawl must have one of the two. Other
        subdomains stay. It returns how many URLs and documents were removed.
        """
        from sparkcrawl.commands.hosts import remove_host

        return self._once("hosts remove", remove_host, host)

    @command("everyday", "hosts restore", "lift a takedown")
    @argument("HOST")
    def restore_host(self, host: str) -> hosts.RestoreHostSummary:
        """Lifts a host's takedown, with and without `www.`, and returns the restored names.

        Nothing comes back by itself: give the host a seed, and crawl. It refuses a host that is not
        taken down.
        """
        from sparkcrawl.commands.hosts import restore_host

        return self._once("hosts restore", restore_host, host)

    @command(
        "everyday",
        "hosts confirm",
        "accept that a host has shut us out, and delete its pages on hold",
    )
    @argument("HOST")
    def confirm_shutout(self, host: str) -> hosts.ConfirmSummary:
        """Accepts that a host has shut us out: deletes its pages on hold, and ends the warning.

        The host must be one that `status` lists as a shutout. It returns how many URLs were on
        hold, and how many documents were deleted.
        """
        from sparkcrawl.commands.hosts import confirm_shutout

        return self._once("hosts confirm", confirm_shutout, host)

    @command("everyday", "recrawl", "make fetched URLs due now")
    @argument("--where RULE", "only those for which this rule over crawldb is true")
    def recrawl(self, where: str | None = None) -> upkeep.RecrawlSummary:
        """Makes the URLs that have been tried due now, and counts them. Their intervals stay.

        Args:
            where: A rule over `crawldb`, to recrawl only the URLs for which it is true.
        """
        from sparkcrawl.commands.upkeep import recrawl

        return self._once("recrawl", recrawl, where)

    # Upkeep.

    @command("upkeep", "refilter", "apply the [urls] settings to stored URLs")
    @argument("--dry-run", "only count what each rule would remove")
    def refilter(self, *, dry_run: bool = False) -> upkeep.RefilterSummary:
        """Applies the `[urls]` settings to the stored URLs, or with `dry_run` only counts.

        It returns how many URLs each rule affects, and how many documents were deleted. It changes
        nothing while a segment is still open under the old rules, and refuses instead.
        """
        from sparkcrawl.commands.upkeep import refilter

        return (self._run if dry_run else self._once)("refilter", refilter, bool(dry_run))

    @command("upkeep", "drop", "give up an open segment, and free its URLs")
    @argument("SEGMENT", type=int)
    def drop(self, segment: int) -> results.DropSummary:
        """Gives up an open segment, so that its URLs can be handed out again, and counts them.

        `status` lists the open segments. One whose pages have replaced earlier ones for good is
        refused.
        """
        from sparkcrawl.commands.upkeep import drop_segment

        return self._once("drop", drop_segment, segment)

    @command("upkeep", "history", "list the commits")
    @argument("--limit N", "only the latest so many", type=int)
    def history(self, limit: int | None = None) -> list[CommitSummary]:
        """Lists the commits that changed something, oldest first: all, or the latest `limit`."""
        return status.history(self._context.log, limit)

    @command("upkeep", "rollback", "return to an earlier version")
    @argument("VERSION", "by default, undo the latest change", type=int, nargs="?")
    def rollback(self, version: int | None = None) -> RollbackSummary:
        """Returns to an earlier version by a new commit, and gives the numbers of both.

        Settings, takedowns, blocks and delays stay as they are. It raises `StorageError` if one of
        the version's files is gone.

        Args:
            version: By default the one before the latest change.
        """
        context = self._context
        summary = status.rollback(context.log, version, context.run_id, context.settings)
        if context.log.read().unsettled:
            self._settle_takedowns()
        return summary

    @command("upkeep", "compact", "merge each table's changes into its base now")
    def compact(self) -> results.CompactSummary:
        """Merges every table's changes into its base, and counts the parts that it merged.

        Rounds do so by themselves when it pays.
        """
        from sparkcrawl.stages.loop import compact

        context = self._context
        with context.claim("compact"):
            return compact(context, fully=True)

    @command("upkeep", "vacuum", "free the space of old versions and page bodies")
    @argument("--keep-versions DURATION", "instead of store.keep_versions")
    @argument("--keep-content DURATION", "instead of store.keep_content")
    def vacuum(
        self, keep_versions: Span | None = None, keep_content: Span | None = None
    ) -> upkeep.VacuumSummary:
        """Frees the space of old versions and page bodies; counts the versions, files and bytes.

        The two durations default to `store.keep_versions` and `store.keep_content`.
        """
        from sparkcrawl.commands.upkeep import vacuum

        return vacuum(self._context, keep_versions, keep_content)

    @command("upkeep", "check", "verify every file, and recount")
    def check(self) -> upkeep.CheckSummary:
        """Reads every file, recounts the totals, and returns the `problems`; `ok` means none."""
        from sparkcrawl.commands.upkeep import check

        return self._run("check", check)

    # Other crawlers.

    @command("everyday", "warc import", "take in WARC files as fetched pages, and index them")
    @argument("PATH", "a WARC or WACZ file, a folder or a glob", dest="paths", nargs="+")
    def warc_import(self, paths: str | Path | Iterable[str | Path]) -> warc.WarcImportSummary:
        """Takes in archived responses as one round, with no request, and creates a new crawl.

        Each URL gets its newest capture, unless the crawl holds a newer answer. It counts the
        captures that were imported and skipped, and the damaged records. It is refused while a
        segment waits for update.

        Args:
            paths: WARC or WACZ files, folders of them or globs, as local paths or Hadoop URIs.
        """
        from sparkcrawl.commands.warc import warc_import

        return self._run("warc import", warc_import, paths)

    @command("upkeep", "nutch import", "read Nutch's CrawlDb and HostDb")
    @argument("--crawldb DIR", "the folder that holds current/", required=True)
    @argument("--hostdb DIR", "the folder that holds current/")
    def nutch_import(
        self, crawldb: str | Path, hostdb: str | Path | None = None
    ) -> exchange.NutchImportSummary:
        """Reads Nutch's databases, each the folder above a `current/`, and creates a new crawl.

        In a crawl that exists, a record replaces its URL's row. A missing or damaged database
        leaves the crawl as it was. It counts the new, replaced, repeated and skipped records.
        """
        from sparkcrawl.commands.exchange import nutch_import

        return self._run("nutch import", nutch_import, crawldb, hostdb)

    @command("upkeep", "nutch export", "write DIR/crawldb and DIR/hostdb")
    @argument("DIR", dest="folder")
    def nutch_export(self, folder: str | Path) -> exchange.NutchExportSummary:
        """Writes `crawldb` and `hostdb` into a folder that has neither, for Nutch to carry on with.

        It returns the folder, and how many URLs and hosts it wrote.
        """
        from sparkcrawl.commands.exchange import nutch_export

        return self._run("nutch export", nutch_export, folder)

    @command("upkeep", "frontier push", "send fetch lists, blocks and delays")
    @argument("ADDRESS", "HOST or HOST:PORT")
    @argument("--segment N", "default: all that are unfetched, or the latest", type=int)
    @argument("--crawl-id ID", "the crawl's name in the frontier")
    def frontier_push(
        self, address: str, *, segment: int | None = None, crawl_id: str = ""
    ) -> exchange.FrontierSummary:
        """Sends fetch lists, blocks and delays to a URLFrontier server, and counts each.

        It needs the `frontier` extra. The crawl is not changed.

        Args:
            address: `HOST` or `HOST:PORT`.
            segment: By default those that wait to be fetched, or else the latest.
            crawl_id: The crawl's name in the frontier.
        """
        from sparkcrawl.commands.exchange import frontier_push

        return self._run("frontier push", frontier_push, address, segment, crawl_id)

    # What the methods share.

    @property
    def _context(self) -> CrawlContext:
        """The context for a command, which sees all that has changed since the last one."""
        self._opened.refresh()
        return self._opened

    def _run(
        self,
        command: str,
        work: Callable[Concatenate[CrawlContext, _Arguments], _Result],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Result:
        """Calls `work(context, *arguments)` with no claim, and turns Spark's errors into ours."""
        from sparkcrawl.spark.failures import translate_errors

        with translate_errors(command):
            return work(self._context, *arguments, **named)

    def _once(
        self, command: str, work: Callable[..., AnySummary], *arguments: object
    ) -> AnySummary:
        """Calls `work(context, *arguments)` under the claim, unless this run has done so."""
        context = self._context
        return context.once(command, arguments, lambda: work(context, *arguments))

    def _block_editor(self) -> blocks.BlockEditor:
        from sparkcrawl.commands.blocks import BlockEditor

        context = self._context
        return BlockEditor(context.log, context.settings, context.clock.now(), context.run_id)

    def _settle_takedowns(self) -> None:
        context = self._context
        context.settings.announced = True  # by the rollback before this
        with context.claim("rollback"):  # every writer begins by settling them
            pass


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
            unset: Remembered settings to forget first: a name, a table's entry or a whole section.

        Returns:
            The `settings`, with their secrets masked.

        Raises:
            InputError: A name is unknown, or the settings that would be left do not go together.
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
