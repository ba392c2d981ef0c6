"""The commands that run rounds, whole or a stage at a time.

Each checks its arguments and settings first, so that a mistake is refused before anything is
committed. It then takes the claim, and calls its stage in `sparkcrawl.stages`.
"""

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from pyspark.sql import DataFrame

from sparkcrawl import results
from sparkcrawl.bridges.search.server import EngineClient
from sparkcrawl.clock import Span, to_seconds
from sparkcrawl.errors import InputError
from sparkcrawl.results import AnySummary, NoSegment
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.stages import delivery, fetch, generate, index, inject, loop, parse, update
from sparkcrawl.stages.chunks import cut_again_if_due
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.fetch_checks import check_driver_port, check_fetch
from sparkcrawl.stages.function import check_function, hand_on
from sparkcrawl.stages.keep import checked_keep
from sparkcrawl.web.fetcher.parsing import check_parse_settings

Seeds = DataFrame | str | Path | Iterable[str | Path]


def run_crawl(
    context: CrawlContext,
    seeds: Seeds | None,
    column: str | None,
    budget: loop.Budget,
    on_inject: Callable[[results.InjectSummary], None],
    on_round: Callable[[results.RoundSummary], None],
) -> results.CrawlSummary:
    generate.check_rules(context)
    _check_fetch(context)
    check_after_fetch(context)
    injected = None
    if seeds is not None:
        on_inject(injected := run_inject(context, seeds, "keep", column))
    with context.claim("crawl"):
        check_driver_port(context)
        is_repeat = context.log.read().run(context.run_id).rounds > 0
        summary = loop.run_rounds(context, budget, on_round)
        if is_repeat:
            context.skip_remembering()
        return {"inject": injected, **summary}


def check_after_fetch(context: CrawlContext) -> None:
    """Raises `InputError` if parse or index could not run with these settings."""
    check_parse_settings(context.config.parse)
    check_function(context.config.index)
    checked_keep(context.spark, context.config)
    if context.config.index.engine:
        EngineClient(context.config.index).close()  # checks its settings, and sends nothing


def budget_of(rounds: int, max_pages: int | None, max_time: Span | None, wait: Span) -> loop.Budget:
    """Returns the budget of a crawl that starts now. A negative count means no limit."""
    seconds = math.inf if max_time is None else to_seconds(max_time, "--max-time")
    return loop.Budget(
        rounds=math.inf if rounds < 0 else rounds,
        pages=math.inf if max_pages is None or max_pages < 0 else max_pages,
        deadline=time.monotonic() + seconds,
        wait=to_seconds(wait, "--wait"),
    )


def run_inject(
    context: CrawlContext, seeds: Seeds, known: inject.Known, column: str | None
) -> results.InjectSummary:
    with translate_errors("inject"):
        if isinstance(seeds, DataFrame):
            return inject.inject_frame(context, seeds, known, column)
        listed = [seeds] if isinstance(seeds, str | Path) else seeds
        return inject.inject_listed(context, list(map(str, listed)), known, column)


def run_generate(
    context: CrawlContext, top_n: int | None, segments: int, dry_run: bool
) -> results.GenerateSummary | results.DryRunSummary:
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


def run_fetch(context: CrawlContext) -> results.FetchSummary | NoSegment:
    _check_fetch(context)
    with context.claim("fetch"):
        check_driver_port(context)
        return _on_oldest_segment(context, "fetch", fetch.fetch, after=None)


def run_parse(
    context: CrawlContext, segment: int | None, all: bool
) -> results.ParseSummary | NoSegment:
    check_parse_settings(context.config.parse)
    if all and segment is not None:
        raise InputError("give --all or --segment, not both")
    if all:
        return context.once("parse all", (), lambda: parse.parse_all(context))
    if segment is not None:
        return context.once("parse", (segment,), lambda: parse.parse_segment(context, segment))
    return _on_oldest_segment(context, "parse", parse.parse, after="fetch")


def run_update(context: CrawlContext) -> results.UpdateSummary | NoSegment:
    with context.claim("update"):
        summary = _on_oldest_segment(context, "update", update.update, after="parse")
        loop.compact(context)
        return summary


def run_index(context: CrawlContext, no_crawldb: bool, resend: bool) -> results.IndexSummary:
    check_function(context.config.index)
    if not resend:
        return context.once(
            "index", (not no_crawldb,), lambda: index.index(context, not no_crawldb)
        )
    settings = context.config.index
    if not (settings.engine or settings.function):
        raise InputError("--resend needs index.engine and index.url, or index.function")

    def work() -> results.IndexSummary:
        summary = results.IndexSummary(indexed=0, deleted=0, rejected=0)
        if settings.engine:
            summary = delivery.resend(context, ends_command=not settings.function)
        cut_again_if_due(context)
        return hand_on(context, summary, resend=True)

    return context.once("index resend", (), work)


def _on_oldest_segment(
    context: CrawlContext,
    stage: str,
    run: Callable[[CrawlContext, int], AnySummary],
    *,
    after: str | None,
) -> AnySummary | NoSegment:
    """Runs a stage on the oldest segment that waits for it, and has passed the stage `after`."""

    def work() -> AnySummary | NoSegment:
        segment = context.log.read().waiting(stage, after)
        return NoSegment(segment=None) if segment is None else run(context, segment.number)

    return context.once(stage, (), work)


def _check_fetch(context: CrawlContext) -> None:
    context.settings.require_secrets()
    context.check_policy()
    check_fetch(context)
