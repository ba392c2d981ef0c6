"""Finds the fragment that leads to each heading, from the ids that the markup has at it.

`note_ids` copies those ids into the heading's own tag, before `inline` drops the elements that
have them. Its patterns run over the parser's own output, as those of `inline` do.
"""

from html import unescape
from urllib.parse import unquote

import pcre2

from sparkcrawl.web.extract.main_text.hints import Attributes

_MOST_IDS = 8  # before one heading
_SEPARATOR = "&;"  # no value has it, since `&` is escaped

_FLAGS = pcre2.VERBOSE | pcre2.ASCII
_VALUE = r'([^"<>]{1,500}+)"'
_WRAPPER = r"(?: a|span|div|section|article|header|hgroup|p|center|font|b|strong|li|dt|summary )"
_NO_ID = r'(?=[\ >]) (?: [^<>\ ]++ | \ (?!id="|name=") )*+ >'  # the rest of a tag
_NO_TEXT = rf"(?: \s++ | <!--[^>]*+> | </(?:a|span|p|div)> | <(?:{_WRAPPER}|hr|br) {_NO_ID} )*+"
_NEXT_ID = rf'(?: <{_WRAPPER} (?=\ ) [^<>]*? \ (?:id|name)=" {_VALUE} [^<>]*+ > {_NO_TEXT} )?+'

# The elements that begin with a heading, and the empty ones just before it. A match starts at the
# attribute, which is much rarer than a tag. Only `a` is known by its `name`.
_BEFORE = pcre2.compile(
    rf"""(?: \ id=" | ame=" (?: (?<=<a\ name=") | (?<=\ name=") (?=[^<>]*+></a>) ) )
        {_VALUE} [^<>]*+ > {_NO_TEXT} {_NEXT_ID * (_MOST_IDS - 1)}
        <h[1-6] \K (?={_NO_ID})""".encode(),
    _FLAGS,
)
_NEAREST_FIRST = _SEPARATOR.join(f"${{{group}:-}}" for group in range(_MOST_IDS, 0, -1))
# A link or span in the heading, or an empty link that ends the heading's own wrapper.
_WITHIN = pcre2.compile(
    rf"""<h[1-6] \K (?= {_NO_ID} (?: [^<]*+ <(?!/h[1-6]) [^>]*+ > ){{0,8}}? [^<]*+
        (?| <(?:a|span) (?=\ ) [^<>]*? \ (?:id|name)=" {_VALUE}
          | </h[1-6]> \s*+ <a (?=\ ) [^<>]*? \ id=" {_VALUE} [^<>]*+ >
            (?: <(?!/a>)[^>]*+> ){{0,8}}+ </a> \s*+ </div> ) )""".encode(),
    _FLAGS,
)


def note_ids(html: bytes) -> bytes:
    html = _BEFORE.sub(f' id-before="{_NEAREST_FIRST}"'.encode(), html)
    return bytes(_WITHIN.sub(b' id-within="$1"', html))


def anchor_of(heading: Attributes) -> str | None:
    """Returns the heading's own id, or else the one at it that its permalink names, or the nearest.

    A permalink alone does not count, since nothing may have the id that it names.
    """
    if own := heading.get("id"):
        return unescape(own)
    ids = f"{heading.get('id-within', '')}{_SEPARATOR}{heading.get('id-before', '')}"
    found = [unescape(it) for it in ids.split(_SEPARATOR) if it]
    linked = unquote(heading.get("permalink") or "")
    return linked if linked in found else found[0] if found else None
