"""Leaves out of a copy the pages that the operator's rules forbid, and those that opt out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, Final

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Config
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import broadcast_if_few, hashed
from sparkcrawl.spark.sql import URL_KEY, assign, instant
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.parse import parse_content
from sparkcrawl.stages.repeats import RESPONSE_TABLES
from sparkcrawl.stages.robots import apply_rules, newest_files
from sparkcrawl.store import schema
from sparkcrawl.store.state import State, distinct
from sparkcrawl.store.tables import with_repeats
from sparkcrawl.web.extract import signals
from sparkcrawl.web.urls.policy import UrlPolicy

# These columns identify one stored response, and what was parsed from it.
RESPONSE: Final = [*URL_KEY, "segment"]
# The tables that have a page's words or body, each with the columns that identify the page.
PAGE_COLUMNS: Final = {
    "documents": URL_KEY,
    "chunks": URL_KEY,
    "pages": URL_KEY,
    "content": RESPONSE,
    "links": ["source_host", "source"],
}

_IS_NOT_BINDING: Final = " OR ".join(f"startswith(it, '{it}')" for it in signals.NOT_BINDING)
_OPTS_OUT: Final = f"exists(optouts, it -> NOT ({_IS_NOT_BINDING}))"

_SIGNALS: Final = schema.columns(
    host=schema.TEXT,
    url=schema.TEXT,
    segment=schema.INT,
    optouts=schema.TEXTS,
    noindex=schema.BOOL,
    unavailable_after=schema.TIME,
)
_URLS: Final = schema.columns(host=schema.TEXT, url=schema.TEXT)


class PageScreen:
    """Screens rows of a table as of one commit, by what a later one knows of their pages."""

    def __init__(
        self,
        context: CrawlContext,
        table: str,
        state: State,
        latest: State,
        keep: Callable[[DataFrame], DataFrame],
    ) -> None:
        self._context, self._reader = context, context.reader
        self._table, self._columns = table, PAGE_COLUMNS[table]
        self._id_columns = RESPONSE[: len(self._columns)]
        self._state, self._latest = state, latest
        self._keep = keep

    def without_forbidden(self, rows: DataFrame) -> DataFrame:
        """Returns the rows, less those of URLs that the operator's lists and patterns forbid."""
        if not self._context.policy.lists_hash():
            return rows
        if self._table == "content":
            urls = self._reader.table(self._state, "content")
        else:
            pages = self._reader.table(self._state, self._parsed_table)
            is_sitemap = "outcome = 'sitemap'" if "outcome" in pages.columns else "false"
            urls = pages.withColumn("sitemap", F.expr(is_sitemap))
        forbidden = _forbidden_by_operator(urls, self._context.policy)
        return self._without(rows, self._keep(forbidden))

    def without_opted_out(self, rows: DataFrame) -> tuple[DataFrame, int]:
        """Returns the rows, less those of pages that opt out, and the number of those pages."""
        page_ids = self._keep(rows.select(*self._columns).toDF(*self._id_columns).distinct())
        robots, agent = self._reader.table(self._latest, "robots"), self._context.config.fetch.agent
        by_site = page_ids.join(_refused_by_site(page_ids, robots, agent), URL_KEY, "left_semi")
        by_page = page_ids.join(self._refused_by_page(page_ids), self._id_columns, "left_semi")
        refused = self._keep(by_site.unionByName(by_page).select(*self._id_columns))
        return self._without(rows, refused), refused.select("url").distinct().count()

    @property
    def _parsed_table(self) -> str:
        return "documents" if self._table in ("documents", "chunks") else "pages"

    def _refused_by_page(self, page_ids: DataFrame) -> DataFrame:
        context, pages = self._context, self._reader.table(self._latest, "pages")
        if self._table != "content":
            own = self._reader.table(self._state, self._parsed_table)
            both = own.select(*URL_KEY, "optouts").union(pages.select(*URL_KEY, "optouts"))
            return both.where(_OPTS_OUT)
        stored, repeats = (
            distinct(self._state.table(name).parts, self._latest.table(name).parts)
            for name in RESPONSE_TABLES
        )
        content = with_repeats(self._reader, self._reader.scan("content", stored), repeats)
        wanted = content.join(self._ready_to_join(page_ids.select(*URL_KEY)), URL_KEY, "left_semi")
        now = context.clock.now()
        return _refused_responses(wanted, pages, context.config, context.policy, now)

    def _without(self, rows: DataFrame, page_ids: DataFrame) -> DataFrame:
        columns = self._columns[: len(page_ids.columns)]
        kept = rows.join(self._ready_to_join(page_ids.toDF(*columns)), columns, "left_anti")
        return kept.select(*(f"`{name}`" for name in rows.columns))  # a join puts its columns first

    def _ready_to_join(self, page_ids: DataFrame) -> DataFrame:
        return broadcast_if_few(page_ids, page_ids.count())


