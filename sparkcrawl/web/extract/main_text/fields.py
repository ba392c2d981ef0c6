"""Sets a page's main text and the columns that are derived from it."""

import re
from collections import defaultdict

from py3langid.langid import MODEL_FILE, LanguageIdentifier
from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.byline import byline
from sparkcrawl.web.extract.json_ld import Block
from sparkcrawl.web.extract.main_text.boxes import Box
from sparkcrawl.web.extract.main_text.code import verbatim
from sparkcrawl.web.extract.main_text.late_parts import place_late_parts
from sparkcrawl.web.extract.main_text.selection import main_box
from sparkcrawl.web.extract.main_text.writers import Plain, markdown
from sparkcrawl.web.extract.minhash import minhash
from sparkcrawl.web.extract.page_type import DISCUSSION_TYPES, page_type
from sparkcrawl.web.extract.records import Extraction, ParsedPage, text_hash
from sparkcrawl.web.extract.sections import text_structure
from sparkcrawl.web.extract.signs import Sign
from sparkcrawl.web.extract.words import count_words

MIN_BYTES = 20  # of letters

_SAMPLES = 8
_SAMPLE_SIZE = 75  # more takes longer, and is no more often right
_MIN_PROBABILITY = 0.7
_MOSTLY_CODE = 20  # a page has this many times as much text as it has outside code
_SIGNS_PER_WORD = 0.2
_CODE_SIGN = re.compile(r"[=;{}\[\]<>$\\|]|\w[(.]\w|\(\)")
# The model tells varieties apart that a reader who asks for `ar` or `zh` expects to get.
_ISO_CODES = {
    "ary": "ar",
    "arz": "ar",
    "fuv": "ff",
    "grc": "el",
    "gug": "gn",
    "hbo": "he",
    "kik": "ki",
    "ltg": "lv",
    "pcm": "en",
    "sdh": "ku",
    "uzs": "uz",
    "wuu": "zh",
    "yue": "zh",
}
_NO_LANGUAGE = "zxx"  # numbers, markup and identifiers
# Loaded with the module, so that the first page does not pay for it out of its time limit.
_IDENTIFIER = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

MAX_TAGS = 500_000  # with more, the outline could cost a page its time or memory

_DISCUSSION_URL = re.compile(
    r"forum|discussion|//community\.|/(?:threads?|topic|comments|questions)/|viewtopic|showthread"
    r"|/issues/\d+/?$"
)


class MainTextFields:
    """Adds the main text to a page. Its language and hashes are the same in either style."""

    def __init__(self, *, as_markdown: bool, tests_quality: bool) -> None:
        self._as_markdown = as_markdown
        self._tests_quality = tests_quality

    def add(
        self, page: ParsedPage, extraction: Extraction, blocks: list[Block], url: str, base: str
    ) -> None:
        """Sets the page's main text, type, author and date. Links are resolved against `base`."""
        tree = extraction.tree
        page.author, page.published_at = byline(extraction, blocks)
        if tree and tree.body:
            is_discussion = _is_discussion(extraction, base)
            root = _choose(tree.body, extraction, is_discussion)
            page.page_type = page_type(page, extraction, blocks, root, url, is_discussion)
            plain = Plain(root)
            text, prose = plain.text, plain.prose()
            written = markdown(root, base) if self._as_markdown else (text, plain.structure())
            page.main_text, page.text_structure = written
        else:
            page.page_type = "other"
            text = prose = extraction.text
            source = self._as_markdown and extraction.markdown
            page.main_text = source or text
            page.text_structure = text_structure(text, (), None if source else ())
        self.derive(page, text, prose)

    def derive(self, page: ParsedPage, text: str, prose: str) -> None:
        """Sets what follows from the main text. `prose` is the text less its code blocks."""
        page.detected_language = detect_language(prose if _has_prose(text, prose) else text)
        page.word_count = count_words(text)
        page.minhash = minhash(text)
        page.text_hash = text_hash(page.title, text)
        if self._tests_quality:
            from sparkcrawl.web.extract.quality import quality_flags  # whose patterns take a while

            page.quality_flags = quality_flags(text, page.detected_language)


def _has_prose(text: str, prose: str) -> bool:
    """Returns False for a page whose words are nearly all in a `pre`, as in a manual page.

    Source code has many more signs among its letters, and stays without a language.
    """
    if len(prose) * _MOSTLY_CODE > len(text):
        return True
    return len(_CODE_SIGN.findall(text)) > len(text.split()) * _SIGNS_PER_WORD


def _choose(body: LexborNode, extraction: Extraction, is_discussion: bool) -> Box:
    markup = extraction.markup or b""
    if len(markup) > len("<p>") * MAX_TAGS and markup.count(b"<") > MAX_TAGS:
        return verbatim(extraction.text, None)
    if Sign.TEMPLATE in extraction.signs:
        place_late_parts(body, markup)
    return main_box(body, extraction.signs, is_discussion=is_discussion)


def _is_discussion(extraction: Extraction, url: str) -> bool:
    declared = (kind in script for script in extraction.json_ld for kind in DISCUSSION_TYPES)
    return Sign.DISCUSSION in extraction.signs or bool(_DISCUSSION_URL.search(url)) or any(declared)


def detect_language(text: str) -> str | None:
    """Returns an ISO 639 code such as `de`, or None if the text is too short or too mixed."""
    sample = _printable(_sample(text))
    if len("".join(filter(str.isalpha, sample)).encode()) < MIN_BYTES:
        return None
    probabilities: defaultdict[str, float] = defaultdict(float)
    for label, probability in _IDENTIFIER.rank(sample):
        probabilities[_ISO_CODES.get(label, label)] += probability
    code = max(probabilities, key=probabilities.__getitem__)
    return code if code != _NO_LANGUAGE and probabilities[code] > _MIN_PROBABILITY else None


def _sample(text: str) -> str:
    """Takes evenly spaced parts, so that a long text is cheap and its opening does not decide."""
    step = len(text) // _SAMPLES
    if step <= _SAMPLE_SIZE:
        return text
    return " ".join(text[start : start + _SAMPLE_SIZE] for start in range(0, step * _SAMPLES, step))


def _printable(text: str) -> str:
    """Removes control characters and noncharacters, whose bytes the model would weigh too."""
    text = text.replace("\n", " ").replace("\t", " ")
    return text if text.isprintable() else "".join(filter(str.isprintable, " ".join(text.split())))
