"""Turns the markup within lines into marks, and marked lines into Markdown or plain words.

Most of a page's elements are links, spans and the like, and a step of Python for each would cost
more than all else. So each rule here is a pattern that PCRE2 runs over the whole page. That is
safe because the HTML is the parser's own output: its tags are balanced, its attributes are in
double quotes, and `<` and `>` occur only in tags and comments.
"""

import re
from bisect import bisect
from itertools import accumulate, groupby
from operator import itemgetter

import pcre2
from ada_url import join_url

from sparkcrawl.web.extract.formulas import MARK
from sparkcrawl.web.extract.main_text.anchors import note_ids
from sparkcrawl.web.extract.main_text.boxes import CONTAINERS, STRUCTURE
from sparkcrawl.web.extract.main_text.hints import TELLING_WORDS
from sparkcrawl.web.urls.normalize import PLAIN_NAME

MAX_LINK_BYTES = 5_000_000  # of all targets on a page; later links keep only their text

# The marks are control characters, and the page's own become white space.
LINK, TARGET, END = "\x01", "\x02", "\x03"  # LINK text TARGET href END
PICTURE, ICON = "\x04", "\x05"  # each as a link is, with its alt text. An icon stands for words
CODE, END_CODE = "\x06", "\x07"
STRONG, END_STRONG = "\x0e", "\x0f"
STRESS, END_STRESS = "\x10", "\x11"
AS_IS, END_AS_IS = "\x12", "\x13"  # around signs that are Markdown already, such as a formula
PERMALINK = "\x14"  # PERMALINK href END, which is a heading's link that shows only a sign
_MARKS = bytes([*range(0x01, 0x09), *range(0x0E, 0x1C)])
_CONTROLS = bytes(range(0x01, 0x20))
_TO_TABS = bytes.maketrans(_CONTROLS, b"\t" * len(_CONTROLS))  # white space that a URL ignores


class _Rules:
    """Pairs of a pattern and its replacement, which are applied in order to UTF-8.

    With `only_if`, they are skipped for a text in which that pattern is not found.
    """

    def __init__(self, *rules: tuple[str, str], only_if: str | None = None) -> None:
        self._sign = only_if and _compiled(only_if)
        self._rules = [self._prepared(_compiled(old), new) for old, new in rules]

    def __call__(self, text: bytes) -> bytes:
        if not self._sign or self._sign.search(text):
            for pattern, replacement in self._rules:
                text = pattern.sub(replacement, text)
        return text

    @staticmethod
    def _prepared(pattern: pcre2.Pattern, replacement: str) -> tuple[pcre2.Pattern, bytes]:
        """Numbers the replacement's groups, since PCRE2 would look up each name at each match."""
        numbers = pattern.groupindex
        return pattern, re.sub(
            r"(?<=\$\{)[a-z]+", lambda it: str(numbers[it[0]]), replacement
        ).encode()


def _compiled(pattern: str) -> pcre2.Pattern:
    return pcre2.compile(pattern.encode(), pcre2.VERBOSE | pcre2.ASCII | pcre2.DOTALL)


def _each_within(start: str, end: str, pattern: str, first: str) -> str:
    """Returns a pattern for each `pattern` between two marks. `first` is how it can begin."""
    return rf"(?: [{start}] | \G(?!\A) ) [^{first}{end}]*+ \K {pattern}"


def _attribute(name: str, value: str) -> str:
    return rf'[^>]*? \ {name}="{value}"'


