"""Decides which of an archive's captures the crawl takes in. These are pure transforms.

`with_originals` finds the body of each revisit, `new_site_files` picks robots.txt and tdmrep.json,
and `choose` picks one capture for each URL. What the crawl holds already competes as one more
capture, so that the order of files and imports does not matter.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Final

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Config
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import at, broadcast_if_few, first_of_each, hashed
from sparkcrawl.spark.sql import ORIGIN, URL_KEY, assign, one_of
from sparkcrawl.stages.changes import HAS_CONTENT
from sparkcrawl.stages.generate import inherited
from sparkcrawl.stages.refusals import IS_REFUSAL, MISSING
from sparkcrawl.stages.schedule import STANDS_FOR_NONE, default_interval
from sparkcrawl.store import schema
from sparkcrawl.store.schema import CAPTURES
from sparkcrawl.web.extract.signals import page_refusals
from sparkcrawl.web.fetcher.job import Row
from sparkcrawl.web.fetcher.parsing import small_batches

# A row for each capture that is of a page, and for each stored page that must be read again.
CHOICES: Final = schema.extended(
    schema.columns(
        **{
            name: CAPTURES.field(name).type
            for name in CAPTURES.names
            if name in ("skipped", "url", "host", "domain", "at", "outcome", "reason")
            or name.startswith(("location", "http_status", "new_headers", "keeps_headers"))
        }
    ),
    source=schema.LONG,  # the `id` of the row with its body; negative if that is in `content`
    is_stored=schema.BOOL,  # whether it is negative
    is_held=schema.BOOL,  # the crawl's own copy, and no capture
    is_new=schema.BOOL,  # true in one row of each URL that CrawlDb lacks
    lineage=schema.LINK_CONTEXT,
    optouts=schema.TEXTS,
    stored_hash=schema.BYTES,
    body_segment=schema.INT,
)

# A row for each capture of a page that has several copies, of which one at least is cut.
RIVALS: Final = schema.columns(
    **{name: CAPTURES.field(name).type for name in ("id", "at", "new_headers", "keeps_headers")},
    source=schema.LONG,
    is_stored=schema.BOOL,
)
_REFUSALS: Final = schema.columns(id=schema.LONG, refusals=schema.TEXTS)

REVISITS: Final = ("revisit", "not_modified")  # the outcomes of captures that have no body

_OF_A_RENDERING: Final = ("rendered_html", "render_reason")
_BY_URL: Final = "PARTITION BY host, url"
_HAS_CONTENT: Final = f"({one_of('status', HAS_CONTENT)}) IS TRUE"
_SCORE: Final = "float(1)"  # as a seed's

# Revisits.

# What a revisit takes over from the capture that has its body.
_COPY: Final = (
    *("source", "body_hash", "broken", "rules", "site_file", "at"),
    *("etag", "last_modified", "new_headers", "keeps_headers"),
)
_NAMES: Final = """array(payload_digest, record_id, concat(url, ' ', unix_seconds(at)),
    if(site_file IS NULL, NULL, url))"""
_IS_COPY: Final = "nvl(body_hash, rules) IS NOT NULL"
# A 304 answers for whatever copy the other crawler had, which need not be the one that we have.
_CONFIRMS: Final = """coalesce(
    regexp_replace(etag, '^W/', '') = regexp_replace(copy.etag, '^W/', ''),
    last_modified = copy.last_modified,
    unix_seconds(refers_to_date) <= unix_seconds(copy.at),
    true)"""


def as_captures(content: DataFrame) -> DataFrame:
    """Returns stored responses in the columns of captures, so that revisits can refer to them."""
    return content.selectExpr(
        "xxhash64(url, segment) | shiftleft(1L, 63) AS id",
        *(*URL_KEY, "segment", "fetched_at AS at", "http_status", "headers", "body", "body_hash"),
        *("truncated", "truncated AS broken", "payload_digest", "rendered_html", "render_reason"),
        "headers['etag'] AS etag",
        "headers['last-modified'] AS last_modified",
    )


def with_originals(captures: DataFrame, stored: DataFrame) -> DataFrame:
    """Makes each revisit a whole capture whose body is at `source`, or skips it if none has it.

    A revisit names its original. A 304 need not, and then confirms its URL's latest earlier copy.
    """
    own = assign(captures, source="id", is_own="true")
    rows = own.unionByName(assign(stored, source="id"), allowMissingColumns=True)
    rows = rows.drop("headers", "body", "rendered_html")
    copy = f"struct({', '.join(_COPY)})"

    wanted = own.selectExpr("id", "posexplode(refers_to) AS (preference, name)")
    named = rows.where(_IS_COPY).selectExpr(f"explode({_NAMES}) AS name", f"{copy} AS copy")
    named = named.join(hashed(wanted.select("name").distinct()), "name", how="left_semi")
    best = "copy.broken IS TRUE, copy.rules IS NULL, copy.at DESC, copy.source DESC"
    found = wanted.join(hashed(first_of_each(named, "name", best)), "name")
    found = first_of_each(found, "id", "preference").select("id", "copy")
    revisited = own.where("outcome = 'not_modified'").select(*URL_KEY, F.lit(True).alias("wanted"))
    rows = rows.join(hashed(revisited.distinct()), URL_KEY, how="left").where("is_own OR wanted")
    rows = _with_copy(rows.join(hashed(found), "id", how="left"), "true")

    order = "ORDER BY at, outcome <=> 'not_modified', body_hash ROWS UNBOUNDED PRECEDING"
    earlier = f"last(if({_IS_COPY}, {copy}, NULL), true) OVER ({_BY_URL} {order})"
    rows = _with_copy(
        assign(rows.where("url IS NOT NULL"), copy=earlier),
        f"outcome = 'not_modified' AND {_CONFIRMS}",
    )
    is_left = one_of("outcome", REVISITS)
    return assign(rows.where("is_own"), skipped=f"if({is_left}, 'no_original', skipped)")


def _with_copy(rows: DataFrame, condition: str) -> DataFrame:
    """Completes the revisits that meet a condition from their `copy`, if it has what they need."""
    fits = (
        "if(site_file IS NULL, copy.body_hash IS NOT NULL, startswith(copy.site_file, site_file))"
    )
    takes = f"({condition} AND {fits}) IS TRUE"
    values = {
        **{name: f"copy.{name}" for name in ("source", "body_hash", "broken", "rules")},
        **{name: f"nvl({name}, copy.{name})" for name in ("etag", "last_modified")},
        "outcome": "'fetched'",
        "new_headers": _amended("copy.new_headers"),
        "keeps_headers": "keeps_headers AND copy.keeps_headers IS NOT FALSE",
    }
    changed = {name: f"if({takes}, {value}, {name})" for name, value in values.items()}
    return assign(rows, **changed).drop("copy")


def _amended(headers: str) -> str:
    """Returns SQL for a response's headers, given those of the capture that has its body."""
    return f"""CASE WHEN new_headers IS NULL THEN {headers}
        WHEN keeps_headers THEN map_concat(nvl({headers}, map()), new_headers)
        ELSE new_headers END"""


