"""Writes an outline as Markdown or as plain text."""

import re

from ada_url import join_url

from sparkcrawl.web.extract.main_text.outline import (
    CODE,
    EDGE,
    HEADINGS,
    Box,
    InlineSpan,
    grid,
    is_data,
)

MAX_LINK_BYTES = 5_000_000  # of all targets on a page; later links keep only their text

# A span may end up with no marks of its own, so these patterns look past its edges.
_MARKUP = re.compile(
    r"""[\\`*_<&~\]] (?:
        (?<=`)
      | (?<=\\) (?![^\W_]|\ )
      | (?<=\*) (?:(?<!\ \*)|(?!\ ))
      | (?<=_) (?<!\w_) _*
      | (?<=<) (?=[A-Za-z/!?\0]|[^\s<>]+@)
      | (?<=&) (?=[\#\w\0]+;)
      | (?<=~) (?:(?<=\S~)|(?=\0*~))
      | (?<=\]) (?=\0*[(:])
    )""",
    re.VERBOSE,
)
_BLOCK_START = re.compile(r"\d{1,9}(?=[.)](?: |$))|(?=>|(?:#{1,6}|[-+])(?: |$)|[-=:| ]+$)")
_BACKTICKS = re.compile("`+")
_BRACKET = re.compile(r"\\.|([\[\]])")
_PLAIN_FRAGMENT = re.compile(r"[\w.:/=-]*", re.ASCII)
_IN_TARGET = re.compile(r"[()\\<>]|&(?=#?\w+;)")
_SCHEMES = ("http://", "https://", "ftp://", "mailto:")

MAX_INDENTS = 10  # lists and quotes inside more of them are written as paragraphs

_LISTS = frozenset({"ul", "ol", "menu"})
_START = re.compile(r"\d{1,8}", re.ASCII)
_CLOSING_HASHES = re.compile(r"(?<![^ ])(?=#+$)")


def plain(root: Box) -> tuple[str, str]:
    """Returns the text with its code blocks, and without. Tabs separate a row's cells."""
    lines: list[str] = []
    code: set[int] = set()
    _add_plain(root, lines, code)
    text = "\n".join(lines).replace(EDGE, "")
    if not code:
        return text, text
    prose = [line for number, line in enumerate(lines) if number not in code]
    return text, "\n".join(prose).replace(EDGE, "")


def _add_plain(box: Box, lines: list[str], code: set[int]) -> None:
    if box.tag == "table" and is_data(box):
        lines += [_joined(caption) for caption in _captions(box)]
        lines += ["\t".join([_joined(cell) if cell else "" for cell in row]) for row in grid(box)]
    elif box.text:
        if box.tag == "pre":
            code.add(len(lines))
        lines.append(box.text)
    else:
        for child in box.children:
            _add_plain(child, lines, code)


def _joined(box: Box) -> str:
    return box.text or " ".join([each.text for each in box.walk() if each.text])


def _captions(table: Box) -> list[Box]:
    return [child for child in table.children if child.tag == "caption"]


def markdown(root: Box, base: str) -> str:
    """Writes CommonMark with GitHub's tables. Links are resolved against `base`."""
    blocks: list[str] = []
    _MarkdownWriter(base).add(root, blocks, 0)
    return "\n\n".join(blocks)


class _MarkdownWriter:
    def __init__(self, base: str) -> None:
        self._line = LineWriter(base).write
        self._dotted_list = ""  # the last one that was numbered "1."

    def add(self, box: Box, blocks: list[str], indents: int) -> None:
        tag = box.tag
        if tag == "pre":
            ticks = fence(box.text, 3)
            blocks.append(f"{ticks}{box.attributes['language'] or ''}\n{box.text}\n{ticks}")
        elif tag in HEADINGS and _is_one_line(box):
            title = _CLOSING_HASHES.sub(r"\\", self._joined(box))
            blocks.append(f"{'#' * int(tag[1])} {title}")
        elif tag in _LISTS and box.children and indents < MAX_INDENTS:
            self._add_list(box, blocks, indents + 1)
        elif tag == "blockquote" and indents < MAX_INDENTS:
            quoted = "\n\n".join(self._inside(box, [], indents + 1))
            blocks.append("> " + quoted.replace("\n", "\n> "))
        elif tag == "table" and is_data(box):
            blocks += [as_paragraph(self._joined(caption)) for caption in _captions(box)]
            blocks.append(self._table(box))
        else:
            self._inside(box, blocks, indents)

    def _inside(self, box: Box, blocks: list[str], indents: int) -> list[str]:
        if box.text:
            blocks.append(as_paragraph(self._line(box)))
            return blocks
        broken: list[str] = []  # the lines of a paragraph with `<br>`
        for child in box.children:
            if child.tag == "br" or (broken and child.tag == "p" and child.text):
                broken.append(as_paragraph(self._line(child)))
                if child.tag == "br":
                    continue
                blocks.append("  \n".join(broken))
            else:
                if broken:
                    blocks.append("  \n".join(broken))
                self.add(child, blocks, indents)
            broken.clear()
        if broken:
            blocks.append("  \n".join(broken))
        return blocks

    def _add_list(self, box: Box, blocks: list[str], indents: int) -> None:
        """Adds a list. Two numbered lists in a row get different signs, or they would merge."""
        sign = ")" if blocks and blocks[-1] is self._dotted_list else "."
        blocks.append(self._list(box, sign, indents))
        if box.tag == "ol" and sign == ".":
            self._dotted_list = blocks[-1]

    def _list(self, box: Box, sign: str, indents: int) -> str:
        items: list[list[Box]] = []
        for child in box.children:
            if child.tag in _LISTS and items:  # a sublist written beside its item
                items[-1].append(child)
            else:
                items.append([child])
        start = _START.fullmatch(box.attributes.get("start") or "")
        return "\n".join(
            self._item(f"{number}{sign} " if box.tag == "ol" else "- ", item, indents)
            for number, item in enumerate(items, int(start[0]) if start else 1)
        )

    def _item(self, marker: str, boxes: list[Box], indents: int) -> str:
        blocks: list[str] = []
        for box in boxes:
            self.add(box, blocks, indents)
        # A sublist can follow a line directly. Any other block needs a blank line before it.
        is_tight = len(blocks) == 2 and blocks[1].startswith(("- ", "1. "))
        text = ("\n" if is_tight else "\n\n").join(blocks)
        new_line = "\n" + " " * len(marker)
        return marker + text.replace("\n", new_line).replace(f"{new_line}\n", "\n\n")

    def _table(self, table: Box) -> str:
        """Writes a table. The first row is the header, and only that must have every column."""
        lines = [
            [self._joined(cell).replace("|", "\\|") if cell else "" for cell in row]
            for row in grid(table)
        ]
        width = max(map(len, lines))
        lines[:1] = [lines[0] + [""] * (width - len(lines[0])), ["---"] * width]
        return "\n".join([f"| {' | '.join(cells)} |" for cells in lines])

    def _joined(self, box: Box) -> str:
        if box.text:
            return self._line(box)
        return " ".join([self._line(each) for each in box.walk() if each.text])


