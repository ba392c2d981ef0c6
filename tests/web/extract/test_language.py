import pytest

from sparkcrawl.web.extract.main_text.fields import detect_language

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
