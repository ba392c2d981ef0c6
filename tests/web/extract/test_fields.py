import json

import pytest

from sparkcrawl.config_reader import load_config
from sparkcrawl.errors import InputError
from sparkcrawl.store.fields import field_columns
from tests.support.pages import parse


def read(markup, content_type="text/html", **field):
    """The stored value of one field, and what did not fit."""
    settings = load_config({"fields": {"x": field}}).parsing
    page = parse(markup, content_type, settings=settings)
    assert page.outcome == "parsed"
    value = next((value for _, value in page.field_values or ()), None)
    if value and field.get("type", "").startswith("array"):
        value = json.loads(value)
    return (value, dict(page.invalid_fields)["x"]) if page.invalid_fields else value


def scripts(*texts):
    return "".join(f'<script type="application/ld+json">{text}</script>' for text in texts)


SHOP = """<title>Shop</title><base href="/shop/"><meta property="og:price" content="19.90">
<div id=about><p>One<p>Tw<b>o</b><script>hidden()</script></div>
<a href="a?b=1">A</a><a href=" ../c ">C</a><a>None</a><a href="mailto:x@a.test">Mail</a>
<table><tr><td>7<td>n/a<td><td>9</table><span class=split>$19<sup>99</sup></span>
<em><del><b>80</b></del><ins>65</ins></em>
<i class=price><b>$</b>5<sup>.25</sup></i><p data-note="<p>kept</p>"></p><svg viewBox="0 0 1 1"/>"""
LINKS = ["http://a.test/shop/a?b=1", "http://a.test/c", "mailto:x@a.test"]


@pytest.mark.parametrize(
    ("css", "xpath", "more", "found"),
    [
        ("title", "//title", {}, "Shop"),
        ("#about", "//*[@id='about']", {}, "One Two"),
        ("#about script", "//div//script", {}, "hidden()"),
        ("meta", "//meta", {"attribute": "content", "type": "double"}, "19.9"),
        ("a, [href^=a]", "//a", {"attribute": "HREF", "type": "array<string>"}, LINKS),
        ("[data-note]", "//*[@data-note]", {"attribute": "data-note"}, "<p>kept</p>"),
        ("tbody td", "//table/tbody/tr/td", {"type": "int"}, "7"),
        ("td", "//td", {"type": "array<int>"}, (["7", None, "9"], "n/a")),
        (".split", "//span", {"type": "int"}, (None, "$19|99")),
        (".price", "//i", {"type": "decimal(5,2)"}, "5.25"),
        (".split", "//span", {}, "$19.99"),
        ("em", "//em", {}, "~~80~~ 65"),
        ("em del", "//em/del", {"type": "int"}, "80"),
        ("svg", "//svg", {"attribute": "viewBox"}, "0 0 1 1"),
        ("h1", "//h1", {"type": "array<int>"}, None),
    ],
)
def test_css_and_xpath_see_the_same_page(css, xpath, more, found):
    assert read(SHOP, css=css, **more) == found
    assert read(SHOP, xpath=xpath, **more) == found


@pytest.mark.parametrize(
    ("xpath", "kind", "found"),
    [
        ("//a/@href", "array<string>", LINKS),
        ("count(//td)", "int", "4"),
        ("count(//td) > 9 or (//h1)", "boolean", "false"),
        ("substring-after(//i, '$')", "double", "5.25"),
        ("//td[. = 'n/a']/preceding-sibling::td/text()", "string", "7"),
    ],
)
def test_xpath_may_give_attributes_numbers_truths_and_text(xpath, kind, found):
    assert read(SHOP, xpath=xpath, type=kind) == found


GRAPH = scripts(
    '{"name": "Broken", "offers": {"price": 1},}',
    json.dumps(
        {
            "@graph": [
                {"@type": "WebSite", "name": "The shop"},
                {"@type": "Organization", "@id": "#maker", "name": "Kiln & Co"},
                {
                    "@type": ["https://schema.org/Product"],
                    "name": "Teapot",
                    "brand": {"@id": "#maker"},
                    "offers": [{"price": 19.9}, {"price": "24.50"}, {"price": None}],
                    "releaseDate": {"@value": "2026-01-02"},
                },
            ]
        }
    ),
)


