import subprocess
import sys

import pytest

from sparkcrawl.config import Parse
from sparkcrawl.web.extract.main_text.fields import detect_language
from sparkcrawl.web.extract.minhash import minhash
from tests.support.pages import parse

GERMAN = (
    "Der Fluss entspringt in den Bergen und fließt durch viele kleine Städte, bevor er nach "
    "einer langen Reise im Norden des Landes in das Meer mündet."
)
PAGE = f"<title>Fluss</title><meta name=author content=Ada><nav>Start</nav><p>{GERMAN}"


def derived(page):
    return page.detected_language, page.minhash, page.text_hash


def in_german(page):
    page.main_text = GERMAN


def test_style_markup_and_menus_change_nothing_that_is_derived():
    restyled = PAGE.replace("Start", "Home").replace("<p>", "<ul><li>")
    restyled = restyled.replace("Bergen", "<a href=/b>Bergen</a>")
    expected = derived(parse(PAGE))
    assert expected[:2] == ("de", minhash(GERMAN))
    assert derived(parse(restyled)) == expected
    assert derived(parse(restyled, settings=Parse(main_text="plain"))) == expected


def test_a_changed_word_or_title_changes_the_hash():
    pages = [PAGE, PAGE.replace("Norden", "Süden"), PAGE.replace("<title>", "<title>Ein ")]
    assert len({parse(page).text_hash for page in pages}) == 3


def test_code_has_no_say_in_the_language():
    code = "# return the first of these items, or nothing when there are none\n" * 30
    assert parse(f"{PAGE}<pre>{code}</pre>").detected_language == "de"


def test_plain_text_is_its_own_main_text():
    page = parse(f"* {GERMAN}".encode(), "text/plain; charset=utf-8")
    assert (page.main_text, *derived(page)[:2]) == (f"* {GERMAN}", "de", minhash(GERMAN))


def test_a_main_text_from_the_users_function_is_what_counts():
    settings = Parse(function="tests.web.extract.main_text.test_fields:in_german")
    page = parse("<title>Fluss</title><p>Something else", settings=settings)
    assert derived(page) == derived(parse(PAGE))


def test_off_leaves_only_a_hash_of_the_whole_text():
    off = Parse(main_text="off")
    page = parse(PAGE, settings=off)
    assert {page.main_text, page.detected_language, page.minhash, page.author} == {None}
    assert page.text_hash != parse(PAGE.replace("Start", "Home"), settings=off).text_hash


def test_off_loads_nothing_for_main_text():
    program = (
        "import sys; from tests.support.pages import Parse, parse;"
        "parse('<p>a', settings=Parse(main_text='off')); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "selectolax" in loaded and not {"numpy", "pycld2"} & set(loaded)


ENGLISH = "The river rises in the mountains and flows through many small towns to the sea. "
FRENCH = "Le fleuve prend sa source dans les montagnes et traverse beaucoup de petites villes. "


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (ENGLISH, "en"),
        ("הנהר מתחיל בהרים וזורם דרך ערים קטנות רבות עד שהוא מגיע אל הים", "he"),
        ("這條河發源於山區，流經許多小鎮，最後從國家的北部進入大海。", "zh"),
        ("この川は山から流れ出し、多くの小さな町を通って海に注ぎます。", "ja"),
        (f"\x00\x1b\x85\ufffe\ud800<{FRENCH}", "fr"),
        (ENGLISH * 40 + FRENCH * 400, "fr"),
        ("", None),
        ("404 Not Found", None),
        ("12 345 67.8 " * 50, None),
    ],
    ids=range(9),
)
def test_language_is_an_iso_code_or_none(text, code):
    assert detect_language(text) == code
