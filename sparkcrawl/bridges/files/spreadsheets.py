"""Reads tables of cells, from CSV, TSV or an Excel workbook, into entries.

It also decides whether a text file is a table at all, and finds the header under any title.
"""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import IO, Any, NamedTuple

import pyarrow as pa

from sparkcrawl.bridges.files.entries import (
    BLANKS,
    COMMENTED_OUT,
    REMARKS,
    SAMPLE_ROWS,
    SPREADSHEET_ERRORS,
    ListEntry,
    NoColumnError,
    Wanted,
    batched,
    column_names,
    identifier,
    is_url_or_domain,
    is_web_url,
)
from sparkcrawl.bridges.files.records import as_text
from sparkcrawl.errors import InputError

_NUMBER = re.compile(r"[-+]?[\d.,]+")

Lines = Iterable[tuple[int, str]]

# The rarer in a cell, the earlier: a file with semicolons has commas in its numbers.
_DELIMITERS = "\t;,|"
HASH_CELL = re.compile(r"#[\w/!?]*[\t;,|]")  # `#`, `#1` or `#N/A` as a first cell, not a comment
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?', re.IGNORECASE)
_REST_OF_URL = re.compile(r"(?=\S*+\Z).*(?:[/=?&%#_()+].*|\.(?:html?|php|aspx?|jsp|pdf))")
_INSIDE_PATH = re.compile(r"[^/]*(?://[^/]*)?+/.*[^/]")


class GridRow(NamedTuple):
    line: int
    cells: list[str]  # trimmed, and not all empty


def grid_entries(rows: Iterable[GridRow], wanted: Wanted) -> Iterator[ListEntry]:
    """Yields an entry for each row below the header."""
    remaining = iter(rows)
    sample = list(islice(remaining, SAMPLE_ROWS))
    if not sample:
        return iter(())
    at = _find_header(sample, wanted)
    if at is None:
        headers = [""] * max(len(row.cells) for row in sample)
    else:
        headers, sample = sample[at].cells, sample[at + 1 :]
    url_column = wanted.find(headers, [row.cells for row in sample])
    return _row_entries(chain(sample, remaining), headers, url_column)


def _find_header(sample: Sequence[GridRow], wanted: Wanted) -> int | None:
    """Returns the header's position. It comes no later than the first row that holds a URL."""
    first = next((i for i, row in enumerate(sample) if _url_cells(row)), len(sample))
    urls = [i for row in sample[first : first + 1] for i in _url_cells(row)]
    above = [i for i in range(first) if len(sample[i].cells) > min(urls, default=0)]
    if first < len(sample) and _heads_urls(sample[first], sample[first + 1 :], wanted):
        above.append(first)  # another of its headers looks like a domain, as `user.name` does
    named = [i for i in above if any(map(wanted.is_header, sample[i].cells))]
    worded = [
        i
        for i in above
        if _filled_cells(sample[i]) > 1 and not any(map(_NUMBER.fullmatch, sample[i].cells))
    ]
    # A title may be one of the usual headers itself, but it fills only one cell.
    widest = [i for i in named if _filled_cells(sample[i]) > 1] or [
        *named,
        *(i for i in worded if first < len(sample)),
    ]
    return max(widest, key=lambda i: (_filled_cells(sample[i]), i), default=None)


def _row_entries(
    rows: Iterable[GridRow], headers: list[str], url_column: int
) -> Iterator[ListEntry]:
    """Yields the rows' entries. Cells under no header are dropped: nothing says what they are."""
    names = column_names(headers)
    kept = [(name, i) for i, name in enumerate(names) if i != url_column and identifier(headers[i])]
    width, has_header = len(headers), any(headers)
    for line, cells in rows:
        cells += [""] * (width - len(cells))
        if (
            has_header
            and cells[0].lower() == headers[0].lower()
            and _repeats_header(cells, headers)
        ):
            continue
        if cells[0].startswith("#") and cells[0] not in SPREADSHEET_ERRORS:
            yield ListEntry(line, ",".join(cells), rejected=COMMENTED_OUT)
        elif has_header and any(cells[width:]):
            yield ListEntry(line, ",".join(cells), rejected="extra_cells")
        elif not cells[url_column]:
            yield ListEntry(line, ",".join(cells), rejected="no_url")
        else:
            yield ListEntry(line, cells[url_column], [(name, cells[i]) for name, i in kept])


