import sys
from io import BytesIO

import pytest
from pypdf import PdfWriter
from pypdf.annotations import Link
from pypdf.generic import DictionaryObject, NameObject, StreamObject, TextStringObject

from sparkcrawl.web.extract.media import decode
from tests.support.pages import parse, targets


def pdf(password=None, letters=None):
    """With `letters`, the page shows the glyphs A, B and so on, which stand for those."""

    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    page = writer.add_blank_page(200, 200)
    font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = names(Font=names(F1=font))
    drawing = StreamObject()
    drawing.set_data(b"BT /F1 12 Tf 10 100 Td (Yearly figures) Tj ET")
    if letters:
        codes = bytes(range(65, 65 + len(letters)))
        drawing.set_data(b"BT /F1 12 Tf 10 100 Td (%b) Tj ET" % codes)
        pairs = (
            f"<{c:x}> <{it.encode('utf-16-be').hex()}>"
            for c, it in zip(codes, letters, strict=True)
        )
        mapping = StreamObject()
        mapping.set_data(f"{len(codes)} beginbfchar {' '.join(pairs)} endbfchar".encode())
        font[NameObject("/ToUnicode")] = writer._add_object(mapping)
    page.replace_contents(drawing)
    writer.add_annotation(0, Link(rect=(0, 0, 9, 9), url="http://b.test/source"))
    writer.add_metadata({"/Title": "Report", "/Subject": "Money"})
    writer.add_metadata({"/CreationDate": "D:20260202093000+01'00'"})
    writer.root_object[NameObject("/Lang")] = TextStringObject("en-GB")
    if password:
        writer.encrypt(password)
    file = BytesIO()
    writer.write(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("header", "body", "outcome", "media_type"),
    [
        ("Text/HTML; charset=utf-8", b"words", "parsed", "text/html"),
        ("text/plain\ntext/html", b"words", "parsed", "text/html"),
        ("", b"<p>words", "parsed", "text/html"),
        ("", b"words", "parsed", "text/plain"),
        ("application/octet-stream", b"<!doctype html><html>", "parsed", "text/html"),
        ("text/xml", b"<?xml version='1.0'?><html/>", "parsed", "application/xhtml+xml"),
        ("text/xml", b"<catalog/>", "unsupported", "text/xml"),
        ("image/png", b"\x89PNG", "unsupported", "image/png"),
        ("text/html", b"\xff\xd8\xff\xe0", "unsupported", "image/jpeg"),
        ("", b"\x00\x01\x02", "unsupported", "application/octet-stream"),
    ],
)
def test_the_header_names_the_type_or_else_the_body_does(header, body, outcome, media_type):
    page = parse(body, header)
    assert (page.outcome, page.content_type) == (outcome, media_type)


def test_plain_text_is_not_read_as_markup():
    page = parse(" <a href=x>\n  kept</a>\n", "text/plain")
    assert (page.text, page.outlinks) == ("<a href=x>\n  kept</a>", [])


@pytest.mark.parametrize(
    "header", ["application/pdf", "application/octet-stream", "text/html", "application/download"]
)
def test_pdf(header):
    page = parse(pdf(), header)
    assert (page.title, page.description, page.text) == ("Report", "Money", "Yearly figures")
    assert (page.language, targets(page)) == ("en-gb", ["http://b.test/source"])
    assert page.published_at.isoformat() == "2026-02-02T08:30:00+00:00"


@pytest.mark.parametrize("ligature", ["لا", "\ufefb"])
def test_an_arabic_ligature_in_a_pdf_keeps_its_letters_in_order(ligature):
    from_the_left = ["ب", ligature, "ط", "ل", "ا"]
    assert parse(pdf(letters=from_the_left)).text == "الطلاب"


def test_a_pdf_that_cannot_be_read_says_why():
    assert parse(pdf()[:200], "application/pdf").reason == "damaged_pdf"
    assert parse(pdf(password="secret"), "application/pdf").reason == "encrypted_pdf"


@pytest.mark.parametrize(
    ("before", "after"), [(b"\xef\xbb\xbf\n", b"<html>footer"), (b"<b>Notice</b>: no index\n", b"")]
)
def test_a_pdf_among_a_scripts_stray_output(before, after):
    assert parse(before + pdf() + after, "text/html").text == "Yearly figures"


def test_a_page_is_no_pdf_for_quoting_one_or_for_its_header():
    assert parse(b"<pre>%PDF-1.4\n1 0 obj\n%%EOF</pre>").content_type == "text/html"
    assert parse(b"%PDF-1.4 starts a file", "text/plain").content_type == "text/plain"
    assert parse(b"<html><title>Log in</title>", "application/pdf").title == "Log in"