@pytest.mark.parametrize(
    ("path", "kind", "found"),
    [
        ("offers.price", "decimal(4,2)", "19.90"),
        ("offers.price", "array<double>", ["19.9", "24.5"]),
        ("offers[1].price", "string", "24.50"),
        ("offers.price", "decimal(2,1)", (None, "19.9")),
        ("name", "string", "Teapot"),
        ("WebSite.name", "string", "The shop"),
        ("Product.brand.name", "string", "Kiln & Co"),
        ("releaseDate", "date", "2026-01-02"),
        ("Recipe.name", "string", None),
        ("name.more", "string", None),
    ],
)
def test_a_path_goes_through_graphs_lists_and_references(path, kind, found):
    assert read(GRAPH, json_ld=path, type=kind) == found


def test_json_ld_is_one_valid_array_of_all_that_can_be_read():
    page = parse(
        scripts(
            '//<![CDATA[\n{"a": "<p>two\nlines</p>"}\n//]]>',
            '<!-- [{"b": 1.10}, {"c": 2}] -->',
            '{"d": 1}, {"e": 2};',
            *('{"f": NaN}', '{g: {"h": 1}}', "[]", "", "[" * 100_000),
        )
    )
    objects = [{"a": "<p>two\nlines</p>"}, {"b": 1.1}, {"c": 2}, {"d": 1}, {"e": 2}]
    assert json.loads(page.json_ld) == objects
    assert "1.10" in page.json_ld
    assert parse(scripts("{")).json_ld is None


def test_a_field_that_fails_or_is_too_large_costs_only_itself(monkeypatch):
    assert read(SHOP, xpath="//a[contains(.)]")[0] is None
    monkeypatch.setattr("sparkcrawl.web.extract.fields.MAX_FIELD_BYTES", 30)
    assert read(SHOP, xpath="//a/@href", type="array<string>") == (None, "(too large)")


def test_only_html_has_fields():
    assert read("<p>Text", "text/plain", css="p") is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"x": {"css": "a["}}, r"fields\.x\.css: 'a\[' is not a CSS selector"),
        ({"x": {"css": "a:nonsense"}}, "not a CSS selector"),
        ({"x": {"css": "a::text"}}, "select the element"),
        ({"x": {"xpath": "//a["}}, r"fields\.x\.xpath"),
        ({"x": {"xpath": "//a[ends-with(@href, 'x')]"}}, "has no ends-with"),
        ({"x": {"xpath": "//a[@id = $id]"}}, r"has no \$id"),
        ({"x": {"xpath": "//a[svg:g]"}}, "has no svg:"),
        ({"x": {"xpath": "count(//a)", "attribute": "href"}}, "no elements"),
        ({"x": {"json_ld": "offers..price"}}, r"fields\.x\.json_ld"),
        ({"x": {"json_ld": "$.offers"}}, "with dots between"),
        ({"x": {"json_ld": "a", "attribute": "b"}}, "attribute goes with"),
        ({"x": {"css": "a", "attribute": "@href"}}, "one name"),
        ({"x": {"css": "a", "xpath": "//a"}}, "not css and xpath"),
        ({"x": {"type": "int"}}, "needs one of"),
        ({"x": {}}, "is a table"),
        ({"x": ".price"}, "is a table"),
        ({"x": {"selector": "a"}}, "takes css, xpath"),
        *(
            ({"x": {"css": "a", "type": kind}}, r"fields\.x\.type")
            for kind in ("money", "decimal(39,0)", "int(3)", "array<array<int>>", "int) FROM x --")
        ),
        *(({name: {"css": "a"}}, "is taken") for name in ("Title", "json_ld", "minhash", "id")),
        ({"x": {"css": "a"}, "X": {"css": "b"}}, "is taken"),
        *(({name: {"css": "a"}}, "a name is") for name in ("a`b", "a b", "_version", "1st", "é")),
    ],
)
def test_a_bad_field_is_refused_by_name(fields, message):
    with pytest.raises(InputError, match=message):
        field_columns(load_config({"fields": fields}).fields)


def test_a_later_layer_replaces_a_field_changes_one_option_or_removes_it():
    first = {"fields": {"x": {"css": "a", "attribute": "href"}, "y": {"css": "b"}}}
    replaced = load_config(first, {"fields.x": "{xpath = '//a'}"}).fields["x"]
    assert (replaced.css, replaced.xpath, replaced.attribute) == (None, "//a", None)
    retyped = load_config(first, {"fields.x.type": "int"}).fields["x"]
    assert (retyped.css, retyped.type) == ("a", "int")
    assert list(load_config(first, {"fields.x": "none"}).fields) == ["y"]
