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
_TOUCHING = pcre2.compile(
    rf"""< (?: (?=[pcst]) (pre|code|script|style|textarea) [\s>] (?: [^<]++ | <(?!/\1) )*+
               (*SKIP) (*FAIL)
             | /span> (?<=[a-z]{{3}}</span>) \K (?= <span\ class=[^<>]*+> [a-z]{{3}} )
             | /span> (?<=[a-z][.!?:]</span>) \K (?= <span[^<>]*+> [A-Z][a-z]*+\  )
             | / (?: (?<=[a-z]{{2}}</) | (?<=[^>]\d</) | (?<=>\d</) (?<digit>) )
               {_PART}> (?:</{_PART}>){{0,3}}+ \K
               (?= (?:<{_PART}(?:\s[^<>]*+)?>){{1,4}}+
                   (?: [A-Z][A-Za-z ] | \$\d | £ | €\d | \d (?(<digit>)[^<]) ) ) )""".encode(),
    pcre2.VERBOSE | pcre2.ASCII,
)

_ALIGNED = ", ".join(f'span[style*="align:{gap}su"]' for gap in ("", " "))
_NUMBER = re.compile("[-+\u2212]?[0-9]+[-+\u2212]?|[-+\u2212]")
_RAISED = str.maketrans("0123456789+-\u2212", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_LOWERED = str.maketrans("0123456789+-\u2212", "₀₁₂₃₄₅₆₇₈₉₊₋₋")
_ORDINAL = re.compile(r"st|nd|rd|th|[eè]re?s?|[eè]me|nde?|[eoa]s?", re.IGNORECASE)
_SET_OFF = re.compile(r"\W*|TM|SM|\[.*\]|\(\w{1,2}\)")

_STRUCK_STYLES = """[style*=line-through], [class*=line-through], [class*=strike i],
    [class*=price i], [class*=compare]"""
_STRUCK_CLASS = re.compile(
    r"(?:^|\s)(?:[\w-]*[-_])?"
    r"(?:line-through|strike(?:-?through|out)?|(?:old|was)[-_]*price|price[-_]*(?:old|was)"
    r"|compare[-_]at(?:[-_]price)?)(?!\S)",
    re.IGNORECASE,
)


def keep_apart(markup: bytes, signs: Signs) -> bytes:
    """Puts a space between elements such as <span>Street 12</span><span>2 Town</span>."""
    return bytes(_TOUCHING.sub(b" ", markup)) if Sign.TOUCHING in signs else markup


def spell_out(body: LexborNode, signs: Signs) -> None:
    """Rewrites formulas, raised and lowered text, and struck-out text, in the tree."""
    write_formulas(body, signs)
    if Sign.RAISED in signs:
        _write_scripts(body.css("sup, sub"))
    if Sign.ALIGNED in signs:
        _write_scripts(body.css(_ALIGNED))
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


def _write_scripts(nodes: list[LexborNode]) -> None:
    long: set[int] = set()  # elements that contain a long one, and need not be read
    for node in reversed(nodes):  # the innermost first
        text = "" if node.mem_id in long else node.text_lexbor()
        if node.mem_id in long or len(text.strip()) > _MAX_SCRIPT:
            _add_ancestors(node, long)
        elif not _SET_OFF.fullmatch(text.strip()) or _NUMBER.fullmatch(text.strip()):
            _write_script(node, text)


def _add_ancestors(node: LexborNode, seen: set[int]) -> None:
    while (parent := node.parent) is not None and parent.mem_id not in seen:
        seen.add(parent.mem_id)
        node = parent


def _write_script(node: LexborNode, text: str) -> None:
    """Writes 10³ and H₂O, or else 2^n and x_(i+1). A link to a footnote is written as [1]."""
    words = text.strip()
    is_raised = node.tag == "sup" or "super" in (node.attributes.get("style") or "")
    links = node.css("a[href]") or [it for it in [node.parent] if it and _is_just(it, words)]
    if links:
        for link in links:
            _replace_text(link, f"[{link.text_lexbor().strip()}]")
    elif _NUMBER.fullmatch(words):
        _replace_text(node, text.translate(_RAISED if is_raised else _LOWERED))
    elif (base := text_beside(node, before=True)[-1:]).strip():
        if is_raised and _ORDINAL.fullmatch(words) and (base.isdigit() or len(words) > 1):
            return
        is_clear = len(words) == 1 and not text_beside(node, before=False)[:1].isalnum()
        script = ("^" if is_raised else "_") + (words if is_clear else f"({words})")
        _replace_text(node, text.replace(words, script, 1))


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
    if node.tag in ("del", "s", "strike") or "line-through" in (attributes.get("style") or ""):
        return True
    if any(name.endswith("strike") and value == "true" for name, value in attributes.items()):
        return True
    # A name may also be that of a large container, or of a story's subject.
    is_named = _STRUCK_CLASS.search((attributes.get("class") or "")[:500])
    return bool(is_named) and node.tag in ("span", "p", "li", "td", "div") and is_small(node)


def is_small(node: LexborNode) -> bool:
    """Returns whether an element has few others in it, and so is cheap to read."""
    return next(islice(node.traverse(), _FEW, None), None) is None


def _strike(node: LexborNode) -> None:
    text = node.text_lexbor()
    before, after = text_beside(node, before=True)[-1:], text_beside(node, before=False)[:1]
    node.insert_before(" " * (text[0].isspace() or before not in " \n(") + STRUCK_START)
    node.insert_after(STRUCK_END + " " * (text[-1].isspace() or after not in " \n.,;:!?)"))
