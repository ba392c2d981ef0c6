"""The command changes, and the versions from which it and `export --since` start.

It lists what `stages.feed` calls a change, but for one thing: a copy needs a page that has only
been read anew, and this list, which says what the sites did, leaves it out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from pyspark.sql import DataFrame

from sparkcrawl.errors import InputError
from sparkcrawl.spark.session import query_session
from sparkcrawl.spark.sql import URL_KEY, assign, text
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.feed import content_hash, describing, differences, merged, quoted
from sparkcrawl.stages.parse import parse_content, responses
from sparkcrawl.store import schema
from sparkcrawl.store.fields import typed_columns
from sparkcrawl.store.history import last_crawl_start, last_round, versions_at_round
from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import State
from sparkcrawl.store.tables import TableReader

_OWN: Final = describing(
    name for name in schema.DOCUMENTS.names if name not in (*URL_KEY, *CATALOG["documents"].hidden)
)
_NOT_FROM_PAGE: Final = [name for name in _OWN if name not in schema.PAGES.names]


def changes(context: CrawlContext, since: int | None) -> DataFrame:
    log, latest = context.log, context.log.read()
    if since is None and (began := last_crawl_start(log, latest)):
        if began.action != "claim" and last_round(latest) > 1:
            raise vacuumed(log, latest, None)
        versions = [began if began.action == "claim" else State()]
    else:
        since = max(last_round(latest) - 1, 0) if since is None else since
        versions = versions_at_round(log, latest, since, "documents")
    if not versions:
        raise vacuumed(log, latest, since)
    if since and since < latest.first_whole_round:
        logger.warning(
            f"vacuum has removed some versions of round {since}, so a copy that was made then may "
            "differ in more documents than these"
        )
    reader = TableReader(query_session(context.callers_spark), log.files, log.root)
    distinct = {repr((it.table("documents"), it.takedowns, it.fields)): it for it in versions}
    found = [_by_sites(context, reader, then, latest) for then in distinct.values()]
    rows = merged(found, ["url"], "array_distinct(flatten(collect_list(columns))) columns")
    return assign(rows, columns="if(change = 'changed', columns, NULL)").orderBy("url")


def vacuumed(log: CommitLog, latest: State, since: int | None) -> InputError:
    """Returns the error for a round whose versions are gone. None is the last crawl's start."""
    first = max(latest.first_whole_round, last_round(log.read(log.versions()[0])), 1)
    what = "the start of the last crawl" if since is None else f"the end of round {since}"
    later = f", or {first} and later" if first <= last_round(latest) else ""
    return InputError(
        f"vacuum has removed {what}: --since can be 0, which gives everything{later}. "
        "A longer store.keep_versions keeps more"
    )


def _by_sites(context: CrawlContext, reader: TableReader, then: State, now: State) -> DataFrame:
    """Returns the `url`, `change` and `columns` of the documents that differ between two commits.

    What two parsers say of a page cannot be compared, nor is a second parse of one response news.
    """
    fields = dict.fromkeys(field.name for state in (now, then) for field in state.fields)
    names = [*_OWN, *fields]
    of_fetch = "segment", "fetched_at", "parsed_by", "xxhash64(signature, title) signed"
    before, after = (
        _hashes(reader.table(it, "documents"), it, names, *of_fetch) for it in (then, now)
    )
    found = assign(differences(before, after, URL_KEY), columns=_differing(names))
    same_response = "_old.segment = _new.segment AND _old.fetched_at <=> _new.fetched_at"
    by_parser = f"size(array_except(columns, {_array(_NOT_FROM_PAGE)})) > 0"
    is_reread = f"""change = 'changed'
        AND (NOT _old.parsed_by <=> _new.parsed_by OR {same_response} AND {by_parser})"""
    sure = found.where(f"NOT ({is_reread})").select("url", "change", "columns")
    unsure = found.where(f"{is_reread} AND NOT ({same_response})")
    if not (count := unsure.count()):
        return sure
    again = _parsed_again(context, reader, unsure, count, then, now)
    # Where vacuum has dropped a body, the signatures decide.
    columns = "nvl(again, if(_old.signed = _new.signed, array(), columns))"
    rows = assign(unsure.join(again, URL_KEY, how="left"), columns=columns)
    return sure.union(rows.where("size(columns) > 0").select(*sure.columns))


def _parsed_again(
    context: CrawlContext, reader: TableReader, unsure: DataFrame, count: int, *states: State
) -> DataFrame:
    """Returns, as `again`, the columns in which today's parser finds each URL's bodies differ."""
    # A command that only reads may not be able to import the user's function.
    config = replace(context.config, parse=replace(context.config.parse, function=None))
    names = [*_OWN, *(field.name for field in states[-1].fields)]

    def read(side: str, state: State) -> DataFrame:
        wanted = unsure.selectExpr(*URL_KEY, f"{side}.segment")
        content = responses(reader.table(state, "content"), wanted, count)
        pages = parse_content(content, config, context.policy).where("outcome = 'parsed'")
        return _hashes(pages, states[-1], names).selectExpr(*URL_KEY, f"struct(_hash) {side}")

    old, new = map(read, ("_old", "_new"), states)
    return old.join(new, URL_KEY).selectExpr(*URL_KEY, f"{_differing(names)} again")


def _hashes(rows: DataFrame, state: State, names: Sequence[str], *more: str) -> DataFrame:
    """Returns each stored row's key, `more`, and a `_hash` for each name. A missing one is null."""
    rows = rows.selectExpr("*", *typed_columns(state.fields))
    present = set(rows.columns)
    values = (
        value if name in present else f"string(NULL) AS {value}"
        for name, value in zip(names, quoted(names), strict=True)
    )
    each = ", ".join(content_hash([value]) for value in values)
    return rows.selectExpr(*URL_KEY, *more, f"array({each}) _hash")


def _differing(names: Sequence[str]) -> str:
    return f"filter({_array(names)}, (_, place) -> _old._hash[place] != _new._hash[place])"


def _array(names: Sequence[str]) -> str:
    return f"array({', '.join(map(text, names))})"
