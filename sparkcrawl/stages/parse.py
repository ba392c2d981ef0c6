"""The parse stage turns fetched responses into pages, with their text and links.

`parse` is the entry point for a round. `parse_segment` and `parse_all` parse stored responses
again, and leave their pages for index.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Final

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkcrawl.config import Config, ParseWithFields
from sparkcrawl.errors import InputError
from sparkcrawl.metrics.latency import Tally
from sparkcrawl.metrics.rounds import count_outcomes, outcomes_and_reasons, prefixed, record
from sparkcrawl.results import FunctionError, ParseNotes, ParseSummary
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import broadcast_if_few, hashed
from sparkcrawl.spark.sizing import fitted_parser
from sparkcrawl.spark.sql import URL_KEY, assign
from sparkcrawl.stages.changes import as_changes, remembering
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import apply_changes, pages_stored
from sparkcrawl.stages.refusals import MAY_STAND_IN
from sparkcrawl.stages.repeats import responses_of
from sparkcrawl.stages.update import after_reparse
from sparkcrawl.store import schema
from sparkcrawl.store.state import Segment, State, TableParts
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.web.extract.version import parsed_by
from sparkcrawl.web.urls.policy import UrlPolicy

_EXTRAS: Final = ("office", "pdf")
_INVALID: Final = "invalid_"  # before a field's name, in a segment's counts
_ERRORS: Final = schema.columns(url=schema.TEXT, function_error=schema.TEXT)


# The number of the segment in which the pages of `parse --all` wait for index. Rounds begin at 1.
WHOLE_CRAWL: Final = 0


def parse_content(content: DataFrame, config: Config, policy: UrlPolicy) -> DataFrame:
    """Returns the `pages` rows for these rows of `content`."""
    settings, agent = fitted_parser(content.sparkSession, config.parsing), config.fetch.agent

    def parse_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from sparkcrawl.web.fetcher.parsing import parse_pages

        return parse_pages(batches, settings, policy, agent)

    return content.mapInArrow(parse_task, sql.ddl(schema.PAGES))


def with_signatures(crawldb: DataFrame, pages: DataFrame) -> DataFrame:
    """Returns the changes that give CrawlDb rows the signatures and other hashes of these pages."""
    new = {name: f"new_{name}" for name in ("signature", "gist", "notice_hash")}
    parsed = pages.where("outcome != 'failed'")
    hashes = parsed.selectExpr(*URL_KEY, *(f"{name} {renamed}" for name, renamed in new.items()))
    rows = remembering(crawldb.join(hashed(hashes), URL_KEY))
    is_same = " AND ".join(f"{name} <=> {renamed}" for name, renamed in new.items())
    differing = rows.where(
        f"signature IS NOT NULL AND new_signature IS NOT NULL AND NOT ({is_same})"
    )
    return as_changes(assign(differing, **new))


# Counts of parsed pages, and what a user should act on: function errors and missing extras.


def count_pages(txn: Transaction, parts: TableParts, fields: Iterable[str]) -> Tally:
    return count_outcomes(
        txn.reader.files(parts, schema.PAGES),
        link_count="link_count",
        minhashes="minhash IS NOT NULL",
        may_stand_in=MAY_STAND_IN,
        **{_INVALID + name: f"map_contains_key(invalid_fields, '{name}')" for name in fields},
    )


def segment_counts(counted: Tally) -> dict[str, int]:
    """Returns the counts that a segment keeps of its parse, for later stages and the summary."""
    outcomes, reasons = outcomes_and_reasons(counted)

    def pages_with(words: str) -> int:
        return sum(count for reason, count in reasons.items() if words in reason)

    return {
        "links": counted.sums["link_count"],
        **{name: counted.sums[name] for name in ("minhashes", "may_stand_in")},
        "sitemaps": outcomes.get("sitemap", 0),
        "function_errors": pages_with("function: "),  # each has a `function_error` too
        **{f"needs_{extra}": pages_with(f"needs the {extra} extra") for extra in _EXTRAS},
        **{name: n for name, n in counted.sums.items() if n and name.startswith(_INVALID)},
    }


def notes(reader: TableReader, parts: TableParts, counts: Mapping[str, int]) -> ParseNotes:
    errors = counts.get("function_errors", 0)
    return {
        "function_errors": errors,
        "function_error": _first_error(reader, parts) if errors else None,
        "waiting_for_extra": {it: n for it in _EXTRAS if (n := counts.get(f"needs_{it}"))},
        "invalid_fields": {
            name.removeprefix(_INVALID): n
            for name, n in counts.items()
            if name.startswith(_INVALID)
        },
    }


def summarize(reader: TableReader, number: int, parts: TableParts, counted: Tally) -> ParseSummary:
    outcomes, reasons = outcomes_and_reasons(counted)
    noted = notes(reader, parts, segment_counts(counted))
    return {
        "segment": number,
        "outcomes": outcomes,
        "reasons": reasons,
        "links": counted.sums["link_count"],
        "function_errors": noted["function_errors"],
        "function_error": noted["function_error"],
        "waiting_for_extra": noted["waiting_for_extra"],
        "invalid_fields": noted["invalid_fields"],
    }


def for_commit(summary: ParseSummary) -> ParseSummary:
    """Returns the summary without its traceback, which quotes the user's code."""
    return {**summary, "function_error": None}


