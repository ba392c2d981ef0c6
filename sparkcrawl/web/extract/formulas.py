"""Replaces each formula in a page's tree with its TeX, between dollar signs.

Read as plain text, a drawn formula says something else: three quarters is "34", or even "43".
"""

import re
import unicodedata
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.signs import Sign, Signs

# An invisible character beside the signs that we add, which tells them from the page's own.
MARK = "\u2063"

_MAX_DEPTH = 60

_DRAWN = """math, mjx-container, .katex, .katex-display, .mwe-math-element, [data-mathml],
    [data-latex], .math-inline, .math-display, img[alt]"""
_DISPLAYED = "[display=block], [display=true], .katex-display, .math-display"
_PICTURE = re.compile(r"(?<![a-z])(?:(?:la|math|mime)?tex|equation|codecogs)(?![a-z])")
_PICTURE_CLASS = re.compile(rf"{_PICTURE.pattern}|(?<![^ ])(?:mwe-)?math(?![a-z])")
_STYLE = re.compile(r"\{\\(?:display|text)style (.*)\}", re.DOTALL)
_COMMENT = re.compile(r"(?<!\\)%[^\n]*+\n|% ?\]\]>")
# What MathJax and KaTeX look for in a page's text. Between single dollars may also be prices.
_DELIMITED = re.compile(
    r"""\\\( (?P<inline> (?:(?!\\\().)+? ) \\\)
      | \\\[ (?P<display> (?:(?!\\\[).)+? ) \\\]
      | \$\$ (?P<dollars> [^$]+ ) \$\$
      | \$ (?=[^$]*[\\^_]) (?P<dollar> [^\s$] [^$]*+ ) (?<!\s) \$ (?!\d)
      | (?P<environment> \\begin\{(?P<name>\w+\*?)\} .{1,2000}? \\end\{(?P=name)\} )""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL = frozenset({"pre", "code", "kbd", "samp", "tt", "textarea"})


def write_formulas(body: LexborNode, signs: Signs) -> None:
    """Replaces the formulas that are drawn, and those that wait in the text for a script."""
    if Sign.TEX_IN_TEXT in signs:
        for text in list(_texts_with_tex(body)):
            text.replace_with(_DELIMITED.sub(_from_delimited, text.text_content or ""))
    inner: set[int] = set()
    for node in body.css(_DRAWN) if Sign.FORMULA in signs else ():
        if node.mem_id not in inner:
            inner.update(each.mem_id for each in node.css(_DRAWN))
            if tex := _tex_of(node).strip():
                node.replace_with(_formula(tex, node.css_matches(_DISPLAYED)))


def write_script(script: LexborNode) -> None:
    """Puts the TeX of a `<script type=math/tex>` in place of what MathJax 2 has drawn before it."""
    before = script.prev
    while before and (before.is_empty_text_node or _is_drawn(before)):
        node: LexborNode = before
        before = node.prev
        if node.is_element_node or (before and _is_drawn(before)):
            node.decompose(recursive=False)
    if tex := script.text().strip():
        script.insert_before(_formula(tex, "display" in (script.attributes["type"] or "")))


def _is_drawn(node: LexborNode) -> bool:
    return "MathJax" in (node.attributes.get("class") or "")


def _formula(tex: str, is_displayed: bool) -> str:
    if styled := _STYLE.fullmatch(tex):
        tex = styled[1]
    tex = " ".join(_COMMENT.sub(" ", tex).replace(MARK, "").split())
    signs = "$$" if is_displayed else "$"
    return f"{MARK}{signs}{tex}{signs}{MARK}" if tex else ""


def _from_delimited(found: re.Match[str]) -> str:
    kind = found.lastgroup or 0
    return _formula(found[kind], kind not in ("inline", "dollar"))


def _texts_with_tex(body: LexborNode) -> Iterator[LexborNode]:
    stack = [body]
    while stack:
        for node in stack.pop().iter(include_text=True):
            if (text := node.text_content) is None:
                if node.tag not in _LITERAL and node.tag != "math":
                    stack.append(node)
            elif ("\\" in text or "$" in text) and MARK not in text:
                yield node


def _tex_of(node: LexborNode) -> str:
    """Returns the author's own TeX if the page has it, or else TeX for what is drawn."""
    if node.tag == "img":
        return _tex_of_picture(node)
    if source := node.css_first('annotation[encoding*="tex" i]'):
        return source.text()
    for name in ("alttext", "data-latex"):
        if (holder := node.css_first(f"[{name}]")) and (tex := holder.attributes[name]):
            return tex
    if tree := node.css_first("math") or node.css_first("mjx-math, [data-mml-node=math]"):
        return _from_mathml(tree, 0)
    if drawn := node.css_first(".katex-html"):
        return _from_katex(drawn, 0)
    if picture := node.css_first("img[alt]"):
        return picture.attributes["alt"] or ""
    text = node.text()
    return "" if MARK in text or "data-mathml" in node.attributes else text


def _tex_of_picture(image: LexborNode) -> str:
    attributes = image.attributes
    alt, (address, _, query) = attributes["alt"] or "", (attributes.get("src") or "").partition("?")
    is_named = _PICTURE_CLASS.search(attributes.get("class") or "") or "/math/" in address
    is_served = query and _PICTURE.search(address)
    reads_as_prose = re.search(r"(?<![\\\w])[A-Za-z]{3,} [a-z]{2,}", alt) and "\\" not in alt
    if reads_as_prose or not (is_named or is_served):
        return ""
    found = _DELIMITED.fullmatch(alt)
    return found[found.lastgroup or 0] if found else alt.strip("$")


_SHAPES = {
    "mfrac": r"\frac{%s}{%s}",
    "msup": "%s^{%s}",
    "msub": "%s_{%s}",
    "msubsup": "%s_{%s}^{%s}",
    "munder": "%s_{%s}",
    "mover": "%s^{%s}",
    "munderover": "%s_{%s}^{%s}",
}
_ACCENTS = {
    **dict.fromkeys("¯‾―_", "overline"),
    **dict.fromkeys("^ˆ", "hat"),
    **dict.fromkeys("~˜", "tilde"),
    **dict.fromkeys("→\u20d7", "vec"),
    "˙": "dot",
}
_TOKENS = frozenset({"mi", "mn", "mo", "mtext", "ms"})
_UNSHOWN = frozenset({"annotation", "annotation-xml", "mphantom", "surd"})
# The parts into which MathJax's HTML puts a formula's operands, and its boxes around those.
_PARTS = frozenset({"num", "den", "base", "over", "under", "root", "box"})
_BOXES = frozenset({"frac", "dbox", "dtable", "row", "script", "sqrt", "table", "itable"})
_IN_TEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "{}%#&$_"}
    | {"\\": r"\backslash ", "\u2212": "-"}
    | dict.fromkeys("\u200b\u2061\u2062\u2063\u2064", "")
)
_GLYPH = re.compile(r"(?:^|mjx-c)([0-9A-F]{2,5})\b")


