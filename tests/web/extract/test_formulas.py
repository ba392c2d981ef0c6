import pytest

from tests.support.markdown import main_text, rendered
from tests.support.pages import parse

FRACTION = "<mfrac><mn>3</mn><mn>4</mn></mfrac>"
ANNOTATED = (
    f"<math><semantics>{FRACTION}"
    r"<annotation encoding=application/x-tex>\frac{3}{4}</annotation></semantics></math>"
)
MATHJAX = "<script src=/mathjax.js></script>"


@pytest.mark.parametrize(
    "formula",
    [
        f"<math>{FRACTION}</math>",
        rf"<math alttext='{{\displaystyle \frac{{3}}{{4}}}}'>{FRACTION}</math>",
        f"<span class=katex><span class=katex-mathml>{ANNOTATED}</span>"
        "<span class=katex-html aria-hidden=true>43</span></span>",
        f"<span class=mwe-math-element><span style='display: none'>{ANNOTATED}</span>"
        "<img aria-hidden=true alt=fallback src=1.svg></span>",
        r"<span class=mwe-math-element><img alt='{\displaystyle \frac{3}{4}}' src=1.svg></span>",
        r"<script type=math/tex>\frac{3}{4}</script>",
        "<span class=MathJax_Preview>43</span>"
        f"<span class=MathJax data-mathml=x>43<math>{FRACTION}</math></span>"
        r"<script type=math/tex>\frac{3}{4}</script>",
        "<mjx-container><mjx-math aria-hidden=true></mjx-math>"
        f"<mjx-assistive-mml><math>{FRACTION}</math></mjx-assistive-mml></mjx-container>",
        r"<mjx-container><mjx-math data-latex='\frac{3}{4}'>34</mjx-math></mjx-container>",
        r"<span class=arithmatex>\(\frac{3}{4}\)</span>",
        r"<span class='math notranslate'>\(\frac{3}{4}\)</span>",
        r"<span class='math math-inline'>\frac{3}{4}</span>",
        r"<img class=math src=a.png alt='\frac{3}{4}'>",
        r"<img src='//x.test/latex.php?latex=3' alt='\frac{3}{4}'>",
        r"\(\frac{3}{4}\)",
        r"$\frac{3}{4}$",
    ],
)
def test_each_spelling_of_a_formula_is_tex_in_every_column(formula):
    source, expected = f"<p>It is {formula} full.", r"It is $\frac{3}{4}$ full."
    assert main_text(source) == main_text(source, "plain") == parse(source).text == expected


@pytest.mark.parametrize(
    ("mathml", "tex"),
    [
        ("<msup><mn>2</mn><mrow><mi>n</mi><mo>&minus;</mo><mn>1</mn></mrow></msup>", "2^{n-1}"),
        ("<msubsup><mi>x</mi><mn>1</mn><mn>2</mn></msubsup>", "x_{1}^{2}"),
        ("<msup><mfenced><mi>a</mi><mi>b</mi></mfenced><mn>2</mn></msup>", "{(a,b)}^{2}"),
        ("<mroot><mi>x</mi><mn>3</mn></mroot><msqrt><mi>y</mi></msqrt>", r"\sqrt[3]{x}\sqrt{y}"),
        ("<mover><mi>x</mi><mo>¯</mo></mover><mtext>5%</mtext>", r"\overline{x}\text{5\%}"),
        ("<mfrac linethickness=0><mi>n</mi><mi>k</mi></mfrac>", r"{n \atop k}"),
        ("<mmultiscripts><mi>C</mi><mprescripts/><none/><mn>14</mn></mmultiscripts>", "{}^{14}C"),
        (
            "<mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr><mtr><mtd><mn>3</mn>",
            r"\begin{matrix}1 & 2 \\ 3\end{matrix}",
        ),
    ],
)
def test_mathml_is_written_as_tex(mathml, tex):
    assert main_text(f"<p><math>{mathml}</math>") == f"${tex}$"


@pytest.mark.parametrize(
    "source",
    [
        "<div class=arithmatex>\\[\na_1 % the first\n\\]</div>",
        f"{MATHJAX}<p>$$a_1$$",
        "<script type='math/tex; mode=display'>% <![CDATA[\na_1 %]]></script>",
        "<math display=block alttext=a_1></math>",
    ],
)
def test_a_displayed_formula_has_two_dollar_signs(source):
    assert main_text(f"<body>{source}") == "$$a_1$$"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"{MATHJAX}<p>From $5 for a_b to $10", "From $5 for a_b to $10"),
        (rf"{MATHJAX}<p><code>\(a_1\)</code>", r"`\(a_1\)`"),
        (r"<p>Match \(a\) here", r"Match \\(a\\) here"),
        (
            "<p><img class=math-lesson src=//a.test/a alt='Two girls count'>",
            "![Two girls count](http://a.test/a)",
        ),
    ],
)
def test_other_text_is_no_formula(source, expected):
    assert main_text(source) == expected


def test_a_formula_cannot_become_a_tag_or_a_link():
    shown = rendered(main_text("<p><math alttext='<img src=x> [a](b)'></math>"))
    assert shown.css("img, a") == [] and "src=x" in shown.text()
