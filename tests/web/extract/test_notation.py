import pytest

from tests.support.markdown import main_text
from tests.support.pages import parse


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("2<sup>n-1</sup>, 2<sup>n</sup> and 2<sup>n</sup>x", "2^(n-1), 2^n and 2^(n)x"),
        ("10<sup><span>6</span></sup> m<sup>2</sup>", "10⁶ m²"),
        ("10<span style='vertical-align: super'>6</span>", "10⁶"),
        ("log<sub>2</sub>8 and <i>x</i><sub>i+1</sub>", "log₂8 and x_(i+1)"),
        ("e<sup>x<sup>2</sup></sup>", "e^(x²)"),
        ("Na<sup>+</sup>, the 21<sup>st</sup>, Acme<sup>®</sup>", "Na⁺, the 21st, Acme®"),
        ("Thanks <sub>in small print</sub>", "Thanks in small print"),
        ("<del>80</del><ins>65</ins> euros", "~~80~~ 65 euros"),
        (
            "On <s>Friday </s>Saturday, not <strike>Monday</strike>.",
            "On ~~Friday~~ Saturday, not ~~Monday~~.",
        ),
        ("<span style='text-decoration: line-through'>80</span>65", "~~80~~ 65"),
        ("<span class='text-sm line-through'>$80</span> $65", "~~$80~~ $65"),
        ("<span class=old-price>80</span> <span class=price>65</span>", "~~80~~ 65"),
        ("<span class=price data-strike=true>80</span> 65", "~~80~~ 65"),
        ("<s>a <del>b</del></s>", "~~a b~~"),
        (
            "<span class=strike-news>Pilots</span> <span class=hover:line-through>go</span>",
            "Pilots go",
        ),
        ("Ha&shy;fen", "Hafen"),
        ("10<span class=superscript>6</span> H<span class=subscript>2</span>O", "10⁶ H₂O"),
        ("2<span class=fraction><span>1</span><span>3</span></span>", "2 1/3"),
        ("2<span class=frac><sup>3</sup>&frasl;<sub>4</sub></span>", "2 3/4"),
        ("<span class=sfrac><span><i>a+b</i><i>c<sup>2</sup></i></span></span>", "(a+b)/c²"),
        ("<span>$12</span><span class=price-cents>99</span>", "$12.99"),
        ("$19<sup>99</sup>, $1,299<sup>00</sup>, £4.<sup>50</sup>", "$19.99, $1,299.00, £4.50"),
        ("19<sup>99</sup> € or 1.299<sup>00</sup> €", "19.99 € or 1.299,00 €"),
        ("<sup>$</sup><b>19</b><sup>99</sup>", "$19.99"),
        ("10<sup>12</sup>, 3×10<sup>12</sup> €, $1.50<sup>12</sup>", "10¹², 3×10¹² €, $1.50¹²"),
        ("10<span style='position: relative; top: -.5em; font-size: 75%'>6</span>", "10⁶"),
        ("10<span style='font-size:7pt;vertical-align:top'>6</span>", "10⁶"),
        ("H<span style='position:relative;bottom:-3px;font-size:.7em'>2</span>O", "H₂O"),
        ("10<span style='margin-top:2px;position:relative;font-size:.7em'>6</span>", "106"),
        ("10<span style='vertical-align:top;font-size:14px'>6</span>", "106"),
        ("12.<span class=price-fraction>99</span>", "12.99"),
        ("<q>yes</q> and “<q>no</q>”", "“yes” and “no”"),
        ("<kbd>Ctrl</kbd><kbd>C</kbd>", "Ctrl C"),
        ("1999<a role=doc-noteref href=#n>1</a>", "1999[1]"),
        ("It rained<span class=sidenote>Or not</span>.", "It rained (Or not)."),
        ("<span class=price--compare>80</span> 65", "~~80~~ 65"),
        ("<span>Цена</span><span>Товар</span>", "Цена Товар"),
        ("<a href=/a>red</a><a href=/b>blue</a>", "red blue"),
        ("<span>Street 12</span><span>2 Town</span>", "Street 12 2 Town"),
        ("<span>Widget</span><span class=a>Fast widgets</span>", "Widget Fast widgets"),
        ("<span class=a>widget</span><span class=b>fast</span>", "widget fast"),
        ("<span>It is hot.</span><span>Keep off.</span>", "It is hot. Keep off."),
        ("<span>os.</span><span>Path</span>", "os.Path"),
        ("<span>un</span><span>done</span> <span>4</span><span>2</span>", "undone 42"),
    ],
)
def test_what_the_look_of_a_text_says_is_spelt_out(source, expected):
    assert main_text(f"<p>{source}", "plain") == parse(f"<p>{source}").text == expected


def test_struck_text_is_struck_in_markdown_line_by_line():
    source = "<p><del>8*0</del><ins>65</ins></p><del><p>One<p>Two</p></del>"
    assert main_text(source) == "~~8\\*0~~ 65\n\n~~One~~\n\n~~Two~~"


@pytest.mark.parametrize("mark", ["<sup><a href=#n>1</a></sup>", "<a href=#n><sup>1</sup></a>"])
def test_a_footnotes_number_does_not_join_the_number_before_it(mark):
    assert parse(f"<p>In 2019{mark}").text == "In 2019[1]"


def test_code_is_not_spaced_out():
    assert main_text("<p><code><span>get</span><span>Name</span></code>") == "`getName`"