def test_without_the_extra_a_pdf_names_it(monkeypatch):
    body = pdf()
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    replaced = "application/pdf: pypdfium2 has replaced pypdf; needs the pdf extra"
    assert parse(body, "application/pdf").reason == replaced
    monkeypatch.setitem(sys.modules, "pypdf", None)
    page = parse(body, "text/html")
    assert (page.outcome, page.reason) == ("unsupported", "application/pdf: needs the pdf extra")


RUSSIAN = "Поисковый робот обходит страницы и складывает их текст в таблицы, чтобы потом искать."
JAPANESE = "クローラーはウェブのページを順番に集めて、その文章を表に保存します。"
CHINESE = "网络爬虫按照顺序访问每一个网页，并且把其中的文字保存在表格里面，方便以后搜索。"
FRENCH = "Le robot a déjà visité la forêt, où l'été était très agréable à côté du château."


def test_the_mark_beats_the_header_which_beats_the_markup():
    body = "<meta charset=koi8-r>é".encode()
    header = "text/html; charset=windows-1251"
    assert decode(b"\xef\xbb\xbf" + body, header, markup=True) == (body.decode(), "utf-8")
    assert decode(body, header, markup=True)[1] == "windows-1251"
    assert decode(body, "text/html; charset=nonsense", markup=True)[1] == "koi8-r"
    assert decode(body, "text/plain")[1] == "utf-8"


@pytest.mark.parametrize(
    ("markup", "name"),
    [
        ("<META CHARSET='Latin1'/>", "windows-1252"),
        ('<meta content="text/html; charset=sjis" http-equiv="Content-Type">', "shift_jis"),
        ("<!-- <meta charset=koi8-r> --><meta charset=euc-kr>", "euc-kr"),
        ('<meta name="description" content="on charset=koi8-r">', "utf-8"),
        ("<meta charset=utf-16>", "utf-8"),
        ('<?xml version="1.0" encoding="ISO-8859-2"?><html>', "iso-8859-2"),
    ],
)
def test_declarations_in_markup(markup, name):
    assert decode(markup.encode(), markup=True)[1] == name


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [("iso-8859-1", "cp1252", "“5 €”"), ("gb2312", "gb18030", "𠀀"), ("shift_jis", "cp932", "①")],
)
def test_a_label_means_the_superset_that_browsers_use(label, codec, text):
    assert decode(text.encode(codec), f"text/html; charset={label}")[0] == text


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        (RUSSIAN, "utf-8"),
        (RUSSIAN, "utf-16"),
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8-r"),
        (JAPANESE, "shift_jis"),
        (JAPANESE, "euc-jp"),
        (JAPANESE, "iso-2022-jp"),
        (CHINESE, "gbk"),
        (FRENCH, "cp1252"),
        ("Café", "cp1252"),
        ("Zażółć gęślą jaźń", "cp1250"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy", "iso-8859-2"),
        ("Pijamalı hasta yağız şoföre çabucak güvendi", "cp1254"),
        ("It’s £5 – “cheap”", "cp1252"),
        ("Größe und Übermaß", "cp1252"),
    ],
)
def test_an_undeclared_encoding_is_detected(text, codec):
    markup = f"<html><body><p>{text}</p></body></html>"
    assert decode(markup.encode(codec), markup=True)[0] == markup


def test_utf8_that_was_cut_inside_a_character_is_still_utf8():
    assert decode("é日".encode()[:-1]) == ("é\ufffd", "utf-8")


def test_a_stray_byte_does_not_make_utf8_another_encoding():
    assert decode(FRENCH.encode() + b"\xa9") == (f"{FRENCH}\ufffd", "utf-8")


@pytest.mark.parametrize(
    ("encoding", "href", "target"),
    [
        ("koi8-r", "/я?q=да#я", "/%D1%8F?q=%C4%C1"),
        ("shift_jis", "/?q=表ァ&n=1", "/?q=%95%5C%83@&n=1"),
        ("latin1", "/?q=é%C3%A9&#x65E5;", "/?q=%E9%C3%A9%26%2326085%3B"),
        ("utf-16", "/?q=é", "/?q=%C3%A9"),
    ],
)
def test_a_links_query_is_in_the_pages_encoding_and_its_path_in_utf8(encoding, href, target):
    page = parse(f'<a href="{href}">x</a>'.encode(encoding), f"text/html; charset={encoding}")
    assert targets(page) == [f"http://a.test{target}"]
