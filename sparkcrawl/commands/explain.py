"""The explain command: a URL's history, and why it is or is not next."""

from dataclasses import replace
from typing import Any, Final, TypedDict

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.commands.query import plain_records
from sparkcrawl.errors import InputError
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.duplicates import KEEPER_FIRST, signed, with_preference
from sparkcrawl.stages.extract import view
from sparkcrawl.stages.generate import pick, plan
from sparkcrawl.stages.scope import roots_of
from sparkcrawl.store.schema import HOST_RANKS
from sparkcrawl.store.state import State
from sparkcrawl.web.extract.records import NOFOLLOW
from sparkcrawl.web.urls.policy import Target

# The URLs that link or redirect to one URL, each with the rule that rejected that link, if any.
Referrers = dict[str, str | None]

_MOST_REFERRERS: Final = 10

_EXPLANATIONS: Final = {
    "picked": "the next generate picks it",
    "not_due": "it is not due until {due_at}",
    "in_open_segment": "it has been handed out, and its segment is not updated yet",
    "url_filter": "generate.url_filter is not true for it",
    "min_score": "its score, {score}, is below generate.min_score",
    "trap": "only pages with no new text link to it, and they have led to too many more such "
    "pages; add its host to scope.allow_traps to follow them all the same",
    "host_filter": "generate.host_filter stops its host",
    "blocked": "its host is blocked until {blocked_until}",
    "crawl_delay": "its host's delay has not passed since the last request",
    "host_cap": "its host's cap is used up by better URLs, or is 0",
    "host_total": "its host has reached generate.max_per_host_total",
    "domain_cap": "its domain's cap is used up by better URLs",
    "time_limit": "its key's delay leaves no time for it within fetch.time_limit",
    "depth_steering": "depth steering holds it back while the crawl is too deep",
    "top_n": "better URLs fill generate.top_n",
    "filtered": "the URL rule {rule} turns it away",
    "removed": "its host was taken down",
    "out_of_scope": "it is outside scope.mode = {mode}",
    "was_filtered": "the URL rule {rule} turned it away when the links to it were found",
    "nofollow": "the only links to it are marked nofollow",
    "too_deep": "pages link to it, but past the limit on depth or redirects, or in an older scope",
    "not_updated": "a segment that is not updated yet points to it",
    "unknown": "no seed names it, and no fetched page links to it",
}


class ExplainSummary(TypedDict):
    url: str
    verdict: str  # the reason, as a code
    explanation: str
    record: dict[str, Any] | None  # its row of `crawldb`
    duplicate_of: str | None
    near_duplicate_of: str | None
    fetches: list[dict[str, Any]]
    linked_from: list[str]
    host_ranks: dict[str, float]  # its host's `pagerank` and `harmonic`, once it is ranked


def explain(context: CrawlContext, url: str) -> ExplainSummary:
    state, now, mode = context.log.read(), context.clock.now(), context.config.partition.mode
    target = context.policy.check(url) or context.policy.check(f"https://{url}")
    if target is None or ("://" in url and not url.strip().lower().startswith("http")):
        raise InputError(f"{url!r} is not an http or https URL")
    context.reader.expect(state)

    def table(name: str) -> DataFrame:
        return view(context.reader, state, name, mode, now)

    on_host = F.col("host") == target.host
    # An imported URL is stored as it was spelt.
    found = plain_records(table("crawldb").where(on_host & F.col("url").isin(url, target.url)))
    record = next((each for each in found if each["url"] == url), found[0] if found else None)
    target = target._replace(url=record["url"]) if record else target
    host = next(iter(plain_records(table("hostdb").where(on_host))), {})
    referrers = _referrers_of(table("links"), table("fetches"), target.url)
    is_sitemap = bool(record and record["sitemap"])
    if record and (forbidden := context.policy.forbids(target.url, target.host, is_sitemap)):
        reason, due_at, target = "filtered", None, target._replace(rejected=forbidden)
    elif record:
        reason, due_at = _what_generate_would_do(context, state, target)
    else:
        reason, due_at = _why_absent(context, state, target, host, referrers), None
    rule = target.rejected or next(filter(None, referrers.values()), None)
    facts = {**host, **(record or {}), "rule": rule, "mode": context.config.scope.mode}
    facts["due_at"] = due_at
    fetches = table("fetches").where(on_host & (F.col("url") == target.url))
    columns = "segment", "started_at", "outcome", "http_status", "reason", "latency_ms", "location"
    latest_first = plain_records(fetches.select(*columns).orderBy(F.desc("segment")).limit(100))
    summary: ExplainSummary = {
        "url": target.url,
        "verdict": reason,
        "explanation": _last_try_in_words(record) + _EXPLANATIONS[reason].format_map(facts),
        "record": record,
        "duplicate_of": _keeper(context, state, record),
        "near_duplicate_of": _near_keeper(table("documents"), target),
        "fetches": latest_first[::-1],
        "linked_from": list(referrers),
        "host_ranks": {name: host[name] for name in HOST_RANKS if host.get(name) is not None},
    }
    context.settings.announce()
    return summary


