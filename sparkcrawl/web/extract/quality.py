"""Tests a text by the quality rules of Gopher, C4 and FineWeb, with their published thresholds.

Gopher: Rae et al. 2021, appendix A.1. C4: Raffel et al. 2020, section 2.2. FineWeb: Penedo et al.
2024, section 3.6. Where a paper leaves a choice, such as what a word is, the rules follow
datatrove, with which FineWeb was made. So a punctuation mark is a token of its own.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import pcre2

from sparkcrawl.web.extract.words import UNSPACED_WORD, count_words

MAX_CHARACTERS = 2_000_000  # that are tested; a longer text is far past the limit on words

_STOP_WORDS = frozenset({"the", "be", "to", "of", "and", "that", "have", "with"})
_TOP_GRAMS = {2: 0.20, 3: 0.18, 4: 0.16}
_REPEATED_GRAMS = {5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.10}
_ELLIPSES = ("...", "…")
_C4_ENDS = (".", "?", "!", '"', "'")
_UNSPACED = ("zh", "ja", "th", "lo", "my", "km", "bo", "dz")
_UNPUNCTUATED = ("th", "lo", "bo", "dz")  # which end a sentence with no mark that Unicode lists


def _compiled(pattern: str) -> pcre2.Pattern:
    return pcre2.compile(pattern, pcre2.UNICODE | pcre2.VERBOSE)


_LETTERS = rf"(?: (?!{UNSPACED_WORD}) [\p{{L}}\p{{M}}\p{{N}}_] )++"
# Of the signs between two runs of letters or digits, only these part them.
_INFIX = r"""(?: [-~:<>=/]\p{L} | (?<=\p{L}) ,\p{L} | (?<=\d) [-+*^]\d | (?<=\p{Ll}) \.\p{Lu}
    | \.\. | -- | ' )"""
_TOKEN = _compiled(
    rf"""{UNSPACED_WORD}
      | (?:https?://|www\.) [!-~]* [\w/]
      | (?:[A-Za-z]\.){{2,}}+ | (?:Mrs?|Ms|Dr|Prof|St|Inc|Ltd|Co|Corp|Jr|vs|[A-Z])\.(?!\w)
      | ['’] (?<=\w.) (?:s|t|d|m|re|ve|ll) \b
      | (?: (?<!\S) [-/@.]++ )?+ {_LETTERS} (?: (?!{_INFIX}) [!-/:-@\[-`{{-~]++ {_LETTERS} )*+
      | \.{{2,}}+ | [-+/|\\>=]{{2,}}+ | \S"""
)
_WORD = _compiled(r"[^\p{P}\s$+<=>^`|~] \S*+")
_ALPHABETIC = _compiled(r"\p{L} \S*+")
_ENDS_SENTENCE = _compiled(r"\p{Sentence_Terminal} $")
_ENDS_SENTENCE_OR_QUOTE = _compiled(r"""[\p{Sentence_Terminal}\p{Pf}"'」』] $""")
_NEXT_SENTENCE = _compiled(r"(?<!\S) \p{Sentence_Terminal} \ [^\p{L}\p{N}]*+ [\p{L}\p{N}]")
_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)\]")
_NOTICE = re.compile("terms of use|(?:privacy|cookie) policy|use(?:s| of)? cookies")


class _Text:
    """A text, and what the rules measure in it."""

    def __init__(self, text: str, language: str | None) -> None:
        self.text = text
        self.language = language
        # Keywords and gibberish have no language, and must not escape the rules by that.
        is_latin = len(text.encode(errors="replace")) < 1.1 * len(text)
        self.is_english = language == "en" or (language is None and is_latin)
        self.lines = [line for line in text.split("\n") if line and not line.isspace()]
        spaced = _spaced(text)
        self.tokens: list[str] = spaced.split()
        rest, self.words = _WORD.subn("", spaced)
        self.word_characters = len(spaced) - len(rest)
        self.alphabetic: int = _ALPHABETIC.subn("", spaced)[1]

    def share_of_lines(self, test: Callable[[str], object]) -> float:
        return sum(1 for line in self.lines if test(line)) / len(self.lines)

    @cached_property
    def prose(self) -> list[str]:
        """Returns the lines that C4 takes for sentences."""
        lines = (_CITATION.sub("", line.strip()) for line in self.lines)
        if self.is_english:
            ended = (it for it in lines if it.endswith(_C4_ENDS) and not it.endswith("..."))
            return [it for it in ended if len(it.split(None, 2)) == 3]
        return [
            it for it in lines if _ENDS_SENTENCE_OR_QUOTE.search(it[-1:]) and count_words(it) > 2
        ]


def _spaced(text: str) -> str:
    return str(_TOKEN.sub("$0 ", text))


def _repeats(parts: Sequence[str]) -> tuple[int, int]:
    """Returns how many of the parts repeat an earlier one, and their characters."""
    distinct = set(parts)
    return len(parts) - len(distinct), sum(map(len, parts)) - sum(map(len, distinct))


def _grams(tokens: Sequence[str], size: int) -> Iterator[tuple[str, ...]]:
    return zip(*(tokens[start:] for start in range(size)), strict=False)