def _first_error(reader: TableReader, parts: TableParts) -> FunctionError | None:
    failed = reader.files(parts, _ERRORS).where("function_error IS NOT NULL")
    rows = failed.orderBy("url").take(1)
    return next((FunctionError(url=row.url, traceback=row.function_error) for row in rows), None)


# The stage, for a segment that waits for it.


def parse(context: CrawlContext, number: int) -> ParseSummary:
    """Parses what is left of a segment's responses, and commits its pages with their counts."""
    started = time.monotonic()
    hash_again_if_due(context)
    logger.info(f"parse, round {number}")
    with context.transaction() as txn:
        segment = txn.state.segment(number)
        segment = segment.with_parts(pages=_parse_rest(context, txn, segment))
        counted = count_pages(txn, segment.parts["pages"], context.config.fields)
        outcomes, _ = outcomes_and_reasons(counted)
        values = prefixed("outcome", outcomes)
        counts = segment_counts(counted)
        values |= {name: counts[name] for name in ("links", "function_errors")}
        values["seconds"] = time.monotonic() - started
        record(txn, number, "parse", values, context.clock.now(), counted.digest)
        parsed = segment.after("parse", **counts)
        txn.change(lambda state: state.with_segment(parsed))
        if txn.state.signature_of is None:
            txn.change(lambda state: replace(state, signature_of=hashing(context.config)))
        summary = summarize(txn.reader, number, segment.parts["pages"], counted)
        context.commit(txn, "parse", for_commit(summary))
        return summary


def _parse_rest(context: CrawlContext, txn: Transaction, segment: Segment) -> TableParts:
    """Parses the responses that the fetch tasks did not."""
    fetched = segment.counts.get("fetched", 0)
    parsed = txn.reader.count(segment.parts.get("pages", ()))
    if parsed >= fetched:
        return ()
    txn.expect(segment.urls, pages=pages_stored(txn.state) + fetched)
    content = responses_of(txn, segment)
    if parsed:
        done = txn.reader.scan("pages", segment.parts["pages"]).select(*URL_KEY)
        content = content.join(hashed(done), URL_KEY, how="left_anti")
    return txn.upsert("pages", parse_content(content, context.config, context.policy))


# Parsing stored responses again, with no request.


def parse_segment(context: CrawlContext, number: int) -> ParseSummary:
    """Parses those of a finished segment's responses that are still their URLs' latest."""
    with context.transaction() as txn:
        if _is_open(txn.state, number):
            raise _still_open(number)
        if _is_open(txn.state, WHOLE_CRAWL):
            raise InputError("the pages of `parse --all` wait for index: index them first")
        parts, _ = _parse_stored(context, txn, f"segment = {number}")
        if not parts:
            raise InputError(f"segment {number} has no stored page that is its URL's latest")
        summary = _hand_on(context, txn, number, parts)
        context.commit(txn, "parse again", for_commit(summary))
        return summary


