"""Finds the values of `[fields]` in a page, by CSS, by XPath or by a path through its JSON-LD."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cached_property
from html import escape
from typing import Any, Final

from ada_url import join_url
from lxml import etree
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from sparkcrawl.config import Field
from sparkcrawl.errors import InputError
from sparkcrawl.web.extract import html, json_ld
from sparkcrawl.web.extract.field_types import as_words, field_type
from sparkcrawl.web.extract.notation import visible
from sparkcrawl.web.extract.records import MAX_FIELD_BYTES, ParsedPage, storable

_SHOWN_LENGTH: Final = 100  # characters of a value that does not fit

_URL_ATTRIBUTE: Final = re.compile(
    r"(?:data-(?:lazy-)?)?(?:href|src|url)|action|cite|data|formaction|poster"
)
_ATTRIBUTE: Final = re.compile(r"""[^\s"'<>/=@()\[\]]+""")
# As in `19<sup>99</sup>` and `<del>80</del><ins>65</ins>`, which are not 1999 and 8065.
_TAGS_IN_NUMBER: Final = re.compile(r"(?<=\d)(?:\s*+<[^<>]*+>)++\s*+(?=\d)")
_RAISING_TAG: Final = re.compile(r"</?su[bp]\b[^<>]*>")

_XPATH_LITERAL: Final = re.compile("\"[^\"]*\"|'[^']*'")
_XPATH_NAME: Final = re.compile(r"(\$[\w.-]*|[\w.-]+:(?!:))|([a-zA-Z_][\w.-]*)\s*\(")
_XPATH_FUNCTIONS: Final = frozenset(
    """
    and boolean ceiling comment concat contains count div false floor id lang last local-name mod
    name namespace-uri node normalize-space not number or position processing-instruction round
    starts-with string string-length substring substring-after substring-before sum text translate
    true
    """.split()  # noqa: SIM905
)


class Source:
    """One page, in the forms that fields are sought in. Each is made when it is first needed."""

    def __init__(self, markup: bytes, blocks: Sequence[json_ld.Block], base: str) -> None:
        self._markup, self._blocks, self._base = markup, blocks, base

    @cached_property
    def tree(self) -> LexborHTMLParser:
        """Returns the tree as a browser builds it. The parser's own has lost its scripts."""
        return html.whole_tree(self._markup)

    @cached_property
    def xml(self) -> Any:
        """Returns the same tree for XPath. From the page's markup, lxml would build another."""
        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
        return etree.fromstring((self.tree.html or "").encode(), parser).getroottree()

    @cached_property
    def graph(self) -> json_ld.Graph:
        return json_ld.Graph(self._blocks)

    def attribute(self, name: str, value: str | None) -> str | None:
        """Returns an attribute's value, which is made absolute if it is a link."""
        if value and value.strip() and _URL_ATTRIBUTE.fullmatch(name):
            with suppress(ValueError):
                return str(join_url(self._base, value))
        return value


