from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.web.extract.field_types import field_type

PRICE = "decimal(10,2)"


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        (PRICE, "1.299,00 €", "1299.00"),
        (PRICE, "$1,299.00", "1299.00"),
        (PRICE, "$1,299", "1299.00"),
        (PRICE, "1\u202f299,5\xa0zł", "1299.50"),
        (PRICE, "CHF 1’299.–", "1299.00"),
        (PRICE, "₹1,29,900", "129900.00"),
        (PRICE, "12,50", "12.50"),
        (PRICE, "−$4.20", "-4.20"),
        (PRICE, "１２８０円", "1280.00"),
        (PRICE, "99999999.99", "99999999.99"),
        (PRICE, Decimal("19.9"), "19.90"),
        (PRICE, 0, "0.00"),
        ("decimal(38,0)", "9" * 38, "9" * 38),
        ("decimal(20,10)", "0.0000000001", "0.0000000001"),
        ("double", "3.142", "3.142"),
        ("double", "0,125", "0.125"),
        ("double", "1.5e3", "1500.0"),
        ("int", "1.234.567", "1234567"),
        ("int", "12.0", "12"),
        ("tinyint", "-128", "-128"),
        ("LONG", str(2**63 - 1), str(2**63 - 1)),
        ("boolean", "Yes", "true"),
        ("boolean", "https://schema.org/False", "false"),
        ("boolean", False, "false"),
        ("date", "2026-03-01T23:30:00-05:00", "2026-03-01"),
        ("date", "Tuesday, 3 March 2026", "2026-03-03"),
        ("date", "27/11/1865", "1865-11-27"),
        ("timestamp", "2026-03-01T23:30:00-05:00", "2026-03-02T04:30:00.000000Z"),
        ("timestamp", "2026-03-01", "2026-03-01T00:00:00.000000Z"),
        ("timestamp", "March 3, 2026 at 12:05 a.m.", "2026-03-03T00:05:00.000000Z"),
        ("timestamp", "Tue, 03 Mar 2026 10:00:07 +0100", "2026-03-03T09:00:07.000000Z"),
        ("string", Decimal("19.90"), "19.90"),
        ("string", {"a": [True]}, '{"a": [true]}'),
        ("string", "\ud800", "?"),
    ],
)
def test_a_value_is_read_as_people_write_it(kind, value, stored):
    assert field_type(kind).read(value) == stored


NO_NUMBERS = [
    *("1.299 €", "1,299 €", "R$ 1,299", "1,299", "10–20", "$5 $6", "1.2k", "5 MIO", "20%", "1,2,3"),
    *("10²", "1½", "12 50", "1.299.00", "NaN", "Infinity", "1e999", "--1", "call us", ".", "(5)"),
]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *((kind, text) for kind in (PRICE, "double") for text in NO_NUMBERS),
        *((PRICE, it) for it in ("100000000", "19.999", "1.500", True, {}, Decimal("1e999999999"))),
        *(("int", it) for it in ("2147483648", "4.5", "2.000", Decimal("0.5"))),
        ("tinyint", "128"),
        ("float", "1e39"),
        ("boolean", "in stock"),
        ("boolean", 2),
        *(("date", it) for it in ("03/04/2024", "2026", "2026-03", "2026-02-30", "0001-01-01", 5)),
        ("date", "3–5 March 2026"),
        ("date", "1 March 2026 10:00 to 5 March 2026"),
        *(("timestamp", f"3 March 2026 {it}") for it in ("10:00 CST", "25:00", "10am", "13:00 pm")),
    ],
)
def test_a_value_that_could_be_misread_or_would_be_cut_does_not_fit(kind, value):
    assert field_type(kind).read(value) is None


def test_the_pages_language_settles_three_digits_only_if_it_is_english():
    double = field_type("double")
    assert [double.read("1,299", it) for it in ("en-gb", "de")] == ["1299.0", None]
    assert [double.read("1.299", it) for it in ("en-gb", "de")] == ["1.299", None]


@given(st.decimals(-(10**8) + 1, 10**8 - 1, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_price_comes_back_from_each_spelling(price, marks):
    spelt = f"{price:,}".translate(str.maketrans(",.", marks))
    assert Decimal(field_type(PRICE).read(f"{spelt} EUR")) == price


@given(
    st.sampled_from(["int", PRICE, "float", "date", "timestamp", "boolean"]),
    st.text("0129.,-:/ e$TZ+٣", max_size=25),
)
def test_no_text_raises(kind, text):
    assert isinstance(field_type(kind).read(text), str | None)