_BLOCK = "|".join(sorted({*STRUCTURE, *CONTAINERS, "br", "hr"}, key=lambda tag: (len(tag), tag)))
_CUSTOM = r"[a-z][^\s>-]*+-[^\s>]*+"
_CODE_TAG = "code|kbd|samp|tt"
_MARKED_TAG = f"{_CODE_TAG}|em|strong|b|i|img"
_OPTIONS = r"(?:\ [^>]*+)?+"
_NO_CELL = r'(?:\ (?>[^>r]++|r(?!ole="(?:cell|gridcell|columnheader)"))*+)?+'
_SIGN = "¶ | [#] | § | 🔗 | \u200b | \uf0c1 | ↩ (?:\ufe0e|\ufe0f)?"
_HREF = _attribute("href", r'(?<href>[^"<>]*+)')
_FRAGMENT = _attribute("href", r'(?<href>[^"<>#]*+\#[^"<>]*+)')
_ALT = _attribute("alt", r'\s*+ (?![^"<>\ ]*\.(?:png|jpe?g|gif|svg|webp)") (?<alt>[^"<>]++)')
_EMOJI = _attribute("alt", r"((?:\xe2|\xf0\x9f)[\x80-\xff]{2,30})")
_SOURCE = r'(?<src>(?!data:)[^"<>]++)'
_LINK_TEXT = rf"(?: [^{TARGET}{LINK}{PICTURE}{ICON}]++ | [{PICTURE}{ICON}][^{END}]*+{END} )*+"
_TARGET = rf"{TARGET} [^{END}]*+ {END}"

