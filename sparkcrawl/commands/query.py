"""Reads the tables as users see them: `Crawl.table`, and the commands sql and changes."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, Final

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.errors import InputError
from sparkcrawl.spark.failures import first_sentence, translate_errors
from sparkcrawl.spark.session import query_session
from sparkcrawl.spark.sql import URL_KEY
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.hostdb import read_hosts
from sparkcrawl.stages.parse import parse_content, responses
from sparkcrawl.store.fields import typed_columns
from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.schema import CATALOG, PUBLIC_TABLES
from sparkcrawl.store.state import State
from sparkcrawl.store.tables import TableReader, derived
from sparkcrawl.store.views import VIEWS

JSON_OPTIONS: Final = {
    "ignoreNullFields": "false",
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'",
}

# What a page says. Markup and menus leave all of it alone.
_SAID: Final = "to_json(struct(text_hash, xxhash64(json_ld), field_values))"


def table(context: CrawlContext, name: str, version: int | None) -> DataFrame:
    log, mode = context.log, context.config.partition.mode
    reader = TableReader(context.callers_spark, log.files, log.root, tuned=False)
    return view(reader, log.read(version), name, mode, context.clock.now())


def view(reader: TableReader, state: State, name: str, mode: str, now: datetime) -> DataFrame:
    """Returns a public table as of a commit, without its hidden columns."""
    if name not in PUBLIC_TABLES:
        near = difflib.get_close_matches(name, PUBLIC_TABLES, n=1)
        hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(PUBLIC_TABLES)}"
        raise InputError(f"no table {name!r}; {hint}")
    if name == "hostdb":
        rows = read_hosts(reader, state, mode, now)
    elif name in VIEWS:
        rows = derived(name, reader.table(state, VIEWS[name].table))
    else:
        rows = reader.table(state, name)
    if name == "documents" and state.fields:
        rows = rows.selectExpr("*", *typed_columns(state.fields))
    # The filter keeps a view from being a bare set of files, which SQL could insert into.
    return rows.drop(*CATALOG[name].hidden if name in CATALOG else ()).where("true")


def sql(context: CrawlContext, query: str, version: int | None) -> DataFrame:
    """Runs a query. All of its tables are read from the same commit."""
    state, spark = context.log.read(version), query_session(context.callers_spark)
    reader = TableReader(spark, context.log.files, context.log.root)
    words = set(re.findall(r"\w+", query.lower()))
    mode, now = context.config.partition.mode, context.clock.now()
    for name in PUBLIC_TABLES:
        if name in words or "show" in words:  # opening a table checks each of its files
            view(reader, state, name, mode, now).createOrReplaceTempView(name)
    try:
        return spark.sql(query)
    except (ParseException, AnalysisException) as error:
        if "TABLE_OR_VIEW_NOT_FOUND" in str(error):
            missing = re.findall(r"`([^`]*)`", str(error))[0]
            raise InputError(f"no table {missing}: there are {', '.join(PUBLIC_TABLES)}") from None
        raise InputError(f"bad query: {first_sentence(error)}") from None


def changes(context: CrawlContext, since: int | None) -> DataFrame:
    log, latest = context.log, context.log.read()
    last = _last_round(latest)
    if since is not None and not 0 <= since <= last:
        raise InputError(f"--since must be from 0 to {last}, the last finished round, not {since}")
    then = end_of_round(log, latest, max(last - 1, 0) if since is None else since)
    reader = TableReader(query_session(context.callers_spark), log.files, log.root)
    before, after = reader.table(then, "documents"), reader.table(latest, "documents")
    found = differences(before, after)
    if count := (unsure := found.where("is_unsure")).count():
        same = _same_when_parsed_again(context, reader, unsure, count, then, latest)
        found = found.join(same, URL_KEY, how="left_anti")
    return found.select("url", "change").orderBy("url")


def differences(before: DataFrame, after: DataFrame) -> DataFrame:
    """Returns the `url` and `change` of each document that was added, changed or deleted.

    What two parsers say of a page cannot be compared, so such a change `is_unsure`.
    """
    old, new = (
        rows.selectExpr(
            *URL_KEY,
            f"true {side}_there",
            f"xxhash64({_SAID}) {side}_said",
            f"xxhash64(signature, title) {side}_signed",
            *(f"{name} {side}_{name}" for name in ("segment", "parsed_by")),
        )
        for side, rows in (("old", before), ("new", after))
    )
    other_parser = "NOT old_parsed_by <=> new_parsed_by"
    change = f"""CASE WHEN old_there IS NULL THEN 'added' WHEN new_there IS NULL THEN 'deleted'
        WHEN old_segment = new_segment OR old_said = new_said THEN NULL
        WHEN {other_parser} AND old_signed = new_signed THEN NULL ELSE 'changed' END"""
    rows = old.join(new, URL_KEY, how="full").withColumn("change", F.expr(change))
    return rows.where("change IS NOT NULL").selectExpr(
        *(*URL_KEY, "change", "old_segment", "new_segment"),
        f"change = 'changed' AND {other_parser} is_unsure",
    )


def _same_when_parsed_again(
    context: CrawlContext, reader: TableReader, unsure: DataFrame, count: int, *states: State
) -> DataFrame:
    """Returns the URLs whose old and new bodies say the same to today's parser."""
    # A command that only reads may not be able to import the user's function.
    config = replace(context.config, parse=replace(context.config.parse, function=None))

    def said(side: str, state: State) -> DataFrame:
        wanted = unsure.selectExpr(*URL_KEY, f"{side}_segment segment")
        content = responses(reader.table(state, "content"), wanted, count)
        pages = parse_content(content, config, context.policy).where("outcome = 'parsed'")
        return pages.selectExpr(*URL_KEY, f"xxhash64({_SAID}) said")

    old, new = map(said, ("old", "new"), states)
    return old.intersect(new).select(*URL_KEY)


