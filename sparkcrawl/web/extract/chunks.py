"""Cuts a main text into chunks: at each heading, and within a section at the widest gap that fits.

A section is cut with no regard to any other, and a chunk's id comes from its place within its
section. So an edit leaves the chunks of all other sections as they were.
"""

import hashlib
import json
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sparkcrawl.web.extract.sections import CODE, Block, blocks_of

Range = tuple[int, int]

# Between paragraphs, lines, sentences and words. A table's row is a line.
_GAPS = (
    re.compile(r"\n(?:[ \t>]*+\n)++"),
    re.compile(r"\n"),
    re.compile(r"(?<=[.!?…؟।])\s++|(?<=[。！？])"),
    re.compile(r"\s++"),
)


class Chunk(NamedTuple):
    """Each attribute is the column of that name in `schema.CHUNKS`."""

    id: str
    position: int
    anchor: str | None
    heading_path: list[str]
    text: str
    hash: str


def chunks_of(url: str, text: str, structure: str | None, size: int) -> Iterator[Chunk]:
    """Yields the chunks of a main text, given its `text_structure`. None is longer than `size`."""
    blocks = blocks_of(text, structure)
    code = [(it.start, it.end) for it in blocks if it.level == CODE and it.end - it.start <= size]
    cutter, position = _Cutter(text, code, size), 0
    seen: Counter[tuple[str, ...]] = Counter()
    for headings, start, end in _sections(blocks, len(text)):
        path = [heading.title for heading in headings]
        anchor = headings[-1].anchor if headings else None
        seen[tuple(path)] += 1
        for place, piece in enumerate(cutter.pieces(start, end)):
            name = _hash(json.dumps([url, path, seen[tuple(path)], place]))
            yield Chunk(name, position, anchor, path, piece, _hash(piece))
            position += 1


def _sections(blocks: Sequence[Block], length: int) -> Iterator[tuple[list[Block], int, int]]:
    """Yields each section's headings, outermost first, with its start and end."""
    above: list[Block] = []
    start = 0
    for heading in (block for block in blocks if block.level != CODE):
        yield above, start, heading.start
        above, start = [*(it for it in above if it.level < heading.level), heading], heading.start
    yield above, start, length


class _Cutter:
    """Cuts parts of one text. `whole` has the code blocks that must not be cut, in order."""

    def __init__(self, text: str, whole: Sequence[Range], size: int) -> None:
        self._text, self._whole, self._size = text, whole, size

    def pieces(self, start: int, end: int) -> Iterator[str]:
        """Yields a section in pieces, each with as many of its units as fit."""
        first = last = None
        for unit_start, unit_end in self._units(start, end, 0):
            if first is None:
                first = unit_start
            elif unit_end - first > self._size:
                yield self._text[first:last]
                first = unit_start
            last = unit_end
        if first is not None:
            yield self._text[first:last]

    def _units(self, start: int, end: int, depth: int) -> Iterator[Range]:
        """Yields a part if it fits, and else the units between its gaps of this depth."""
        part = self._text[start:end].rstrip()
        start, end = start + len(part) - len(part.lstrip("\n")), start + len(part)
        if end - start <= self._size:
            yield from [(start, end)] if part else ()
        elif depth == len(_GAPS):
            yield from ((at, min(at + self._size, end)) for at in range(start, end, self._size))
        else:
            for gap in _GAPS[depth].finditer(self._text, start, end):
                if not self._is_in_code(gap.start()):
                    yield from self._units(start, gap.start(), depth + 1)
                    start = gap.end()
            yield from self._units(start, end, depth + 1)

    def _is_in_code(self, place: int) -> bool:
        before = bisect(self._whole, (place, 0))
        return before > 0 and place < self._whole[before - 1][1]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
