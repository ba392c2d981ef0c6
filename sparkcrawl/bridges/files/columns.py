"""Names a table's columns, and finds the one that holds URLs or domains."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from sparkcrawl.bridges.files.addresses import is_url_or_domain
from sparkcrawl.errors import InputError

SAMPLE_ROWS = 200

_URL = ("url", "urls")
_LIKE_URL = ("seed", "seeds", "seed_url", "uri", "link", "links", "loc", "address", "origin")
_SITE = ("website", "websites", "web_site", "site", "sites", "homepage")
_HOST = ("host", "hosts", "hostname", "host_name")
_DOMAIN = ("domain", "domains", "domain_name")

# Headers, from the most telling to the least.
SEED_HEADERS = (_URL, _LIKE_URL, _SITE, _HOST, _DOMAIN)
HOST_HEADERS = (_HOST, _DOMAIN, _URL, _LIKE_URL, _SITE)
DOMAIN_HEADERS = (_DOMAIN, _HOST, _URL, _LIKE_URL, _SITE)


class NoColumnError(InputError):
    """A table has nothing like the wanted column."""


def identifier(header: str) -> str:
    """`Max. Depth` becomes `max_depth`, and `Priorität` becomes `prioritat`."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header)).casefold()
    return "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", letters)))


def column_names(headers: Sequence[str]) -> list[str]:
    """A distinct identifier for each header."""
    names: dict[str, None] = {}
    for position, header in enumerate(headers, 1):
        name = identifier(header) or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


@dataclass(frozen=True)
class Wanted:
    """The column to look for: the one that the user named, or else one of the usual headers."""

    source: str
    column: str | None = None
    headers: tuple[tuple[str, ...], ...] = SEED_HEADERS
    remedy: str = "name one with --column"
    takes_suffixes: bool = False  # such as `gov`, which look like headers

    def is_header(self, cell: str) -> bool:
        name = identifier(cell[:200])
        if self.column and not self.column.isdecimal() and name == identifier(self.column):
            return True
        return any(name in tier for tier in self.headers)

    def find(self, headers: Sequence[str], sample: Sequence[Sequence[str]] = ()) -> int:
        names = column_names(headers)
        if self.column:
            return self._named(names, self.column)
        filled = [index for index in range(len(names)) if _holds_urls(sample, index)]
        for tier in self.headers:
            named = [index for index, header in enumerate(headers) if identifier(header) in tier]
            if filled and tier is not self.headers[0]:
                named = [index for index in named if index in filled]  # `Site` may be its name
            if named:
                return self._only(names, named)
        return self._only(names, filled) if len(names) != 1 else 0

    def _named(self, names: list[str], column: str) -> int:
        if identifier(column) in names:
            return names.index(identifier(column))
        if column.isdecimal() and 1 <= int(column) <= len(names):
            return int(column) - 1
        raise NoColumnError(f"{self.source}: no column {column!r} among {_listed(names)}")

    def _only(self, names: list[str], found: list[int]) -> int:
        if not found:
            raise NoColumnError(
                f"{self.source}: no column of URLs or domains among {_listed(names)}; "
                + self.remedy
            )
        if len(found) > 1:
            raise InputError(
                f"{self.source}: {_listed([names[index] for index in found])} all hold URLs or "
                f"domains; {self.remedy}"
            )
        return found[0]


def _holds_urls(sample: Sequence[Sequence[str]], index: int) -> bool:
    cells = [row[index] for row in sample if index < len(row) and row[index]]
    return bool(cells) and 2 * sum(map(is_url_or_domain, cells)) >= len(cells)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:12]) + (", …" if len(names) > 12 else "")