def end_of_round(log: CommitLog, latest: State, number: int) -> State:
    """Returns the first commit in which a round and all before it were finished."""
    if number == 0:
        return State()
    oldest = latest
    for state in _ancestors(log, latest):
        if _last_round(state) < number:
            return oldest
        oldest = state
    if _last_round(oldest) > number:
        raise InputError(
            f"vacuum has removed the end of round {number}: --since can be 0, or "
            f"{_last_round(oldest)} and later. A longer store.keep_versions keeps more"
        )
    return oldest


def _last_round(state: State) -> int:
    """Returns the round up to which all are finished."""
    unfinished = (segment.number for segment in state.segments if not segment.reparsed)
    return min(unfinished, default=state.last_segment + 1) - 1


def _ancestors(log: CommitLog, newest: State) -> Iterator[State]:
    """Yields the kept commits that led to one, newest first, less those that a rollback undid."""
    state: State | None = newest
    while state:
        yield state
        rolled_back = state.action == "rollback"
        state = log.find(state.summary["to_version"] if rolled_back else state.version - 1)


def plain_rows(rows: DataFrame) -> Iterator[list[Any]]:
    """Yields each row's values as JSON has them, with times in UTC, a partition at a time."""
    numbered = rows.toDF(*(f"c{place}" for place in range(len(rows.columns))))
    lines = numbered.select(F.to_json(F.struct("*"), JSON_OPTIONS))
    with translate_errors("sql"):
        for (line,) in lines.toLocalIterator(prefetchPartitions=True):
            yield list(json.loads(line).values())


def plain_records(rows: DataFrame) -> list[dict[str, Any]]:
    """Collects a few rows as dictionaries, with their values as JSON has them."""
    lines = rows.select(F.to_json(F.struct("*"), JSON_OPTIONS)).collect()
    return [json.loads(line) for (line,) in lines]
