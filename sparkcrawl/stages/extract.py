"""The rows of a table that a user or a copy gets: its public columns, chosen and screened.

An `Extract` is what a fresh export has. It also finds what a copy lacks of that.
"""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Final, NamedTuple, cast

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, StructField, StructType

from sparkcrawl.errors import InputError
from sparkcrawl.spark.failures import first_sentence
from sparkcrawl.spark.optimizer import broadcast_if_few
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.feed import OF_THE_FETCH, hashes, quoted
from sparkcrawl.stages.hostdb import read_hosts
from sparkcrawl.stages.rules import checked_rule
from sparkcrawl.stages.screen import PAGE_COLUMNS, PageScreen
from sparkcrawl.store.fields import typed_columns
from sparkcrawl.store.log import fingerprint
from sparkcrawl.store.schema import CATALOG, PUBLIC_TABLES
from sparkcrawl.store.state import Bookmark, State
from sparkcrawl.store.tables import TableReader, derived
from sparkcrawl.store.views import VIEWS

Keep = Callable[[DataFrame], DataFrame]

# In these tables only a rollback or a newer part changes a row.
_BOOKMARKED: Final = ("documents", "chunks")
_IS_COLUMN: Final = "sparkcrawl.column"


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


@dataclass(frozen=True)
class Choice:
    """This says which rows and columns of a table a copy has."""

    table: str
    where: str | None = None
    select: str | None = None
    segment: int | None = None
    include_opted_out: bool = False


class Comparison(NamedTuple):
    """This has the rows that a copy may lack. Of all other keys, it has the right row or none."""

    rows: DataFrame
    keys: DataFrame | None  # with those of the rows that it may have to lose; None for all


class Extract:
    """This is a table's chosen rows as of one commit, screened by what `latest` knows of them.

    Making one checks the choice, and starts no job. With `by_lists` off, the operator's lists and
    patterns are not applied.
    """

    def __init__(
        self,
        context: CrawlContext,
        choice: Choice,
        state: State,
        latest: State,
        keep: Keep,
        *,
        by_lists: bool = True,
        like: "Extract | None" = None,
    ) -> None:
        """`like` is a later version, whose new fields this one gets as nulls."""
        self._context, self._keep, self._by_lists = context, keep, by_lists
        self.choice, self.state, self._latest = choice, state, latest
        self._new_fields = like.unchosen.schema.fields if like else []
        self.unchosen: DataFrame = self._view(state)
        self._chosen = self._filtered(self.unchosen)
        self._origins = _origins(self.unchosen, choice.select)

    @property
    def schema(self) -> StructType:
        return self._selected(self.unchosen).schema

    @property
    def rows(self) -> DataFrame:
        return self._selected(self._screened[0])

    @property
    def opted_out(self) -> int:
        """Counts the pages that are left out, since their sites ask for that."""
        return self._screened[1]

    @cached_property
    def key(self) -> list[str]:
        """Names the selected columns that identify a row. A table that only grows has none."""
        table, names = self.choice.table, {it: name for name, it in reversed(self._origins.items())}
        stored = CATALOG[table].key if table in CATALOG else ()
        if stored and stored[-1] not in names:
            raise InputError(f"--select must have the column {stored[-1]}, by which a row is known")
        # The last column is enough. A URL has its host in it, and a chunk's URL is of use.
        return [names[column] for column in stored[1:] or stored if column in names]

    def hashes(self, rows: DataFrame) -> DataFrame:
        """Returns the key and the `_hash` of these rows, or of those that a copy has."""
        ignored = OF_THE_FETCH if self.choice.table in PAGE_COLUMNS else ()
        columns = (name for name, origin in self._origins.items() if origin not in ignored)
        return hashes(rows, self.key, columns)

    def with_change(self, changes: DataFrame, rows: DataFrame, count: int) -> DataFrame:
        """Returns about `count` changes as whole rows. A deletion has its key alone."""
        changes = changes.select(*quoted(self.key), "change")
        whole = rows.join(broadcast_if_few(changes, count), self.key)
        deleted = changes.where("change = 'deleted'")
        found = deleted.unionByName(whole, allowMissingColumns=True)
        return found.select(*quoted(rows.columns), "change")

    def bookmark(self) -> Bookmark:
        context, state, choice = self._context, self.state, self.choice
        fields = [asdict(field) for field in state.fields]
        definition = choice.select, fields, self.schema.json(), state.last_rollback
        words = [_folders(self._latest, name) for name in ("robots", "pages")]
        rules = asdict(choice), context.policy.fingerprint(), context.config.fetch.agent
        parts = _folders(state, choice.table)
        return Bookmark(fingerprint(definition), state.version, parts, fingerprint([words, rules]))

    def is_unchanged_since(self, at: Bookmark | None) -> bool:
        """Returns whether a bookmark still holds, if `where` does not depend on the time."""
        return at is not None and at == replace(self.bookmark(), version=at.version)

    def compare(self, held: DataFrame, at: Bookmark | None) -> Comparison:
        """Narrows down where a copy may differ, given its keys and when it was last right.

        Only the keys of all rows are read, and the rest of those that have been written since.
        """
        now, table = self.bookmark(), self.choice.table
        is_usable = at and at.definition == now.definition and at.version <= now.version
        if not at or not is_usable or table not in _BOOKMARKED:
            return Comparison(self.rows, None)
        parts = self.state.table(table).parts
        known = _common_length(at.parts, now.parts)
        recent = self._selected(self._view(self.state.with_table(table, parts=parts[known:])))
        sides = {"_wanted": self.rows, "_held": held, "_recent": recent}
        flagged = self._keep(
            _flags(sides, self.key).where("_wanted != _held OR _wanted AND _recent")
        )
        (found,) = flagged.selectExpr("count(*)", "count_if(_wanted AND NOT _recent)").collect()
        count, entering = found
        wanted = broadcast_if_few(flagged.where("_wanted").select(*quoted(self.key)), count)
        source = self._selected(self.unchosen) if entering else recent
        rows = source.join(wanted, self.key, "left_semi").select(*quoted(source.columns))
        return Comparison(rows, broadcast_if_few(flagged.select(*quoted(self.key)), count))

    def _view(self, state: State) -> DataFrame:
        context = self._context
        mode, now = context.config.partition.mode, context.clock.now()
        rows = view(context.reader, state, self.choice.table, mode, now)
        lacking = (field for field in self._new_fields if field.name not in rows.columns)
        nulls = {field.name: F.lit(None).cast(field.dataType) for field in lacking}
        return rows.withColumns(nulls) if nulls else rows

    def _filtered(self, rows: DataFrame) -> DataFrame:
        choice = self.choice
        if choice.segment is not None:
            if "segment" not in rows.columns:
                raise InputError(f"the table {choice.table} is not kept by segment")
            rows = rows.where(f"segment = {choice.segment}")
        if choice.where is not None:
            rows = rows.where(checked_rule("--where", choice.where, rows, BooleanType))
        return rows

    @cached_property
    def _screened(self) -> tuple[DataFrame, int]:
        rows, table = self._chosen, self.choice.table
        if table not in PAGE_COLUMNS or not self.state.tables:
            return rows, 0
        screen = PageScreen(self._context, table, self.state, self._latest, self._keep)
        rows = screen.without_forbidden(rows) if self._by_lists else rows
        return (rows, 0) if self.choice.include_opted_out else screen.without_opted_out(rows)

    def _selected(self, rows: DataFrame) -> DataFrame:
        select = self.choice.select
        return rows if select is None else _as_struct(rows, select).select("_selected.*")


