"""Counts a text's words, also in the scripts that put no space between them.

Finding the true words of those would take a dictionary, so their runs are cut into pieces of about
a word's length: a particle, two characters of Han or kana, or four of Thai, Lao, Myanmar or Khmer.
"""

import pcre2

# Fixed ranges, since what `\w` matches changes with Python's version of Unicode.
UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
UNSPACED_SYLLABLES = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
WIDE_PUNCTUATION = (
    "\x80-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u0f0b-\u0f12\u1361-\u1368\u2000-\u2bff"
    "\u3000-\u3004\u3008-\u303f\ufe00-\ufe6f\ufeff-\uff0f\uff1a-\uff20\U0001f000-\U0001faff"
)
# The commonest words of Chinese and Japanese that have one character.
_PARTICLES = "的了是在和有不我他这這就也都把要再のはをに"
_SYLLABLE = f"(?![{_PARTICLES}])[{UNSPACED_SYLLABLES}]"
UNSPACED_WORD = f"[{_PARTICLES}]|(?:{_SYLLABLE}){{1,2}}+|[{UNSPACED_LETTERS}]{{1,4}}+"

_SEPARATORS = "\u0f0b\u1361\u3000"  # Tibetan's, Ethiopic's and the wide space
_SPACED = rf"\s{_SEPARATORS}{UNSPACED_LETTERS}{UNSPACED_SYLLABLES}"
_WORD = pcre2.compile(
    rf"{UNSPACED_WORD}|[^\0-/:-@\[-`{{-\x7f{WIDE_PUNCTUATION}][^{_SPACED}]*+".encode(),
    pcre2.UNICODE,
)

# The first byte of a character in UTF-8 tells enough of most scripts.
_LEADS_OF_UNSPACED = pcre2.compile(rb"[\xe0\xe1\xe3-\xe9\xef]|\xf0[\xa0-\xbf]", pcre2.ASCII)
_SPACES = b" \t\n\r\f\v"
_LETTERS = bytes(
    byte for byte in range(0xF0) if bytes([byte]).isalnum() or (byte > 0xC2 and byte != 0xE2)
)
_TO_SHAPE = bytes.maketrans(_SPACES + _LETTERS, b" " * len(_SPACES) + b"a" * len(_LETTERS))
_SIGNS = bytes(set(range(256)) - {*_SPACES, *_LETTERS})


def count_words(text: str) -> int:
    """Returns the number of runs between spaces that have a letter or a digit."""
    data = text.encode(errors="replace")
    if not text.isascii() and _LEADS_OF_UNSPACED.search(data):
        return int(_WORD.subn(b"", data)[1])
    shape = data.translate(_TO_SHAPE, _SIGNS)  # ten times as fast
    return shape.count(b" a") + shape.startswith(b"a")