def _repeats_header(cells: list[str], headers: list[str]) -> bool:
    """Tells whether a row is the header again, as in joined files and printed pages."""
    return all(a.lower() == b.lower() for a, b in zip_longest(cells, headers, fillvalue=""))


def _url_cells(row: GridRow) -> list[int]:
    return [index for index, cell in enumerate(row.cells) if is_url_or_domain(cell)]


def _heads_urls(row: GridRow, below: Sequence[GridRow], wanted: Wanted) -> bool:
    return any(
        wanted.is_header(cell) and is_url_or_domain(under)
        for following in below[:1]
        for cell, under in zip(row.cells, following.cells, strict=False)
    )


def _filled_cells(row: GridRow) -> int:
    return sum(map(bool, row.cells))


def find_delimiter(sample: Sequence[tuple[int, str]], wanted: Wanted) -> str | None:
    """Returns a table's delimiter, or None for a plain list, whose URLs may hold commas."""
    if sample and (declared := _DECLARED_DELIMITER.fullmatch(sample[0][1].strip())):
        return declared[1] if declared[1] in _DELIMITERS else None
    tables = {mark: _sample_rows(sample, mark) for mark in _DELIMITERS}
    for mark, rows in tables.items():
        if _has_wide_header(rows, wanted):
            return mark
    lines = [text for _, text in sample]
    if any(map(wanted.is_header, lines)) and any(map(is_url_or_domain, lines)):
        return None
    return next((mark for mark, rows in tables.items() if _is_table(rows, mark, wanted)), None)


def read_rows(lines: Lines, delimiter: str, name: str) -> Iterator[GridRow]:
    """Yields the rows of CSV or TSV text that are neither blank nor comments."""
    record: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        for number, text in lines:
            if record or not _is_remark(text, delimiter):
                record.append((number, text))
                yield text + "\n"

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cells = _read_loosely(record, delimiter, name, str(error))
        if any(cells := [cell.strip(BLANKS) for cell in cells]):
            yield GridRow(record[0][0], cells)
        record.clear()


def _is_remark(text: str, delimiter: str) -> bool:
    if text.startswith("#"):
        return not (HASH_CELL.match(text) and delimiter in text)
    return text.startswith(REMARKS) or (
        len(text) < 8 and _DECLARED_DELIMITER.fullmatch(text) is not None
    )


def _read_loosely(
    record: list[tuple[int, str]], delimiter: str, name: str, cause: str
) -> list[str]:
    """Returns the cells of a row that the strict reader refused, or raises `InputError`.

    Text after a closing quote is harmless, but a quote left open would swallow the next rows.
    """
    number, text = record[0]
    if len(record) == 1 and "expected after" in cause:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    if len(record) == 1 and "field limit" in cause:
        raise InputError(f"{name}, line {number}: a cell is too long")
    raise InputError(f"{name}, line {number}: a quote is opened and not closed")


def _sample_rows(sample: Lines, delimiter: str) -> list[GridRow]:
    rows = []
    try:
        for row in read_rows(sample, delimiter, ""):
            rows.append(row)
    except InputError:
        pass  # the sample may end inside quotes, or the delimiter be the wrong one
    return rows


def _has_wide_header(rows: list[GridRow], wanted: Wanted) -> bool:
    at = _find_header(rows, wanted)
    if at is None or len(rows[at].cells) < 2:
        return False
    wide = [len(row.cells) > 1 for row in rows[at + 1 :]]
    if any(map(wanted.is_header, rows[at].cells)):
        return any(wide) or not wide or " " not in "".join(rows[at].cells)
    return 2 * sum(wide) > len(wide) and not _are_nutch_lines(rows[at + 1 :])