_drop_unmarked_tags = _Rules(
    (
        rf"""< (?: /?span [^>]*+> (?: </?span [^>]*+> )*+
                | (?= /?(?:a|{_MARKED_TAG}|{_BLOCK}|{_CUSTOM})[\ >] | > ) (*SKIP)(*FAIL)
                | !--.*?-->
                | (textarea|rt|rp|annotation) [\ >] .*? </\1>
                | label (?= [^>]*?\ for= | (?:[^<]++|<(?!/?label|input))*+ <input ) .*? </label>
                | [^>]*+> )""",
        "",
    ),
)
_place_boxes = _Rules((r"\0(\d++)\0", "<#$1>"), only_if=r"\0")
# A custom element is a block, unless it has only a line and text stands beside it.
_drop_custom_tags = _Rules(
    (
        rf"""<(?=[a-z0-9]++-) (?<follows> (?<=[^\s>]<|[^\s>]\s<) )? {_CUSTOM} [^>]*+>
            (?<text> (?: [^<]++ | <(?!/?(?:{_BLOCK}|{_CUSTOM})[\ >]|\#)[^>]*+> )*+ )
            </{_CUSTOM}> (?(<follows>)|(?=\s?[^\s<]))""",
        "${text}",
    ),
    only_if=r"</[a-z0-9]++-",
)
_mark_simple_code = _Rules(
    (rf"<(?:{_CODE_TAG}){_OPTIONS}> ([^<]*+) </[a-z]++>", f"{CODE}$1{END_CODE}")
)
# Code has no marks within it, so a link that fills it goes around it.
_mark_other_code = _Rules(
    (
        rf"<({_CODE_TAG}){_OPTIONS}> (<a\ [^>]*+>) ([^<{CODE}]*+) </a></\1>",
        f"$2{CODE}$3{END_CODE}</a>",
    ),
    (
        rf"""<({_CODE_TAG}){_OPTIONS}>
            ( (?: [^<{CODE}]++ | <(?!/?(?:{_BLOCK}|{_CODE_TAG})[\ >]|\#)[^>]*+> )*+ ) </\1>""",
        f"{CODE}$2{END_CODE}",
    ),
    (_each_within(CODE, END_CODE, "<[^>]*+>", "<"), ""),
    only_if=rf"</(?:{_CODE_TAG})>",
)
_mark_notation = _Rules(
    (_each_within(CODE, END_CODE, rf"(?: {MARK} | (\xe2) )", r"\xe2"), "$1"),
    (rf"{MARK} (\$ [^<]*? \$) {MARK}", f"{AS_IS}$1{END_AS_IS}"),
    (rf"~~{MARK} \s*+ {MARK}~~", " "),
    (rf"{MARK}~~ \s*+ | (?<!\s)\s*+ ~~{MARK}", f"{AS_IS}~~{END_AS_IS}"),
    (MARK, ""),
    only_if=MARK,
)
_write_emoji = _Rules((rf"<img (?={_EMOJI}) [^>]*+>", "$1"), only_if=r'alt="[\xe2\xf0]')
# A picture needs alt text that is no file's name. If it loads late, `src` is only a stand-in.
_mark_pictures = _Rules(
    (
        rf"""<img (?={_ALT}) (?| (?={_attribute("data-(?:lazy-)?src", _SOURCE)})
                               | (?={_attribute("src", _SOURCE)}) )? [^>]*+>""",
        PICTURE + "${alt}" + TARGET + "${src:-//}" + END,  # "//" resolves to no URL
    ),
    only_if="<img",
)
_mark_emphasis = _Rules(
    (
        rf"""<(?: (?<tag> (?<bold>b|strong) | i|em ) {_OPTIONS}>
                    (?<text>[^<{PICTURE}]++) </(?P=tag)>
                | /?(?:{_MARKED_TAG}) {_OPTIONS}> )""",
        f"${{bold:+{STRONG}${{text}}{END_STRONG}:${{text:+{STRESS}${{text}}{END_STRESS}}}}}",
    ),
)
_mark_links = _Rules(
    # A link to a fragment goes if it shows only a sign. In a heading, its target stays.
    (
        rf"""<a (?= \ [^>]*+> \s*+ (?:{_SIGN})? \s*+ </a> ) (?={_FRAGMENT}) [^>]*+> [^<]*+ </a>
            (?<heading> (?= (?:[^<]*+ </?a[\ >]){{0,4}}+ [^<]*+ </h[1-6]> ) )?""",
        "${heading:+" + PERMALINK + "${href}" + END + "}",
    ),
    (
        rf"<a(?=[\ >]) (?:{_HREF})? [^>]*+> (?<text>[^<]*+) </a>",
        "${href:+" + LINK + "${text}" + TARGET + "${href}" + END + ":${text}}",
    ),
)
# A block that has only a line becomes one tag, which starts with `=`. `<>` continues its parent.
_join_leaves = _Rules(
    # An empty block only ends the line before it.
    (rf"<(div|li){_NO_CELL}> \s*+ (?: <div{_NO_CELL}> \s*+ </div> \s*+ )*+ </\1>", "<>"),
    (r"<(li|dd|td|th)([^>]*+)> \s*+ <p>([^<]*+)</p> \s*+ </\1>", "<$1$2>$3</$1>"),
    (r"<(([a-z][^\ >]*+) [^>]*+> [^<]*+) </\2> (?: \s*+ (?=<) | () )", "<=$1${3:+<>}"),
)
_TO_MARKS = (
    _place_boxes,
    _drop_custom_tags,
    _mark_simple_code,
    _mark_other_code,
    _mark_notation,
    _write_emoji,
    _mark_pictures,
    _mark_emphasis,
    _mark_links,
    _join_leaves,
)

