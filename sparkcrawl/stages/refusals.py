"""Reads a response with status 200 as what its page is: a 404, a redirect, or a wall.

A wall is a login form, a notice of maintenance or any one page, in the place of pages that we hold.
`shutouts` decides whether to believe it.
"""

from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages.changes import NO_PAGE
from sparkcrawl.store import schema
from sparkcrawl.web.urls.logins import LOGIN, QUERY

# § Refusals: the responses with which a site turns a crawler away, as rows of `fetches`.

CHALLENGE: Final = "challenge"
LOGIN_FORM: Final = "login_form"
SAME_PAGE: Final = "same_page"
REASONS: Final = ("http_401", "http_403", CHALLENGE, LOGIN_FORM)
MISSING: Final = ("http_400", "http_404", "soft_404")
# Every site gives these for a page now and then. They are refusals only where they sweep a site.
SWEEPING: Final = (*MISSING, SAME_PAGE)
MAINTENANCE: Final = "maintenance"
# The reasons of responses with status 200 that may not be believed.
WITHHELD: Final = ("soft_404", SAME_PAGE, LOGIN_FORM, MAINTENANCE)

# From so many refusals on, they are no longer taken for pages that went private one by one.
MANY: Final = 5


def _bare(column: str) -> str:
    return f"regexp_replace({column}, '{QUERY}', '')"


def _path(column: str) -> str:
    return f"regexp_replace({column}, '^[^/]*//[^/]*|/?({QUERY})?$', '')"


BARE_URL: Final = _bare("url")
IS_LOGIN_PAGE: Final = f"{_path('url')} RLIKE '{LOGIN}'"
_TO_LOGIN: Final = f"""(if(location_host = host, {_path("location")}, {_bare("location")})
    RLIKE '{LOGIN}' AND NOT {IS_LOGIN_PAGE}) IS TRUE"""

# A login's address differs from page to page in its query alone. A page that keeps its path has
# only moved, as to https, and has no target here.
TARGET: Final = (
    f"if({_path('location')} != {_path('url')} OR {_TO_LOGIN}, {_bare('location')}, NULL)"
)

IS_REFUSAL: Final = f"({one_of('reason', REASONS)}) IS TRUE OR {_TO_LOGIN}"


def suspects(fetches: DataFrame, shutouts: DataFrame) -> DataFrame:
    """The round's hosts that refused or are shut out already, with their `shutouts` rows."""
    signs = fetches.groupBy("host").agg(
        F.expr(f"max({IS_REFUSAL} OR (location IS NOT NULL AND NOT lineage.first_fetch)) refused"),
        F.expr("count(location) redirects"),
        F.expr(f"count_if({one_of('reason', SWEEPING)} AND NOT lineage.first_fetch) swept"),
    )
    known = shutouts.selectExpr(
        "host", "since", "reason old_reason", "location old_location", "gist old_gist"
    )
    rows = hashed(signs).join(known, "host", how="left")
    rows = rows.where(f"refused OR redirects >= {MANY} OR swept > 1 OR since IS NOT NULL")
    return rows.drop("refused", "redirects", "swept")


def surely_gone(fetches: DataFrame) -> DataFrame:
    """The URLs whose pages are gone, whatever update will make of their hosts' refusals."""
    gone = fetches.where(one_of("outcome", NO_PAGE))
    rows = gone.selectExpr(
        *(*URL_KEY, f"{IS_REFUSAL} refused", f"{TARGET} target"),
        f"({one_of('reason', MISSING)} AND NOT lineage.first_fetch) IS TRUE is_missing",
    )
    shared = "target IS NOT NULL AND count(*) OVER (PARTITION BY host, target) > 1"
    swept = "is_missing AND count_if(is_missing) OVER (PARTITION BY host) > 1"
    rows = assign(rows, doubtful=f"refused OR ({shared}) OR ({swept})")
    return rows.where("NOT doubtful").select(*URL_KEY)


# § Reads a response with status 200 as what its page is: a 404, a redirect, or a wall.
#
# A wall is a login form, a notice of maintenance or any one page, in the place of pages that we
# hold. `shutouts` decides whether to believe it.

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


def with_findings(fetches: DataFrame, found: DataFrame) -> DataFrame:
    """Gives such responses the outcome and reason that they stand for, and a wall its `gist`.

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
    """The URLs whose responses must leave no page, if the round has parsed one."""
    return fetches.where("outcome IN ('held', 'failed')").select(*URL_KEY)


_LOCATION: Final = {"": "target", "_host": "host", "_domain": "domain", "_rejected": "rejected"}


def findings(pages: DataFrame, shutouts: DataFrame) -> DataFrame:
    """Returns a row in `FINDINGS` for each page that stands for something else."""
    rows = pages.selectExpr(
        *(*URL_KEY, "outcome", "reason", "gist", "lineage.copy_hash"),
        f"{_HAS_CHANGED} AS has_changed",  # null for a new URL
        f"looks_like <=> 'login' AND NOT {IS_LOGIN_PAGE} AS is_login",
        "looks_like <=> 'maintenance' AS is_notice",
        "if(outcome = 'redirect', get(outlinks, 0), NULL) AS link",
    )
    rows = rows.join(hashed(shutouts.selectExpr("host", "gist wall")), "host", how="left")
    # Pages that were the same before, such as `/` and `/index.html`, have only been edited.
    before = "(if(has_changed, copy_hash, NULL)) OVER (PARTITION BY host, gist)"
    is_same = f"min{before} != max{before} OR gist = wall"
    fails = "(is_login OR is_notice) AND has_changed"
    return rows.selectExpr(
        *(*URL_KEY, "gist", "link"),
        f"nvl({STANDS_FOR}, if({fails}, 'failed', NULL)) AS found_outcome",
        f"""CASE WHEN outcome IN ('not_found', 'redirect') THEN reason
            WHEN has_changed IS FALSE THEN NULL WHEN is_login THEN '{LOGIN_FORM}'
            WHEN {is_same} THEN '{SAME_PAGE}'
            WHEN is_notice AND has_changed THEN '{MAINTENANCE}' END AS found_reason""",
    ).where("found_reason IS NOT NULL")