class FieldReader:
    """Reads one field. Making it raises `InputError` if its selector, path or type is bad."""

    def __init__(self, name: str, field: Field) -> None:
        self.key = field.key(name)
        self._attribute = field.attribute and field.attribute.lower()
        with _checking(name, "type", field.type):
            self._type = field_type(field.type)
        with _checking(name, "attribute", field.attribute):
            if field.attribute and not _ATTRIBUTE.fullmatch(field.attribute):
                raise ValueError("give one name, such as href")
        how, query = field.query
        makers = {"css": self._by_css, "xpath": self._by_xpath, "json_ld": self._by_path}
        with _checking(name, how, query):
            self._matches = makers[how](query)

    def read(
        self, source: Source, language: str | None, room: int
    ) -> tuple[str | None, str | None]:
        """Returns the stored value, and the first match that does not fit the type or the room."""
        values: list[str | None] = []
        invalid = None
        for match in self._matches(source):
            if match is None or (match := match.strip() if isinstance(match, str) else match) == "":
                continue
            value = self._type.read(match, language)
            if (room := room - len((value or "null").encode())) < 0:
                return None, "(too large)"
            if value is None and invalid is None:
                invalid = storable(as_words(match)[:_SHOWN_LENGTH])
            if not self._type.is_array:
                return value, invalid
            values.append(value)
        return json.dumps(values, ensure_ascii=False) if values else None, invalid

    def _by_css(self, selector: str) -> Callable[[Source], Iterator[object]]:
        if re.search(r"::(?:text|attr)\b", selector):
            raise ValueError("select the element, and name any attribute in `attribute`")
        LexborHTMLParser("<p>").css(selector)

        def matches(source: Source) -> Iterator[object]:
            # An element comes once for each part of the selector that matches it.
            for node in {node.mem_id: node for node in source.tree.css(selector)}.values():
                if self._attribute:
                    named = {name.lower(): it for name, it in node.attributes.items()}  # as in SVG
                    yield source.attribute(self._attribute, named.get(self._attribute))
                elif (
                    node.first_child and node.first_child.is_text_node and not node.first_child.next
                ):
                    yield _one_line(node.text())
                else:
                    yield self._words(node.inner_html or "")

        return matches

    def _by_xpath(self, expression: str) -> Callable[[Source], Iterator[object]]:
        evaluate = etree.XPath(expression, regexp=False)
        # libxml2 would notice these only on a page that reaches them.
        for undefined, function in _XPATH_NAME.findall(_XPATH_LITERAL.sub("''", expression)):
            if undefined or function not in _XPATH_FUNCTIONS:
                raise ValueError(f"XPath 1.0 has no {undefined or function}")
        if not isinstance(evaluate(etree.Element("html")), list) and self._attribute:
            raise ValueError("it gives no elements, so `attribute` does not apply")

        def matches(source: Source) -> Iterator[object]:
            return (self._of_xpath(each, source) for each in json_ld.listed(evaluate(source.xml)))

        return matches

    def _of_xpath(self, found: Any, source: Source) -> object:
        if isinstance(found, float):
            return None if math.isnan(found) else Decimal(repr(found).removesuffix(".0"))
        if isinstance(found, str):
            name = getattr(found, "attrname", None)
            return source.attribute(name, found) if name else _one_line(found)
        if not etree.iselement(found):
            return found
        if self._attribute:
            return source.attribute(self._attribute, found.get(self._attribute))
        if not len(found):
            return _one_line(found.text or "")
        inner = (etree.tostring(child, encoding=str, method="html") for child in found)
        return self._words(escape(found.text or "") + "".join(inner))

    def _by_path(self, path: str) -> Callable[[Source], Iterator[object]]:
        steps = json_ld.path_steps(path)
        return lambda source: source.graph.values(steps)

    def _words(self, markup: str) -> str:
        """Returns what some markup shows, on one line."""
        if self._type.family != "string":
            is_number = self._type.family in ("whole", "fraction")
            markup = _TAGS_IN_NUMBER.sub(r"|\g<0>" if is_number else r" \g<0>", markup)
            markup = _RAISING_TAG.sub("", markup)  # 19<sup>.99</sup> is no power
        return _one_line(html.read_markup(f"<body>{markup}".encode(), "utf-8").text)


def _one_line(text: str) -> str:
    return " ".join(visible(text).split())


@contextmanager
def _checking(name: str, option: str, value: str | None) -> Iterator[None]:
    try:
        yield
    except SelectolaxError:
        raise InputError(f"fields.{name}.{option}: {value!r} is not a CSS selector") from None
    except (ValueError, etree.XPathError) as error:
        raise InputError(f"fields.{name}.{option}: cannot use {value!r}: {error}") from None


class Fields:
    """Adds the values of all fields to a page."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._readers = {name: FieldReader(name, fields[name]) for name in sorted(fields)}

    def add(
        self, page: ParsedPage, markup: bytes, blocks: Sequence[json_ld.Block], base: str
    ) -> None:
        source = Source(markup, blocks, base)
        values, invalids, room = [], [], MAX_FIELD_BYTES
        for name, reader in self._readers.items():
            try:
                value, invalid = reader.read(source, page.language, room)
            except (etree.LxmlError, RecursionError) as error:  # the page itself is still good
                value, invalid = None, f"({error})"
            if value is not None:
                values.append((reader.key, value))
                room -= len(value.encode())
            if invalid is not None:
                invalids.append((name, invalid))
        page.field_values, page.invalid_fields = values or None, invalids or None
