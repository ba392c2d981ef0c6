"""Decides when a URL is due, and what a fetch's outcome does to its CrawlDb row.

`due_at` applies today's `[schedule]` as rows are read, so a changed setting rewrites nothing and
can be taken back. `after_fetch` sets a URL's status, interval and next fetch once it has been
tried.
"""

import math
from datetime import datetime
from typing import Final

from pyspark.sql import DataFrame

from sparkcrawl.config import Schedule
from sparkcrawl.spark.optimizer import at
from sparkcrawl.spark.sql import NO_LIMIT, assign, number, one_of
from sparkcrawl.stages.changes import HAS_CONTENT, HELD, NO_PAGE
from sparkcrawl.stages.refusals import MISSING, WITHHELD
from sparkcrawl.values import DAY

LOST: Final = ("gone", "denied", "parse_failed")


# A page that was fetched once must fail for this long before it is given up.
_GRACE_MS: Final = 7 * DAY * 1000

# The reasons for which a page may go in an outage, and come back after it.
_PASSING: Final = (*MISSING, "robots", "http_302", "http_303", "http_307")

_OF_THE_COPY: Final = ("doubtful_size", "signals", "gist", "notice_hash", "is_alias")
_HAD_CONTENT: Final = one_of("status", HAS_CONTENT)
_FAILED: Final = "outcome <=> 'failed'"
_UNTOUCHED: Final = "outcome IS NULL OR outcome = 'throttled'"
_HELD: Final = f"outcome <=> '{HELD}'"


# True if a URL's last response had status 200 and a page, but stands for a 404 or a redirect.
STANDS_FOR_NONE: Final = "(reason IN ('soft_404', 'refresh')) IS TRUE"
# True if a URL may have a row in `pages`: any may, unless it is untried or has lost its page.
_HAD_PAGE: Final = f"""{STANDS_FOR_NONE} OR CASE status
    WHEN 'unfetched' THEN scheduled_wait IS NOT NULL
    WHEN 'gone' THEN retries > 0 ELSE NOT {one_of("status", NO_PAGE)} END"""


# When a stored URL is due under today's settings.


def longest_interval(settings: Schedule) -> int:
    """Returns the upper bound of stored intervals, in seconds.

    A `max_interval` other than the default sets no bound here, so that the user can take it back
    and find the intervals as they were.
    """
    is_default = settings.max_interval == Schedule.max_interval
    return int(settings.max_interval) if is_default else NO_LIMIT


def default_interval(settings: Schedule) -> int:
    """Returns `schedule.interval` in whole seconds, as CrawlDb stores it."""
    return min(math.ceil(settings.interval), longest_interval(settings))


def due_at(settings: Schedule, now: datetime) -> str:
    """Returns SQL for when a CrawlDb row is due under these settings. Null means now."""
    longest = number(settings.max_interval)
    # A URL that robots.txt denies is not fetched, so its wait did not begin at `last_fetch`.
    start = f"""if(status = 'denied',
        unix_millis(next_fetch) - bigint(1000 * least(scheduled_wait, {longest})),
        unix_millis(last_fetch))"""
    end = f"{start} + bigint(1000 * least({_scaled('scheduled_wait', settings)}, {longest}))"
    return f"""CASE WHEN next_fetch > {at(now, settings.max_interval)} THEN NULL
        WHEN scheduled_wait > 0 THEN timestamp_millis({end}) ELSE next_fetch END"""


def _scaled(seconds: str, settings: Schedule) -> str:
    """Returns SQL for stored seconds, scaled by the change in `schedule.interval` since then.

    If the setting has gone from 30 days to 15, a stored wait of 10 days counts as 5.
    """
    scaled = f"double({seconds}) * {default_interval(settings)} / nullif(default_interval, 0)"
    return f"nvl({scaled}, {seconds})"


# What a fetch's outcome does to a URL's status and to its next fetch.