_TELLING = "|".join(
    f"{first}(?:{'|'.join(word[1:] for word in words)})"
    for first, words in groupby(sorted(TELLING_WORDS), key=itemgetter(0))
)
_tags_alone = _Rules(
    (r">[^<]*+<", r"\x00"),
    # What no rule reads would keep tags from being the same, and so from being remembered.
    (
        r"""\ (?: (?<=dt\ |li\ |dd\ ) id
               | style (?! ="[^"\0]*?(?i:none|hidden) )
               | (?! style= | (?:class|id|role|itemprop|(?:aria-)?hidden|href|(?:col|row)span|start
                        |value|reversed|variant|(?:data-)?type|data-callout(?:-type)?
                        |id-before|id-within) = )
                 [^\ =\0]++
               | [^\ =\0]++ ="[^"\0]*+" (*SKIP)(*FAIL)
              ) ="[^"\0]*+" """,
        "",
    ),
    (
        rf"""\ class=" (?: [^"A-Za-z\0]++ | (?!(?i:{_TELLING})) [A-Za-z][a-z]*+ )*+ " """,
        "",
    ),
)
_lines_alone = _Rules((r"<[^>]*+> \s*+", r"\x00"))
_decode = _Rules(
    (
        r"& (?: (lt) | (gt) | (quot) | (amp) | nbsp ) ;",
        '${1:+<:${2:+>:${3:+":${4:+&: }}}}',
    )
)
_narrow_spaces = _Rules(
    (
        r"""\xc2 (?:[\x85\xa0]|(\xad)) | \xe1\x9a\x80 | \xe3\x80\x80
          | \xe2 (?: \x80[\x80-\x8a\xa8\xa9\xaf] | \x81\x9f )""",
        "${1:+: }",
    )
)
_join_targets = _Rules(
    (_each_within(TARGET, END, r"\t", r"\t"), ""), only_if=rf"{TARGET}[^{END}\t]*+\t"
)
_OPENING = f"[{LINK}{CODE}{STRONG}{STRESS}]"
_CLOSING = f"(?: [{END_CODE}{END_STRONG}{END_STRESS}] | {_TARGET} )"
# Marks stand close around words, and an empty pair of them goes.
_tighten_marks = _Rules(
    (rf"({_OPENING}++) \ ++", " $1"),
    (rf"\ (?<!\ \ ) \ *+ ({_CLOSING}++)", "$1 "),
    (f"{_OPENING} {_CLOSING}", ""),
)
_LOOSE_MARK = _compiled(
    rf"""{_OPENING} [\ {TARGET}{END_CODE}{END_STRONG}{END_STRESS}]
       | [{TARGET}{END_CODE}{END_STRONG}{END_STRESS}] (?<=\ .)"""
)
_MAX_MARKS_DEEP = 3
_single_spaces = _Rules((r"\ \ ++", " "), (r"\ \0", r"\x00"), (r"\0\ ", r"\x00"))
# A picture stands for words if it is within a sentence.
_mark_icons = _Rules(
    (
        rf"""{PICTURE} (?: (?<= [^\0.!?\ {END}{LINK}]. | [^\0.!?\ {END}]\ . )
                         | (?= [^{END}]*+ {END} \ ?[a-z] ) )""",
        ICON,
    ),
)
_drop_pictures = _Rules((rf"{PICTURE} [^{END}]*+ {END}", ""))
_drop_targets = _Rules((rf"[{TARGET}{PERMALINK}] [^{END}]*+ {END}", ""))
_drop_links = _Rules(
    (rf"(?: {LINK} {_LINK_TEXT} {TARGET} | [{TARGET}{PERMALINK}] ) [^{END}]*+ {END}", "")
)
_NOT_COUNTED = _MARKS + bytes(range(0x80, 0xC0))  # so that each character leaves one byte


def tags_and_lines(html: str) -> tuple[list[str], list[str], list[str], list[int]]:
    """Splits HTML at its blocks' tags, and returns four lists of one length.

    They have each tag, the line after it as plain words and with marks, and how many of that
    line's characters are outside links.
    """
    page = _drop_unmarked_tags(note_ids(b"<>%b<>" % html.encode())).translate(_TO_TABS)
    for rules in _TO_MARKS:
        page = rules(page)
    marked = _join_targets(_narrow_spaces(_decode(_lines_alone(page))))
    marked = marked.replace(b"\t", b" ")
    for _ in range(_MAX_MARKS_DEEP):
        if not _LOOSE_MARK.search(marked):
            break
        marked = _tighten_marks(marked)
    marked = shown = _single_spaces(marked)
    if has_pictures := PICTURE.encode() in marked:
        marked = _mark_icons(marked)
        shown = _drop_pictures(marked)
    words = _drop_targets(shown).translate(None, _MARKS)
    if has_pictures:
        words = _single_spaces(words)
    unlinked = _drop_links(shown).translate(None, _NOT_COUNTED)
    return (
        _tags_alone(page[1:-1]).decode().split("\0"),
        words[1:].decode().split("\0"),
        marked[1:].decode().split("\0"),
        list(map(len, unlinked[1:].split(b"\0"))),
    )


