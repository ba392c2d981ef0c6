"""Decides which URLs are in scope: those of whole hosts or domains, or under some paths.

`roots_of` reads what the crawl began on, and `Roots` tests hosts and URLs against that.
"""

from dataclasses import dataclass
from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Scope
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import assign, one_of
from sparkcrawl.store.state import State
from sparkcrawl.store.tables import TableReader
from sparkcrawl.web.urls.normalize import BOUNDARIES

# An inlink's `reach` says what it admits beyond the scope. Of several, the greatest counts.
SITEMAP: Final = 1  # its target alone
CONFINED: Final = 2  # a seed's redirect to a page on another host: what lies under that page
MOVED: Final = 3  # a seed's site has moved: the whole host

_HOME: Final = r"^/((index|default|home)[.]\\w+)?([?](lang|locale|hl|ref|from)=[^&]*)?$"


def _path(url: str) -> str:
    """Returns SQL for all of a URL that follows its host, the query included."""
    return f"regexp_replace({url}, '^[^/]*//[^/]*', '')"


def _no_www(host: str) -> str:
    return f"regexp_replace({host}, '^www[.]', '')"


_WITH_AND_WITHOUT_WWW: Final = (
    f"explode(array({_no_www('host')}, concat('www.', {_no_www('host')})))"
)
_NEXT: Final = f"substr({_path('url')}, length(it) + 1, 1)"
_IS_UNDER: Final = f"""exists(paths, it -> startswith({_path("url")}, it)
    AND (endswith(it, '/') OR {one_of(_NEXT, BOUNDARIES)}))"""


def reach_of_redirect(source: str, source_host: str, source_domain: str) -> str:
    """Returns SQL for the `reach` of a redirect to `link`, from a URL with a link context.

    A site has moved if a seed leads to another host's home page, or to its own path there.
    """
    keeps_path = f"""{_path("link.target")} = {_path(source)}
        AND (nvl(lineage.hops, 0) = 0 OR link.domain != {source_domain})"""
    return f"""CASE WHEN lineage.depth = 0
            AND {_no_www("link.host")} != {_no_www(source_host)}
        THEN if({_path("link.target")} RLIKE '{_HOME}' OR ({keeps_path}), {MOVED}, {CONFINED})
        WHEN lineage.sitemap AND link.target RLIKE '(?i)sitemap|[.](xml|gz|txt)' THEN {SITEMAP}
        ELSE 0 END"""


@dataclass(frozen=True)
class Roots:
    """The hosts and URLs on which the crawl began, from which its scope follows."""

    settings: Scope
    hosts: DataFrame  # `host` and `domain`, of those that are in scope as a whole
    # The `host`, `url` and `seed_target` of the URLs of depth 0, if any scope may go by path.
    starts: DataFrame | None = None

    def onto_hosts(self, rows: DataFrame, domain: str = "domain") -> DataFrame:
        """Adds `in_scope`, true for a whole host or else null, and the `paths` in scope."""
        if self.settings.mode == "seed-domains":
            column, names = domain, "domain"
        else:
            column, names = "host", _WITH_AND_WITHOUT_WWW
        inside = self.hosts.selectExpr(f"{names} AS {column}").distinct()
        rows = rows.join(hashed(inside.withColumn("in_scope", F.lit(True))), column, how="left")
        if self.starts is None:
            return assign(rows, paths="CAST(NULL AS array<string>)")
        rows = rows.join(hashed(self._paths(self.starts)), "host", how="left")
        if self.settings.mode == "seed-paths":  # a host that was imported has no seed
            rows = assign(
                rows,
                paths="if(in_scope, folders, paths)",
                in_scope="if(folders IS NULL, in_scope, NULL)",
            )
        return rows.drop("folders")

    def onto_urls(self, rows: DataFrame, domain: str = "domain") -> DataFrame:
        """Adds `in_scope`, which is true or null."""
        rows = self.onto_hosts(rows, domain)
        if self.starts is not None:
            rows = assign(rows, in_scope=f"if(in_scope OR {_IS_UNDER}, true, NULL)")
        return rows.drop("paths")

    def _paths(self, starts: DataFrame) -> DataFrame:
        """Returns for each host the `paths` of its starts, and the `folders` that contain them."""
        page = f"regexp_replace({_path('url')}, '/(index|default)[.]\\\\w+$', '/')"
        folder = f"regexp_replace({_path('url')}, '[^/?#]*([?#].*)?$', '')"
        # A redirect from `/docs/` to `/login` must not bring in the whole host.
        rows = starts.selectExpr(
            f"{_WITH_AND_WITHOUT_WWW} AS host",
            f"{page} AS page",
            f"if(seed_target AND {folder} = '/', {page}, {folder}) AS folder",
        )
        return rows.groupBy("host").agg(
            F.collect_set("page").alias("paths"), F.collect_set("folder").alias("folders")
        )


def roots_of(reader: TableReader, state: State, settings: Scope, *, by_path: bool = False) -> Roots:
    """Returns the roots of the crawl's scope in this state.

    CrawlDb is read only if some scope may go by path: the caller says so, the mode is `seed-paths`,
    or a seed has redirected to a page on another host.
    """
    hosts = reader.table(state, "hostdb").where("in_scope").select("host", "domain")
    if not (by_path or settings.mode == "seed-paths" or state.total("confined")):
        return Roots(settings, hosts)
    starts = reader.table(state, "crawldb").where("depth = 0")
    return Roots(settings, hosts, starts.select("host", "url", "seed_target"))
