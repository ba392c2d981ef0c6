import bz2
import io
import re

import pytest

from sparkcrawl.bridges.files.hosts import read_domain_list
from sparkcrawl.errors import InputError
from tests.support.files import FORMS


def read(data):
    return list(read_domain_list(io.BytesIO(data), "file"))


@pytest.mark.parametrize("form", FORMS)
def test_a_list_reads_the_same_however_it_was_saved(form):
    rows = [["rank", "domain"], [1, "A.test"], [2, "bücher.example"]]
    assert read(FORMS[form](rows)) == ["a.test", "xn--bcher-kva.example"]


@pytest.mark.parametrize(
    "line",
    [
        "*.a.test",
        ".a.test",
        "a.test.",
        "a.test # since March, by request",
        "https://a.test/page",
        "||a.test^",
        "0.0.0.0 a.test",
        "127.0.0.1\ta.test",
        "1,a.test\n#2,b.test",
    ],
)
def test_a_name_is_found_in_the_usual_spellings(line):
    assert read(line.encode()) == ["a.test"]


def test_a_list_may_hold_suffixes_and_addresses():
    assert read(b"gov\n192.0.2.1\n2001:db8::1\n") == ["gov", "192.0.2.1", "[2001:db8::1]"]


@pytest.mark.parametrize("line", ["two words", "a*.test", "10.0.0.0/8", "2024", "a..test"])
def test_a_bad_line_is_an_error_that_names_it(line):
    with pytest.raises(InputError, match=re.escape(f"file, line 3: {line!r} is not a domain")):
        read(f"a.test\n\n{line}\n".encode())


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("zip\ntop\nlink\nsite\nxyz", ["zip", "top", "link", "site", "xyz"]),
        ("*.site\na.test", ["site", "a.test"]),
        ("Banned in 2026\nDomain\nsite\nlink", ["site", "link"]),
        ("Site\na.test", ["a.test"]),
    ],
)
def test_a_suffix_that_could_be_a_header_is_told_by_its_company(text, names):
    assert read(text.encode()) == names


def test_a_column_of_ticket_numbers_does_not_empty_a_list():
    with pytest.raises(InputError, match="line 2: every row starts with #"):
        read(b"ticket,domain\n#4711,a.test\n#4712,b.test\n")


def test_bzip2_is_read_at_any_level():
    assert read(bz2.compress(b"a.test", 1)) == ["a.test"]
