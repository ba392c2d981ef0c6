"""What a summary asks the user to act on, as text: shutouts, function errors, missing extras."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final

from sparkcrawl.metrics.notices import notice_lines, warning_lines
from sparkcrawl.results import ParseNotes, ParseSummary, RoundSummary, Shutouts, StatusSummary

# § Results as text, tables, CSV and JSON. What came from the web stays text in each.

MAX_CELL: Final = 100

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_IN_A_FILE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_FORMULA_STARTS: Final = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that it cannot drive a terminal."""
    return _CONTROL.sub(_spelt_out, text)


def print_lines(text: str) -> None:
    """Prints text: as it is to a file or a pipe, and with no controls to a terminal."""
    lines = text.split("\n")
    print("\n".join(map(printable, lines)) if sys.stdout.isatty() else text, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value))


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
    cells = [[_cut(_plain(value)) for value in row] for row in (columns, *values)]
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


def describe(summary: Mapping[str, Any]) -> str:
    """A line for each entry that has something to say, with its parts indented below it."""
    return "\n".join(_lines(summary))


def amount(number: int, noun: str) -> str:
    """`1 URL`, `1,200 URLs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counted(counts: Mapping[str, int]) -> str:
    """Counts as text, the largest first: `80 fetched, 2 gone`."""
    ordered = sorted(counts.items(), key=lambda each: -each[1])
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in ordered if n) or "none"


def _lines(summary: Mapping[str, Any]) -> Iterator[str]:
    shown = {printable(key): value for key, value in summary.items() if value not in (None, {}, [])}
    width = max(map(len, shown), default=0)
    for key, value in shown.items():
        if not isinstance(value, Mapping | list):
            grouped = _is_number(value) and isinstance(value, int)
            yield f"{key:{width}}  {f'{value:,}' if grouped else _plain(value)}"
            continue
        if isinstance(value, Mapping):
            inner = list(_lines(value))
        elif isinstance(value[0], Mapping):
            inner = records_table(value).splitlines()
        else:
            inner = [_plain(each) for each in value]
        yield from (key, *(f"  {line}" for line in inner))


def _plain(value: Any) -> str:
    if value is None:
        return ""
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _spelt_out(character: re.Match[str]) -> str:
    return ascii(character[0])[1:-1]


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CELL else f"{text[: MAX_CELL - 3]}..."


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


# § What a summary asks the user to act on, as text: shutouts, function errors, missing extras.

_NAMED: Final = 5
_CAUSES: Final = {
    "unreachable": "No answer from",
    "private_address": "Not requested without fetch.allow_private:",
    "robots": "Seed forbidden by the robots.txt of",
    "trap": "Links into a trap were left on",
    "needs_rendering": "Empty without fetch.render:",
}


def round_notes(round: RoundSummary) -> Iterator[str]:
    """A round's notes. Hosts are only named here: update has warned of each in full."""
    if hosts := [each["host"] for each in round["shutouts"]]:
        yield f"Shut out by {printable(', '.join(hosts))}: `status` says what to do"
    for cause, words in _CAUSES.items():
        hosts = list(dict.fromkeys(it["host"] for it in round["notices"] if it["cause"] == cause))
        if hosts:
            names = printable(", ".join(hosts[:_NAMED])) + (" and more" if hosts[_NAMED:] else "")
            yield f"{words} {names}: `status` says what to do"
    yield from _parse_lines(round)


def with_parse_notes(summary: ParseSummary) -> str:
    lines = [_without(summary, ParseNotes), *_parse_lines(summary)]
    if dropped := summary.get("bodies_dropped"):
        lines.append(f"Vacuum has dropped the bodies of {_many(dropped, 'page')}, left unchanged")
    return "\n".join(lines)


def with_shutouts(status: StatusSummary) -> str:
    shutouts, others = status["shutouts"], status["notices"]
    lines = (
        *warning_lines(shutouts, status["shutout_count"], most=len(shutouts)),
        *notice_lines(others, status["notice_count"], most=len(others)),
    )
    return "\n\n".join((without_shutouts(status), *map(printable, lines)))


def without_shutouts(summary: Mapping[str, Any]) -> str:
    return _without(summary, Shutouts)


def _parse_lines(notes: ParseNotes) -> Iterator[str]:
    for extra, count in notes["waiting_for_extra"].items():
        yield (
            f"Waiting for the {extra} extra: {_many(count, 'file')}. "
            f"Install sparkcrawl[{extra}], then run `parse --all` and `index`"
        )
    if error := notes["function_error"]:
        pages = _many(notes["function_errors"], "page")
        yield f"parse.function raised on {pages}, as on {printable(error['url'])}:"
        yield from (f"  {printable(line)}" for line in error["traceback"].splitlines())


def _without(summary: Mapping[str, Any], part: type) -> str:
    return describe({key: it for key, it in summary.items() if key not in part.__annotations__})


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
