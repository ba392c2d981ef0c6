"""Reads Microsoft Office and OpenDocument files. Needs the `office` extra."""

import zlib
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

from sparkcrawl.web.extract.html import MAX_ANCHOR
from sparkcrawl.web.extract.media import ZIP_MAGIC
from sparkcrawl.web.extract.records import (
    Extraction,
    Link,
    Response,
    UnreadableError,
    UnsupportedError,
)
from sparkcrawl.web.extract.xml import local_name, recover

if TYPE_CHECKING:
    from anydoc import Block, Inline

MAX_UNZIPPED_BYTES = 256 * 2**20
MAX_PROPERTIES_BYTES = 2**20

_OFFICE = "application/vnd.openxmlformats-officedocument"
_BY_PART = {
    "word/document.xml": f"{_OFFICE}.wordprocessingml.document",
    "ppt/presentation.xml": f"{_OFFICE}.presentationml.presentation",
    "xl/workbook.xml": f"{_OFFICE}.spreadsheetml.sheet",
}
_OPEN_DOCUMENT = [
    f"application/vnd.oasis.opendocument.{kind}" for kind in ("text", "presentation", "spreadsheet")
]
MEDIA_TYPES = (*_BY_PART.values(), *_OPEN_DOCUMENT)

_ZIP_ERRORS = (BadZipFile, EOFError, OSError, RuntimeError, ValueError, zlib.error)


def sniff(body: bytes) -> str | None:
    """Returns the media type of an office file, by the parts in its archive."""
    if not body.startswith(ZIP_MAGIC):
        return None
    try:
        archive = ZipFile(BytesIO(body))
        stated = _part(archive, "mimetype", 100).decode("latin-1").strip()
    except _ZIP_ERRORS:
        return None
    if stated in _OPEN_DOCUMENT:
        return stated
    return next((_BY_PART[name] for name in archive.namelist() if name in _BY_PART), None)


def read_office(response: Response) -> Extraction:
    try:
        import anydoc
    except ImportError:
        raise UnsupportedError("office file: needs the office extra") from None
    try:
        properties = _properties(response.body) if response.body.startswith(ZIP_MAGIC) else {}
        document = anydoc.to_document(response.body)
        # The library's other mode uploads the file to its makers.
        markdown = anydoc.to_markdown_bytes(response.body, ocr="reject")
    except anydoc.EncryptedError:
        raise UnreadableError("encrypted_office_file") from None
    except anydoc.ResourceLimitError:
        raise UnreadableError("too_large") from None
    except (anydoc.ConvertError, *_ZIP_ERRORS):
        raise UnreadableError("damaged_office_file") from None
    links: list[Link] = []
    blocks = [*document.blocks, *(block for note in document.notes for block in note.blocks)]
    meta = {
        "description": properties.get("description") or properties.get("subject"),
        "author": properties.get("initial-creator") or properties.get("creator"),
        "dcterms.created": properties.get("created") or properties.get("creation-date"),
    }
    return Extraction(
        "\n".join(filter(None, map(str.strip, _lines(blocks, links)))),
        title=properties.get("title"),
        language=properties.get("language"),
        meta=[(name, value) for name, value in meta.items() if value],
        links=links,
        markdown=markdown.strip(),
    )


def _properties(body: bytes) -> dict[str, str | None]:
    """Returns the title, author and the like. Refuses a zip bomb before anything is unzipped."""
    archive = ZipFile(BytesIO(body))
    if sum(part.file_size for part in archive.infolist()) > MAX_UNZIPPED_BYTES:
        raise UnreadableError("too_large")
    parts = (
        _part(archive, name, MAX_PROPERTIES_BYTES) for name in ("docProps/core.xml", "meta.xml")
    )
    root, _ = recover(b"".join(parts).decode(errors="replace"))
    return {} if root is None else {local_name(element): element.text for element in root.iter("*")}


def _part(archive: ZipFile, name: str, max_bytes: int) -> bytes:
    if name not in archive.namelist():
        return b""
    with archive.open(name) as part:
        return part.read(max_bytes)


def _lines(blocks: Iterable["Block"], links: list[Link]) -> Iterator[str]:
    """Yields a line for each paragraph and table row, and adds the links in them to `links`."""
    for block in blocks:
        yield block.text or _inline_text(block.content or (), links)
        yield from _lines(block.blocks or (), links)
        for item in block.list.items if block.list else ():
            yield from _lines(item.blocks, links)
        for row in block.table.grid if block.table else ():
            cells = (part for slot in row if slot.cell for part in slot.cell.blocks)
            yield " ".join(filter(None, _lines(cells, links)))


def _inline_text(inlines: Iterable["Inline"], links: list[Link]) -> str:
    pieces = []
    for inline in inlines:
        text = inline.text or _inline_text(inline.content or (), links)
        if inline.target and inline.target.kind != "anchor":
            links.append((inline.target.value, " ".join(text.split())[:MAX_ANCHOR] or None, None))
        pieces.append("\n" if inline.kind == "line_break" else text)
    return "".join(pieces)
