"""Applies the `[urls]` settings: each URL is resolved, normalised, rewritten and filtered."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import re2

from sparkcrawl.config import Urls, pattern_options
from sparkcrawl.errors import InputError
from sparkcrawl.web.urls.domains import CACHED_HOSTS, DomainSet, domain_of
from sparkcrawl.web.urls.normalize import (
    MAX_HOST_LENGTH,
    PLAIN_NAME,
    PLAIN_PATH,
    PLAIN_QUERY,
    UrlParts,
    is_usable_host,
    parse,
    route_of,
)

MAX_HREF_LENGTH = 131_072
MAX_CACHED_LENGTH = 400  # of a link and its folder together, which bounds the cache in bytes

# Most links are in normal form as written. Those are split here and never reach the URL parser.
_split_plain = re.compile(
    rf"(https?://[a-z0-9.:-]{{1,260}}+(?=/))?+([{PLAIN_PATH}]++)(?:\?([{PLAIN_QUERY}]*+))?"
    r"(?:#(?![/!])|\Z)"
).match
# A link that leads to the same place from every page of a folder: not `?a`, `#a` or `http:a`.
_ignores_page = re.compile(r"https?://|[\w./%~-]++(?!:|[\t\n\r+])").match
# The rules that `forbids` may return.
OPERATORS_RULES = (
    *("taken_down", "denied_domain", "unlisted_domain"),
    *("excluded", "not_included", "pattern"),
)

_SCHEMES = ("http://", "https://")
_ROOTED = ("/", *_SCHEMES)  # those that also lead to the same place from every folder of a site


class Target(NamedTuple):
    """A normalised URL, and the rule that rejects it if one does."""

    url: str
    host: str
    domain: str
    rejected: str | None


class Site(NamedTuple):
    """What all the URLs of one origin share."""

    origin: str
    host: str
    domain: str
    rejected: str | None


Resolver = Callable[[str], Target | None]
_State = tuple[Urls, DomainSet | None, DomainSet | None, bool, frozenset[str]]

_new_tuple = tuple.__new__  # twice as fast as a named tuple's own constructor


class UrlPolicy:
    """Checks URLs against the `[urls]` settings, the domain lists and takedowns.

    `allow` and `deny` have names as `clean_host` spells them. With `hash_routes`, a fragment such
    as `#/guide` stays part of its URL.
    """

    def __init__(
        self,
        settings: Urls,
        allow: Iterable[str] | None = None,
        deny: Iterable[str] | None = None,
        hash_routes: bool = False,
        taken_down: Iterable[str] = (),
    ) -> None:
        allowed, denied = (None if names is None else DomainSet(names) for names in (allow, deny))
        self.__setstate__((settings, allowed, denied, hash_routes, frozenset(taken_down)))

    def __getstate__(self) -> _State:
        return self.settings, self._allow, self._deny, self._hash_routes, self._taken_down

    def __setstate__(self, state: _State) -> None:
        settings, self._allow, self._deny, self._hash_routes, self._taken_down = state
        self.settings: Urls = settings
        has_lists = self._allow is not None or self._deny is not None
        self.lists_domains = has_lists or bool(self._taken_down)
        self.suffixes = frozenset(suffix.lstrip(".").lower() for suffix in settings.skip_suffixes)
        self.parameters = ParameterCleaner(settings)
        has_patterns = settings.include or settings.exclude or settings.patterns
        self._patterns = PatternFilter(settings) if has_patterns else None
        self._rewriter = Rewriter(settings) if settings.rewrite else None
        self.site = lru_cache(CACHED_HOSTS)(self._site)
        self._links = LinkCache[Target]()

    def check(self, href: str, base: str | None = None) -> Target | None:
        """Returns where a link leads, or None if that is not an http(s) URL."""
        plain = _split_plain(href)
        if plain and plain[1] and "/." not in plain[2] and (site := self.site(plain[1])):
            return self._admit(site, plain[2], plain[3])
        return self._parse_and_admit(href, base)

    def resolver(self, base: str) -> Resolver:
        """Returns a `check` for one page's links, cached because the next page repeats them."""
        page = self._split(base)
        if page is None:
            return self.check
        origin, folder = page.origin, page.path[: page.path.rfind("/") + 1]
        room = MAX_CACHED_LENGTH - len(origin) - len(folder)
        if room <= 0:  # the cache would keep the folder's name
            return lambda href: self.check(href, base)
        of_site, of_folder = self._links.of(origin), self._links.of(origin + folder)

        def resolve(href: str) -> Target | None:
            if target := of_folder.get(href) or of_site.get(href):
                return target
            if href in ("", "#"):
                return self.check(base.partition("#")[0] + "#")
            if len(href) > room or not _ignores_page(href):
                return self.check(href, base)
            if target := self._check_in_folder(origin, folder, href):
                self._links.add(of_site if href.startswith(_ROOTED) else of_folder, href, target)
            return target

        return resolve

    def rejection(self, url: str, host: str) -> str | None:
        """Returns the rule that turns a stored URL away, without normalising it again."""
        address = url.partition("#")[0].partition("?")[0].partition("://")[2]
        path = "/" + address.partition("/")[2]
        return self.host_rejection(host) or self._url_rejection(url, path)

    def forbids(self, url: str, host: str, is_sitemap: bool = False) -> str | None:
        """Returns the operator's list, pattern or takedown that forbids requesting a URL."""
        if rule := self.host_rejection(host):
            return rule
        return self._patterns.rejection(url, is_sitemap) if self._patterns else None

    def as_sitemap(self, target: Target) -> Target:
        """Checks a target again as a sitemap, to which `urls.include` does not apply."""
        if target.rejected != "not_included":
            return target
        return target._replace(rejected=self.forbids(target.url, target.host, is_sitemap=True))

    def fingerprint(self) -> str:
        """Returns `lists_hash`, a colon, and a hash of the takedowns."""
        takedowns = hashlib.sha256(json.dumps(sorted(self._taken_down)).encode())
        return f"{self.lists_hash()}:{takedowns.hexdigest()[:16]}"

    def lists_hash(self) -> str:
        """Returns a hash of the lists and patterns that `forbids` applies, or "" with none."""
        if not self._patterns and self._allow is None and self._deny is None:
            return ""
        urls = self.settings
        lists = [it and hashlib.sha256(bytes(it)).hexdigest() for it in (self._allow, self._deny)]
        rules = urls.include, urls.exclude, urls.patterns, lists
        return hashlib.sha256(json.dumps(rules).encode()).hexdigest()[:16]

    def host_rejection(self, host: str) -> str | None:
        if not is_usable_host(host):
            return "bad_host"
        if host in self._taken_down:
            return "taken_down"
        if self._deny and self._deny.covers(host):
            return "denied_domain"
        if self._allow and not self._allow.covers(host):
            return "unlisted_domain"
        return None

    def _split(self, url: str) -> UrlParts | None:
        """Parses a URL, with a shortcut for one that is in normal form."""
        plain = _split_plain(url)
        if plain and plain[1] and "/." not in plain[2] and (site := self.site(plain[1])):
            return UrlParts(site.origin, site.host, plain[2], plain[3] or "")
        return parse(url)

    def _site(self, origin: str) -> Site | None:
        scheme, _, host = origin.partition("://")
        is_normal = scheme in ("http", "https") and PLAIN_NAME.fullmatch(host)
        parts = UrlParts(origin, host, "/", "") if is_normal else parse(origin)
        if parts is None:
            return None
        return Site(
            parts.origin, parts.host, domain_of(parts.host), self.host_rejection(parts.host)
        )

    def _site_of(self, parts: UrlParts) -> Site:
        site = self.site(parts.origin) if len(parts.host) <= MAX_HOST_LENGTH else None
        return site or Site(parts.origin, parts.host, parts.host, "bad_host")

    def _check_in_folder(self, origin: str, folder: str, href: str) -> Target | None:
        """Checks a link on a page in that folder. A plain relative link needs no parser."""
        if href.startswith(_SCHEMES):
            return self.check(href, origin + folder)
        rest, parent = href, folder
        while rest.startswith("../"):
            rest, parent = rest[3:], parent[: parent.rfind("/", 0, -1) + 1] or "/"
        plain = _split_plain(rest)
        if plain and not plain[1] and ":" not in plain[2] and not href.startswith("//"):
            path = plain[2] if href[0] == "/" else parent + plain[2]
            if "/." not in path and (site := self.site(origin)):
                return self._admit(site, path, plain[3])
        return self.check(href, origin + folder)

    def _parse_and_admit(
        self, href: str, base: str | None = None, rewrite: bool = True
    ) -> Target | None:
        parts = parse(href, base) if len(href) <= MAX_HREF_LENGTH else None
        if parts is None:
            return None
        route = route_of(href, base) if self._hash_routes else ""
        return self._admit(self._site_of(parts), parts.path, parts.query, route, rewrite)

    def _admit(
        self, site: Site, path: str, query: str | None, route: str = "", rewrite: bool = True
    ) -> Target | None:
        origin, host, domain, rejected = site
        while (cleaned := self.parameters.clean_path(path)) != path:
            parts = parse(origin + cleaned)  # `/..;jsessionid=1` leaves a `/..`
            path = parts.path if parts else cleaned
        url = origin + path
        if query and (query := self.parameters.clean_query(query)):
            url = f"{url}?{query}"
        url += route
        if rewrite and self._rewriter and (rewritten := self._rewriter.rewrite(url)) != url:
            target = self._parse_and_admit(rewritten, rewrite=False)
            return target or Target(url, host, domain, "bad_rewrite")
        return _new_tuple(Target, (url, host, domain, rejected or self._url_rejection(url, path)))

    def _url_rejection(self, url: str, path: str) -> str | None:
        if len(url) > self.settings.max_length:
            return "too_long"
        if "." in path and path.rpartition(".")[2].lower() in self.suffixes:
            return "suffix"
        if 0 < (limit := self.settings.max_repeats) < path.count("/") and _repeats(path, limit):
            return "repeating_path"
        return self._patterns.rejection(url) if self._patterns else None


