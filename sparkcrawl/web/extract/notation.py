"""Spells out what a page says by the look of its text, which plain characters would lose.

Without this, 10<sup>6</sup> reads as 106, and a price of <del>80</del><ins>65</ins> as 8065.
"""

import re
from itertools import islice

import pcre2
from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.formulas import MARK, write_formulas
from sparkcrawl.web.extract.signs import Sign, Signs

STRUCK_START, STRUCK_END = f"{MARK}~~", f"~~{MARK}"

_MAX_SCRIPT = 40  # characters; anything longer is small print
_MAX_WRAPPERS = 4
_FEW = 20  # elements
_INLINE = frozenset({
    "a", "abbr", "b", "bdi", "cite", "code", "dfn", "em", "font", "i", "ins", "mark", "nobr",
    "small", "span", "strong", "sub", "sup", "u", "var",
})  # fmt: skip

# Two elements that touch, where the text on either side shows them to be separate on the screen.
_PART = "(?:span|a|time|small|label|strong|b)"
# The letters of Latin-1 and Cyrillic, in UTF-8.
_SMALL = r"(?:\xc3[\x9f-\xbf]|\xd0[\xb0-\xbf]|\xd1[\x80-\x9f])"
_CAPITAL = r"(?:\xc3[\x80-\x96\x98-\x9e]|\xd0[\x80-\xaf])"
_TOUCHING = pcre2.compile(
    rf"""< (?: (?=[pcst]) (pre|code|script|style|textarea) [\s>] (?: [^<]++ | <(?!/\1) )*+
               (*SKIP) (*FAIL)
             | /kbd> \K (?=<kbd)
             | /a> (?<=[a-z]{{3}}</a>) \K (?= <a\ [^<>]*+> [a-z]{{3}} )
             | /span> (?<=[a-z]{{3}}</span>) \K (?= <span\ class=[^<>]*+> [a-z]{{3}} )
             | /span> (?<=[a-z][.!?:]</span>) \K (?= <span[^<>]*+> [A-Z][a-z]*+\  )
             | / (?: (?<=[a-z]{{2}}</ | [\x80-\xc3][a-z]</ | {_SMALL}</)
                   | (?<=[^>]\d</) | (?<=>\d</) (?<digit>) )
               {_PART}> (?:</{_PART}>){{0,3}}+ \K (?! <[^<>]*?(?:cents|decimal|fraction) )
               (?= (?:<{_PART}(?:\s[^<>]*+)?>){{1,4}}+
                   (?: [A-Z][A-Za-z ] | {_CAPITAL} | \$\d | £ | €\d
                     | \d (?(<digit>)[^<]) ) ) )""".encode(),
    pcre2.VERBOSE | pcre2.ASCII,
)

_ALIGNED = """span:is([style*="align:su"], [style*="align: su"], .align-super, .align-sub, .sup,
    .superscript, .subscript)"""
