import random

import pytest

from sparkcrawl.config import Parse
from sparkcrawl.web.extract.quality import quality_flags
from sparkcrawl.web.extract.words import count_words
from tests.support.pages import parse

ENGLISH = """The kiln takes a whole day to fire, and somebody has to stay beside it.
Clay that is still damp must wait on the shelf for another week.
We stack the large pots first, with small ones in the gaps between them.
By evening the chamber glows orange, which means that the glaze is melting.
Nobody opens the door until two more days have passed."""
OTHERS = {
    "de": """Der Ofen braucht einen ganzen Tag, und jemand muss immer daneben stehen bleiben.
Feuchter Ton wartet noch eine weitere Woche auf dem Regal an der Wand.
Zuerst stapeln wir große Töpfe, dann kommen kleine in die Lücken dazwischen.
Am Abend glüht die Kammer orange, weil nun die Glasur langsam schmilzt.
Niemand öffnet die Tür, bevor zwei weitere Tage vergangen sind.""",
    "zh": """烧窑需要整整一天，而且必须有人一直守在旁边。
还没有干透的泥坯，要在架子上再放一个星期。
我们先摆放大的罐子，再把小的填进中间的空隙。
到了傍晚，窑膛变成橙色，说明釉料正在熔化。
至少再过两天，才会有人打开窑门看看成品。""",
    "ja": """窯焚きには丸一日かかり、誰かがずっとそばにいなければなりません。
まだ湿っている粘土は、もう一週間棚の上で待たせます。
最初に大きな壺を積み、その隙間に小さなものを入れていきます。
夕方には窯の中が橙色に輝き、釉薬が溶けていることが分かります。
さらに二日たつまで、扉を開ける人はいません。""",
    "th": """การเผาเตาใช้เวลาทั้งวัน และต้องมีคนคอยเฝ้าอยู่ข้างเตาตลอดเวลา
ดินที่ยังชื้นอยู่ต้องวางไว้บนชั้นต่อไปอีกหนึ่งสัปดาห์
เราเรียงหม้อใบใหญ่ก่อน แล้วจึงใส่ใบเล็กลงในช่องว่างระหว่างกลาง
พอตกเย็นห้องเผาจะเป็นสีส้ม แสดงว่าน้ำเคลือบกำลังละลาย""",
    "hi": """भट्ठी को पकाने में पूरा दिन लगता है और किसी को उसके पास रहना पड़ता है।
जो मिट्टी अभी गीली है उसे एक और सप्ताह ताक पर रखना होगा।
हम पहले बड़े बर्तन रखते हैं और फिर छोटे बर्तनों से खाली जगह भरते हैं।
शाम तक कक्ष नारंगी चमकने लगता है क्योंकि लेप पिघल रहा होता है।
दो दिन बीतने से पहले कोई दरवाज़ा नहीं खोलता।""",
}


def made_up(count, length=6):
    pick = random.Random(count).choices
    return ["".join(pick("abcdefgh", k=length)) for _ in range(count)]


def with_lines(pattern, count):
    return "\n".join([ENGLISH, *(pattern.format(word) for word in made_up(count))])


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("length", ""),
        ("length", " ".join(ENGLISH.split()[:49])),
        ("word_length", f"{ENGLISH} {' '.join(made_up(60, 20))}."),
        ("symbols", f"{ENGLISH} #{' #'.join(made_up(12))}."),
        ("symbols", with_lines("And then there was {}, and more...", 3)),
        ("symbols", f"{ENGLISH} {' '.join(map(str, range(100, 115)))}."),
        (
            "stop_words",
            ENGLISH.replace(" the ", " a ")
            .replace(" t", " s")
            .replace("with", "by")
            .replace("and", "or"),
        ),
        ("list", "- " + ENGLISH.replace("\n", "\n- ")),
        ("list", with_lines("It is {}.", 12)),
        ("repetition", f"{ENGLISH}\n{ENGLISH.splitlines()[0]}"),
        ("repetition", f"{ENGLISH} {' cheap pots '.join(made_up(30))}."),
        ("repetition", f"{ENGLISH} {ENGLISH.splitlines()[0]} {ENGLISH.splitlines()[1]}"),
        ("placeholder", f"{ENGLISH}\nLorem ipsum dolor sit amet."),
        ("code", f"{ENGLISH}\nDear {{name}}, welcome back."),
        ("sentences", ENGLISH.replace("Nobody opens", "Enable JavaScript to open")),
        ("punctuation", ENGLISH.replace(".", "")),
    ],
    ids=lambda value: value[:12],
)
def test_each_rule_has_its_flag(flag, text):
    assert flag in quality_flags(text, "en")


@pytest.mark.parametrize(
    ("language", "text"), [("en", ENGLISH), *OTHERS.items()], ids=lambda it: it[:2]
)
def test_good_prose_passes_in_any_language_and_its_repeats_do_not(language, text):
    page = parse(f"<p>{text}".replace("\n", "<p>"), settings=Parse(quality=True))
    assert (page.detected_language, page.quality_flags) == (language, [])
    assert 50 <= page.word_count <= 90
    assert quality_flags(" ".join([text.replace("\n", " ")] * 2), language) == ["repetition"]


def test_the_rules_run_only_when_asked_for():
    assert parse("<p>Buy now").quality_flags is None


@pytest.mark.parametrize("ending", ["", " 窑"])  # each way of counting
@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("", 0),
        ("It's a well-known pot,\n3.5 kg\tin all.", 8),
        ("“One” — • | two 🙂 … (3) © £4", 4),
        ("Один горшок, ένα δοχείο, وعاء واحد", 6),
        ("항아리 하나 một cái nồi", 5),
        ("用Python烧窑。", 3),
    ],
)
def test_a_word_has_a_letter_or_a_digit(text, count, ending):
    assert count_words(text + ending) == count + bool(ending)


def test_markdown_adds_no_words():
    assert parse("<h1>Two <a href='/a b/c'>words</a></h1><img alt='A pot' src=a>").word_count == 2