def _repeats(path: str, limit: int) -> bool:
    segments = path[1:].split("/")
    return len(segments) - len(set(segments)) >= limit and max(Counter(segments).values()) > limit


MAX_ENTRIES = 2**16

T = TypeVar("T")


class LinkCache(Generic[T]):
    """A cache of resolved links, with a plain dictionary for each site or folder.

    It starts afresh when it is full, which costs far less than tracking each entry's use.
    """

    def __init__(self) -> None:
        self._places: dict[str, dict[str, T]] = {}
        self._entries = 0

    def of(self, place: str) -> dict[str, T]:
        """Returns the links that are cached for a site or folder, by href."""
        if place not in self._places:
            self._count_entry()
        return self._places.setdefault(place, {})

    def add(self, links: dict[str, T], href: str, target: T) -> None:
        self._count_entry()
        links[href] = target

    def _count_entry(self) -> None:
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            for links in self._places.values():
                links.clear()
            self._places, self._entries = {}, 1


_REFERENCE = re.compile(r"\\(.)")


class PatternFilter:
    """Tries `urls.exclude`, `urls.include` and `urls.patterns` in one pass over a URL."""

    def __init__(self, settings: Urls) -> None:
        self._settings = settings
        self._first_include = len(settings.exclude)
        self._first_rule = self._first_include + len(settings.include)
        ordered = [rule[1:] for rule in settings.patterns]
        self._matches = _compile_set([*settings.exclude, *settings.include, *ordered]).Match

    def rejection(self, url: str, is_sitemap: bool = False) -> str | None:
        """Returns the rule that rejects a URL. `urls.include` does not apply to a sitemap."""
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
    """Applies `urls.rewrite`. Each rule in turn replaces all its matches."""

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
    """Removes session ids and tracking parameters, which give one page many URLs."""

    def __init__(self, settings: Urls) -> None:
        self._sessions = settings.drop_session_ids
        unwanted = "|".join(["&|$", *map(_name_pattern, settings.drop_parameters)])
        self._is_unwanted = re.compile(unwanted, _FLAGS).match
        # This matches every URL that cleaning would change.
        self.pattern = f"[?&](?:{unwanted})"
        if self._sessions:
            self.pattern += f"|[?&;](?:{_SESSION})|{_SESSION_IN_PATH}"

    def clean_path(self, path: str) -> str:
        # Most paths have none of these, which is much quicker to see.
        if self._sessions and (";" in path or "(" in path or "=" in path or _has_token(path)):
            return _remove_from_path(r"\1", path)
        return path

    def clean_query(self, query: str) -> str:
        """Drops unwanted and empty parameters. The rest keep their order, which may matter."""
        parts = query.split("&")
        if self._sessions:
            parts = [_without_sessions(part) for part in parts]
        return "&".join([part for part in parts if not self._is_unwanted(part)])


def _without_sessions(parameter: str) -> str:
    """Removes session ids from a parameter, or from several that `;` separates."""
    if ";" not in parameter:
        return "" if _is_session(parameter) else parameter
    return ";".join([part for part in parameter.split(";") if not _is_session(part)])


def _name_pattern(name: str) -> str:
    return re.escape(name[:-1]) if name.endswith("*") else re.escape(name) + "(?:[=&]|$)"