def _forbidden_by_operator(urls: DataFrame, policy: UrlPolicy) -> DataFrame:
    """Returns the URLs that the operator's rules forbid. `sitemap` marks the sitemaps.

    A version of a table hides its own takedowns, so they are not applied here.
    """

    def is_forbidden(row: dict[str, Any]) -> bool:
        return policy.forbids(row["url"], row["host"], row["sitemap"]) not in (None, "taken_down")

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.RecordBatch.from_pylist(list(filter(is_forbidden, batch.to_pylist())), _URLS)

    return urls.select(*URL_KEY, "sitemap").mapInArrow(task, sql.ddl(_URLS))


def _refused_by_site(urls: DataFrame, robots: DataFrame, agent: str) -> DataFrame:
    """Returns the URLs that the latest robots.txt forbids, or that it or tdmrep.json opts out."""
    ruled = apply_rules(urls, newest_files(robots), agent)
    return ruled.where(f"NOT allowed OR {_OPTS_OUT}").select(*URL_KEY)


def _refused_responses(
    content: DataFrame, pages: DataFrame, config: Config, policy: UrlPolicy, now: datetime
) -> DataFrame:
    """Returns the responses that opt out or are `noindex`, and all of a URL's if its latest does.

    `pages` has only a URL's latest response, and none once it is gone, so the others are parsed.
    """
    unparsed = content.join(hashed(pages.select(*RESPONSE)), RESPONSE, how="left_anti")
    bare = replace(config, parse=replace(config.parse, main_text="off", function=None), fields={})
    parsed = parse_content(
        assign(unparsed, robots_optouts="CAST(NULL AS array<string>)"), bare, policy
    )
    columns = _SIGNALS.names
    said = (
        pages.select(*columns)
        .union(parsed.select(*columns))
        .union(_header_signals(content, config.fetch.agent))
    )
    refuses = f"(noindex OR unavailable_after <= {instant(now)} OR {_OPTS_OUT}) IS TRUE"
    latest = f"first({refuses}) OVER (PARTITION BY host, url ORDER BY segment DESC, {refuses} DESC)"
    return assign(said, refused=f"{refuses} OR {latest}").where("refused").select(*RESPONSE)


def _header_signals(content: DataFrame, agent: str) -> DataFrame:
    """Returns what each response's headers say, which `pages` lacks for a body it cannot read."""

    def of_row(row: dict[str, object], headers: dict[str, str]) -> dict[str, object]:
        directives = signals.robots_directives(headers, (), agent)
        return row | {
            "optouts": signals.optouts(headers, (), directives),
            "noindex": signals.is_noindex(directives),
            "unavailable_after": signals.unavailable_after(directives),
        }

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = [of_row(row, dict(row["headers"] or ())) for row in batch.to_pylist()]
            yield pa.RecordBatch.from_pylist(rows, _SIGNALS)

    return content.select(*RESPONSE, "headers").mapInArrow(task, sql.ddl(_SIGNALS))