def _repeats_passages(it: _Text) -> bool:
    for parts in (re.split("\n\n+", it.text.strip()), it.lines):
        count, characters = _repeats(parts)
        if count > 0.3 * len(parts) or characters > 0.2 * len(it.text):
            return True
    return False


def _has_dominant_gram(it: _Text) -> bool:
    return any(
        len(" ".join(gram)) * count > share * len(it.text)
        for size, share in _TOP_GRAMS.items()
        for gram, count in Counter(_grams(it.tokens, size)).most_common(1)
    )


def _repeats_grams(it: _Text) -> bool:
    """A longer run can repeat only where the shortest does, which is in few places."""
    shortest = list(_grams(it.tokens, min(_REPEATED_GRAMS)))
    counts = Counter(shortest)
    starts = [start for start, gram in enumerate(shortest) if counts[gram] > 1]
    return any(
        _repeated_characters(it.tokens, starts, size) > share * len(it.text)
        for size, share in _REPEATED_GRAMS.items()
    )


def _repeated_characters(tokens: Sequence[str], starts: Sequence[int], size: int) -> int:
    """Counts the characters in the runs of `size` tokens that repeat one, none of them twice."""
    seen, characters, counted_to = set(), 0, 0
    for start in starts:
        if counted_to <= start <= len(tokens) - size:
            if (gram := "".join(tokens[start : start + size])) in seen:
                characters, counted_to = characters + len(gram), start + size
            seen.add(gram)
    return characters


def _has_few_letters(it: _Text) -> bool:
    """Other languages punctuate more than English does, so there marks do not count."""
    return it.alphabetic < 0.8 * (len(it.tokens) if it.is_english else it.words)


def _has_few_sentences(it: _Text) -> bool:
    if it.language in _UNPUNCTUATED:
        return False
    sentences = 0
    for line in it.prose:
        if "javascript" not in (lower := line.lower()) and not _NOTICE.search(lower):
            sentences += 1 + _NEXT_SENTENCE.subn("", _spaced(line))[1]
            if sentences >= 5:
                return False
    return True


def _lacks_punctuation(it: _Text) -> bool:
    share = it.share_of_lines(lambda line: _ENDS_SENTENCE.search(line[-1]))
    return it.language not in _UNPUNCTUATED and share < 0.12


def _has_short_lines(it: _Text) -> bool:
    return it.language not in _UNSPACED and it.share_of_lines(lambda line: len(line) <= 30) > 0.67


def _repeats_lines(it: _Text) -> bool:
    return _repeats(it.lines)[1] > 0.01 * (len(it.text) - it.text.count("\n"))


def _has_braces(it: _Text) -> bool:
    return any("{" in line and "javascript" not in line.lower() for line in it.prose)


def _trails_off(line: str) -> bool:
    return line.rstrip().endswith(_ELLIPSES)


def _has_bullet(line: str) -> bool:
    return line.lstrip().startswith(("•", "-"))


class Rule(NamedTuple):
    source: str
    flag: str
    fails: Callable[[_Text], bool]
    is_for_english: bool = False


RULES = (
    Rule("Gopher", "length", lambda it: not 50 <= it.words <= 100_000),
    Rule("Gopher", "word_length", lambda it: not 3 <= it.word_characters / it.words <= 10, True),
    Rule("Gopher", "symbols", lambda it: it.text.count("#") > 0.1 * len(it.tokens)),
    Rule("Gopher", "symbols", lambda it: sum(map(it.text.count, _ELLIPSES)) > 0.1 * len(it.tokens)),
    Rule("Gopher", "symbols", lambda it: it.share_of_lines(_trails_off) > 0.3),
    Rule("Gopher", "symbols", _has_few_letters),
    Rule("Gopher", "list", lambda it: it.share_of_lines(_has_bullet) > 0.9),
    Rule("Gopher", "stop_words", lambda it: len(_STOP_WORDS.intersection(it.tokens)) < 2, True),
    Rule("Gopher repetition", "repetition", _repeats_passages),
    Rule("Gopher repetition", "repetition", _has_dominant_gram),
    Rule("Gopher repetition", "repetition", _repeats_grams),
    Rule("C4", "placeholder", lambda it: any("lorem ipsum" in line.lower() for line in it.prose)),
    Rule("C4", "code", _has_braces),
    Rule("C4", "sentences", _has_few_sentences),
    Rule("FineWeb", "punctuation", _lacks_punctuation),
    Rule("FineWeb", "list", _has_short_lines),
    Rule("FineWeb", "list", lambda it: it.text.count("\n") > 0.3 * len(it.tokens)),
    Rule("FineWeb", "repetition", _repeats_lines),
)


def failed_rules(text: str, language: str | None) -> list[Rule]:
    """Returns the rules that a text fails. One with no words fails only that on length."""
    measured = _Text(text[:MAX_CHARACTERS], language)
    if not measured.words:
        return [RULES[0]]
    applying = (rule for rule in RULES if measured.is_english or not rule.is_for_english)
    return [rule for rule in applying if rule.fails(measured)]


def quality_flags(text: str, language: str | None) -> list[str]:
    return sorted({rule.flag for rule in failed_rules(text, language)})