# robots.txt and tdmrep.json.


def new_site_files(captures: DataFrame, robots: DataFrame, segment: int) -> DataFrame:
    """Returns a row of `robots` for each origin of which either file is newer than the crawl's."""
    files = captures.where("site_file IS NOT NULL AND skipped IS NULL").selectExpr(
        "host", f"{ORIGIN} AS origin", "site_file", "at", "rules", "http_status", "false AS is_held"
    )
    usable = robots.where("reason IS NULL").join(hashed(files), ["host", "origin"], "left_semi")
    stored = first_of_each(usable, "host, origin", "segment DESC, fetched_at DESC").selectExpr(
        *("host", "origin"),
        """stack(2, 'robots', if(captured IS NULL, fetched_at, captured.robots), body,
            'tdmrep', if(captured IS NULL, fetched_at, captured.tdmrep), tdmrep)""",
        *("http_status", "true"),
    )
    file = "struct(at, rules, is_held, http_status)"
    each = (f"max(if(site_file = '{it}', {file}, NULL)) AS {it}" for it in ("robots", "tdmrep"))
    known = files.union(stored).where("at IS NOT NULL")
    newest = known.groupBy("host", "origin").agg(*map(F.expr, each))
    rows = newest.where("NOT robots.is_held OR NOT tdmrep.is_held").selectExpr(
        *(f"{segment} AS segment", "origin", "host", "robots.http_status"),
        "greatest(robots.at, tdmrep.at) AS fetched_at",
        *("robots.rules AS body", "tdmrep.rules AS tdmrep", "array() AS sitemaps"),
        "named_struct('robots', robots.at, 'tdmrep', tdmrep.at) AS captured",
    )
    return rows.selectExpr(*sql.casts(schema.ROBOTS, rows.columns))


# Pages.


