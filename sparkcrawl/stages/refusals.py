"""Recognises the responses with which a site turns a crawler away.

A refusal may be plain, such as a 403 or a redirect to a login. A page with status 200 may also
stand for a 404, a redirect or a wall. A wall is a login form, a notice of maintenance or any one
page that is served in the place of stored pages. `shutouts` decides which refusals to believe.
"""

from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages.changes import NO_PAGE
from sparkcrawl.store import schema
from sparkcrawl.web.urls.logins import LOGIN, QUERY

CHALLENGE: Final = "challenge"
LOGIN_FORM: Final = "login_form"
SAME_PAGE: Final = "same_page"
REASONS: Final = ("http_401", "http_403", CHALLENGE, LOGIN_FORM)
MISSING: Final = ("http_400", "http_404", "soft_404")
# Every site gives these for a page now and then. They are refusals only where they sweep a site.
SWEEPING: Final = (*MISSING, SAME_PAGE)
# One of these is doubted too, if the host gave nothing else. A 404 is believed, as users expect.
DOUBTED_ALONE: Final = ("http_400", SAME_PAGE)
MAINTENANCE: Final = "maintenance"
# The reasons of responses with status 200 that may not be believed.
WITHHELD: Final = ("soft_404", SAME_PAGE, LOGIN_FORM, MAINTENANCE)

# Fewer refusals than this may be pages that went private one by one.
MANY: Final = 5


def _no_query(column: str) -> str:
    return f"regexp_replace({column}, '{QUERY}', '')"


def _clean_path(column: str) -> str:
    """Returns SQL for a URL's path, with no query and no trailing slash."""
    return f"regexp_replace({column}, '^[^/]*//[^/]*|/?({QUERY})?$', '')"


BARE_URL: Final = _no_query("url")
IS_LOGIN_PAGE: Final = f"{_clean_path('url')} RLIKE '{LOGIN}'"
_TO_LOGIN: Final = f"""(if(location_host = host,
        {_clean_path("location")}, {_no_query("location")})
    RLIKE '{LOGIN}' AND NOT {IS_LOGIN_PAGE}) IS TRUE"""

# SQL for a redirect's target without its query, so that all redirects to one login are equal. It is
# null if the path stays the same, since such a page has only moved, as to https.
TARGET: Final = (
    f"if({_clean_path('location')} != {_clean_path('url')} OR {_TO_LOGIN}, "
    f"{_no_query('location')}, NULL)"
)

IS_REFUSAL: Final = f"({one_of('reason', REASONS)}) IS TRUE OR {_TO_LOGIN}"
_WAS_STORED: Final = "started_at IS NOT NULL AND NOT lineage.first_fetch"


def suspects(fetches: DataFrame, shutouts: DataFrame) -> DataFrame:
    """Returns the round's hosts that refused us or are shut out, with their `shutouts` rows."""
    is_doubted = f"({one_of('reason', DOUBTED_ALONE)}) IS TRUE"
    signs = fetches.groupBy("host").agg(
        F.expr(f"max({IS_REFUSAL} OR (location IS NOT NULL AND NOT lineage.first_fetch)) refused"),
        F.expr("count(location) redirects"),
        F.expr(f"count_if({one_of('reason', SWEEPING)} AND NOT lineage.first_fetch) swept"),
        F.expr(f"min({is_doubted}) FILTER (WHERE {_WAS_STORED}) doubted"),
    )
    known = shutouts.selectExpr(
        "host", "since", "reason old_reason", "location old_location", "gist old_gist"
    )
    rows = hashed(signs).join(known, "host", how="left")
    rows = rows.where(
        f"refused OR redirects >= {MANY} OR swept > 1 OR doubted OR since IS NOT NULL"
    )
    return rows.drop("refused", "redirects", "swept", "doubted")


def surely_gone(fetches: DataFrame) -> DataFrame:
    """Returns the URLs whose pages are gone, whatever update decides about their hosts."""
    is_lone = f"count_if({_WAS_STORED}) OVER (PARTITION BY host) = 1 AND {_WAS_STORED}"
    gone = assign(fetches, is_lone=is_lone).where(one_of("outcome", NO_PAGE))
    may_be_held = f"{one_of('reason', DOUBTED_ALONE)} OR (outcome = 'redir_temp' AND {TARGET} > '')"
    rows = gone.selectExpr(
        *(*URL_KEY, f"{IS_REFUSAL} refused", f"{TARGET} target"),
        f"({one_of('reason', MISSING)} AND NOT lineage.first_fetch) IS TRUE is_missing",
        f"(is_lone AND ({may_be_held})) IS TRUE is_doubted",
    )
    shared = "target IS NOT NULL AND count(*) OVER (PARTITION BY host, target) > 1"
    swept = "is_missing AND count_if(is_missing) OVER (PARTITION BY host) > 1"
    rows = assign(rows, doubtful=f"refused OR is_doubted OR ({shared}) OR ({swept})")
    return rows.where("NOT doubtful").select(*URL_KEY)