_MARK_OR_TARGET = re.compile(f"[{TARGET}{PERMALINK}][^{END}]*|[\x01-\x1b]")


def words_of(marked: str) -> str:
    """Returns a marked line's words, with the alt text of all its pictures."""
    return _MARK_OR_TARGET.sub("", marked)


_UNESCAPED = rf"""(?: {TARGET}[^{END}]*+ | {CODE}[^{END_CODE}]*+ | {AS_IS}[^{END_AS_IS}]*+ )
    (*SKIP)(*FAIL)"""

_PLAIN_END = rf"(?:\#[\w.:/=-]*+)?+ {END}"

# A manual's links lead to a few folders. So a plain file name and fragment need no resolving.
_mark_folders = _Rules(
    (
        rf"""{TARGET} (?| ([^{END}?\#]*/(?<![/:]/))? (?= [\w-][\w.-]*+ {_PLAIN_END} )
                       | ([^{END}\#]*+) (?={_PLAIN_END})
                       | ([^{END}]*+) )""",
        TARGET + "${1:-./}" + TARGET,
    ),
)
_DEAD = 2 * TARGET.encode()
_drop_dead_links = _Rules(
    (rf"[{PICTURE}{ICON}] ([^{TARGET}]*+) {TARGET}{TARGET} [^{END}]*+ {END}", "$1"),
    (rf"{LINK} ({_LINK_TEXT}) {TARGET}{TARGET} [^{END}]*+ {END}", "$1"),
    only_if=2 * TARGET,
)
_escape = _Rules(
    # Emphasis is kept only where it is sure to be read as such, which depends on its neighbours.
    (
        rf"""[{STRONG}{STRESS}] (?: (?<=^.|[\n\ (].) [^{END_STRONG}{END_STRESS}]*+ .
                                    (?=[\n\ .,;:?)]|\z) (*SKIP)(*FAIL)
                                  | ([^{END_STRONG}{END_STRESS}]*+) . )""",
        "$1",
    ),
    # Backticks must not touch, and a link that starts a line must not look like a definition.
    (f"{END_CODE}{CODE} | {PERMALINK} [^{END}]*+ {END}", ""),
    (rf"{LINK} {CODE} (?=[^{END_CODE}]*?\]:) ([^{END_CODE}]*+) {END_CODE}", f"{LINK}$1"),
    # Only what a reader of Markdown would take for markup is escaped.
    (
        rf"""(*UTF)(*UCP) {_UNESCAPED}
          | _ (?<=[^\W_]_) _*+ (*SKIP)(*FAIL)
          | [_`]
          | \\ (?![^\W_]|\ )
          | \* (?: (?<!\ \*) | (?!\ ) )
          | < (?= [A-Za-z/!?\x01-\x13] | [^\s<>@]{{1,64}}+@ )
          | & (?= [\#\w]++; )
          | ~ (?: (?<=\S~) | (?=[~{AS_IS}]) )
          | \] (?=[(:])
          | ! (?={LINK})
          | \[ (?<=^\[|\n\[) (?= [^]\n]*+ \]: )""",
        r"\\$0",
    ),
)
_escape_brackets = _Rules(
    (
        rf"""(?: [{LINK}{PICTURE}{ICON}] | \G(?!\A) )
            (?: [^][\\{TARGET}{CODE}{AS_IS}]++ | \\.
              | {CODE}[^{END_CODE}]*+ | {AS_IS}[^{END_AS_IS}]*+ )*+
            \K [][]""",
        r"\\$0",
    ),
    only_if=rf"[{LINK}{PICTURE}{ICON}] [^][{TARGET}]*+ [][]",
)
# TeX ignores spaces, which keep a formula from being a tag or a link for a reader without maths.
_loosen_formulas = _Rules(
    (_each_within(AS_IS, END_AS_IS, r"(?: (<(?=\S) | \](?=[(:])) | [<\]] )", r"<\]"), "$0${1:+ }"),
    only_if=AS_IS,
)
_CODE_WITH_BACKTICK = re.compile(f"{CODE}([^{END_CODE}`]*`[^{END_CODE}]*){END_CODE}")
_SIGNS = bytes.maketrans(f"{LINK}{END}{CODE}{END_CODE}{STRESS}{END_STRESS}".encode(), b"[)``**")
_LONG_SIGNS = {TARGET: "](", PICTURE: "![", ICON: "![", STRONG: "**", END_STRONG: "**"}
_BACKTICKS = re.compile("`+")
_IN_TARGET = re.compile(r"[()\\<>]|&(?=#?\w+;)")
_PLAIN_LINK = re.compile(
    rf"(?:(https?://{PLAIN_NAME.pattern})|(?!//))(?:/(?!\.)[\w.~-]*+)++(?:\?[\w.~=+/-]++)?",
    re.ASCII,
)
_SCHEMES = ("http://", "https://", "ftp://", "mailto:")