def held_copies(
    urls: DataFrame, crawldb: DataFrame, pages: DataFrame, stored: DataFrame, config: Config
) -> DataFrame:
    """Returns what the crawl holds of each of these URLs that it knows, as a capture.

    Its time is that of the last answer. If requests have failed since, it is that of the copy.
    """
    rows = crawldb.join(hashed(urls), URL_KEY, how="left_semi")
    page = pages.selectExpr(*URL_KEY, "segment", "fetched_at AS copied_at")
    rows = hashed(rows).join(page, URL_KEY, how="left")
    body = stored.selectExpr(*URL_KEY, "segment", "id AS source", "body_hash")
    rows = hashed(rows).join(body, [*URL_KEY, "segment"], how="left")
    is_given_up = f"status = 'gone' AND NOT {one_of('reason', (*MISSING, 'http_410'))}"
    has_failed = f"(on_hold OR retries > 0 AND ({_HAS_CONTENT} OR {is_given_up})) IS TRUE"
    has_page = f"({_HAS_CONTENT} OR {STANDS_FOR_NONE} OR status = 'parse_failed')"
    return rows.selectExpr(
        *(*URL_KEY, "domain", "source", "body_hash", "true AS is_held"),
        "xxhash64(url) | shiftleft(1L, 63) AS id",  # of no capture; nulls would skew a join
        "from_json(signals, 'page array<string>').page AS held_refusals",
        # A row from Nutch has a time, but no page.
        f"""CASE WHEN status = 'unfetched' OR ({has_page} AND copied_at IS NULL) THEN NULL
            WHEN {has_failed} THEN copied_at ELSE last_fetch END AS at""",
        f"if({has_page} OR {has_failed}, 'fetched', status) AS outcome",
        f"{has_page} AND doubtful_size IS NOT NULL AS broken",
        f"""struct(status, get_json_object(signals, '$.site') AS optouts,
            if({has_failed} AND last_fetch > copied_at, last_fetch, NULL) AS failed_at,
            {_link_context(config)} AS lineage) AS known""",
    )


def _link_context(config: Config) -> str:
    """Returns SQL for the link context of a CrawlDb row, as generate gives it."""
    values = {
        "first_fetch": f"signature IS NULL AND NOT {_HAS_CONTENT}",
        "metadata": inherited(config.scope.inherit),
        "copy_hash": "nvl(gist, signature)",
        "copy_notice_hash": "notice_hash",
    }
    fields = (f"{values.get(it.name, it.name)} AS {it.name}" for it in schema.LINK_CONTEXT)
    return f"struct({', '.join(fields)})"


def candidates(captures: DataFrame, held: DataFrame) -> DataFrame:
    return captures.drop("headers", "body").unionByName(held, allowMissingColumns=True)


def rivals(candidates: DataFrame) -> DataFrame:
    """Returns `RIVALS`. Only of these does the choice depend on what they refuse."""
    copies = candidates.where("outcome = 'fetched' AND skipped IS NULL AND at IS NOT NULL")
    is_rival = f"any(broken) OVER ({_BY_URL}) AND count(*) OVER ({_BY_URL}) > 1"
    rows = assign(copies, is_rival=is_rival, is_stored="source < 0")
    return rows.where("is_rival AND is_held IS NULL").select(*RIVALS.names)


def refusals_of(responses: DataFrame, agent: str) -> DataFrame:
    """Returns `_REFUSALS` for rivals that have their bodies, as `with_bodies` gives them."""

    def refused(it: Row) -> list[str]:
        headers, time = dict(it["headers"]), it["at"].timestamp()
        return page_refusals(headers, it["body"], agent, time, it["rendered_html"])

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in small_batches(batches):
            rows = [{"id": it["id"], "refusals": refused(it)} for it in batch.to_pylist()]
            yield pa.RecordBatch.from_pylist(rows, _REFUSALS)

    return responses.mapInArrow(task, sql.ddl(_REFUSALS))


