"""Scope by path: the part of a host that a seed's folder or a seed's redirect brings in.

`stages.update.scope` holds the same test in SQL.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Final

import re2

from sparkcrawl.config import Urls, pattern_options
from sparkcrawl.errors import InputError

# § A user's patterns over whole URLs: those that filter, and those that rewrite.

_REFERENCE = re.compile(r"\\(.)")


class PatternFilter:
    """`urls.exclude`, `urls.include` and `urls.patterns`, all tried in one pass over the URL."""

    def __init__(self, settings: Urls) -> None:
        self._settings = settings
        self._first_include = len(settings.exclude)
        self._first_rule = self._first_include + len(settings.include)
        ordered = [rule[1:] for rule in settings.patterns]
        self._matches = _compile_set([*settings.exclude, *settings.include, *ordered]).Match

    def rejection(self, url: str, is_sitemap: bool = False) -> str | None:
        """`urls.include` says which pages are wanted, and so does not apply to a sitemap."""
        matched = self._matches(url.encode(errors="replace")) or ()
        first = min(matched, default=None)
        if first is not None and first < self._first_include:
            return "excluded"
        is_included = first is not None and first < self._first_rule
        if self._settings.include and not is_included and not is_sitemap:
            return "not_included"
        if rules := self._settings.patterns:
            deciding = [index - self._first_rule for index in matched if index >= self._first_rule]
            if not deciding or rules[min(deciding)].startswith("-"):
                return "pattern"
        return None


class Rewriter:
    """`urls.rewrite`: each rule in turn replaces all its matches."""

    def __init__(self, settings: Urls) -> None:
        self._max_length = settings.max_length
        self._matches = _compile_set([pattern for pattern, _ in settings.rewrite]).Match
        self._rules = [
            (re2.compile(pattern, pattern_options()), replacement)
            for pattern, replacement in settings.rewrite
        ]

    def rewrite(self, url: str) -> str:
        if not self._matches(url):
            return url
        for pattern, replacement in self._rules:
            if len(url) > self._max_length:
                break  # rules that feed each other could otherwise grow it without bound
            url = _replace_all(pattern, replacement, url)
        return url


def _replace_all(pattern: Any, replacement: str, url: str) -> str:
    # The library's own templates garble text outside ASCII, and read `\1` + `0` as group 10.
    def expand(match: Any) -> str:
        return _REFERENCE.sub(
            lambda name: (match[int(name[1])] or "") if name[1].isdigit() else name[1], replacement
        )

    return str(pattern.sub(expand, url))


def _compile_set(patterns: Sequence[str]) -> Any:
    compiled = re2.Set.SearchSet(pattern_options())
    try:
        for pattern in patterns:
            compiled.Add(pattern)
        compiled.Compile()
    except re2.error:
        raise InputError("the patterns under [urls] are too large together") from None
    return compiled


# § Removes session ids and tracking parameters, which give one page many URLs.

# All patterns here serve `re` and RE2 alike, and ignore case.
_SESSION_NAMES = (
    r"jsessionid|phpsessid|aspsessionid[a-z]*|asp\.net_sessionid|bv_sessionid|cfid"
    "|cftoken|cgisessid|oscsid|oscadminid|zenid|xtcsid|modsid|force_sid|moodlesession"
    "|sess[0-9a-f]{32}"
)
# Other names are as often a story's, a search's or a talk's, so the value must look like a token.
# That is a long run, or twelve characters that are not a word, a number, or a word and its year.
_TOKEN = "|".join(
    [
        *("[0-9a-z]{20}", "[a-f][0-9a-f]{11}", "[0-9a-f]{4}-[0-9a-f]{12}"),
        *(f"[0-9a-z]{{{before}}}[0-9][a-z][0-9a-z]{{{10 - before}}}" for before in range(11)),
    ]
)
_SESSION_BY_VALUE = (
    f"[a-z0-9_.-]{{0,32}}sess(?:ion)?[_-]?id=(?:[^&;/]{{0,32}}(?:{_TOKEN})[^&;/]*|[0-9-]{{16,}})"
    "|(?:sid|(?:[a-z0-9]{1,32}_)?sess(?:ion)?|cakephp|fe_typo_user)=[0-9a-z]{26,}"
    "|s=[0-9a-f]{32}|sessionid=[a-f]{3,}"
)
_SESSION = rf"(?:{_SESSION_NAMES})(?:[=&;]|$)|(?:{_SESSION_BY_VALUE})(?:[&;]|$)"

# ASP.NET without cookies: `/(S(…))/`, with other letters beside the S, and once a bare `/(…)/`.
_ASP_ITEM = r"[a-z]\([\w-]*\)"
_ASP_SESSION = (
    rf"\((?:(?:{_ASP_ITEM}){{0,3}}[a-z]\([\w-]{{16,}}\)(?:{_ASP_ITEM}){{0,3}}|[a-z0-5]{{24}})\)"
)
_SESSION_IN_PATH = (
    rf"(?:;(?:{_SESSION_NAMES})=[^/;]*|;(?:{_SESSION_BY_VALUE})"
    rf"|/{_ASP_SESSION}|/(?:{_SESSION_NAMES}|sessionid)[/=][0-9a-z]{{24,}})([/;?]|$)"
)
_has_token = re.compile("/[0-9A-Za-z]{24}").search

_FLAGS = re.IGNORECASE | re.ASCII
_is_session = re.compile(_SESSION, _FLAGS).match
_remove_from_path = re.compile(_SESSION_IN_PATH, _FLAGS).sub


class ParameterCleaner:
    """`urls.drop_parameters` and `urls.drop_session_ids` at work."""

    def __init__(self, settings: Urls) -> None:
        self._sessions = settings.drop_session_ids
        unwanted = "|".join(["&|$", *map(_name_pattern, settings.drop_parameters)])
        self._is_unwanted = re.compile(unwanted, _FLAGS).match
        # Found in every URL that cleaning would change.
        self.pattern = f"[?&](?:{unwanted})"
        if self._sessions:
            self.pattern += f"|[?&;](?:{_SESSION})|{_SESSION_IN_PATH}"

    def clean_path(self, path: str) -> str:
        # Most paths have none of these, which is much quicker to see.
        if self._sessions and (";" in path or "(" in path or "=" in path or _has_token(path)):
            return _remove_from_path(r"\1", path)
        return path

    def clean_query(self, query: str) -> str:
        """Empty parameters go too. The others keep their order, which a site may rely on."""
        parts = query.split("&")
        if self._sessions:
            parts = [_without_sessions(part) for part in parts]
        return "&".join([part for part in parts if not self._is_unwanted(part)])


def _without_sessions(parameter: str) -> str:
    """Some sites separate parameters with `;`."""
    if ";" not in parameter:
        return "" if _is_session(parameter) else parameter
    return ";".join([part for part in parameter.split(";") if not _is_session(part)])


def _name_pattern(name: str) -> str:
    return re.escape(name[:-1]) if name.endswith("*") else re.escape(name) + "(?:[=&]|$)"


# § The addresses of login pages. Java and Python both read these patterns.

QUERY: Final = "[?#;].*"
LOGIN: Final = (
    "(?i)(log[io]n|signin|[/._-](log[-_][io]n|sign[-_](in|on)|sso|o?auth2?|authori[sz]e"
    "|authenticate|saml2?|idp))([/._-]|$)"
)


def without_query(url: str) -> str:
    return re.sub(QUERY, "", url)


def may_be_login(url: str) -> bool:
    return re.search(LOGIN, without_query(url)) is not None


# § Scope by path: the part of a host that a seed's folder or a seed's redirect brings in.
#
# `stages.update.scope` holds the same test in SQL.

# What may follow a path that does not end in a slash, in a URL that lies under it.
BOUNDARIES: Final = ("", "/", "?", "&", "#")


def is_under(url: str, paths: Iterable[str]) -> bool:
    own = url[url.index("/", url.index("//") + 2) :]
    return any(
        own.startswith(path) and (path.endswith("/") or own[len(path) :][:1] in BOUNDARIES)
        for path in paths
    )