def _as_struct(rows: DataFrame, select: str) -> DataFrame:
    """Selects the columns as one struct, within which nothing but a list of them can stand."""
    return rows.selectExpr(f"struct({select}\n) AS _selected")


def _origins(rows: DataFrame, select: str | None) -> dict[str, str | None]:
    """Checks `--select`, and maps each of its names to the column that it copies, if it does."""
    if select is None:
        return {name: name for name in rows.columns}
    if not re.search(r"\w|\*", re.sub(r"--.*", "", select)):
        raise InputError("--select is empty: name some columns, or leave it out for all")
    marked = rows.select(*(rows[it].alias(it, metadata={_IS_COLUMN: it}) for it in rows.columns))
    try:
        chosen = _as_struct(marked, select)
        marked.where(f"struct({select}\n) IS NULL")  # refuses aggregates and windows
        fields = cast(StructType, chosen.schema[0].dataType).fields
    except (ParseException, AnalysisException) as error:
        raise InputError(f"--select: {_fault(error, rows)} in {select!r}") from None
    _check_names(fields, select)
    return {field.name: field.metadata.get(_IS_COLUMN) for field in fields}


def _fault(error: Exception, rows: DataFrame) -> str:
    if "WHERE" in (sentence := first_sentence(error)):
        return "a column must come from one row, with no aggregate or window,"
    if unknown := re.search(r"name `([^`]*)` cannot be resolved", sentence):
        near = difflib.get_close_matches(unknown[1], rows.columns, n=1)
        return f"no column {unknown[1]}" + (f" (did you mean {near[0]}?)" if near else "")
    return sentence.partition("(line")[0]


def _check_names(fields: Sequence[StructField], select: str) -> None:
    names = [field.name.lower() for field in fields]
    for place, field in enumerate(fields, 1):
        if field.name == f"col{place}" and field.name not in select:
            raise InputError(f"--select: give column {place} a name, with AS")
        if not re.fullmatch(r"[^\W_]\w*", field.name):
            raise InputError(f"--select: {field.name!r} is not a word of letters, digits and _")
        if names.count(field.name.lower()) > 1:
            raise InputError(f"--select has two columns named {field.name}")
        if re.search(r"(^|[<,:])(void|interval)\b", field.dataType.simpleString()):
            raise InputError(f"--select: no file can hold the type of {field.name}; use CAST")


def _folders(state: State, table: str) -> tuple[str, ...]:
    return tuple(part.folder for part in state.table(table).parts)


def _common_length(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _flags(sides: dict[str, DataFrame], key: Sequence[str]) -> DataFrame:
    """Returns each key of any side, with a column for each side that says whether it is there."""
    first, *rest = (
        rows.selectExpr(*quoted(key), f"'{name}' _side") for name, rows in sides.items()
    )
    for rows in rest:
        first = first.union(rows)
    flags = (F.expr(f"max(_side = '{name}') {name}") for name in sides)
    return first.groupBy(*quoted(key)).agg(*flags)