# Pages with status 200 that stand for something else.

# The outcome that a row of `pages` stands for, if that is not `fetched`.
STANDS_FOR: Final = "decode(outcome, 'not_found', 'gone', 'redirect', 'redir_perm')"

# A page that was imported, or stored with no gist, is known by its signature.
_HAS_CHANGED: Final = "lineage.copy_hash NOT IN (gist, signature)"

# True of the pages that `findings` may pick. Parse counts them, so most first fetches skip it.
MAY_STAND_IN: Final = f"{STANDS_FOR} IS NOT NULL OR looks_like <=> 'login' OR {_HAS_CHANGED}"

FINDINGS: Final = schema.columns(
    **dict.fromkeys((*URL_KEY, "gist", "found_outcome", "found_reason"), schema.TEXT),
    link=schema.OUTLINK,
)


def findings(pages: DataFrame, shutouts: DataFrame, versions: DataFrame) -> DataFrame:
    """Returns a row in `FINDINGS` for each page that stands for something else.

    `versions` has all stored rows of CrawlDb. An outdated one only causes a needless doubt.
    """
    rows = pages.selectExpr(
        *(*URL_KEY, "outcome", "reason", "gist", "lineage.copy_hash"),
        f"{_HAS_CHANGED} AS has_changed",  # null for a new URL
        f"looks_like <=> 'login' AND NOT {IS_LOGIN_PAGE} AS is_login",
        "looks_like <=> 'maintenance' AS is_notice",
        "nvl(notice_hash != lineage.copy_notice_hash, notice_hash IS NOT NULL) AS is_unlike",
        "if(outcome = 'redirect', get(outlinks, 0), NULL) AS link",
    )
    rows = rows.join(hashed(shutouts.selectExpr("host", "since", "gist wall")), "host", how="left")
    rows = rows.join(hashed(_turned_into_others(pages, versions)), URL_KEY, how="left")
    # Pages that were the same before, such as `/` and `/index.html`, have only been edited.
    before = "(if(has_changed, copy_hash, NULL)) OVER (PARTITION BY host, gist)"
    is_same = f"min{before} != max{before} OR gist = wall"
    # A lone page is compared with its own stored copy, and with what earlier rounds have stored.
    is_lone = "since IS NULL AND count(copy_hash) OVER (PARTITION BY host) = 1"
    fails = "(is_login OR is_notice) AND has_changed"
    return rows.selectExpr(
        *(*URL_KEY, "gist", "link"),
        f"nvl({STANDS_FOR}, if({fails}, 'failed', NULL)) AS found_outcome",
        f"""CASE WHEN outcome IN ('not_found', 'redirect') THEN reason
            WHEN has_changed IS FALSE THEN NULL WHEN is_login THEN '{LOGIN_FORM}'
            WHEN {is_same} THEN '{SAME_PAGE}'
            WHEN is_notice AND has_changed THEN '{MAINTENANCE}'
            WHEN has_changed AND (is_unlike OR is_other) AND {is_lone} THEN '{SAME_PAGE}'
            END AS found_reason""",
    ).where("found_reason IS NOT NULL")


def _turned_into_others(pages: DataFrame, versions: DataFrame) -> DataFrame:
    """Returns the URLs whose pages have changed into a stored page of their host's."""
    changed = pages.where(_HAS_CHANGED).select(*URL_KEY, "gist")
    stored = versions.where("gist IS NOT NULL").selectExpr("host", "gist", "url other")
    same = hashed(changed).join(stored, ["host", "gist"]).where("url != other")
    return same.selectExpr(*URL_KEY, "true is_other").distinct()


_LOCATION: Final = {"": "target", "_host": "host", "_domain": "domain", "_rejected": "rejected"}


def with_findings(fetches: DataFrame, found: DataFrame) -> DataFrame:
    """Gives each `found` fetch the outcome and reason that its page stands for, and its `gist`.

    A login form or a notice of maintenance in the place of our copy has failed, as a 403 has. Any
    other wall stays `fetched`.
    """
    target = {f"location{it}": f"nvl(link.{of}, location{it})" for it, of in _LOCATION.items()}
    return assign(
        fetches.join(hashed(found), URL_KEY, how="left"),
        outcome="nvl(found_outcome, outcome)",
        reason="nvl(found_reason, reason)",
        **target,
    ).drop("found_outcome", "found_reason", "link")


def unbelieved(fetches: DataFrame) -> DataFrame:
    """Returns the URLs that are held or have failed, whose parsed pages must not be stored."""
    return fetches.where("outcome IN ('held', 'failed')").select(*URL_KEY)
