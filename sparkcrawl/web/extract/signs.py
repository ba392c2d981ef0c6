"""Finds which rare kinds of markup a page may have, in one pass over its source.

A walk of the tree costs as much as this whole pass, so a step that needs one asks for its sign
first. A sign may be seen where the markup is not, but must never be missed.
"""

from enum import StrEnum
from functools import cache

import re2


def _tag(names: str) -> str:
    return rf"<(?:{names})[\s/>]"


def _value(attributes: str, pattern: str) -> str:
    return rf"""\s(?:{attributes})=(?:["'][^"<>]*|[^\s"<>]*)(?:{pattern})"""


def _class(pattern: str) -> str:
    return _value("class", pattern)


def _any(*patterns: str) -> str:
    return "|".join(patterns)


_END = r"""["'\s>]"""
_INLINE = "span|a|time|small|label|strong|b"


class Sign(StrEnum):
    """A pattern of RE2's, in which case does not matter."""

    __hash__ = str.__hash__  # an enum's own is written in Python

    TOUCHING = (
        rf"(?-i:[a-z][a-z]|\d)(?:</(?:{_INLINE})>)+(?:<(?:{_INLINE})(?:\s[^<>]*)?>)+"
        r"(?-i:[A-Z\d$\xc2\xe2])"
    )
    FORMULA = _any(
        "<math|<mjx-|data-latex|data-mathml",
        _value("class|src", r"math[^\w.]|mathjax|katex|tex[^a-z]|equation|codecogs"),
    )
    TEX_IN_TEXT = _any(
        r"\\frac\{|mathjax|katex", _class(rf"arithmatex|math{_END}|math-(?:inline|display)")
    )
    RAISED = _tag("sup|sub")
    ALIGNED = "align: ?su[bp]"
    RAISED_LINK = r"<sup[^<>]*>\s*<a\s|</sup>\s*</a>"
    STRUCK_TAG = _tag("del|s|strike")
    STRUCK_STYLE = _value(
        "class|style",
        "line-through|strike|(?:old|was)[-_]*price|price[-_]*(?:old|was)|compare[-_]at",
    )
    RARE_TAG = _tag("i?frame|noframes|noembed|desc|template|selectedcontent")
    DISCUSSION = "(?-i:DiscussionForumPosting|QAPage)"
    MAIN = r"""<main|role=["']?main"""
    BYLINE = _any("<time|itemprop", _value("class|rel", "uthor|yline|ublished|date|username"))
    FRAME = _any(_tag("nav|footer|dialog"), r"\srole=")
    TABS = _any(rf"""(?:role|toggle)=["']?(?:tab|pill){_END}""", _class("tab(?:bed|[^bilu]|list)"))
    CHECKBOX = r"""(?:type|role)=["']?checkbox|data-checked"""
    ICON_IN_CELL = r"<t[dh][^<>]*>(?:\s*<[^/][^<>]*>)*\s*(?:<svg|<(?:i|span)\s[^<>]*>\s*</)"
    EMBEDDED = _tag("object|template|video|audio|canvas")
    HIDDEN = _any(
        r"""<[^<>]*\s(?:hidden[\s=/>]|aria-hidden=["']?true)""",
        _value("style", r"display:\s*none|visibility:\s*hidden"),
        _class(rf"hid(?:e|den){_END}|d-none|sr-only|screen-reader"),
    )
    BUTTON = _tag("button")
    EDIT_LINK = _any(
        _class("edit-?section|tooltip-?(?:text|content|bubble)"),
        r"""action=edit|role=["']?tooltip""",
    )
    BLOCK_SPAN = r"""<span\s(?:[^<>]*\s)?(?:data-as|role=["']?para)|<span\s[^<>]*block"""
    PRE = _tag("pre|xmp|listing|plaintext")
    LISTING = _any(
        rf"""<div\s[^<>]*(?:["'=\s]code|code[-_]?(?:block|snippet|sample|example|box)){_END}""",
        r"<div\s[^<>]*(?:source-?code|mermaid|listing|monospace|cm-content)",
    )
    GUTTER_CELL = r"<td\s[^<>]*(?:gutter|line|num|ln)"
    GUTTER = _value("class|style", rf"gutter|line-?n[ou]|lnt?{_END}|user-select|select-none")
    CHANGED_LINE = _any(_tag("ins|del"), _class(rf"diff|\s(?:ins|del){_END}"))


Signs = frozenset[Sign]

_SIGNS = list(Sign)


def signs_in(markup: bytes) -> Signs:
    return frozenset(_SIGNS[number] for number in _patterns().Match(markup) or ())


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
