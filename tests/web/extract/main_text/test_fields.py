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
    assert "selectolax" in loaded and not {"numpy", "py3langid"} & set(loaded)


ENGLISH = "The river rises in the mountains and flows through many small towns to the sea. "
FRENCH = "Le fleuve prend sa source dans les montagnes et traverse beaucoup de petites villes. "


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (ENGLISH, "en"),
        ("הנהר מתחיל בהרים וזורם דרך ערים קטנות רבות עד שהוא מגיע אל הים", "he"),
        ("這條河發源於山區，流經許多小鎮，最後從國家的北部進入大海。", "zh"),
        ("この川は山から流れ出し、多くの小さな町を通って海に注ぎます。", "ja"),
        ("呢條河喺山度開始，流過好多細嘅市鎮，最後喺北面流入大海。", "zh"),
        ("Elva starter i fjellene og renner gjennom mange små byer før den når havet.", "no"),
        ("El río nace en las montañas y atraviesa muchos pueblos antes de llegar al mar.", "es"),
        ("O rio nasce nas montanhas e atravessa muitas aldeias antes de chegar ao mar.", "pt"),
        ("Rzeka wypływa z gór i płynie przez wiele małych miast aż do morza.", "pl"),
        ("Nehir dağlarda doğar ve denize ulaşmadan önce birçok küçük kasabadan geçer.", "tr"),
        ("Река берёт начало в горах и течёт через множество небольших городов к морю.", "ru"),
        ("Річка бере початок у горах і тече через багато невеликих міст до моря.", "uk"),
        ("ينبع النهر من الجبال ويمر بالعديد من المدن الصغيرة قبل أن يصل إلى البحر", "ar"),
        ("النهر ده بيبدأ من الجبال وبيعدي على مدن صغيرة كتير قبل ما يوصل للبحر", "ar"),
        ("यह नदी पहाड़ों से निकलती है और कई छोटे शहरों से होकर समुद्र तक पहुँचती है।", "hi"),
        ("이 강은 산에서 시작하여 여러 작은 마을을 지나 바다로 흘러갑니다.", "ko"),
        ("แม่น้ำสายนี้เริ่มต้นจากภูเขาและไหลผ่านเมืองเล็กหลายแห่งก่อนลงสู่ทะเล", "th"),
        (f"\x00\x1b\x85\ufffe\ud800<{FRENCH}", "fr"),
        (ENGLISH * 40 + FRENCH * 400, "fr"),
        ("", None),
        ("404 Not Found", None),
        ("12 345 67.8 " * 50, None),
        ("你好世界", None),
        ("a3f9 bc01 77de 9f0a " * 30, None),
        ("def f(x): return x[0] + g(y);\n" * 9, None),
    ],
    ids=range(25),
)
def test_language_is_an_iso_code_or_none(text, code):
    assert detect_language(text) == code
