"""Works out what a body is: its media type, and its character encoding.

The type comes from the header, or from the bytes where the header is of no use. The encoding is
picked as browsers pick it: by byte-order mark, header, markup, and then detection.
"""

import codecs
import re
from functools import lru_cache
from urllib.parse import quote

from frostwork.encoding import autodetect_encoding, resolve_label
from w3lib.encoding import html_body_declared_encoding, read_bom, resolve_encoding, to_unicode

HTML = "text/html"
XHTML = "application/xhtml+xml"
PLAIN = "text/plain"
MARKDOWN = "text/markdown"
PDF = "application/pdf"
GZIP = "application/gzip"
XML = "application/xml"
BINARY = "application/octet-stream"

SNIFF_BYTES = 8192
GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"

_UNKNOWN = {BINARY, "binary/octet-stream", "application/unknown", "unknown/unknown"}
_ALIASES = {"application/x-pdf": PDF, "application/x-gzip": GZIP, "text/x-markdown": MARKDOWN}
# Files that no reader takes, and that scripts send under their default type, which is HTML.
_SIGNATURES = {
    GZIP_MAGIC: GZIP,
    ZIP_MAGIC: "application/zip",
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "application/x-ole-storage",
}
_MEDIA_TYPE = re.compile(r"\s*([a-z0-9][\w.+-]{0,63}/[a-z0-9][\w.+-]{0,100})", re.ASCII)
_ROOT = re.compile(
    r"(?:\s+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>)*+(<(?:[\w.-]+:)?([\w.-]+))",
    re.DOTALL | re.IGNORECASE,
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")

# w3lib's own pattern misses `charset='x'`, `charset = x` and a header that is sent twice.
_CHARSET = re.compile(r"""charset\s*=\s*["']?\s*([\w.:-]+)""", re.IGNORECASE | re.ASCII)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_WESTERN_PUNCTUATION = "\xa0£§©«®°·»–—‘’“”„•…€™".encode("cp1252")
_UTF8_QUERIES = ("utf-8", "utf-16le", "utf-16be", "replacement")


def media_type(content_type: str, body: bytes) -> str:
    """Returns the type that the header names or, if that is of no use, that the body shows."""
    found = _MEDIA_TYPE.match(content_type.rpartition("\n")[2].lower())
    if not found or found[1] in _UNKNOWN:
        return _sniff_type(body, may_be_text=not found)
    if found[1] in (XML, "text/xml") and is_html(body):
        return XHTML
    if found[1] in (HTML, XHTML, PLAIN, MARKDOWN) and (binary := _by_signature(body)):
        return binary
    return _ALIASES.get(found[1], found[1])


def is_web_page(content_type: str, body: bytes) -> bool:
    return media_type(content_type, body) in (HTML, XHTML)


def is_html(body: bytes) -> bool:
    return root_element(opening(body))[0] == "html"


def opening(body: bytes, size: int = SNIFF_BYTES) -> str:
    """Returns the first characters, decoded well enough to tell the format."""
    return decode(body[:size], "charset=utf-8")[0]


def root_element(markup: str) -> tuple[str | None, int]:
    """Returns the first element's name, without prefix and in lower case, and where it starts."""
    found = _ROOT.match(markup)
    return (found[2].lower(), found.start(1)) if found else (None, 0)


def _by_signature(body: bytes) -> str | None:
    return next((name for magic, name in _SIGNATURES.items() if body.startswith(magic)), None)


def _sniff_type(body: bytes, may_be_text: bool) -> str:
    if body.startswith(b"%PDF-"):
        return PDF
    if body.startswith(GZIP_MAGIC):
        return GZIP
    start = opening(body)
    root, _ = root_element(start)
    if root == "html":
        return HTML
    if not may_be_text or _CONTROL.search(start):
        return BINARY
    if start.lstrip().startswith("<?xml"):
        return XML
    return HTML if root else PLAIN


def decode(body: bytes, content_type: str = "", *, markup: bool = False) -> tuple[str, str]:
    """Returns the body's text, and its encoding's name in the WHATWG Encoding Standard."""
    content, name = _identify_encoding(body, content_type, markup)
    return to_unicode(content, name), name


def markup_as_utf8(body: bytes, content_type: str) -> tuple[bytes, str]:
    """Returns markup as UTF-8, and its original encoding. A UTF-8 body keeps any stray bytes."""
    content, name = _identify_encoding(body, content_type, markup=True)
    return content if name == "utf-8" else to_unicode(content, name).encode(errors="ignore"), name


def _identify_encoding(body: bytes, content_type: str, markup: bool) -> tuple[bytes, str]:
    """Returns the body less its byte-order mark, and its encoding's name."""
    marked, mark = read_bom(body)
    declared = marked or _charset_in(content_type) or (markup and html_body_declared_encoding(body))
    return body[len(mark or b"") :], str(resolve_label(declared or _detect_encoding(body))).lower()


def encode_query(href: str, encoding: str) -> str:
    """Returns the link with its query escaped in the page's encoding, as a browser sends it."""
    if href.isascii() or encoding in _UTF8_QUERIES:
        return href
    codec = resolve_encoding(encoding) or "utf-8"
    path, mark, query = href.partition("?")
    return path + mark + _BEYOND_ASCII.sub(lambda run: _escape(run[0], codec), query)


def _escape(text: str, codec: str) -> str:
    # A character that the encoding lacks goes as `&#1234;`. `@` can be a character's second byte.
    return quote(text, safe="@", encoding=codec, errors="xmlcharrefreplace")


@lru_cache(64)
def _charset_in(content_type: str) -> str | None:
    found = _CHARSET.search(content_type)
    return resolve_label(found[1]) if found else None


def _detect_encoding(body: bytes) -> str:
    if body.isascii():
        return "iso-2022-jp" if b"\x1b$B" in body else "utf-8"
    if _is_utf8(body):
        return "utf-8"
    # The detector weighs letters, and so takes an English page's `£` for a Polish `Ł`.
    is_english = body.translate(None, _WESTERN_PUNCTUATION).isascii()
    return "windows-1252" if is_english else autodetect_encoding(body)


def _is_utf8(body: bytes) -> bool:
    """Returns whether the body is UTF-8 but for a few stray bytes, which fool the detector."""
    text, _ = codecs.utf_8_decode(body, "replace", False)  # a cut last character is left out
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return text.count("\ufffd") * 5 < beyond_ascii
