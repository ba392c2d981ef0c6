import gzip
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.bridges.files.forms import MAX_LINE_LENGTH
from sparkcrawl.bridges.files.hosts import read_domain_list, read_host_metadata
from sparkcrawl.bridges.files.seeds import clean_seeds, read_seeds
from sparkcrawl.config import Urls
from sparkcrawl.errors import InputError
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.files import FORMS, as_xlsx, zipped

POLICY = UrlPolicy(Urls())
TABLE = [
    ["url", "score", "max depth", "team"],
    ["http://a.test/x,y;z", 1.125, 2, "Café"],
    ["bücher.example", 0.5, None, 'Blue, "dark"\nand light'],
]


def read(data, column=None):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    batches = read_seeds(stream, "file", column)
    return [row for batch in batches for row in clean_seeds(batch, POLICY).to_pylist()]


def outcomes(data, column=None):
    return [row["rejected"] or row["url"] for row in read(data, column)]


@pytest.mark.parametrize("form", FORMS)
def test_seeds_read_the_same_however_they_were_saved(form):
    rows = read(FORMS[form](TABLE))
    assert [(row["url"], row["score"], row["max_depth"], row["metadata"]) for row in rows] == [
        ("http://a.test/x,y;z", 1.125, 2, [("team", "Café")]),
        ("https://xn--bcher-kva.example/", 0.5, None, [("team", 'Blue, "dark"\nand light')]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a.test\nb.test",
        "My sites\n\nURL\na.test\nURL\nb.test\n\x1a",
        "```\na.test\nb.test\n```\n",
        "1,a.test\n2,b.test\n",
        "1;a.test;1,5\n2;b.test;2,5\n",
        "1\ta.test\n2\tb.test\n",
        "https://a.test/,\nhttps://b.test/,\n",
        "https://a.test/,5\nhttps://b.test/,7\n",
        "a.test,Alpha Ltd\nb.test,Beta\n",
        "Domains\n1,a.test\n2,b.test\n",
        "Firma;Webseite\nAlpha;a.test\nBeta;b.test\n",
        "site,homepage address,logo\nAlpha,a.test,a.png\nBeta,b.test,b.png\n",
        "#,url,user.name\n1,a.test,x\n2,b.test,y\n",
        'url , name\n"a.test" , x\n b.test\n',
        '// exported today\n{"URL": "a.test"}\n\n{"n": 1, "url": "b.test"}\n',
    ],
)
def test_the_column_is_found_by_header_or_content(text):
    found = [outcome for outcome in outcomes(text) if outcome != "no_url"]
    assert found == ["https://a.test/", "https://b.test/"]


@pytest.mark.parametrize(
    "urls",
    [
        ["http://a.test/x,y", "http://a.test/plain"],
        ["http://a.test/7,114,story.html", "http://a.test/7,115,other.html"],
        ["http://a.test/?at=1,2", "http://a.test/?at=3,4"],
        ["http://a.test/x;v=1", "http://a.test/y;v=2"],
        ["http://a.test/x,1"],
        ["http://a.test/?u=http://b.test/x,http://c.test/y"],
    ],
)
def test_in_a_plain_list_commas_and_semicolons_belong_to_the_url(urls):
    assert outcomes("\n".join(urls)) == urls


def test_a_title_does_not_turn_nutch_lines_into_a_table():
    rows = read("Our seeds\tMarch\nhttp://a.test/\tnutch.score=2\n")
    assert [(row["rejected"], row["score"]) for row in rows] == [("not_a_url", None), (None, 2)]


@pytest.mark.parametrize("column", ["To", "2"])
def test_an_option_settles_which_column_is_meant(column):
    text = "from,to\na.test,b.test\n"
    with pytest.raises(InputError, match=r"from, to all hold URLs .* --column"):
        read(text)
    assert outcomes(text, column) == ["https://b.test/"]


@pytest.mark.parametrize("mark", [",", ";", "|", ", ", ",7,"])
def test_two_columns_of_urls_are_never_joined(mark):
    text = "".join(f"http://a.test/map.xml?page={n}{mark}http://b.test/{n}\n" for n in range(2))
    with pytest.raises(InputError, match=r"column_1, column_\d all hold URLs .* --column"):
        read(text + "http://a.test/alone\n")
    assert outcomes(text, "3" if "7" in mark else "2") == ["http://b.test/0", "http://b.test/1"]


def test_a_header_settles_whether_a_comma_parts_columns():
    text = "http://a.test/x,1\nhttp://a.test/y,2\n"
    with pytest.raises(InputError, match="line 1: ',' may part columns"):
        read(text)
    assert outcomes("url\n" + text) == text.split()
    assert outcomes(text, "1") == ["http://a.test/x", "http://a.test/y"]


def test_bad_rows_are_rejected_under_their_own_line_numbers():
    text = 'n,url\n\n"two\nlines",a.test\n2,\n3,http://b.test/x,y\n#4,c.test\n#N/A,d.test\n'
    assert [(row["line"], row["rejected"]) for row in read(text)] == [
        (3, None),
        (5, "no_url"),
        (6, "extra_cells"),
        (7, "commented_out"),
        (8, None),
    ]


