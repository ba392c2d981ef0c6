"""Tells where a main text's headings and code blocks are, and which anchor leads to each heading.

The text cannot show a heading's anchor, and plain text shows no heading or code block either. So
the parser notes those in `text_structure`, and chunks can be cut anew with no stored body.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

CODE = 0  # the `level` of a code block
MAX_TITLE = 300  # characters

# A heading as the text writes it, less any `#` before it, and the fragment that leads to it.
Anchored = tuple[str, str | None]
# The start, end and level of a heading or a code block.
Span = tuple[int, int, int]


class Block(NamedTuple):
    """A heading or a code block. It begins at the start of a line."""

    start: int
    end: int
    level: int
    title: str = ""
    anchor: str | None = None


def text_structure(text: str, headings: Sequence[Anchored], spans: Sequence[Span] | None) -> str:
    """Returns the column's JSON. A text that is not Markdown has `spans`."""
    noted: dict[str, object] = {}
    if any(anchor for _, anchor in headings):
        noted["anchors"] = headings
    if spans is not None:
        noted |= {"spans": spans, "of": _checksum(text)}
    return json.dumps(noted) if noted else "{}"


def blocks_of(text: str, structure: str | None) -> list[Block]:
    """Returns the text's headings and code blocks, in order.

    A text other than the one that the spans were taken from, as `parse.function` may set, is read
    as Markdown. Its headings have their anchors where they are still written alike.
    """
    noted = json.loads(structure or "{}")
    anchors: defaultdict[str, deque[str | None]] = defaultdict(deque)
    for written, anchor in noted.get("anchors", ()):
        anchors[written].append(anchor)
    found: Iterator[tuple[int, int, int, str]]
    if is_plain := "spans" in noted and noted["of"] == _checksum(text):
        found = ((start, end, level, text[start:end]) for start, end, level in noted["spans"])
    else:
        found = _markdown_blocks(text, _OUR_BLOCK if anchors else _MARKDOWN_BLOCK)
    blocks, taken = [], set()
    for start, end, level, written in found:
        if level == CODE:
            blocks.append(Block(start, end, level))
            continue
        anchor = anchors[written].popleft() if anchors[written] else None
        if not (anchor or is_plain) and _QUOTED.match(text, start):
            continue  # the title of a note, most likely, and the section goes on after that
        title = " ".join((written if is_plain else _words_of(written)).split())[:MAX_TITLE]
        # A browser goes to the first element with an id.
        blocks.append(Block(start, end, level, title, None if anchor in taken else anchor))
        taken.add(anchor)
    return blocks


def _checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


# Markdown is scanned in linear time, since a task does this with no sandbox around it.

_BULLET = r"(?:[-*+]|\d{1,9}[.)])\ "
_NESTING = rf"(?:[\ >]|{_BULLET})*+"
_BEFORE_HASHES = rf"\ {{0,3}}+ (?:>\ ?|{_BULLET})*+"
_FENCE = rf"{_NESTING} (?P<fence> `{{3,}}+ (?![^`\n]*+`) | ~{{3,}}+ )"
_INDENTED = rf"(?!{_FENCE.replace('?P<fence>', '?:')}) (?:\ {{4}}|\t) .*+"
_MARKDOWN_BLOCK = re.compile(
    rf"""^(?: {_FENCE} .*+
              (?: \n (?![\ >]*+(?P=fence)[`~]*+[\ \t]*+$) .*+ )*+ (?:\n.*+)?
            | {_BEFORE_HASHES} (?P<hashes>\#{{1,6}}+) [\ \t]++ (?P<title>\S.*+)
            | (?<![^\n]\n) (?: (?P<line>[^\s>|*+-].*+) \n (?P<rule>=++|-{{2,}}+) \ *+ $
                             | {_INDENTED} (?: \n++ {_INDENTED} )*+ ) )""",
    re.VERBOSE | re.MULTILINE,
)
# Our writer fences its code, so there an indented heading is one within a list.
_OUR_BLOCK = re.compile(
    _MARKDOWN_BLOCK.pattern.replace(_BEFORE_HASHES, _NESTING), _MARKDOWN_BLOCK.flags
)
_QUOTED = re.compile(r"[^#\n>]*+>[^#\n]*+#")
_CLOSING_HASHES = re.compile(r" #++$")
_INLINE_SIGN = re.compile(r"[][\\`*_<&~]")
_MAX_HEADING = 2_000  # characters, with the targets of its links


def _markdown_blocks(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, int, int, str]]:
    for found in pattern.finditer(text):
        if found["hashes"]:
            level, written = len(found["hashes"]), _CLOSING_HASHES.sub("", found["title"].rstrip())
        elif found["rule"]:
            level, written = 1 if found["rule"][0] == "=" else 2, found["line"]
        else:
            level, written = CODE, ""
        yield found.start(), found.end(), level, written


def _words_of(written: str) -> str:
    """Returns a heading's words, without Markdown's signs, targets and pictures."""
    if not _INLINE_SIGN.search(written):
        return written
    (line,) = _reader().parseInline(written[:_MAX_HEADING])
    tokens = line.children or ()
    words = "".join(it.content for it in tokens if it.type in ("text", "code_inline")).strip()
    return words or " ".join(it.content for it in tokens if it.type == "image")


@cache
def _reader() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # which the parser does not need

    return MarkdownIt("commonmark")
