"""Reads a PDF's text and links. Needs the `pdf` extra."""

import ctypes
import re
from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from typing import Any

from sparkcrawl.web.extract.records import (
    MAX_TEXT_BYTES,
    Extraction,
    Response,
    UnreadableError,
    UnsupportedError,
)

HEADER_BYTES = 1024  # viewers look this far for the header

_HEADER = re.compile(rb"%PDF-\d")
_OBJECT = re.compile(rb"\d\s\d+\s+obj\b")
# PDFium joins a word that is hyphenated over two lines, and leaves one of these in it.
_HYPHEN_MARK = re.compile("[\x02\ufffe]")
# Alef and lam, or heh and two lams: backwards, these are the ligatures that every font has.
_REVERSED_LIGATURE = re.compile("[\u0622\u0623\u0625\u0627]\u0644|\u0647\u0644\u0644")
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")  # of UTF-16, in which PDFium counts
_DATE = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)(\d\d)?(\d\d)?(\d\d)?(?:([+-]\d\d)'?(\d\d)?)?")


def sniff(body: bytes) -> str | None:
    """Returns the PDF media type if the body is a PDF, and not just a page that quotes one."""
    header = _HEADER.search(body, 0, HEADER_BYTES)
    if not header or not _OBJECT.search(body, header.end(), 4 * HEADER_BYTES):
        return None
    is_first = not body[: header.start()].strip(b"\xef\xbb\xbf\0 \t\r\n")
    is_last = body[-HEADER_BYTES:].rstrip(b"\0 \t\r\n").endswith(b"%%EOF")
    return "application/pdf" if is_first or is_last else None


def read_pdf(response: Response) -> Extraction:
    try:
        import pypdfium2 as pdfium
    except ImportError:
        hint = "pypdfium2 has replaced pypdf; " if find_spec("pypdf") else ""
        raise UnsupportedError(f"application/pdf: {hint}needs the pdf extra") from None
    try:
        with closing(pdfium.PdfDocument(response.body)) as document:
            return _read(document, pdfium.raw)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise UnreadableError("encrypted_pdf" if locked else "damaged_pdf") from None


def _read(document: Any, api: Any) -> Extraction:
    def about(name: bytes) -> str:
        return _string(partial(api.FPDF_GetMetaText, document, name), "utf-16-le")

    meta = {"description": about(b"Subject"), "author": about(b"Author")}
    meta["dcterms.created"] = _iso_date(about(b"CreationDate"))
    extraction = Extraction(
        "",
        title=about(b"Title"),
        language=_string(partial(api.FPDFCatalog_GetLanguage, document), "utf-16-le"),
        meta=[(name, value) for name, value in meta.items() if value],
    )
    texts, length = [], 0
    for page in document:
        with closing(page):
            if length < MAX_TEXT_BYTES:
                texts.append(_text(page, api))
                length += len(texts[-1])
            extraction.links += [(href, None, None) for href in _hrefs(document, page, api)]
    extraction.text = "\n".join(texts).strip()
    return extraction


def _iso_date(text: str) -> str:
    """Rewrites `D:20260202093000+01'00'` in ISO 8601. Another form is left for others to read."""
    if not (found := _DATE.match(text)):
        return text
    year, month, day, hour, minute, second, zone, zone_minutes = found.groups("00")
    offset = f"{zone}:{zone_minutes}" if found[7] else ""
    return f"{year}-{month}-{day}T{hour}:{minute}:{second}{offset}"


def _text(page: Any, api: Any) -> str:
    characters = page.get_textpage()
    text = _in_reading_order(characters.get_text_range(), characters, api)
    return _HYPHEN_MARK.sub("", text).replace("\r\n", "\n").strip()


def _in_reading_order(text: str, characters: Any, api: Any) -> str:
    """Mends Arabic ligatures, such as lam-alef, whose letters PDFium reverses with their line.

    The letters of one glyph are known by their one box.
    """

    def box(position: int) -> object:
        index = api.FPDFText_GetCharIndexFromTextIndex(characters, position)
        return characters.get_charbox(index) if index >= 0 else position

    def mended(letters: re.Match[str]) -> str:
        start = letters.start() + bisect(wide, letters.start())
        return letters[0][::-1] if box(start) == box(start + len(letters[0]) - 1) else letters[0]

    wide = [found.start() for found in _TWO_UNITS.finditer(text)]
    return _REVERSED_LIGATURE.sub(mended, text)


def _hrefs(document: Any, page: Any, api: Any) -> Iterator[str]:
    position, link = ctypes.c_int(0), api.FPDF_LINK()
    while api.FPDFLink_Enumerate(page, position, link):
        action = api.FPDFLink_GetAction(link)
        if action and (href := _string(partial(api.FPDFAction_GetURIPath, document, action))):
            yield href


def _string(getter: Callable[[Any, int], int], encoding: str = "utf-8") -> str:
    """Calls one of PDFium's getters twice: for the string's size, and then for the string."""
    size = getter(None, 0)
    buffer = (ctypes.c_ushort * (size // 2 + 1))()
    getter(buffer, size)
    return bytes(buffer)[:size].decode(encoding, "replace").rstrip("\0")
