"""Finds which rare kinds of markup a page may have, in one pass over its source.

A walk of the tree costs as much as this whole pass, so a step that needs one asks for its sign
first. A sign may be seen where the markup is not, but must never be missed.
"""

from collections.abc import Mapping
from enum import StrEnum
from functools import cache

import re2


def _tag(names: str) -> str:
    return rf"<(?:{names})[\s/>]"


def _class(pattern: str) -> str:
    return rf"""\sclass=["']?(?:[^"<>]*[^"<>a-z])?(?:{pattern})"""


def _any(*patterns: str) -> str:
    return "|".join(patterns)


_END = r"""["'\s>]"""
_INLINE = "(?:span|a|time|small|label|strong|b)"
_IS = r"""=["']?"""


class Sign(StrEnum):
    """A pattern of RE2's, in which case does not matter.

    Each open-ended part multiplies the states that RE2 has to build, so few patterns have one.
    """

    __hash__ = str.__hash__  # an enum's own is written in Python

    IFRAME = _tag("iframe")
    TEMPLATE = _tag("template")
    RARE_TAG = _tag("frame|noframes|noembed|desc|selectedcontent")
    TOUCHING = rf"[a-z\d.!?:\x80-\xbf](?:</{_INLINE}>)+<{_INLINE}[\s>]|</kbd><kbd"
    FORMULA = _any(
        r"<math|<mjx-|data-latex|data-mathml|codecogs|/math/|(?:tex|equation)(?:\.\w+)?\?",
        _class(r"math[^\w.]|mathjax|katex|(?:la)?tex[^a-z]|equation"),
    )
    TEX_IN_TEXT = _any(
        r"\\frac\{|mathjax|katex|arithmatex", _class(rf"math{_END}|math-(?:inline|display)")
    )
    RAISED = _tag("sup|sub")
    ALIGNED = _any(f"align(?:: ?|-)su[bp]|su(?:per|b)script{_END}", f"class{_IS}sup{_END}")
    SHIFTED = r"align: ?(?:text-)?(?:top|bottom)|position: ?relative"
    NOTE_MARK = "noteref|footnote-?(?:ref|anchor|link)|sidenote|marginnote"
    FRACTION = rf"""[-_"'=\s](?:s?frac|fraction|cents|decimals?)["'>]|class{_IS}s?frac"""
    QUOTATION = _tag("q")
    NOTE_LINK = r"</sup>\s*</a>|</a>\s*</sup>|\d\]</a>"
    STRUCK_TAG = _tag("del|s|strike")
    STRUCK_STYLE = _any(
        "line-through|(?:old|was)[-_]*price|price[-_]*(?:old|was)|compare[-_]at|strike=",
        f"price[-_]*compare|compare[-_]*price|role{_IS}deletion",
        _class("strike|struck|crossed"),
    )
    TIME = _tag("time")
    ITEMPROP = "itemprop"
    AUTHOR = _any(rf"rel{_IS}(?:\w+ )?author", _class(r"[a-z]*uthor"))
    BYLINE = "yline"
    PUBLISHED = _class("[a-z]*ublished")
    DATE = _class("date")
    USERNAME = _class("username")
    MAIN = f"<main|role{_IS}main"
    FRAME = _any(_tag("nav|footer|dialog"), r"\srole=")
    TAB_ROLE = f"role{_IS}tab(?:panel)?{_END}"
    TAB_TOGGLE = f"toggle{_IS}(?:tab|pill){_END}"
    TAB_CLASS = _any(_class("tab(?:bed|list|[^bilu])"), "(?-i:[a-z]Tabs?[^a-z])")
    TAB_TITLE = _any("tabs?[-_]*(?:title|label|button|btn|link)", _class(f"tab{_END}"))
    RADIO = f"type{_IS}radio"
    CUSTOM_TAB = "-tab>"
    BUTTON_ROW = r"</button>\s*<button"
    CHECKBOX = f"(?:type|role){_IS}checkbox|data-checked"
    TICK_CLASS = "inline-task|checkbox-o[nf]"
    ICON_IN_CELL = (
        r"(?:</(?:svg|i)>|></span>|\.(?:png|gif|svg)\S?/?>)"
        r"(?:\s*</(?:span|div|p)>)*\s*(?:</?t[dhr]|</table)"
    )
    ICON_IN_LINE = f"role{_IS}img|<svg aria-label|-(?:times|xmark|cross|x){_END}"
    SVG = _tag("svg")
    SELECT = _tag("select")
    PLAYER = _tag("object|video|audio|canvas")
    ARIA_HIDDEN = f"aria-hidden{_IS}true"
    HIDDEN = r"""["']\shidden|\shidden[=>]|<\w+\shidden"""
    HIDING_STYLE = r"display:\s*none|visibility:\s*hidden"
    HIDING_CLASS = _class(f"hid(?:e|den){_END}|d-none")
    SR_ONLY = "sr-only"
    READER_CLASS = "screen-reader-text|visually-?hidden"
    BUTTON = _tag("button")
    EDIT_LINK = f"edit-?section|tooltip-?(?:text|content|bubble)|action=edit|role{_IS}tooltip"
    POPOVER = rf"""<span (?:class{_IS})?popover"""
    BLOCK_SPAN = _any(
        rf"data-as=|role{_IS}(?:para|(?:grid)?cell)|display:\s*block", _class(f"block{_END}")
    )
    COLUMN = "flex-col"
    PRE = _tag("pre|xmp|listing|plaintext")
    LISTING = _any(
        r"monospace|white-space:\s*pre[^-]",
        _class(f"code(?:[-_]?(?:block|snippet|sample|example|listing|box))?{_END}"),
        _class("source-?code|fragment|mermaid|programlisting|cm-content"),
    )
    GUTTER_CELL = _class(f"gutter|line-?n[ou]|(?:nums?|numbers?|ln){_END}")
    GUTTER = _any("user-select", _class(f"gutter|line-?n[ou]|lnt?(?:{_END}|-n)|select-none"))
    CHANGED_LINE = _any(_tag("ins|del"), _class(f"diff|(?:ins|del){_END}|line (?:add|remov)"))
    DISCUSSION = "schema.org/(?:DiscussionForumPosting|QAPage)"


Signs = frozenset[Sign]

_SIGNS = list(Sign)


def signs_in(markup: bytes) -> Signs:
    return frozenset(_SIGNS[number] for number in _patterns().Match(markup) or ())


def selector_for(selectors: Mapping[Sign, str], signs: Signs) -> str:
    """Joins the selectors whose signs are seen, since each costs a test of every element."""
    return ", ".join([selector for sign, selector in selectors.items() if sign in signs])


@cache
def _patterns() -> re2.Set:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = False
    options.max_mem = 32 << 20
    patterns = re2.Set.SearchSet(options)
    for sign in _SIGNS:
        patterns.Add(sign.value.encode())
    patterns.Compile()
    return patterns
