"""Reads an HTML page's text, links and metadata.

The patterns that run over whole pages are PCRE2's, which compiles them to machine code.
"""

import re
from collections.abc import Iterable, Sequence

import pcre2
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from sparkcrawl.web.extract.formulas import write_script
from sparkcrawl.web.extract.media import encode_query, markup_as_utf8
from sparkcrawl.web.extract.notation import keep_apart, spell_out, visible
from sparkcrawl.web.extract.records import Extraction, Response, UnreadableError
from sparkcrawl.web.extract.signs import Sign, Signs, selector_for, signs_in

MAX_NESTING = 20_000

# A form feed is white space to HTML, so it moves nothing in the tree, and pages hardly use it.
BREAK = "\f"

_CONTAINERS = (
    b"div|ul|ol|dl|article|aside|blockquote|center|fieldset|figure|footer|header|main|nav|section"
)
_OTHER_BLOCKS = (
    b"p|li|td|tr|br|h[1-6]|dd|dt|th|address|button|caption|details|dialog|figcaption|form|hr"
    b"|legend|menu|option|pre|summary|table|textarea"
)
_FLAGS = pcre2.IGNORECASE | pcre2.ASCII
_CONTAINER_TAG = pcre2.compile(rb"<(/?+)(?:%b)[\s>]" % _CONTAINERS, _FLAGS)
_CONTAINER_START = pcre2.compile(rb"<(?:%b)[\s>]" % _CONTAINERS, _FLAGS)
# Most tags are spans, links and code, so those are ruled out first.
_BLOCK_TAG = pcre2.compile(
    rb"<(?=/?+(?!span|a[ >]|code)(?:%b|%b)[\s/>])" % (_CONTAINERS, _OTHER_BLOCKS), _FLAGS
)

# Scripts, styles and drawings are half of a page, and no step reads more than their start. One
# that contains a comment or another start tag stays whole: it may be only text about the tag.
_BULK = pcre2.compile(
    rb"""(?x) < (?: (script|style) (?=[\s>]) (?![^>]*?(?:ld\+json|math/)) [^<>]*+ >
                    [^<\x80-\xff]{0,200}+ \K (?: [^<]++ | <(?!/?\1|!--) )++ (?=</\1[\s>])
                  | (path|circle|rect|polygon|line|stop) \  (?: [^<>-]++ | -(?!c=) )*+ >
                    (?: (?<=/>) | </\2> )  # but not MathJax's glyphs, which have `data-c`
                  | path\ (?:[^<>]*?\ )?? d="\K [^"<>]*+
                  | (?:xmp|plaintext)[\s>] (*COMMIT)(*FAIL) )""",
    _FLAGS,
)

_MANY_BLOCKS = 4_000
_STRAY_TEXT = pcre2.compile(
    rb"""(?x)(?(DEFINE)(?<raw> (?<name>script|style|textarea|title|xmp) [\s>]
        (?: [^<]++ | <(?!/\k<name>) )*+ ))
    <(?=/?+[tscx]) (?: (?&raw) (*SKIP)(*FAIL)
    | (?: /t[rdh] | /?t(?:r|body|head|foot) | /?col(?:group)? ) (?:\s[^<>]*+)? >
        # These stay in the table, or are ignored.
        (?: \s++ | <(?=s)(?&raw) | <(?!/table)(?:[/!]|input|form)[^<>]*+> )*+
        (*SKIP) (?=[^<]) )""",
    _FLAGS,
)

# What `str.split` takes for white space, in UTF-8.
_WIDE_SPACE = pcre2.compile(
    rb"\xc2[\x85\xa0]|\xe1\x9a\x80|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe2\x81\x9f|\xe3\x80\x80"
)
_NARROW_SPACES = b"\t\n\v\r\x1c\x1d\x1e\x1f"
_TO_LINES = bytes.maketrans(BREAK.encode() + _NARROW_SPACES, b"\n" + b" " * len(_NARROW_SPACES))
_GAP = pcre2.compile(rb"(?=[ \n]{2})(?: *+(\n)[ \n]*+|( ) ++)")

# The last is how browsers spelt it before the standard.
_SHADOW_ROOT = (
    "template[shadowrootmode=open i], template[shadowrootmode=closed i], template[shadowroot]"
)
_SHADOW_NAMES = frozenset({"shadowrootmode", "shadowroot"})
_SHADOW_ATTRIBUTE = pcre2.compile(b"shadowroot", pcre2.IGNORECASE | pcre2.ASCII)

MAX_ANCHOR = 100