_RAISING = re.compile(r"super|\bsup\b")
_SHIFTED = "span[style*=font-size i]:is([style*=top i], [style*=bottom i])"
_SHIFT = re.compile(
    r"(?<![\w-])(?:vertical-align:(?:text-)?(?P<edge>top|bottom)"
    r"|(?P<side>top|bottom):(?P<minus>-?)[0.]*[1-9])"
)
_SMALL_SIZE = re.compile(
    r"font-size:(?:(?:xx?-)?small|0?\.[4-8]|[4-8]\d(?:\.\d+)?%|[5-9](?:\.\d+)?p)"
)
# A whole amount, and a currency's sign that follows its cents.
_AMOUNT = re.compile(r"(?P<sign>[$€£¥₹]\s?)?(?<![\d.,])\d+(?P<mark>[.,]\d{3})*(?P<point>[.,])?$")
_CURRENCY = re.compile(r"\s?(?:[$€£]|zł|kr\b|Kč|EUR|USD|CHF)")
_NOTE_MARKS = "a:is([role=doc-noteref], [class*=footnote]), span:is(.sidenote, .marginnote)"
_FRACTIONS = "span:is([class*=frac], [class*=cents], [class*=decimal])"
_FRACTION_CLASS = re.compile(r"(?<![a-z])s?frac(?:tion)?(?![a-z])")
_CENTS_CLASS = re.compile(r"(?<![a-z])(?:cents|decimals?|fraction)(?![a-z])")
_STROKES = ("/", "\u2044", "\u2215", "+")  # the last is read out between 2 and 3/4
_NUMBER = re.compile("[-+\u2212]?[0-9]+[-+\u2212]?|[-+\u2212]")
_RAISED = str.maketrans("0123456789+-\u2212", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_LOWERED = str.maketrans("0123456789+-\u2212", "₀₁₂₃₄₅₆₇₈₉₊₋₋")
_ORDINAL = re.compile(r"st|nd|rd|th|[eè]re?s?|[eè]me|nde?|[eoa]s?", re.IGNORECASE)
_SET_OFF = re.compile(r"\W*|TM|SM|\[.*\]|\(\w{1,2}\)")

_STRUCK_STYLES = """[style*=line-through i], [class*=line-through], [class*=strike i],
    [class*=price i], [class*=compare], [role=deletion], .struck, .crossed-out"""
_STRUCK_CLASS = re.compile(
    r"(?:^|\s)(?:[\w-]*[-_])?"
    r"(?:line-through|struck|crossed-out|strike(?:-?through|out)?|(?:old|was)[-_]*price|price[-_]*(?:old|was)"
    r"|compare[-_]at(?:[-_]price)?|price[-_]*compare|compare[-_]*price)(?!\S)",
    re.IGNORECASE,
)


def keep_apart(markup: bytes, signs: Signs) -> bytes:
    """Puts a space between elements such as <span>Street 12</span><span>2 Town</span>."""
    return bytes(_TOUCHING.sub(b" ", markup)) if Sign.TOUCHING in signs else markup


def spell_out(body: LexborNode, signs: Signs) -> None:
    """Rewrites formulas, fractions, quotations, and raised, lowered and struck-out text."""
    write_formulas(body, signs)
    if Sign.FRACTION in signs:
        for node in filter(is_small, body.css(_FRACTIONS)):
            _write_fraction(node)
    if Sign.QUOTATION in signs:
        _write_quotes(body.css("q"))
    if Sign.RAISED in signs:
        _write_scripts(body.css("sup, sub"))
    if Sign.ALIGNED in signs:
        _write_scripts(body.css(_ALIGNED))
    if Sign.SHIFTED in signs:
        _write_shifted(body.css(_SHIFTED))
    if Sign.NOTE_MARK in signs:
        _set_off_notes(body.css(_NOTE_MARKS))
    selectors = ["del, s, strike"] if Sign.STRUCK_TAG in signs else []
    if Sign.STRUCK_STYLE in signs:
        selectors.append(_STRUCK_STYLES)
    if selectors:
        _mark_struck(body.css(", ".join(selectors)))


def visible(text: str) -> str:
    """Removes our marks, and soft hyphens, which would hide a word from a search."""
    if MARK in text:
        text = "~~".join(map(str.rstrip, f"{text}.".split(STRUCK_END)))[:-1]
        text = "~~".join(map(str.lstrip, f".{text}".split(STRUCK_START)))[1:].replace(MARK, "")
    return text.replace("\xad", "")


def _write_fraction(node: LexborNode) -> None:
    """Writes the stroke of a stacked fraction, or the point before a price's small cents."""
    classes, parts = node.attributes.get("class") or "", _parts(node)
    follows_digit = text_beside(node, before=True)[-1:].isdigit()
    if len(parts) == 1:
        text = parts[0].text_lexbor()
        if follows_digit and len(text) == 2 and text.isdigit() and _CENTS_CLASS.search(classes):
            node.insert_before(".")
        return
    terms = [part for part in parts if part.text_lexbor().strip() not in _STROKES]
    if len(terms) not in (2, 3) or not _FRACTION_CLASS.search(classes):
        return
    *whole, above, below = terms
    if not (above.is_element_node and below.is_element_node):
        return
    for part in parts:
        if part.text_lexbor().strip() in _STROKES:
            part.decompose(recursive=False)
    above.insert_before(" " if whole or follows_digit else "")
    below.insert_before("/")
    for term in (above, below):
        if not term.text_lexbor().strip().isalnum():
            _enclose(term, "(", ")")
        term.unwrap()  # it may be a `<sup>` or `<sub>`


def _parts(node: LexborNode) -> list[LexborNode]:
    """Returns the children that have text, from within any mere wrappers."""
    parts = [it for it in node.iter(include_text=True) if it.text_lexbor().strip()]
    return _parts(parts[0]) if len(parts) == 1 and parts[0].is_element_node else parts


def _enclose(node: LexborNode, start: str, end: str) -> None:
    node.insert_before(start)
    node.insert_after(end)


def _write_quotes(quotations: list[LexborNode]) -> None:
    """Adds the marks that a browser draws around a `<q>`, unless the author has typed them."""
    for node in quotations:
        edge = text_beside(node, before=True)[-1:] + _edge_text(node.first_child or node, False)[:1]
        if set(edge).isdisjoint('"“„«'):
            _enclose(node, "“", "”")


def _set_off_notes(nodes: list[LexborNode]) -> None:
    """Keeps a footnote's number, or a note in the margin, from joining the text before it."""
    for node in filter(is_small, nodes):
        text = node.text_lexbor().strip()
        if node.tag == "span" and text:
            _enclose(node, " (", ")")
        elif text.isdecimal() and text_beside(node, before=True)[-1:].strip():
            _replace_text(node, f"[{text}]")


def _write_scripts(nodes: list[LexborNode]) -> None:
    long: set[int] = set()  # elements that contain a long one, and need not be read
    for node in reversed(nodes):  # the innermost first
        text = "" if node.mem_id in long else node.text_lexbor()
        if node.mem_id in long or len(text.strip()) > _MAX_SCRIPT:
            _add_ancestors(node, long)
        elif not _SET_OFF.fullmatch(text.strip()) or _NUMBER.fullmatch(text.strip()):
            look = "" if node.tag == "sub" else f"{node.tag} {list(node.attributes.values())}"
            _write_script(node, text, is_raised=bool(_RAISING.search(look)))


def _write_shifted(spans: list[LexborNode]) -> None:
    """Writes a small number that a style moves up or down beside the text before it."""
    for span in filter(is_small, spans):
        style = "".join((span.attributes.get("style") or "").lower().split())
        shift, text = _SHIFT.search(style), span.text_lexbor()
        if not (shift and _SMALL_SIZE.search(style) and _NUMBER.fullmatch(text)):
            continue
        if text_beside(span, before=True)[-1:].strip() and (shift["edge"] or "relative" in style):
            is_up = (shift["side"] == "top") == bool(shift["minus"])
            _write_script(span, text, is_raised=shift["edge"] == "top" if shift["edge"] else is_up)


def _add_ancestors(node: LexborNode, seen: set[int]) -> None:
    while (parent := node.parent) is not None and parent.mem_id not in seen:
        seen.add(parent.mem_id)
        node = parent


def _write_script(node: LexborNode, text: str, *, is_raised: bool) -> None:
    """Writes 10³ and H₂O, or else 2^n and x_(i+1). A link to a footnote is written as [1]."""
    words = text.strip()
    links = node.css("a[href]") or [it for it in [node.parent] if it and _is_just(it, words)]
    if links:
        for link in links:
            _replace_text(link, f"[{link.text_lexbor().strip()}]")
    elif (point := _point_before_cents(node, words)) is not None:
        _replace_text(node, point + text.lstrip())
    elif _NUMBER.fullmatch(words):
        _replace_text(node, text.translate(_RAISED if is_raised else _LOWERED))
    elif (base := text_beside(node, before=True)[-1:]).strip():
        if is_raised and _ORDINAL.fullmatch(words) and (base.isdigit() or len(words) > 1):
            return
        is_clear = len(words) == 1 and not text_beside(node, before=False)[:1].isalnum()
        script = ("^" if is_raised else "_") + (words if is_clear else f"({words})")
        _replace_text(node, text.replace(words, script, 1))


def _point_before_cents(node: LexborNode, words: str) -> str | None:
    """Returns what must stand before the small cents of $19⁹⁹, or None if these are no cents."""
    if len(words) != 2 or not words.isdecimal():
        return None
    before, after = text_beside(node, before=True)[-30:], text_beside(node, before=False)
    if before[:1].isdigit() and (figures := node.prev):  # the sign may have an element of its own
        before = text_beside(figures, before=True)[-2:] + before
    amount = _AMOUNT.search(before)
    if not amount or not (amount["sign"] or _CURRENCY.match(after)) or _is_power_of_ten(before):
        return None
    return "" if amount["point"] else "," if (amount["mark"] or "").startswith(".") else "."


def _is_power_of_ten(before: str) -> bool:
    return "".join(before.split()).endswith(("×10", "x10", "·10", "*10"))


def _is_just(link: LexborNode, words: str) -> bool:
    first, last = link.first_child, link.last_child
    is_alone = first is not None and last is not None and first.mem_id == last.mem_id
    return link.tag == "a" and is_alone and "href" in link.attributes and bool(words)


def _replace_text(element: LexborNode, text: str) -> None:
    for child in list(element.iter(include_text=True)):
        child.decompose(recursive=False)
    element.insert_child(text)


def text_beside(node: LexborNode, *, before: bool) -> str:
    """Returns the nearest text on one side of an element. At a block's edge, that is blank."""
    for _ in range(2 * _MAX_WRAPPERS):
        if (beside := node.prev if before else node.next) is not None:
            if text := _edge_text(beside, before):
                return text
            node = beside
        elif (parent := node.parent) is not None and parent.tag in _INLINE:
            node = parent
        else:
            break
    return ""


def _edge_text(node: LexborNode, is_last: bool) -> str:
    for _ in range(_MAX_WRAPPERS):
        if node.tag not in _INLINE or not (
            child := node.last_child if is_last else node.first_child
        ):
            break
        node = child
    return node.text_content or ("" if node.tag in _INLINE or node.is_comment_node else " ")


def _mark_struck(candidates: list[LexborNode]) -> None:
    """Puts `~~` around struck-out text. They stand outside its element, which keeps its value."""
    inner: set[int] = set()
    for node in candidates:
        if node.mem_id in inner or not _is_struck(node):
            continue
        parts = list(node.traverse(include_text=True))
        inner.update(part.mem_id for part in parts)
        is_inline = node.tag in _INLINE or node.tag in ("del", "s", "strike")
        if is_inline and "\f" not in node.text_lexbor():
            parts = [node]
        for part in parts:
            if (part is node or part.is_text_node) and part.text_lexbor().strip():
                _strike(part)


def _is_struck(node: LexborNode) -> bool:
    attributes = node.attributes
    if node.tag in ("del", "s", "strike") or attributes.get("role") == "deletion":
        return True
    if "line-through" in (attributes.get("style") or "").lower():
        return True
    if any(name.endswith("strike") and value == "true" for name, value in attributes.items()):
        return True
    # A name may also be that of a large container, or of a story's subject.
    is_named = _STRUCK_CLASS.search((attributes.get("class") or "")[:500])
    return bool(is_named) and node.tag in ("span", "p", "li", "td", "div") and is_small(node)


def is_small(node: LexborNode, few: int = _FEW) -> bool:
    """Returns whether an element has few others in it, and so is cheap to read."""
    return next(islice(node.traverse(), few, None), None) is None


def _strike(node: LexborNode) -> None:
    text = node.text_lexbor()
    before, after = text_beside(node, before=True)[-1:], text_beside(node, before=False)[:1]
    node.insert_before(" " * (text[0].isspace() or before not in " \n(") + STRUCK_START)
    node.insert_after(STRUCK_END + " " * (text[-1].isspace() or after not in " \n.,;:!?)"))