def _from_mathml(node: LexborNode, depth: int) -> str:
    """Writes MathML as TeX. MathJax's HTML and SVG have the same elements under other names."""
    name = _name(node)
    if name in _TOKENS or depth > _MAX_DEPTH:
        return _token(node, name)
    parts = [_from_mathml(child, depth + 1) for child in _operands(node)]
    is_drawn = name != node.tag
    if is_drawn:
        parts = _in_mathml_order(node, name, parts)
    if name == "mover" and len(parts) == 2 and (accent := _ACCENTS.get(parts[1][-1:])):
        return f"\\{accent}{{{parts[0]}}}"
    if name == "mfrac" and len(parts) == 2 and node.attributes.get("linethickness") == "0":
        return f"{{{parts[0]} \\atop {parts[1]}}}"
    if (shape := _SHAPES.get(name)) and len(parts) == shape.count("%s"):
        if name != "mfrac" and len(parts[0]) > 1 and not parts[0].isalnum():
            parts[0] = f"{{{parts[0]}}}"
        return shape % tuple(parts)
    match name:
        case "msqrt":
            return f"\\sqrt{{{''.join(parts)}}}"
        case "mroot" if len(parts) == 2:
            return f"\\sqrt[{parts[1]}]{{{parts[0]}}}"
        case "mspace":
            return " "
        case "menclose" if "strike" in (node.attributes.get("notation") or ""):
            return f"\\cancel{{{''.join(parts)}}}"
        case "mfenced":
            opening, closing = node.attributes.get("open", "("), node.attributes.get("close", ")")
            return f"{opening or ''}{','.join(parts)}{closing or ''}"
        case "mtable":
            return r"\begin{matrix}" + r" \\ ".join(parts) + r"\end{matrix}"
        case "mtr" | "mlabeledtr":
            return " & ".join(parts)
        case "mmultiscripts":
            return _multiscripts(node, parts)
    return "".join(parts) if parts or is_drawn else _token(node, name)


