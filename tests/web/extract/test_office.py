import sys
from datetime import datetime
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

from sparkcrawl.web.extract import office
from tests.support.pages import parse

OOXML = "http://schemas.openxmlformats.org"
RELATED = f"{OOXML}/officeDocument/2006/relationships"
ODF = "urn:oasis:names:tc:opendocument:xmlns"
SOURCE = "http://b.test/source"
DOCX, PPTX, XLSX, ODT, *_ = office.MEDIA_TYPES


def zipped(parts):
    file = BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def relationship(kind, target):
    mode = "External" if "://" in target else "Internal"
    return f"""<Relationships xmlns="{OOXML}/package/2006/relationships"><Relationship Id="r1"
        Type="{RELATED}/{kind}" Target="{target}" TargetMode="{mode}"/></Relationships>"""


def ooxml(main, parts):
    properties = """<coreProperties xmlns:dc="http://purl.org/dc/elements/1.1/">
        <dc:title>Report</dc:title><created>2026-02-02T08:30:00Z</created></coreProperties>"""
    root = relationship("officeDocument", main)
    return zipped({"_rels/.rels": root, "docProps/core.xml": properties, **parts})


def docx(padding=""):
    document = f"""<document xmlns="{OOXML}/wordprocessingml/2006/main" xmlns:r="{RELATED}"><body>
        <p><r><t>Yearly figures</t></r></p>{padding}
        <p><hyperlink r:id="r1"><r><t>Source</t></r></hyperlink></p></body></document>"""
    links = relationship("hyperlink", SOURCE)
    main = "word/document.xml"
    return ooxml(main, {main: document, "word/_rels/document.xml.rels": links})


def pptx():
    names = f"""xmlns="{OOXML}/presentationml/2006/main" xmlns:r="{RELATED}"
        xmlns:a="{OOXML}/drawingml/2006/main" """
    slides = (
        f'<presentation {names}><sldIdLst><sldId id="256" r:id="r1"/></sldIdLst></presentation>'
    )
    slide = f"""<sld {names}><cSld><spTree><sp><txBody>
        <a:p><a:r><a:t>Yearly figures</a:t></a:r></a:p>
        <a:p><a:r><a:rPr><a:hlinkClick r:id="r1"/></a:rPr><a:t>Source</a:t></a:r></a:p>
        </txBody></sp></spTree></cSld></sld>"""
    parts = {
        "ppt/presentation.xml": slides,
        "ppt/_rels/presentation.xml.rels": relationship("slide", "slides/1.xml"),
        "ppt/slides/1.xml": slide,
        "ppt/slides/_rels/1.xml.rels": relationship("hyperlink", SOURCE),
    }
    return ooxml("ppt/presentation.xml", parts)


def xlsx():
    book = openpyxl.Workbook()
    book.properties.title = "Report"
    book.properties.created = datetime(2026, 2, 2, 8, 30)
    book.active.append(["Yearly", "figures"])
    book.active.append(["Source"])
    book.save(file := BytesIO())
    return file.getvalue()


def odt(entries=""):
    content = f"""<document-content xmlns="{ODF}:office:1.0" xmlns:t="{ODF}:text:1.0"
        xmlns:x="http://www.w3.org/1999/xlink"><body><text><t:h>Yearly figures</t:h><t:list>
        <t:list-item><t:p><t:a x:href="{SOURCE}">Source</t:a></t:p></t:list-item></t:list>
        </text></body></document-content>"""
    parts = {
        "mimetype": ODT,
        "content.xml": content,
        "meta.xml": "<document-meta><meta><dc:title>Report</dc:title>"
        "<meta:creation-date>2026-02-02T08:30:00</meta:creation-date></meta></document-meta>",
        "META-INF/manifest.xml": f'<manifest xmlns="{ODF}:manifest:1.0">{entries}</manifest>',
    }
    return zipped(parts)


@pytest.mark.parametrize("header", [None, "application/zip", "application/msword", "text/html"])
@pytest.mark.parametrize(
    ("make", "media_type"), [(docx, DOCX), (pptx, PPTX), (xlsx, XLSX), (odt, ODT)], ids="wpxo"
)
def test_an_office_file_is_read_under_any_type(make, media_type, header):
    page = parse(make(), header or media_type)
    assert (page.content_type, page.title) == (media_type, "Report")
    assert page.text == "Yearly figures\nSource"
    assert page.published_at.isoformat() == "2026-02-02T08:30:00+00:00"
    links = [(link[0], link[3]) for link in page.outlinks]
    assert links == ([] if make is xlsx else [(SOURCE, "Source")])


def test_the_main_text_is_markdown():
    assert parse(odt(), ODT).main_text == f"# Yearly figures\n\n- [Source]({SOURCE})"


def test_another_archive_is_not_read():
    page = parse(zipped({"notes.txt": "words"}), "text/html")
    assert (page.outcome, page.reason) == ("unsupported", "application/zip")


def test_a_file_that_cannot_be_read_says_why():
    assert parse(docx()[:300], DOCX).reason == "damaged_office_file"
    assert parse(b"", DOCX).reason == "damaged_office_file"
    locked = odt('<file-entry full-path="content.xml"><encryption-data/></file-entry>')
    assert parse(locked, ODT).reason == "encrypted_office_file"


def test_a_zip_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(office, "MAX_UNZIPPED_BYTES", 100_000)
    page = parse(docx(padding=" " * 100_000), DOCX)
    assert (page.outcome, page.reason) == ("failed", "too_large")


def test_without_the_extra_the_reason_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "anydoc", None)
    page = parse(docx(), "application/octet-stream")
    assert (page.outcome, page.reason) == ("unsupported", "office file: needs the office extra")
