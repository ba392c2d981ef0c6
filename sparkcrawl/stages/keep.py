"""Applies `index.keep`: it marks each document as it is written, and counts the marks by host.

HostDb's other deltas are known at update. `delta_kept` is known only once the step's pages have
been indexed, so each host remembers the step and the count at which it was last worked out.
"""

from collections.abc import Iterable
from typing import Final

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType

from sparkcrawl.config import Config
from sparkcrawl.errors import InputError
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import assign
from sparkcrawl.stages.context import logger
from sparkcrawl.stages.rules import checked_rule, names_in
from sparkcrawl.store import schema
from sparkcrawl.store.fields import field_columns, typed_columns
from sparkcrawl.store.log import fingerprint
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import Segment, State
from sparkcrawl.store.transaction import Transaction

_COLUMNS: Final = (*schema.HOST_KEPT, "counted_kept", "counted_steps")
_OF_MAIN_TEXT: Final = ("main_text", "word_count", "page_type", "quality_flags")


def checked_keep(spark: SparkSession, config: Config) -> str:
    """Returns SQL for `kept`, over a document with its fields. Raises `InputError` if it is bad."""
    if (rule := config.index.keep) is None:
        return "boolean(NULL)"
    rows = _with_fields(spark.sql(f"SELECT {', '.join(sql.casts(schema.DOCUMENTS))}"), config)
    visible = rows.drop("kept", *CATALOG["documents"].hidden)
    checked = checked_rule("index.keep", rule, visible, BooleanType)
    for name in sorted(names_in(rule)):
        if needed := _setting_that_fills(name, config):
            raise InputError(f"index.keep uses {name}, which is null unless you set {needed}")
    return f"{checked} IS TRUE"


def check_host_rules(config: Config, loaded: Iterable[str]) -> None:
    """Refuses a rule over `hostdb` that would never hold, since nothing fills `kept`."""
    unfilled = set() if config.index.keep else {*schema.HOST_KEPT} - {*map(str.lower, loaded)}
    for setting in ("host_filter", "max_count_expr", "delay_expr"):
        if used := unfilled & names_in(getattr(config.generate, setting) or ""):
            raise InputError(
                f"generate.{setting} uses {min(used)}, which is null unless you set index.keep"
            )


def _setting_that_fills(column: str, config: Config) -> str | None:
    """Returns the setting for lack of which a column is null in every document, if there is one."""
    if column == "quality_flags" and not config.parse.quality:
        return "parse.quality=true"
    if column in _OF_MAIN_TEXT and config.parse.main_text == "off":
        return "parse.main_text=markdown"
    return None


def rule_name(config: Config) -> str | None:
    """Returns a name for the rule and the fields that it may use."""
    keys = [field.key for field in field_columns(config.fields)]
    return config.index.keep and fingerprint([config.index.keep, sorted(keys)])


def with_kept(documents: DataFrame, config: Config) -> DataFrame:
    """Sets `kept` in documents that are about to be written."""
    if config.index.keep is None:
        return documents
    rule, names = checked_keep(documents.sparkSession, config), schema.DOCUMENTS.names
    others = [f"`{name}`" for name in documents.columns if name not in names]
    # The rule sees the columns as they are stored, and none that a field's name could clash with.
    rows = documents.selectExpr(
        *sql.casts(schema.DOCUMENTS, documents.columns), f"struct({', '.join(others)}) _others"
    )
    marked = assign(_with_fields(rows, config), kept=f"if(_others._deleted, NULL, {rule})")
    return marked.select(*names, "_others.*")


def with_other_mark(documents: DataFrame, config: Config) -> DataFrame:
    """Returns the stored documents whose `kept` differs under this rule, with none."""
    rule = checked_keep(documents.sparkSession, config)
    differing = _with_fields(documents, config).where(f"NOT kept <=> ({rule})")
    return assign(differing.select(*schema.DOCUMENTS.names), kept="boolean(NULL)")


def warn_of_unfilled(documents: DataFrame, config: Config) -> None:
    """Warns if the rule uses a column that the parser had not yet filled in some documents."""
    for name in sorted(names_in(config.index.keep or "").intersection(_OF_MAIN_TEXT)):
        if count := documents.where(f"{name} IS NULL").count():
            logger.warning(
                f"index.keep uses {name}, which {count:,} of the stored documents lack: "
                "`parse --all` fills it, with no request"
            )


def _with_fields(documents: DataFrame, config: Config) -> DataFrame:
    return documents.selectExpr("*", *typed_columns(field_columns(config.fields)))


# Counts by host.


def recounted(hostdb: DataFrame, documents: DataFrame) -> DataFrame:
    """Adds each host's number of kept documents, as `new_kept`."""
    counts = documents.where("kept").groupBy("host").agg(F.expr("count(*) new_kept"))
    return assign(hostdb.join(hashed(counts), "host", how="left"), new_kept="nvl(new_kept, 0)")


def after_steps(hosts: DataFrame, pages: DataFrame | None) -> DataFrame:
    """Gives `delta_kept` to the `recounted` hosts that have taken a step since the last count.

    It is null for as long as `delta_ok` is. A step whose `pages` were all sitemaps could not bring
    a document, and so does not count.
    """
    stepped = "steps > nvl(counted_steps, 0) AND delta_ok IS NOT NULL"
    if pages is not None:
        listed = pages.groupBy("host").agg(F.expr("min(outcome <=> 'sitemap') only_sitemaps"))
        hosts = hosts.join(hashed(listed), "host", how="left")
        stepped += " AND only_sitemaps IS NOT TRUE"
    delta = f"if({stepped}, new_kept - nvl(counted_kept, 0), delta_kept)"
    return _changed(hosts, "new_kept", delta, "new_kept", "steps")


def count_kept(txn: Transaction, indexed: Segment | None = None) -> None:
    """Brings HostDb in line with `documents`, once a transaction has changed those."""
    if txn.state.kept_by is None:
        return
    hosts = recounted(txn.read("hostdb"), txn.read("documents"))
    if _is_within_step(txn.state):
        txn.upsert("hostdb", _changed(hosts, "new_kept", *_COLUMNS[1:]))
        return
    parts = indexed.parts["pages"] if indexed and indexed.counts.get("sitemaps") else ()
    txn.upsert("hostdb", after_steps(hosts, txn.reader.scan("pages", parts) if parts else None))


def count_afresh(txn: Transaction) -> None:
    """Counts under a new rule, by which no host has taken a step yet, or clears the counts."""
    hosts = recounted(txn.read("hostdb"), txn.read("documents"))
    kept, steps = ("new_kept", "steps") if txn.state.kept_by else ("bigint(NULL)", "int(NULL)")
    txn.upsert("hostdb", _changed(hosts, kept, "bigint(NULL)", kept, steps))


def miscounted_kept(hostdb: DataFrame, documents: DataFrame) -> DataFrame:
    """Returns the hosts whose `kept` differs from a count of `documents`."""
    return recounted(hostdb, documents).where("nvl(kept, 0) != new_kept").select("host")


def _is_within_step(state: State) -> bool:
    """Returns whether a round has been through only one of update and index."""
    return any(it.waits_for("update") != it.waits_for("index") for it in state.segments)


def _changed(hosts: DataFrame, *values: str) -> DataFrame:
    """Returns the rows in which these values of `_COLUMNS` are new."""
    new = dict(zip(_COLUMNS, values, strict=True))
    same = " AND ".join(f"{name} <=> {value}" for name, value in new.items())
    return assign(hosts.where(f"NOT ({same})"), **new).select(*schema.HOSTDB.names)
