"""Pages whose cost once grew with the square of their size. Work is counted, and not timed."""

import subprocess
import sys

import pytest

from tests.support.pages import parse

# A process of its own, since the HTML library's memory shows only in the peak of the whole.
PEAK = """
import resource, sys
from tests.support.pages import parse
parse("<p>Loads all that it needs")
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for row in sys.argv[1:]:
    page = parse("<table>" + row * 20_000)
    assert page.text.count("cell") == 20_000, page.reason
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before)
"""


def test_text_between_a_tables_rows_takes_no_memory_to_speak_of():
    rows = "<tr><td>cell</td></tr>&nbsp;", "<tr><td>cell</td>, ", "<TR><td>cell</TR><!-- --></b>;"
    rows += "<tr><td>cell</tr><script>'</tr>a'</script>;", "<tr><td>cell<tbody>;"
    growth = subprocess.check_output([sys.executable, "-c", PEAK, *rows])
    assert float(growth) < 2


def test_a_large_pages_title_and_scripts_are_not_taken_for_tables():
    page = parse(f"<title>After </td>x</title><textarea></tr>y</textarea>{'<p>' * 5000}")
    assert (page.title.replace(" <", "<"), page.text) == ("After</td>x", "</tr>y")


def steps(markup):
    """The lines of Python that it takes to parse a page."""
    count = 0

    def counting(*_):
        nonlocal count
        count += 1
        return counting

    earlier = sys.gettrace()
    sys.settrace(counting)
    try:
        assert parse(markup).outcome == "parsed"
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize(
    "part",
    [
        '<!--$?--><template id="B:{n}"></template>Wait<div hidden id="S:{n}">Part {n}</div>',
        "<template shadowrootmode=open><slot></slot></template><p>Part {n}</p>",
    ],
    ids=["React's templates with no end", "shadow roots of one host"],
)
def test_twice_the_parts_take_twice_the_work(part):
    few, many = (steps("<div>" + "".join(part.format(n=n) for n in range(it))) for it in (200, 400))
    assert many < 2.2 * few
