"""Prints values as text, tables, CSV and JSON, so that text from the web stays harmless."""

import csv
import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Final

logger = logging.getLogger("sparkcrawl")

MAX_CELL: Final = 100
_TABLE_ROWS: Final = 10_000

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_IN_A_FILE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_FORMULA_STARTS: Final = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Spells out the control characters of a text, so that it cannot drive a terminal."""
    return _CONTROL.sub(_spelt_out, text)


def print_lines(text: str) -> None:
    """Prints text: as it is to a file or a pipe, and with no controls to a terminal."""
    lines = text.split("\n")
    print("\n".join(map(printable, lines)) if sys.stdout.isatty() else text, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value))


def complain(message: str) -> None:
    print(f"sparkcrawl: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


def print_rows(columns: Sequence[str], rows: Iterator[Sequence[Any]], format: str) -> None:
    """Prints a query's result as a `table`, as `csv`, or as `json` with an object a line."""
    if format == "json":
        names = _distinct_names(columns)
        for row in rows:
            print_json(dict(zip(names, row, strict=True)))
    elif format == "csv":
        print_csv(columns, rows)
    else:
        print(table(columns, islice(rows, _TABLE_ROWS)))
        if next(rows, None) is not None:
            logger.warning(f"a table shows {_TABLE_ROWS:,} rows; --format csv or json gives all")


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Control characters are spelt out. In a file or a pipe, which may yet end on a terminal, only
    tabs, line ends and marks of direction stay.
    """
    control = _CONTROL if sys.stdout.isatty() else _CONTROL_IN_A_FILE

    def cell(value: Any) -> str:
        if isinstance(value, str):
            text = f"'{value}" if value.startswith(_FORMULA_STARTS) else value
            return control.sub(_spelt_out, text)
        text = "" if value is None else json.dumps(value, ensure_ascii=False)
        return json.dumps(value) if control.search(text) else text

    writer = csv.writer(sys.stdout, lineterminator="\r\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    values = [list(row) for row in rows]
    cells = [[_cut_to_cell(_as_text(value)) for value in row] for row in (columns, *values)]
    widths = [max(len(row[place]) for row in cells) for place in range(len(columns))]
    numeric = [any(_is_number(row[place]) for row in values) for place in range(len(columns))]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def records_table(records: Sequence[Mapping[str, Any]]) -> str:
    return table(list(records[0]), (list(each.values()) for each in records)) if records else ""


def describe(summary: Mapping[str, Any] | list[Mapping[str, Any]]) -> str:
    """Returns any result as text: a line for each field, or a table for a list of records."""
    if isinstance(summary, list):
        return records_table(summary) if summary else ""
    return "\n".join(_field_lines(summary))


def amount(number: int, noun: str) -> str:
    """Returns a number with its noun, as in `1 URL` or `1,200 URLs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counted(counts: Mapping[str, int]) -> str:
    """Returns counts as text, the largest first: `80 fetched, 2 gone`."""
    ordered = sorted(counts.items(), key=lambda each: -each[1])
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in ordered if n) or "none"


def _distinct_names(columns: Sequence[str]) -> list[str]:
    """Renames a second `url` to `url_2`, since a JSON object cannot have a name twice."""
    counts = [columns[: place + 1].count(name) for place, name in enumerate(columns)]
    return [name if n == 1 else f"{name}_{n}" for name, n in zip(columns, counts, strict=True)]


def _field_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    shown = {
        printable(name): value for name, value in summary.items() if value not in (None, {}, [])
    }
    width = max(map(len, shown), default=0)
    for name, value in shown.items():
        if not isinstance(value, Mapping | list):
            grouped = _is_number(value) and isinstance(value, int)
            yield f"{name:{width}}  {f'{value:,}' if grouped else _as_text(value)}"
            continue
        if isinstance(value, Mapping):
            inner = list(_field_lines(value))
        elif isinstance(value[0], Mapping):
            inner = records_table(value).splitlines()
        else:
            inner = [_as_text(each) for each in value]
        yield from (name, *(f"  {line}" for line in inner))


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _spelt_out(character: re.Match[str]) -> str:
    return ascii(character[0])[1:-1]


def _cut_to_cell(text: str) -> str:
    return text if len(text) <= MAX_CELL else f"{text[: MAX_CELL - 3]}..."


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
