"""Reads XML as sites write it, in libxml2's recovery mode, with no DTD, entities or network."""

import re
import sys
from functools import cache, lru_cache
from typing import Any

Element = Any  # lxml has no types

_CDATA_OR_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)", re.DOTALL
)
_NUMBERED = re.compile(r"&#(?:x0*+([0-9a-fA-F]{4,})|0*+([0-9]{5,}));")
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def recover(xml: str) -> tuple[Element | None, str | None]:
    """Returns the root element as far as it can be read, and the flaw if there is one.

    Text after a flaw may be wrong: from there on, libxml2 drops `&amp;` and its kin.
    """
    from lxml import etree

    if "&" in xml:  # recovery would drop a bare one. Escaping it also disarms every entity
        xml = _CDATA_OR_BARE_AMPERSAND.sub(lambda found: found[1] or "&amp;", xml)
        xml = _NUMBERED.sub(_if_a_character, xml)
    parser = _parser()
    try:
        root = etree.fromstring(_FORBIDDEN.sub("", xml).encode(), parser)
    except etree.XMLSyntaxError:
        return None, "damaged_xml"
    # An undeclared prefix is a lesser error, and loses nothing.
    errors = [error.message for error in parser.error_log if error.level_name == "FATAL"]
    if any("depth" in message for message in errors):
        return root, "too_deep"
    return root, "damaged_xml" if errors else None


def _if_a_character(reference: re.Match[str]) -> str:
    """Drops a reference to a surrogate or past Unicode, which recovery would make bad UTF-8 of."""
    code = int(reference[1], 16) if reference[1] else int(reference[2][:9])
    return "" if 0xD800 <= code <= 0xDFFF or code > sys.maxunicode else reference[0]


def local_name(element: Element) -> str:
    """Returns an element's name in lower case, without the prefix, which sites get wrong."""
    return _local_part(element.tag)


@lru_cache(256)
def _local_part(tag: str) -> str:
    return tag.rpartition("}")[2].rpartition(":")[2].lower()


@cache
def _parser() -> Any:
    from lxml import etree

    return etree.XMLParser(
        encoding="utf-8",
        recover=True,
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