def _is_one_line(heading: Box) -> bool:
    """Returns False for a heading that was never closed, and so contains the rest of the page."""
    return bool(heading.text) or (
        heading.size < 300 and all(box.tag != "pre" for box in heading.walk())
    )


class LineWriter:
    """Writes one page's lines as Markdown, and resolves their links against `base`.

    It escapes only what a reader of Markdown would take for markup.
    """

    def __init__(self, base: str) -> None:
        self._base = base
        self._targets: dict[str, str | None] = {}
        self._link_bytes = 0

    def write(self, box: Box) -> str:
        escaped = _MARKUP.sub(_with_backslashes, box.text)
        if not box.spans:
            return escaped
        # Texts outside and inside spans alternate.
        parts, raw = escaped.split(EDGE), box.text.split(EDGE)
        for place, span in zip(range(1, len(parts), 2), box.spans, strict=True):
            delimiter, href = span
            if href is not None:
                parts[place] = self._link(parts[place], raw[place], span)
                _keep_from_being_an_image(parts, place)
            elif delimiter == CODE:
                parts[place] = _code_span(raw[place])
            elif _stands_free(parts, place):
                parts[place] = f"{delimiter}{parts[place]}{delimiter}"
        return "".join(parts)

    def _link(self, escaped: str, raw: str, span: InlineSpan) -> str:
        delimiter, href = span
        target = self._target(href or "")
        if target is None:
            return escaped
        if delimiter == CODE and "]:" not in raw:
            escaped = _code_span(raw)
        elif "[" in escaped or "]" in escaped:
            escaped = _BRACKET.sub(lambda found: "\\" * bool(found[1]) + found[0], escaped)
        return f"[{escaped}]({target})"

    def _target(self, href: str) -> str | None:
        if self._link_bytes > MAX_LINK_BYTES:
            return None
        # A manual's links are to a few pages, with many fragments.
        page, sign, fragment = href.partition("#")
        if not _PLAIN_FRAGMENT.fullmatch(fragment):
            page, sign, fragment = href, "", ""
        if page not in self._targets:
            self._targets[page] = _absolute(page, self._base)
        if (target := self._targets[page]) is None:
            return None
        self._link_bytes += len(target)
        return f"{target}{sign}{fragment}"


def as_paragraph(line: str) -> str:
    """Escapes a line so that it does not start a list, heading, quote, rule or table."""
    found = _BLOCK_START.match(line)
    return f"{found[0]}\\{line[found.end() :]}" if found else line


def fence(code: str, shortest: int) -> str:
    """Returns a run of backticks that is longer than any in the code."""
    longest = max(map(len, _BACKTICKS.findall(code))) if "`" in code else 0
    return "`" * max(longest + 1, shortest)


def _keep_from_being_an_image(parts: list[str], link: int) -> None:
    before = link - 1 if parts[link - 1] or link == 1 else link - 2
    if parts[before].endswith("!"):
        parts[before] = parts[before][:-1] + "\\!"


def _stands_free(parts: list[str], place: int) -> bool:
    """Returns whether emphasis here is sure to be read as such, which depends on its neighbours."""
    before, after = parts[place - 1], parts[place + 1]
    opens = before[-1] in " (" if before else place == 1
    return opens and (after[0] in " .,;:?)" if after else place + 2 == len(parts))


def _code_span(code: str) -> str:
    if "`" not in code:
        return f"`{code}`"
    ticks = fence(code, 1)
    return f"{ticks} {code} {ticks}"


def _with_backslashes(found: re.Match[str]) -> str:
    return "\\" + "\\".join(found[0])


def _absolute(href: str, base: str) -> str | None:
    try:
        url = str(join_url(base, href))
    except ValueError:
        return None
    if not url.startswith(_SCHEMES):
        return None
    return _IN_TARGET.sub(_with_backslashes, url).replace(" ", "%20").replace("`", "%60")