_UNSEEN = frozenset({"script", "style", "title", "iframe", "noembed", "noframes", "desc"})
_DESCRIBING = frozenset({"base", "title", "meta", "script"})
_LINK_ATTRIBUTES = {"a": "href", "area": "href", "link": "href", "frame": "src", "iframe": "src"}
# Each selector is tried on each element, so one stands for `a`, `area`, `link` and `base`, and
# the rare tags are sought only in a page that names one.
_COMMON = "[href], meta, script, style, title"
_RARE = {
    Sign.IFRAME: "iframe",
    Sign.TEMPLATE: "template",
    Sign.RARE_TAG: "frame, noframes, noembed, desc, selectedcontent",
}
_PAGE_RELATIONS = frozenset({
    "alternate", "appendix", "author", "bookmark", "canonical", "chapter", "contents", "copyright",
    "first", "glossary", "help", "home", "index", "last", "license", "next", "prev", "previous",
    "search", "section", "start", "subsection", "toc", "top", "up",
})  # fmt: skip
_PAGE_TYPE = re.compile(r"html|rss|atom|pdf|^$", re.IGNORECASE)
_SELF_CLOSED = re.compile(rb"<(a|iframe|script|style|textarea|title)(\s[^<>]*)?/>")

Tagged = tuple[LexborNode, str]  # an element, and its tag


def read_html(response: Response) -> Extraction:
    return read_markup(*markup_as_utf8(response.body, response.content_type))


def read_xhtml(response: Response) -> Extraction:
    """Reads XHTML. It expands empty tags first, or `<script/>` would swallow the page."""
    markup, encoding = markup_as_utf8(response.body, response.content_type)
    return read_markup(_SELF_CLOSED.sub(rb"<\1\2></\1>", markup), encoding)


def read_rendered(markup: str, sent: Extraction) -> Extraction:
    """Reads a browser's DOM. The encoding and directives of the page as `sent` still apply."""
    extraction = read_markup(markup.encode(errors="ignore"), sent.encoding or "utf-8")
    extraction.sent_meta = sent.meta
    if nofollow := {link[0] for link in sent.nofollow_links} - {link[0] for link in sent.links}:
        extraction.nofollow_links += [link for link in extraction.links if link[0] in nofollow]
        extraction.links = [link for link in extraction.links if link[0] not in nofollow]
    return extraction


def read_markup(markup: bytes, encoding: str) -> Extraction:
    """Reads HTML in UTF-8. `encoding` is the one that it came in."""
    lean = bytes(_BULK.sub(b"", markup))
    signs = signs_in(lean)
    tree, wanted = _build_tree(mark_blocks(keep_apart(lean, signs)), signs)
    extraction = Extraction("", encoding=encoding, markup=markup, tree=tree, signs=signs)
    root = tree.root.attributes if tree.root else {}
    extraction.language = root.get("lang") or root.get("xml:lang")
    for node, tag in wanted:
        if tag in _DESCRIBING:
            _read_description(node, tag, extraction)
        if tag in _UNSEEN:  # before anchors are read
            node.decompose(recursive=False)
    _read_links(wanted, extraction)
    if encoding != "utf-8":
        for links in (extraction.links, extraction.nofollow_links):
            links[:] = [(encode_query(link[0], encoding), *link[1:]) for link in links]
    if tree.body:
        spell_out(tree.body, signs)
        extraction.text = lines(visible(tree.body.text_lexbor()))
    return extraction


def _build_tree(markup: bytes, signs: Signs) -> tuple[LexborHTMLParser, list[Tagged]]:
    """Returns the tree and its wanted elements. Most pages need one walk, and no DOM events."""
    tree = LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)
    wanted = ", ".join(filter(None, (_COMMON, selector_for(_RARE, signs))))
    nodes = tree.css(wanted)
    tags = [node.tag or "" for node in nodes]
    if "selectedcontent" in tags:  # DOM events fill it
        tree = LexborHTMLParser(markup)
    elif "template" not in tags or not has_shadow_roots(markup):
        return tree, list(zip(nodes, tags, strict=True))
    flatten_shadow_roots(tree)
    return tree, [(node, node.tag or "") for node in tree.css(wanted)]


def whole_tree(markup: bytes) -> LexborHTMLParser:
    """Returns a page's tree as a browser shows it, with its scripts and with no marks."""
    is_large = markup.count(b"<") > _MANY_BLOCKS
    tree = LexborHTMLParser(_split_stray_text(markup) if is_large else markup)
    if has_shadow_roots(markup):
        flatten_shadow_roots(tree)
    return tree


def _read_description(node: LexborNode, tag: str, extraction: Extraction) -> None:
    match tag:
        case "base" if extraction.base is None:
            extraction.base = node.attributes.get("href")
        case "title" if extraction.title is None and not node.css_matches("svg title"):
            extraction.title = node.text()
        case "title" if (icon := node.parent) and icon.tag == "svg":
            icon.attrs["aria-label"] = node.text()
        case "meta" if named := named_content(node.attributes):
            extraction.meta.append(named)
        case "script" if kind := node.attrs.get("type"):
            if kind.startswith("math/tex"):
                write_script(node)
            elif "ld+json" in kind.lower():
                extraction.json_ld.append(node.text())


