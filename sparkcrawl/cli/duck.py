"""`sql --duckdb`: runs a query, or the statements that are typed at a prompt or piped in."""

import json
import math
import re
import signal
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from ctypes import c_float
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain
from sqlite3 import complete_statement
from typing import Any, Final, TypeVar

import duckdb
from duckdb.sqltypes import DuckDBPyType

from sparkcrawl.cli.invocation import Invocation
from sparkcrawl.cli.output import complain, print_lines, print_rows
from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.store.duck import CrawlDatabase
from sparkcrawl.store.schema import PUBLIC_TABLES

_Result = TypeVar("_Result")

_ROWS_AT_ONCE: Final = 256
_LEAVE: Final = re.compile(r"\s*(\.?(exit|quit)|\\q)\s*;?\s*", re.IGNORECASE)
_NO_TABLE: Final = re.compile(r'Table with name "?(.*?)"? does not exist')
_CATALOG: Final = re.compile(r"information_schema|\b(duckdb|pg|sqlite)_", re.IGNORECASE)
_NO_RESULT: Final = ("CREATE", "DROP", "ALTER", "SET", "VARIABLE_SET", "TRANSACTION", "LOAD")


def run_duckdb(call: Invocation) -> None:
    given = call.arguments
    database = CrawlDatabase(given.crawl, given.version, call.layers)
    with database.connection:
        shell = _Shell(database, call.row_format)
        if given.query is not None:
            shell.run_query(given.query)
        elif sys.stdin.isatty():
            shell.prompt()
        elif failed := sum(not shell.attempt(each) for each in _statements(sys.stdin)):
            raise InputError(f"{failed} of the statements failed")


class _Shell:
    def __init__(self, database: CrawlDatabase, format: str) -> None:
        self._database, self._connection, self._format = database, database.connection, format
        self._thread = ThreadPoolExecutor(1)

    def prompt(self) -> None:
        with suppress(ImportError):
            import readline  # noqa: F401  # it gives `input` a history, and the editing keys
        tables = ", ".join(PUBLIC_TABLES)
        print(f"Tables: {tables}.\nEnd a statement with `;`. Ctrl-D leaves.", file=sys.stderr)
        while True:
            try:
                for statement in _statements(_typed_lines()):
                    self.attempt(statement)
                return
            except KeyboardInterrupt as stop:  # Ctrl-C gives up the statement, not the prompt
                if stop.args and stop.args[0] != signal.SIGINT:
                    raise
                print(file=sys.stderr)

    def attempt(self, statement: str) -> bool:
        """Runs a statement, and says whether it worked. A failure is only reported."""
        try:
            self.run_query(statement)
        except CrawlError as error:
            complain(str(error))
            return False
        finally:
            sys.stdout.flush()
        return True

    def run_query(self, query: str) -> None:
        if not query.strip():
            raise InputError("the query is empty")
        try:
            query.encode()
            for statement in _statements([query]):
                self._run(statement)
        except UnicodeEncodeError:
            raise InputError("bad query: it is not UTF-8") from None
        except duckdb.Error as error:
            raise self._database.damage(error) or _explained(error) from None

    def _run(self, statement: str) -> None:
        if not (parsed := self._connection.extract_statements(statement)):
            return  # only a comment
        action, format = parsed[-1].type.name, self._format
        self._database.bind(_tables_for(statement))
        result = self._stoppably(lambda: self._connection.execute(statement))
        if action in _NO_RESULT:
            return
        # The first rows are fetched before a header is printed, since they may bring an error.
        names, kinds = zip(*(column[:2] for column in result.description), strict=True)
        batches = iter(lambda: self._stoppably(lambda: result.fetchmany(_ROWS_AT_ONCE)), [])
        rows = chain(next(batches, []), chain.from_iterable(batches))
        if action == "EXPLAIN" and format == "table":  # a plan is a drawing, which no cell can hold
            print_lines("\n".join(plan for _, plan in rows))
        else:
            print_rows(names, (list(map(_plain, row, kinds)) for row in rows), format)

    def _stoppably(self, work: Callable[[], _Result]) -> _Result:
        """Calls DuckDB in another thread, since this one must stay free to take a signal."""
        future = self._thread.submit(work)
        try:
            return future.result()
        except KeyboardInterrupt:
            while wait([future], timeout=0.01).not_done:
                self._connection.interrupt()
            raise


def _typed_lines() -> Iterator[str]:
    """Yields what is typed, a whole number of statements at a time."""
    text = ""
    with suppress(EOFError):
        while True:
            text += input("   ...> " if text else "duckdb> ") + "\n"
            if complete_statement(text) or _LEAVE.fullmatch(text) or text.isspace():
                yield text
                text = ""
    print(file=sys.stderr)


def _statements(lines: Iterable[str]) -> Iterator[str]:
    """Splits text at the semicolons that end statements, so that each can fail by itself."""
    text = ""
    for line in lines:
        for piece in re.split("(?<=;)", line.replace("\0", " ").removeprefix("\ufeff")):
            text += piece
            if _LEAVE.fullmatch(text):
                return
            if piece.endswith(";") and complete_statement(text.encode(errors="replace").decode()):
                yield text
                text = ""
    if text.strip():
        yield text


def _tables_for(statement: str) -> list[str]:
    """Returns the tables that a statement may read. One that looks at the catalog gets them all."""
    words = set(re.findall(r"\w+", statement.lower()))
    named = [name for name in PUBLIC_TABLES if name in words]
    return named if named and not _CATALOG.search(statement) else list(PUBLIC_TABLES)


def _explained(error: duckdb.Error) -> CrawlError:
    message = " ".join(str(error).partition("\n\nLINE ")[0].split())
    if missing := _NO_TABLE.search(message):
        return InputError(f"no table {missing[1]}: there are {', '.join(PUBLIC_TABLES)}")
    if isinstance(
        error, duckdb.OutOfMemoryException | duckdb.IOException | duckdb.InternalException
    ):
        return CrawlError(f"sql failed in DuckDB: {message}")
    return InputError(f"bad query: {message}")


def _plain(value: Any, kind: DuckDBPyType) -> Any:
    """Returns a value as Spark's JSON has it, so that both engines print the same."""
    match value:
        case None | str() | int():
            return value
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case float():
            return _shortest_single(value) if kind.id == "float" else value
        case Decimal():
            return float(value) if value.as_tuple().exponent else int(value)
        case bytes():
            return b64encode(value).decode()
        case datetime():
            time = value.astimezone(UTC) if value.tzinfo else value
            return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case dict() if kind.id == "map":
            (_, keys), (_, items) = _children(kind)
            return {str(_plain(key, keys)): _plain(it, items) for key, it in value.items()}
        case dict():
            kinds = dict(_children(kind))
            return {name: _plain(it, kinds.get(name, kind)) for name, it in value.items()}
        case list() | tuple():
            items = next((it for _, it in _children(kind)), kind)
            return [_plain(it, items) for it in value]
    return str(value)


def _children(kind: DuckDBPyType) -> list[tuple[str, Any]]:
    return kind.children if kind.id in ("list", "array", "map", "struct") else []


def _shortest_single(value: float) -> float:
    """Returns 0.1 for the 32-bit float nearest to it, which as a double is 0.10000000149."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next((each for each in rounded if c_float(each).value == value), value)