def choose(
    candidates: DataFrame, refusals: DataFrame, ruled: DataFrame, bodies: DataFrame
) -> DataFrame:
    """Returns `CHOICES`, in which all but each URL's newest capture are `skipped`.

    `ruled` says what the newest robots.txt allows, and `bodies` has `repeats.latest_bodies`.
    """
    refusal = "if(location IS NULL, reason, 'redirect_to_login')"
    rows = assign(
        candidates.join(hashed(refusals), "id", how="left"),
        skipped=f"nvl(skipped, if({IS_REFUSAL}, {refusal}, NULL))",
        is_held="is_held IS TRUE",
        # Of captures with the same time a page wins, and of two pages always the same one. So does
        # the crawl's own, if its body is no longer there to compare.
        tie="if(outcome = 'fetched', nvl(hex(body_hash), '~'), '')",
        known=f"first(known, true) OVER ({_BY_URL})",
        refusals="coalesce(refusals, held_refusals, array())",
    )
    # At `failed_at`, update has read this very capture as a wall.
    is_out = "skipped IS NOT NULL OR at IS NULL OR at <=> known.failed_at"
    whole = "struct(at, tie, outcome = 'fetched' AS is_page, refusals)"
    newest = f"max(if({is_out} OR broken, NULL, {whole})) OVER ({_BY_URL})"
    rows = assign(rows, is_out=is_out, whole=newest)
    # A part loses to a whole page unless it refuses more. Of the later parts, the strictest wins.
    is_worse = "(broken AND whole.is_page AND size(array_except(refusals, whole.refusals)) = 0)"
    strictness = "if(broken AND (at >= whole.at) IS NOT FALSE, size(refusals), 0)"
    ranked = f"""OVER ({_BY_URL} ORDER BY is_out, {is_worse} IS TRUE, {strictness} DESC,
        at DESC, tie DESC, is_held DESC, http_status, location, id)"""
    rows = assign(rows, place=f"row_number() {ranked}", taken_at=f"first(at) {ranked}")

    rows = rows.join(hashed(ruled.select(*URL_KEY, "allowed", "optouts")), URL_KEY, how="left")
    latest = bodies.withColumnRenamed("body_hash", "stored_hash")
    rows = rows.join(hashed(latest), URL_KEY, how="left")
    is_taken = "place = 1 AND NOT is_out"
    is_outdated = f"""{is_taken} AND {one_of("known.status", HAS_CONTENT)} AND (NOT allowed
        OR source IS NOT NULL AND array_join(optouts, ',') != nvl(known.optouts, ''))"""
    fresh = {"score": _SCORE, "hops": "0", "first_fetch": "true", "sitemap": "false"}
    first = ", ".join(f"{fresh.get(it.name, 'NULL')} {it.name}" for it in schema.LINK_CONTEXT)
    rows = assign(
        rows.where(f"NOT is_held OR {is_outdated}"),
        skipped=f"""CASE WHEN skipped IS NOT NULL THEN skipped
            WHEN broken AND at > taken_at THEN 'cut_body'
            WHEN NOT ({is_taken}) THEN 'superseded'
            WHEN NOT allowed AND known.status = 'denied' THEN 'robots' END""",
        outcome="if(NOT allowed, 'denied', outcome)",
        source="if(outcome = 'fetched' AND allowed IS NOT FALSE, source, NULL)",
        is_new="place = 1 AND known IS NULL",
        lineage=f"nvl(known.lineage, CAST(struct({first}) AS {sql.sql_type(schema.LINK_CONTEXT)}))",
    )
    rows = assign(rows, is_stored="source < 0")
    return rows.selectExpr(*sql.casts(CHOICES, rows.columns))


def new_records(choices: DataFrame, config: Config, now: datetime) -> DataFrame:
    """Returns a CrawlDb row for each new URL.

    It has no depth, since it is no seed: a seed with a private address may be requested.
    """
    interval = default_interval(config.schedule)
    rows = choices.where("is_new").selectExpr(
        *(*URL_KEY, "domain", "'unfetched' status", f"{_SCORE} score", f"{at(now)} next_fetch"),
        *(f"{interval} `interval`", f"{interval} default_interval", "0 retries", "0 hops"),
        *("false sitemap", "map() metadata"),
    )
    return rows.selectExpr(*sql.casts(schema.CRAWLDB, rows.columns))


def with_bodies(taken: DataFrame, count: int, sources: DataFrame) -> DataFrame:
    """Gives captures their headers and bodies. Unless they are very many, no body is shuffled."""
    bodies = sources.selectExpr(
        *("id AS source", "http_status AS body_status", "headers", "body", "body_hash"),
        *("truncated", "broken", "payload_digest"),
        *(it if it in sources.columns else f"string(NULL) {it}" for it in _OF_A_RENDERING),
    )
    pages = bodies.join(broadcast_if_few(taken.where("source IS NOT NULL"), count), "source")
    pages = assign(pages, headers=_amended("headers"))
    return pages.unionByName(taken.where("source IS NULL"), allowMissingColumns=True)