def _read_links(elements: Iterable[Tagged], extraction: Extraction) -> None:
    """Collects the links. Most repeat an earlier one but for the fragment, and are skipped."""
    anchored = set()
    for node, tag in elements:
        if tag not in _LINK_ATTRIBUTES:
            continue
        attributes = node.attributes
        href = spelt = attributes.get(_LINK_ATTRIBUTES[tag])
        if href is None:
            continue
        address, mark, fragment = href.partition("#")
        if fragment and fragment[0] not in "/!":  # those may be an application's routes
            href = address + mark  # with no mark, a space before it would be stripped
        if rel := attributes.get("rel"):
            relations = rel.lower().split()
            if "license" in relations:
                extraction.license = extraction.license or spelt
            if "nofollow" in relations:
                if tag != "link":
                    extraction.nofollow_links.append((href, _anchor(node), None))
                continue
            if tag == "link" and _names_a_page(relations, attributes.get("type") or ""):
                kind = "canonical" if "canonical" in relations else None
                extraction.links.append((href, None, kind))
        if href not in anchored and tag != "link":
            anchor = None if tag == "iframe" else _anchor(node)
            extraction.links.append((href, anchor, None))
            if anchor:
                anchored.add(href)


def _names_a_page(relations: Sequence[str], media_type: str) -> bool:
    is_navigation = not _PAGE_RELATIONS.isdisjoint(relations) and "stylesheet" not in relations
    return is_navigation and bool(_PAGE_TYPE.search(media_type))


def named_content(attributes: dict[str, str | None]) -> tuple[str, str] | None:
    """Returns a meta tag's name and content, if it has both."""
    name = attributes.get("name") or attributes.get("http-equiv") or attributes.get("property")
    content = attributes.get("content")
    return (name.strip().lower(), content) if name and content else None


def _anchor(node: LexborNode) -> str | None:
    words = node.text_lexbor().split()
    if not words:
        image = node.css_first("[alt]")
        words = (image.attributes["alt"] or "").split() if image else []
    return " ".join(words)[:MAX_ANCHOR] or None


def mark_blocks(markup: bytes) -> bytes:
    """Puts a `BREAK` before each block tag, which is much faster than editing the tree.

    Raises `UnreadableError` if blocks nest too deep, since building the tree takes quadratic time.
    """
    marked, count = _BLOCK_TAG.subn(f"{BREAK}<".encode(), markup)
    if count > _MANY_BLOCKS:
        marked = _split_stray_text(marked)
    if count > MAX_NESTING and _CONTAINER_START.subn(b"", markup)[1] > MAX_NESTING:
        _check_nesting(markup)
    return bytes(marked)


def _split_stray_text(markup: bytes) -> bytes:
    """Puts an empty element before each piece of text between a table's rows or cells.

    HTML moves such text in front of its table. Lexbor would join the pieces there, and keep a copy
    of all the earlier ones each time.
    """
    return bytes(_STRAY_TEXT.sub(b"$0<wbr>", markup))


def lines(marked_text: str) -> str:
    """Returns a line for each block, with single spaces inside it."""
    text: bytes = marked_text.encode()
    if not marked_text.isascii():
        text = _WIDE_SPACE.sub(b" ", text)
    text = _GAP.sub(b"$1$2", text.translate(_TO_LINES))
    return text.strip().decode()


def _check_nesting(markup: bytes) -> None:
    depth = 0
    for tag in _CONTAINER_TAG.finditer(markup):
        depth = max(depth - 1, 0) if tag[1] else depth + 1
        if depth > MAX_NESTING:
            raise UnreadableError("too_deep")


def has_shadow_roots(markup: bytes) -> bool:
    """Returns whether a page may have declarative shadow DOM, which needs no script to show."""
    return _SHADOW_ATTRIBUTE.search(markup) is not None


def flatten_shadow_roots(tree: LexborHTMLParser) -> None:
    """Replaces each shadow root with its content, and moves its host's children into its slots."""
    templates = tree.css(_SHADOW_ROOT)
    while templates:
        template = templates.pop()
        content = template.template_fragments()[0]
        templates += content.css(_SHADOW_ROOT)
        if _is_first_root(template):
            _fill_slots(content, template)
        for node in list(content.iter(include_text=True)):
            template.insert_before(node, move=True)
        template.decompose(recursive=False)


def _is_first_root(template: LexborNode) -> bool:
    """Returns whether it is its host's first shadow root. A browser attaches no other."""
    node = template.prev
    while node is not None:
        if node.tag == "template" and not _SHADOW_NAMES.isdisjoint(node.attributes):
            return False
        node = node.prev
    return True


def _fill_slots(content: LexborNode, template: LexborNode) -> None:
    """Moves the host's children into their slots. A child with no slot stays where it is."""
    slots = {slot.attributes.get("name") or "": slot for slot in reversed(content.css("slot"))}
    if not slots or template.parent is None:
        return
    assigned: dict[str, list[LexborNode]] = {}
    for child in template.parent.iter(include_text=True):
        name = child.attributes.get("slot") or ""
        if name in slots and child.tag != "template":
            assigned.setdefault(name, []).append(child)
    for name, children in assigned.items():
        if not all(child.is_empty_text_node or child.is_comment_node for child in children):
            _replace_fallback(slots[name], children)


def _replace_fallback(slot: LexborNode, children: list[LexborNode]) -> None:
    for fallback in list(slot.iter(include_text=True)):
        fallback.decompose(recursive=False)
    for child in children:
        # A block's opening break lies outside it.
        if child.is_element_node and child.text().endswith(BREAK):
            slot.insert_child(BREAK)
        slot.insert_child(child, move=True)