def after_fetch(rows: DataFrame, settings: Schedule) -> DataFrame:
    """Returns the rows with the status and schedule that follow from their fetches.

    A row that was tried has `outcome`, `why`, `fetched_at` and the `new_` columns of
    `update.results`.
    """
    failing_ms = "unix_millis(fetched_at) - unix_millis(nvl(failing_since, fetched_at))"
    gives_up = f"""{_FAILED} AND retries + 1 >= {settings.max_retries}
        AND (NOT {_HAD_CONTENT} OR {failing_ms} >= {_GRACE_MS})"""
    answered = one_of("outcome", ("fetched", "not_modified", "redir_temp", "redir_perm"))
    scaled = f"""if(`interval` > 0, round({_scaled("`interval`", settings)}),
        {default_interval(settings)})"""
    follows_default = "(default_interval > 0) IS TRUE"
    usual = f"if({follows_default}, {default_interval(settings)}, nvl(usual_interval, {scaled}))"
    rows = assign(
        rows,
        answered=answered,
        unchanged="""outcome = 'not_modified'
            OR (outcome = 'fetched' AND (new_signature = signature) IS TRUE)""",
        changed="outcome = 'fetched' AND new_signature != signature",
        lost=f"{one_of('outcome', LOST)} OR ({gives_up})",
        before=f"if({answered}, {usual}, {scaled})",
        follows_default=follows_default,
        usual=usual,
        # A page that went while its host gave no other may have gone in an outage.
        may_return=f"""(signature IS NOT NULL AND (({gives_up} AND {failing_ms} >= {_GRACE_MS})
            OR ({one_of("outcome", NO_PAGE)} AND is_lone AND {one_of("why", _PASSING)}
                AND ({_HAD_CONTENT} OR failing_since IS NOT NULL)))) IS TRUE""",
    )
    rows = _with_interval(rows, settings)
    rows = assign(rows, sooner=_sooner(settings, failing_ms))
    pause = f"if(answered OR lost, nvl(sooner, wait), {number(settings.retry_interval)})"
    is_copy = "outcome = 'fetched'"
    return assign(
        rows,
        status=f"""CASE WHEN {_UNTOUCHED} OR {_HELD} THEN status
            WHEN unchanged THEN 'not_modified'
            WHEN {_FAILED} THEN CASE WHEN lost THEN 'gone'
                WHEN {_HAD_CONTENT} THEN status ELSE 'unfetched' END
            ELSE outcome END""",
        reason="CASE WHEN outcome IS NULL THEN reason WHEN outcome = 'throttled' THEN outcome "
        "ELSE why END",
        retries=f"""CASE WHEN {is_copy} AND new_doubtful_size IS NOT NULL
                THEN least(retries + 1, {settings.max_retries})
            WHEN answered THEN 0 WHEN {_FAILED} THEN retries + 1 ELSE retries END""",
        failing_since=f"""CASE WHEN {_UNTOUCHED} OR {_HELD} THEN failing_since
            WHEN {_FAILED} OR may_return THEN nvl(failing_since, fetched_at) END""",
        next_fetch=f"""if({_UNTOUCHED}, next_fetch, timestamp_millis(unix_millis(fetched_at)
            + bigint(1000 * least({pause}, {number(settings.max_interval)}))))""",
        scheduled_wait=f"""CASE WHEN {_UNTOUCHED} THEN scheduled_wait
            WHEN (answered OR lost) AND sooner IS NULL THEN wait ELSE 0 END""",
        last_fetch=f"if({_UNTOUCHED} OR outcome = 'denied', last_fetch, fetched_at)",
        signature="if(outcome = 'fetched', nvl(new_signature, signature), signature)",
        **{name: f"if({is_copy}, new_{name}, {name})" for name in _OF_THE_COPY},
        usual_interval="""CASE WHEN answered THEN NULL
            WHEN lost AND NOT follows_default THEN int(usual) ELSE usual_interval END""",
        via="if(answered OR lost, NULL, via)",
        is_listing="nvl(new_is_listing, is_listing)",
        redirect_target=f"if({_UNTOUCHED}, redirect_target, new_redirect_target)",
        on_hold=f"if({_UNTOUCHED}, on_hold, {_HELD})",
        lost_page=f"{one_of('outcome', NO_PAGE)} AND new_signature IS NULL AND ({_HAD_PAGE})",
        modified_at="""CASE WHEN unchanged THEN modified_at WHEN changed THEN fetched_at
            WHEN answered THEN nvl(modified_at, fetched_at) ELSE modified_at END""",
        etag=_validator("etag"),
        last_modified=_validator("last_modified"),
        generated_at="if(outcome IS NULL, generated_at, NULL)",
    )