def test_a_broken_json_line_costs_only_itself():
    text = '{"url": "a.test", "metadata": {"Team": "\\ud800"}}\n{"url": \n{}\n' + "[" * 9999
    assert outcomes(text) == ["https://a.test/", "bad_json", "no_url", "bad_json"]


def test_every_sheet_with_urls_is_read():
    rows = read(as_xlsx(News=[["url"], ["a.test"]], Shops=[[], ["b.test"]]))
    assert [(row["source"], row["line"]) for row in rows] == [("file[News]", 2), ("file[Shops]", 2)]


@pytest.mark.parametrize("cut", range(1, 6))
def test_a_character_or_line_end_may_span_two_reads(cut):
    padding = b"#" * (MAX_LINE_LENGTH - cut - len(b"\na.test/"))
    rows = read(padding + "\na.test/é\r\nb.test\r\n".encode())
    assert [(row["line"], row["url"]) for row in rows] == [
        (2, "https://a.test/%C3%A9"),
        (3, "https://b.test/"),
    ]


def test_a_large_file_is_read_a_part_at_a_time():
    stream = io.BytesIO(b"http://a.test/some/page\n" * 400_000)
    batches = read_seeds(stream, "file")
    first = next(batches)
    assert stream.tell() <= 2 * MAX_LINE_LENGTH
    *_, last = first, *batches
    assert last["line"][-1].as_py() == 400_000


def test_long_rows_make_small_batches():
    data = b"url,note\n" + (b"a.test," + b"x" * 100_000 + b"\n") * 200
    sizes = [batch.num_rows for batch in read_seeds(io.BytesIO(data), "file")]
    assert max(sizes) < sum(sizes) == 200


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('url,name\na.test,"open\nb.test,x\n', "file, line 2: a quote is opened and not closed"),
        ('url,name\na.test,"open\nb.test,"x"\n', "file, line 2: a quote is opened and not closed"),
        ("url,name\na.test," + "x" * 200_000, "file, line 2: a cell is too long"),
        (gzip.compress(b"a.test\n" + b"x" * 2**22), "file, line 2: longer than 1,048,576"),
        (b"a.test\nb.test\n\x00\x01", "file, line 3: binary data"),
        ('[\n{"url": "a.test"}]', "file, line 1: one JSON document"),
        ('<?xml version="1.0"?><urlset/>', "to crawl a sitemap, give its URL"),
        ('{"a": 1, "b": 2}', "no column of URLs or domains among a, b"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as xlsx or CSV"),
        (zipped("a.test", "b.test"), "a zip of 2 files"),
        (gzip.compress(b"a.test\n" * 99)[:-9], "file: damaged or unreadable"),
        (FORMS["parquet"](TABLE)[:-9], "file: damaged or unreadable"),
        (gzip.compress(gzip.compress(zipped(zipped("a.test")))), "compressed more than 3 times"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_an_unreadable_file_is_refused_with_its_cause(data, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(data)


def assert_read_or_refused(data):
    for reader in (
        lambda stream, name: read(data),
        lambda stream, name: list(read_domain_list(stream, name)),
        read_host_metadata,
    ):
        try:
            reader(io.BytesIO(data), "file")
        except InputError as error:
            assert str(error).startswith("file")
            assert "\n" not in str(error)


PIECES = [
    *'\n\n\n\r\t\t,,;|""\' #={}[]:.é\xa0\ufeff\x1a²',
    *("url", "host", "score", "sep=", "a.test", "http://b.test/x", "1", "1,234", "1e999", "true"),
    *('{"url":', '"metadata":', '"a.test"', "_maxdepth_=", "interval=", "xn--"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.sampled_from(["utf-8", "utf-16-le"]))
def test_any_text_is_read_or_refused_in_one_line(pieces, encoding):
    assert_read_or_refused("".join(pieces).encode(encoding))


SAVED = [save(TABLE) for save in FORMS.values()]


@given(st.sampled_from(range(len(SAVED))), st.randoms(use_true_random=False))
def test_any_damaged_file_is_read_or_refused_in_one_line(form, random):
    data = bytearray(SAVED[form])
    for _ in range(random.randint(1, 3)):
        data[random.randrange(len(data))] = random.randrange(256)
    assert_read_or_refused(bytes(data))


@pytest.mark.parametrize(
    ("word", "encoding", "misread"),
    [("Москва", "cp1251", "Ìîñêâà"), ("łódź", "cp1250", "³ó"), ("東京", "shift_jis", "“Œ‹ž")],
)
def test_a_guess_at_windows_1252_is_reported_once_with_its_line(word, encoding, misread, caplog):
    filler = "http://a.test/\n" * 100_000
    read(f"{filler}http://a.test/{word}\n{filler}http://b.test/{word}".encode(encoding))
    (warning,) = caplog.messages
    assert warning.startswith("file, line 100001: not UTF-8")
    assert misread in warning


@pytest.mark.parametrize(("encoding", "warnings"), [("utf-8", 0), ("utf-16", 0), ("cp1252", 1)])
def test_only_a_guessed_encoding_is_reported(encoding, warnings, caplog):
    assert outcomes("http://a.test/café".encode(encoding)) == ["http://a.test/caf%C3%A9"]
    assert len(caplog.messages) == warnings