def parse_all(context: CrawlContext) -> ParseSummary:
    """Parses every URL's latest stored response. A 304 stores none, so it may be an old one."""
    logger.info("parse, all pages")
    with context.transaction() as txn:
        for segment in txn.state.segments:  # index would put their pages over the new ones
            if segment.number != WHOLE_CRAWL and segment.parts.get("pages"):
                raise _still_open(segment.number)
        parts, wanted = _parse_stored(context, txn, "true")
        dropped = wanted - txn.reader.count(parts)
        if (
            _is_open(txn.state, WHOLE_CRAWL)
            and txn.state.segment(WHOLE_CRAWL).urls > wanted - dropped
        ):
            raise InputError("the last `parse --all` had bodies that are gone now: index it first")
        summary = _hand_on(context, txn, WHOLE_CRAWL, parts)
        summary["bodies_dropped"] = dropped
        txn.change(lambda state: replace(state, signature_of=hashing(context.config)))
        if parts:
            context.commit(txn, "parse again", for_commit(summary))
        return summary


def _parse_stored(context: CrawlContext, txn: Transaction, which: str) -> tuple[TableParts, int]:
    """Parses again the latest responses that satisfy `which`, and replaces their pages.

    Returns the new parts, and the number of pages that were wanted, some of which may have no
    stored body.
    """
    txn.expect(pages_stored(txn.state))
    latest = txn.read("pages").where(which).select(*URL_KEY, "segment")
    wanted = latest.count()
    content = responses(txn.read("content").where(which), latest, wanted)
    return txn.upsert("pages", parse_content(content, context.config, context.policy)), wanted


def hashing(config: Config) -> str:
    """Returns a name for all that decides a body's signature and gist."""
    hashes_fields = config.parse.signature == "text" or config.fetch.render != "never"
    parser = parsed_by(ParseWithFields(fields=config.fields if hashes_fields else {}))
    return f"{config.parse.signature} {parser}"


def hash_again_if_due(context: CrawlContext) -> None:
    """Hashes the stored bodies again once `parse.signature`, or the parser itself, has changed.

    A page would otherwise look changed at its next fetch, to its schedule and to the search for
    walls, although its site has not touched it.
    """
    config, state = context.config, context.log.read()
    # Pages that update has yet to judge may be walls, whose hashes must not reach CrawlDb.
    any_unjudged = any(it.waits_for("update") and it.parts.get("pages") for it in state.segments)
    if state.signature_of in (hashing(config), None) or any_unjudged:
        return
    logger.info("the parser or its settings have changed: hashing the stored pages again")
    if not config.parse.function:  # which may need the main text to decide on `noindex`
        config = replace(config, parse=replace(config.parse, main_text="off"))
    with context.transaction() as txn:
        txn.expect(pages_stored(txn.state))
        latest = txn.read("pages").select(*URL_KEY, "segment")
        content = responses(txn.read("content"), latest, pages_stored(txn.state))
        changes = with_signatures(
            txn.read("crawldb"), parse_content(content, config, context.policy)
        )
        apply_changes(txn, changes, context.clock.now(), any_signed=True)
        txn.change(lambda state: replace(state, signature_of=hashing(config)))
        context.commit(txn, "signatures", {"signature": config.parse.signature}, last=False)


def responses(content: DataFrame, latest: DataFrame, count: int) -> DataFrame:
    """Returns the rows of `content` that `latest` names. `count` is about how many it names."""
    return content.join(broadcast_if_few(latest, count), latest.columns, how="left_semi")


def _hand_on(
    context: CrawlContext, txn: Transaction, number: int, parts: TableParts
) -> ParseSummary:
    """Brings CrawlDb in line with the new pages, and opens a segment that waits for index."""
    counted, now = count_pages(txn, parts, context.config.fields), context.clock.now()
    if parts:
        changes = after_reparse(txn.read("crawldb"), txn.reader.scan("pages", parts))
        apply_changes(txn, changes, now, any_signed=True)
        urls, done = sum(counted.counts.values()), ("fetch", "parse", "update")
        segment = Segment(number, now.timestamp(), urls, 0, "host", done, reparsed=True)
        txn.change(lambda state: state.with_segment(segment.with_parts(pages=parts)))
    return summarize(txn.reader, number, parts, counted)


def _is_open(state: State, number: int) -> bool:
    return any(segment.number == number for segment in state.segments)


def _still_open(number: int) -> InputError:
    return InputError(f"segment {number} is still open: finish its round, then parse again")