def least_size(settings: Schedule, now: datetime) -> str:
    """Returns SQL for the size that a doubtful response needs to replace a URL's stored copy.

    It needs 90% of a copy that was doubtful too, and no size replaces a whole copy. The value is
    null, so that any size will do, if there is no copy or the page is about to be given up.
    """
    about_to_go = f"""retries + 1 >= {settings.max_retries}
        AND failing_since <= {at(now, DAY - _GRACE_MS / 1000)}"""
    return f"""CASE WHEN {about_to_go} OR NOT {_HAD_CONTENT} THEN NULL
        ELSE nvl(bigint(doubtful_size * 0.9), {2**62}) END"""


def _sooner(settings: Schedule, failing_ms: str) -> str:
    """Returns SQL for the seconds until a fetch that cannot wait for the interval, or null.

    Such a page may have gone in an outage, has a doubtful copy, or is about to expire.
    """
    retry = number(settings.retry_interval)
    seconds = f"""least(
        if(may_return, greatest({retry}, ({failing_ms}) / 1000), NULL),
        if(new_doubtful_size IS NOT NULL AND retries + 1 < {settings.max_retries}, {retry}, NULL),
        (unix_millis(expires_at) - unix_millis(fetched_at)) / 1000 + 1)"""
    return f"if({seconds} < wait, {seconds}, NULL)"


def _with_interval(rows: DataFrame, settings: Schedule) -> DataFrame:
    """Sets `interval`, and `wait`: the seconds until the next fetch, unless this one failed.

    `max_interval` stops an interval from growing, but cuts it only to `longest_interval`.
    """
    longest, limit = number(settings.max_interval), longest_interval(settings)
    kept = f"least(before, {limit})"
    usual, early, adapted = "before", "0", "false"
    if settings.mode == "adaptive":
        usual, early = _adapted(settings)
        adapted = "(changed OR unchanged) IS TRUE"
    rows = assign(
        rows,
        interval=f"""int(CASE
            WHEN answered THEN least(nvl(fixed_interval, {usual}), greatest({kept}, {longest}))
            WHEN lost THEN CASE WHEN before * 1.5 < {longest} THEN before * 1.5
                WHEN {kept} > {longest} THEN before ELSE {longest} * 0.9 END
            ELSE `interval` END)""",
        default_interval=f"""if(answered OR lost,
            if(follows_default AND NOT {adapted}, {default_interval(settings)}, 0),
            default_interval)""",
    )
    return assign(rows, wait=f"`interval` - if(answered AND fixed_interval IS NULL, {early}, 0)")


def _adapted(settings: Schedule) -> tuple[str, str]:
    """Returns SQL for the adaptive interval, and for how many seconds early to come back.

    Coming early brings the fetches in step with the page's changes.
    """
    rate = f"""CASE WHEN changed THEN {number(1 - settings.decrease)}
        WHEN unchanged THEN {number(1 + settings.increase)} ELSE 1 END"""
    age_ms = "unix_millis(fetched_at) - unix_millis(nvl(modified_at, fetched_at))"
    age = f"if(changed, 0, greatest({age_ms}, 0) / 1000)" if settings.sync else "0"
    interval = f"greatest(round(before * {rate}), floor({age}), {number(settings.min_interval)})"
    return interval, f"least({age}, `interval`) * {number(min(settings.sync, 0.9))}"


def _validator(column: str) -> str:
    """Returns SQL for the new value of a validator, `etag` or `last_modified`.

    It is kept only while the page is stored, since a 304 brings no body. A page with an
    `unavailable_after` keeps none, so that it is parsed again when that has passed. Nor does one
    whose response was withheld, since `index --no-crawldb` may have acted on that.
    """
    return f"""CASE WHEN outcome = 'fetched' THEN if(expires_at IS NULL, new_{column}, NULL)
        WHEN outcome = 'not_modified' THEN nvl(new_{column}, {column})
        WHEN answered OR lost OR {one_of("why", WITHHELD)} THEN NULL ELSE {column} END"""