def _name(node: LexborNode) -> str:
    return node.attributes.get("data-mml-node") or (node.tag or "").removeprefix("mjx-")


def _operands(node: LexborNode) -> Iterator[LexborNode]:
    """Yields the child elements that stand for a part of the formula, and do not just draw."""
    stack = list(node.iter())[::-1]
    while stack:
        child = stack.pop()
        name = _name(child)
        if name in _BOXES or name == "g":
            stack += list(child.iter())[::-1]
        elif name not in _UNSHOWN and (name[:1] == "m" or name in _PARTS or _is_group(name)):
            yield child


def _is_group(name: str) -> bool:
    return name.lower() in ("semantics", "texatom", "none", "inferredmrow")


def _in_mathml_order(node: LexborNode, name: str, parts: list[str]) -> list[str]:
    """Reorders operands, which MathJax lists as it draws them."""
    is_html = node.tag != "g"
    if name in ("msqrt", "mroot"):
        parts = [part for part in parts if part != "√"]
    if name == "msubsup" and len(parts) == 3:
        return [parts[0], parts[2], parts[1]]
    if is_html and name == "munderover" and len(parts) == 2:  # the second has base and underscript
        return [f"{parts[1]}^{{{parts[0]}}}"]
    return parts[::-1] if is_html and name in ("mover", "mroot") else parts


def _multiscripts(node: LexborNode, parts: list[str]) -> str:
    names = [_name(child) for child in _operands(node)]
    split = names.index("mprescripts") if "mprescripts" in names else len(names)
    after, before = (
        "".join(f"{'_^'[place % 2]}{{{part}}}" for place, part in enumerate(scripts) if part)
        for scripts in (parts[1:split], parts[split + 1 :])
    )
    return f"{'{}' if before else ''}{before}{''.join(parts[:1])}{after}"


def _token(node: LexborNode, name: str) -> str:
    text = node.text()
    if not text.strip():  # MathJax names each glyph by its code point
        glyphs = (it.attributes for it in node.css("[data-c], [class*=mjx-c]"))
        codes = (_GLYPH.search(it.get("data-c") or it.get("class") or "") for it in glyphs)
        points = (int(code[1], 16) for code in codes if code)
        text = "".join(chr(point) for point in points if not 0xD800 <= point < 0xE000)
    text = _without_italics(text).translate(_IN_TEX)
    if name == "mtext" and text.strip():
        return f"\\text{{{text}}}"
    text = text.strip()
    return f"\\operatorname{{{text}}}" if name == "mi" and text[1:].isalpha() else text


def _without_italics(text: str) -> str:
    return "".join(
        unicodedata.normalize("NFKC", sign) if "ITALIC" in unicodedata.name(sign, "") else sign
        for sign in text
    )


_STACKS = ("mfrac", "msupsub", "op-limits", "accent")


def _from_katex(node: LexborNode, depth: int) -> str:
    """Writes KaTeX's HTML, when it comes with no MathML. Its stacks list the lowest part first."""
    if node.is_text_node or depth > _MAX_DEPTH:
        return node.text().translate(_IN_TEX)
    classes = (node.attributes.get("class") or "").split()
    kind = next((name for name in _STACKS if name in classes), None)
    if kind and (stack := node.css_first(".vlist")):
        parts = [part for child in stack.iter() if (part := _from_katex(child, depth + 1))]
        is_lowered = "vlist-t2" in ((node.first_child or node).attributes.get("class") or "")
        match kind, parts:
            case "mfrac", [below, above]:
                return f"\\frac{{{above}}}{{{below}}}"
            case "msupsub", [below, above]:
                return f"_{{{below}}}^{{{above}}}"
            case "msupsub", [script]:
                return f"{'_' if is_lowered else '^'}{{{script}}}"
            case "accent", [base, sign] if sign in _ACCENTS:
                return f"\\{_ACCENTS[sign]}{{{base}}}"
            case "op-limits", [below, base, *above]:
                return f"{base}_{{{below}}}" + "".join(f"^{{{part}}}" for part in above)
        return " ".join(parts)
    parts = [_from_katex(child, depth + 1) for child in node.iter(include_text=True)]
    if "sqrt" in classes:
        return f"\\sqrt[{parts[0]}]{{{parts[1]}}}" if parts[1:] else f"\\sqrt{{{''.join(parts)}}}"
    tex = "".join(parts)
    return f"\\operatorname{{{tex}}}" if "mop" in classes and tex[1:].isalpha() else tex
