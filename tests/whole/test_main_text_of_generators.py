"""What real generators make of one Markdown guide, and of some formulas, says what they say."""

import json

import pytest

from tests.support import generators, installs
from tests.support.markdown import anchored_sections, main_text

pytestmark = pytest.mark.integration

FORMULAS = (
    r"\frac{3}{4}",
    r"x_{1}^{n-1}",
    r"\sqrt[3]{x}+\sqrt{y}",
    r"∑_{i=1}^{n}i",
    r"\hat{x}≤\operatorname{sin}y",
    r"\frac{a_{1}}{2^{16}}",
)


@pytest.mark.parametrize("build", generators.GENERATORS.values(), ids=generators.GENERATORS)
def test_every_construct_survives_and_the_frame_does_not(build, tmp_path):
    text = main_text(build(tmp_path).read_bytes())
    assert generators.lost_constructs(text) == []
    assert text.startswith("# Firing the kiln\n") and text.endswith("with the door shut.")
    assert "Pottery" not in text


def test_a_drawn_formula_comes_back_as_its_source():
    sources = [formula.replace(r"\operatorname{sin}", r"\sin ") for formula in FORMULAS]
    folder = generators.node_packages()
    drawn = installs.run("node", "formulas.js", *sources, cwd=folder, capture_output=True).stdout
    for way, formulas in json.loads(drawn).items():
        found = [main_text(f"<p>{formula}").strip("$") for formula in formulas]
        assert found == (sources if way == "KaTeX" else list(FORMULAS)), way


@pytest.mark.parametrize("build", generators.GENERATORS.values(), ids=generators.GENERATORS)
def test_each_section_has_its_anchor(build, tmp_path):
    wanted = ["firing-the-kiln", "installing", "heat", "before-you-start", "related-work"]
    assert anchored_sections(build(tmp_path).read_text(), wanted) == wanted