def _last_try_in_words(record: dict[str, Any] | None) -> str:
    if record is None or record["reason"] is None:
        return ""
    if record["on_hold"]:
        return f"it is on hold, since its host has shut us out ({record['reason']}); "
    return f"its status is {record['status']}, for the reason {record['reason']}; "


def _what_generate_would_do(
    context: CrawlContext, state: State, target: Target
) -> tuple[str, str | None]:
    """Returns why generate would pick or leave a URL, and when today's settings make it due."""
    with context.caching() as keep:
        selection = plan(context, state, context.clock.now(), keep)
        picks = pick(context, state, selection, context.config.generate.top_n, 1)
        if context.config.partition.mode != "ip":  # its caps then depend on its domain alone
            near = selection.crawldb.where(F.col("domain") == target.domain)
            selection = replace(selection, crawldb=near)
        own = selection.decisions(picks).where(F.col("url") == target.url)
        (row,) = plain_records(own.select("decision", "due_at"))
        return row["decision"], row["due_at"]


def _why_absent(
    context: CrawlContext, state: State, target: Target, host: dict[str, Any], referrers: Referrers
) -> str:
    """Returns why a URL is not in CrawlDb."""
    if host.get("removed") or target.rejected == "taken_down":
        return "removed"
    if target.rejected:
        return "filtered"
    if context.config.scope.mode != "web":
        place = (F.lit(getattr(target, name)).alias(name) for name in ("url", "host", "domain"))
        own = context.spark.range(1).select(*place)
        roots = roots_of(context.reader, state, context.config.scope)
        if roots.onto_urls(own).where("in_scope").isEmpty():
            return "out_of_scope"
    if not referrers:
        return "unknown"
    if set(referrers.values()) == {NOFOLLOW}:
        return "nofollow"
    if all(referrers.values()):
        return "was_filtered"
    return "not_updated" if state.waiting("update", "fetch") else "too_deep"


def _referrers_of(links: DataFrame, fetches: DataFrame, url: str) -> Referrers:
    linking = links.where(F.col("target") == url).select("source", "rejected")
    redirecting = fetches.where(F.col("location") == url).select("url", "location_rejected")
    # Accepted links come first: if the few that are taken were all rejected, then all were.
    found = linking.union(redirecting).distinct().orderBy(F.col("rejected").isNotNull(), "source")
    return dict(map(tuple, found.take(_MOST_REFERRERS)))


def _keeper(context: CrawlContext, state: State, record: dict[str, Any] | None) -> str | None:
    if record is None or record["status"] != "duplicate":
        return None
    alike = signed(context.reader.table(state, "crawldb")).where(
        F.col("signature") == record["signature"]
    )
    kept = with_preference(alike.where("status != 'duplicate'"), state.preferred)
    best = kept.orderBy(*map(F.expr, KEEPER_FIRST)).select("url")
    return next((url for (url,) in best.take(1)), None)


def _near_keeper(documents: DataFrame, target: Target) -> str | None:
    own = documents.where((F.col("host") == target.host) & (F.col("url") == target.url))
    return next((keeper for (keeper,) in own.select("near_duplicate_of").collect()), None)