def _is_table(rows: list[GridRow], delimiter: str, wanted: Wanted) -> bool:
    """Tells whether a file that has no header is a table."""
    rows = [row for row in rows if any(map(is_url_or_domain, row.cells))]
    if not rows:
        return False
    later = sum(not is_url_or_domain(row.cells[0]) for row in rows)
    if 2 * later > len(rows) or (wanted.column and all(len(row.cells) > 1 for row in rows)):
        return True
    if delimiter == "\t":
        return False
    if 2 * sum(map(_has_second_url, rows)) > len(rows):
        return True
    if any(len(row.cells) == 1 for row in rows):
        return False
    if any(map(_is_plainly_cells, rows)):
        return True
    if len(rows) == 1 or any(map(_is_plainly_url, rows)):
        return False
    raise InputError(
        f"{wanted.source}, line {rows[0].line}: {delimiter!r} may part columns or belong to the "
        "URL; add a header line, such as `url` alone for whole lines"
    )


def _are_nutch_lines(rows: list[GridRow]) -> bool:
    return all("=" in cell for row in rows for cell in row.cells[1:] if cell) and any(
        "=" in row.cells[-1] for row in rows
    )


def _has_second_url(row: GridRow) -> bool:
    """Tells whether a later cell is a URL. One in a Nutch line or in a query does not count."""
    url, *others = row.cells
    return any(map(is_web_url, others)) and "=http" not in url and "\t" not in "".join(row.cells)


def _is_plainly_cells(row: GridRow) -> bool:
    url, *others = row.cells
    if "\t" in "".join(row.cells):
        return False
    if not _INSIDE_PATH.fullmatch(url) or not any(others):
        return not any(map(_REST_OF_URL.fullmatch, others)) or is_url_or_domain(others[0])
    return any(" " in cell for cell in others)


def _is_plainly_url(row: GridRow) -> bool:
    url, *others = row.cells
    if "\t" in "".join(row.cells):
        return True
    return "?" in url or "@" in url or any(map(_REST_OF_URL.fullmatch, others))


def workbook_batches(stream: IO[bytes], wanted: Wanted) -> Iterator[pa.RecordBatch]:
    """Yields the entries of every visible sheet that has a column of URLs."""
    try:
        sheets = [
            sheet for sheet in _load_workbook(stream).worksheets if sheet.sheet_state == "visible"
        ]
        for title, entries in _sheet_tables(sheets, wanted):
            source = f"{wanted.source}[{title}]" if len(sheets) > 1 else wanted.source
            yield from batched(entries, source)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parts raise
        raise InputError(f"{wanted.source}: a damaged workbook: {error!r:.200}") from None


def _load_workbook(stream: IO[bytes]) -> Any:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
        return load_workbook(stream, read_only=True, data_only=True, keep_links=False)


def _sheet_tables(sheets: list[Any], wanted: Wanted) -> list[tuple[str, Iterator[ListEntry]]]:
    tables, errors = [], []
    for sheet in sheets:
        rows = _sheet_rows(sheet)
        sample = list(islice(rows, SAMPLE_ROWS))
        if any(is_url_or_domain(cell) for row in sample for cell in row.cells) or len(sheets) == 1:
            try:
                tables.append((sheet.title, grid_entries(chain(sample, rows), wanted)))
            except NoColumnError as error:
                errors.append(error)
    if not tables:
        raise errors[0] if errors else InputError(f"{wanted.source}: no sheet holds URLs")
    return tables


def _sheet_rows(sheet: Any) -> Iterator[GridRow]:
    sheet.reset_dimensions()  # some writers state a wrong size
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [as_text(value) for value in values]
        if any(cells):
            yield GridRow(number, cells)