def as_markdown(lines: list[str], base: str) -> list[str]:
    """Writes marked lines as Markdown, and resolves their links against `base`."""
    text = _escape(_resolved("\n".join(lines).encode(), base))
    text = _loosen_formulas(_escape_brackets(text))
    if b"`" in text:
        text = _CODE_WITH_BACKTICK.sub(_fenced, text.decode()).encode()
    text = text.translate(_SIGNS, f"{AS_IS}{END_AS_IS}".encode())
    for mark, sign in _LONG_SIGNS.items():
        text = text.replace(mark.encode(), sign.encode())
    return text.decode().split("\n")


def _resolved(text: bytes, base: str) -> bytes:
    """Makes each target absolute. A link that leads to no page keeps only its text."""
    parts = _mark_folders(text).split(TARGET.encode())
    folders = parts[1::2]
    known, room = dict.fromkeys(folders, _DEAD), MAX_LINK_BYTES
    site = _absolute("/", base)[:-1] if folders else ""
    for folder in known:
        if room > 0 and (url := _absolute(folder.decode(), base, site)):
            known[folder] = f"{TARGET}{url}".encode()
            room -= len(url)
    targets = list(map(known.__getitem__, folders))
    if sum(map(len, targets)) > MAX_LINK_BYTES:
        count = bisect(list(accumulate(map(len, targets))), MAX_LINK_BYTES)
        targets[count:] = [_DEAD] * (len(targets) - count)
    parts[1::2] = targets
    return _drop_dead_links(b"".join(parts))


def _absolute(href: str, base: str, site: str = "") -> str:
    """Returns a link's URL, escaped for Markdown. Most are plain, and need no parser."""
    if site and (plain := _PLAIN_LINK.fullmatch(href)):
        return href if plain[1] else site + href
    try:
        url = str(join_url(base, href))
    except ValueError:
        return ""
    if not url.startswith(_SCHEMES):
        return ""
    return _IN_TARGET.sub(r"\\\g<0>", url).replace(" ", "%20").replace("`", "%60")


def _fenced(code: re.Match[str]) -> str:
    ticks = fence(code[1], 1)
    return f"{ticks} {code[1]} {ticks}"


def fence(code: str, shortest: int) -> str:
    """Returns a run of backticks that is longer than any in the code."""
    longest = max(map(len, _BACKTICKS.findall(code))) if "`" in code else 0
    return "`" * max(longest + 1, shortest)
