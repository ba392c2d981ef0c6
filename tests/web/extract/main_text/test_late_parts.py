import pytest

from sparkcrawl.config import Parse
from tests.support.pages import parse


def waiting(number, notice):
    return f'<!--$?--><template id="B:{number}"></template>{notice}<!--/$-->'


def late(number, content):
    return f'<div hidden id="S:{number}">{content}</div>'


@pytest.mark.parametrize(
    ("inside", "after", "lines"),
    [
        (waiting(0, "<p>Loading</p>"), late(0, "<p>Late</p>"), ["Late"]),
        (waiting(0, f"{waiting(1, 'Wait')}<p>Loading</p>"), late(0, "<p>Late</p>"), ["Late"]),
        (
            waiting(0, "Loading"),
            late(0, '<template id="P:1"></template><p>Late</p>') + late(1, "<p>Later</p>"),
            ["Later", "Late"],
        ),
        (waiting(0, "<p>Loading</p>"), late(1, "<p>Stray</p>"), ["Loading"]),
        ("", late(0, '<template id="P:0"></template><p>Loop</p>'), []),
    ],
)
def test_late_parts_are_read_where_a_script_would_put_them(inside, after, lines):
    markup = f"<main><p>The first line</p>{inside}<p>The last line</p></main>{after}"
    page = parse(markup, settings=Parse(main_text="plain"))
    assert page.main_text.split("\n") == ["The first line", *lines, "The last line"]
