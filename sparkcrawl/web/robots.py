"""Reads what an origin's robots.txt and tdmrep.json allow, ask for and reserve.

`RobotsRules` is the answer for one agent. Below it are the reader of robots.txt (RFC 9309), the
matcher of its paths, and the reader of tdmrep.json (W3C TDMRep), in which a site reserves text and
data mining.
"""

import codecs
import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes

from sparkcrawl.values import DAY

logger = logging.getLogger(__name__)

MAX_CRAWL_DELAY = DAY
MAX_PREFERENCES = 100
MAX_PREFERENCE_LENGTH = 200

# Agents that gather text for models. A site that turns one away by name is opting out.
AI_AGENTS = (
    "AI2Bot",
    "anthropic-ai",
    "Applebot-Extended",
    "Bytespider",
    "CCBot",
    "ClaudeBot",
    "cohere-ai",
    "cohere-training-data-crawler",
    "Diffbot",
    "FacebookBot",
    "Google-Extended",
    "GPTBot",
    "meta-externalagent",
    "omgili",
    "omgilibot",
)
_AI_TOKENS = frozenset(name.lower() for name in AI_AGENTS)


class RobotsRules:
    """A robots.txt and tdmrep.json as they apply to one agent. An empty body allows everything."""

    def __init__(self, body: bytes, agent: str, tdmrep: bytes | None = None) -> None:
        self._tdm_rules = TdmRules(tdmrep)
        agent = agent.lower()
        file = read_robots(body, _AI_TOKENS | {agent})
        everyone = file.groups.get(EVERYONE, Group())
        ours = file.groups.get(agent, everyone)
        self._matcher = PathMatcher(ours.rules)
        self.crawl_delay = ours.crawl_delay and min(ours.crawl_delay, MAX_CRAWL_DELAY)
        self.sitemaps = list(dict.fromkeys(filter(None, file.sitemaps)))
        self._ai_rules = _ai_rules(file)
        lines = file.ungrouped.preferences + (ours.preferences or everyone.preferences)
        self._preferences = [_Preference(*line) for line in lines[:MAX_PREFERENCES]]

    def allows(self, url: str, logged_as: str | None = None) -> bool:
        """Returns whether the URL may be fetched.

        The log shows `logged_as` in place of a URL that may contain a session id.
        """
        rule = self._matcher.deciding_rule(url)
        if rule:
            logger.debug("%s: robots.txt says %s", logged_as or url, rule)
        return rule is None or rule.allows

    def optouts(self, url: str) -> list[str]:
        """Returns the AI and text-mining signals that cover a URL."""
        found = [
            signal for rules, named in self._ai_rules if rules.forbids(url) for signal in named
        ]
        covering = [each for each in self._preferences if each.covers(url)]
        for preference in covering:
            if not any(other.overrides(preference) for other in covering):
                found += preference.refusals
        return list(dict.fromkeys(found + self._tdm_rules.optouts(url)))


class _Preference:
    """A line such as `Content-Usage: /blog/ train-ai=n`, whose path is optional."""

    def __init__(self, field: str, value: str) -> None:
        self.field, self.path = field, ""
        if value.startswith("/"):
            self.path, _, value = value.replace("\t", " ").partition(" ")
        self.covers = PathMatcher([PathRule(self.path or "/", allows=False)]).forbids
        items = "".join(value.lower().split())[:MAX_PREFERENCE_LENGTH].split(",")
        self.refusals = refusals(field, items)

    def overrides(self, other: "_Preference") -> bool:
        return self.field == other.field and len(self.path) > len(other.path)


def refusals(field: str, preferences: Iterable[str]) -> list[str]:
    """Returns an opt-out for each preference that says no, such as `train-ai=n`."""
    return [f"{field}: {item}" for item in preferences if item.endswith(("=n", "=no"))]


def _ai_rules(file: "RobotsFile") -> list[tuple["PathMatcher", list[str]]]:
    """Groups the AI agents by their rules, which are mostly alike, to match each URL once."""
    signals = defaultdict(list)
    for name in AI_AGENTS:
        if group := file.groups.get(name.lower()):
            signals[tuple(group.rules)].append(f"robots.txt: {name}")
    return [(PathMatcher(rules), named) for rules, named in signals.items()]


EVERYONE = "*"

_PRINTABLE = bytes(range(0x20, 0x7F)) + b"\t"
# What an author sees as a space, or not at all. The last is the no-break space of Latin-1.
_SPACES = (
    " \t\v\f\0\x1a\xa0\xad\u1680\u180e\u202f\u205f\u2060\u3000\ufeff"
    + "".join(map(chr, [*range(0x2000, 0x2010), *range(0x202A, 0x202F)]))
    + "\udca0"
)
_INDENTS = _SPACES.replace("\ufeff", "")  # a byte-order mark counts only at the file's start
_AS_SPACES = str.maketrans(dict.fromkeys(_SPACES, " ") | {"：": ":", "\u2010": "-", "\u2011": "-"})
_LINE_END = re.compile("[\r\n\x85\u2028\u2029]")
_TOKEN = re.compile(r"\*(?=\s|$)|[a-z0-9_-]+")
_FIELD_SPELLINGS = {
    "agent": "use[rg][- ]?agent",
    "allow": "allow",
    "disallow": "d[ie]ss?all?ow|diasllow|disallaw",
    "delay": "crawl[- ]?delay",
    "sitemap": "site-?maps?",
    "usage": "content-usage",
    "signal": "content-signal",
}
_FIELDS = "|".join(f"(?P<{name}>{spelling})" for name, spelling in _FIELD_SPELLINGS.items())
_FIELD = re.compile(rf"(?:{_FIELDS})(?:\s*:|\s|$)", re.IGNORECASE)
_AMOUNT = re.compile(
    r"(?P<number>(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]+)?)\s*"
    r"(?:(?:(?P<ms>ms|msecs?|millis\w*)|(?P<s>s|secs?|seconds?)|(?P<m>m|mins?|minute[sn]?)"
    r"|(?P<h>h|hrs?|hours?))(?![a-z])\s*)?"
)
_UNIT_SECONDS = {"ms": 0.001, "m": 60, "h": 3600}


@dataclass
class Group:
    """The merged rules of all the groups that name one agent."""

    rules: list["PathRule"] = field(default_factory=list)
    crawl_delay: float | None = None
    preferences: list[tuple[str, str]] = field(default_factory=list)  # field and value


@dataclass
class RobotsFile:
    groups: dict[str, Group] = field(default_factory=dict)
    ungrouped: Group = field(default_factory=Group)  # what comes before the first agent
    sitemaps: list[str] = field(default_factory=list)


def read_robots(body: bytes, agents: Collection[str]) -> RobotsFile:
    """Reads the groups of `*` and of `agents`, which are in lower case (RFC 9309 2.2.1)."""
    file = RobotsFile()
    members = {"": file.ungrouped}
    # A Crawl-delay does not end a group, yet it is meant only for the agents just above it.
    delayed: dict[str, Group] = {}
    group_ended, delay_ended = True, False
    for name, value in _directives(body):
        if name == "agent":
            members = {} if group_ended else members
            delayed = {} if group_ended or delay_ended else delayed
            group_ended = delay_ended = False
            token = _TOKEN.match(value.lower())
            if token and (token[0] == EVERYONE or token[0] in agents):
                members[token[0]] = delayed[token[0]] = file.groups.setdefault(token[0], Group())
        elif name in ("allow", "disallow"):
            group_ended = True
            rule = PathRule(value, allows=name == "allow")
            for group in members.values():
                group.rules.append(rule)
        elif name == "delay":
            delay_ended = True
            for group in delayed.values():
                group.crawl_delay = max(group.crawl_delay or 0, _delay_seconds(value)) or None
        elif name == "sitemap":
            file.sitemaps.append(value)
        else:
            for group in members.values():
                group.preferences.append((f"content-{name}", value))
    return file


def has_directives(body: bytes) -> bool:
    """Returns whether a body is a robots.txt at all."""
    return any(name in ("agent", "sitemap", "usage", "signal") for name, _ in _directives(body))


def _directives(body: bytes) -> Iterator[tuple[str, str]]:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        body = body.decode("utf-16", "replace").encode()
    text = body.lstrip(codecs.BOM_UTF8).decode(errors="surrogateescape")
    for written in _LINE_END.split(text):
        line = written.partition("#")[0].rstrip(_SPACES).lstrip(_INDENTS)
        spaced = line if line.isascii() else line.translate(_AS_SPACES)
        if (match := _FIELD.match(spaced)) and (name := match.lastgroup):
            # Within a URL, a Unicode space is a character like any other.
            value = (line if name in ("allow", "disallow", "sitemap") else spaced)[match.end() :]
            # Escaping the bytes, as a URL does, suits any encoding that the file may be in.
            yield name, quote(value.strip(_SPACES), _PRINTABLE, errors="surrogateescape")


def _delay_seconds(value: str) -> float:
    """Reads `10`, `0,5`, `10s`, `500 ms`, `2 minutes` and `1m30s`. Other words are ignored."""
    text, seconds = value.lower().lstrip("\"'=:+ "), 0.0
    while amount := _AMOUNT.match(text):
        unit = amount.lastgroup or "number"
        seconds += float(amount["number"].replace(",", ".")) * _UNIT_SECONDS.get(unit, 1)
        if unit == "number":
            break
        text = text[amount.end() :]
    return seconds if math.isfinite(seconds) else 0


_UNINDEXED_RULES = 64
_GRAM = 4
_PATH_AND_QUERY = re.compile(r"(?:[^:/?#]+://[^/?#]*)?([^#]*)")

# Escapes are compared decoded, but an escaped `/` or `?` is no delimiter. Each gets a stand-in
# that no decoded byte can equal.
_ESCAPED_DELIMITER = re.compile("%(2F|3F)", re.IGNORECASE)
_STAND_INS = {"/": "\u0100", "?": "\u0101"}
_ESCAPE_DELIMITERS = str.maketrans(_STAND_INS)


class PathRule(NamedTuple):
    pattern: str
    allows: bool

    def __str__(self) -> str:
        return f"{'Allow' if self.allows else 'Disallow'}: {self.pattern}"


class PathMatcher:
    """Matches URLs against Allow and Disallow rules (RFC 9309 2.2.2 and 2.2.3).

    The longest pattern, as written, decides; of two as long, the one that allows. Many rules are
    indexed by a few characters of each, so that a URL is tried against few.
    """

    def __init__(self, rules: Iterable[PathRule]) -> None:
        usable = [rule for rule in dict.fromkeys(rules) if rule.pattern.startswith(("/", "*"))]
        usable.sort(key=lambda rule: (len(rule.pattern), rule.allows), reverse=True)
        self._patterns = [_Pattern(rule) for rule in usable]
        self._index = _index_by_gram(self._patterns) if len(usable) > _UNINDEXED_RULES else {}
        self._gram_lengths = set(map(len, self._index))

    def deciding_rule(self, url: str) -> PathRule | None:
        if not self._patterns:
            return None
        spellings = _path_spellings(url)
        if "/robots.txt" in spellings:
            return None
        for pattern in self._candidates(spellings):
            for path in spellings:
                if path.startswith(pattern.prefix) and pattern.matches_rest(path):
                    return pattern.rule
        return None

    def forbids(self, url: str) -> bool:
        rule = self.deciding_rule(url)
        return rule is not None and not rule.allows

    def _candidates(self, spellings: set[str]) -> Iterable["_Pattern"]:
        if not self._index:
            return self._patterns
        grams = {
            path[start : start + length]
            for path in spellings
            for length in self._gram_lengths
            for start in range(len(path) - length + 1)
        }
        ranks = [rank for gram in grams for rank in self._index.get(gram, ())]
        return map(self._patterns.__getitem__, sorted(ranks))


class _Pattern:
    """The literal pieces between a rule's wildcards."""

    __slots__ = ("is_anchored", "pieces", "prefix", "rule")

    def __init__(self, rule: PathRule) -> None:
        self.rule = rule
        self.is_anchored = rule.pattern.endswith("$")
        path, mark, query = rule.pattern.removesuffix("$").partition("?")
        written = path + mark + query.replace("/", "%2F").replace("?", "%3F")
        self.prefix, *self.pieces = map(_decoded, written.split("*"))

    def matches_rest(self, path: str) -> bool:
        """Returns whether a path that starts with `prefix` matches the rest of the pattern."""
        position = len(self.prefix)
        for piece in self.pieces:
            found = path.find(piece, position)
            if found < 0:
                return False
            position = found + len(piece)
        if not self.is_anchored or position == len(path):
            return True
        return bool(self.pieces) and path.endswith(self.pieces[-1])


def path_and_query(url: str) -> str:
    match = _PATH_AND_QUERY.match(url)
    return match[1] if match else ""


def _index_by_gram(patterns: Sequence[_Pattern]) -> dict[str, list[int]]:
    """Files each pattern's rank under the rarest of the n-grams that a match must contain."""
    index: dict[str, list[int]] = {}
    for rank, pattern in enumerate(patterns):
        grams = [
            piece[start : start + _GRAM]
            for piece in filter(None, (pattern.prefix, *pattern.pieces))
            for start in range(max(len(piece) - _GRAM, 0) + 1)
        ]
        rarest = min(reversed(grams), key=lambda gram: len(index.get(gram, ())), default="")
        index.setdefault(rarest, []).append(rank)
    return index


def _path_spellings(url: str) -> set[str]:
    """Returns a URL's decoded path and query, with and without `/` and `?` escaped in the query."""
    written = _decoded(path_and_query(url))
    written = written if written.startswith("/") else f"/{written}"
    path, mark, query = written.partition("?")
    return {written, path + mark + query.translate(_ESCAPE_DELIMITERS)}


def _decoded(text: str) -> str:
    """Decodes escapes to one character for each byte, so that they need not be UTF-8."""
    if "%" not in text and text.isascii():
        return text
    parts = _ESCAPED_DELIMITER.split(text)
    parts[::2] = [unquote_to_bytes(part).decode("latin-1") for part in parts[::2]]
    parts[1::2] = [_STAND_INS[chr(int(code, 16))] for code in parts[1::2]]
    return "".join(parts)


TDMREP_PATH = "/.well-known/tdmrep.json"
RESERVATION, POLICY = "tdm-reservation", "tdm-policy"  # also headers and meta tags
NO_RULES = b"[]"
UNREAD = b"null"  # stored if the first request failed or was put off, so that it is repeated

MAX_TDM_RULES = 1000
MAX_SIGNAL_LENGTH = 200


class _TdmRule(NamedTuple):
    covers: Callable[[str], bool]
    optouts: list[str]


class TdmRules:
    """The rules of one tdmrep.json. A body that is not such a file has none."""

    def __init__(self, body: bytes | None) -> None:
        self._rules = [
            _tdm_rule(entry) for entry in (tdmrep_entries(body or NO_RULES) or [])[:MAX_TDM_RULES]
        ]

    def optouts(self, url: str) -> list[str]:
        """Returns the opt-outs of the first rule that matches, not the longest as in robots.txt."""
        return next((rule.optouts for rule in self._rules if rule.covers(url)), [])


def tdmrep_entries(body: bytes) -> list[dict[str, Any]] | None:
    """Returns the rules that name a location, or None if the body is no JSON array or object."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return None
    if not isinstance(found, list | dict):
        return None
    listed = found if isinstance(found, list) else [found]
    return [it for it in listed if isinstance(it, dict) and isinstance(it.get("location"), str)]


def _tdm_rule(entry: dict[str, Any]) -> _TdmRule:
    location = path_and_query(entry["location"].strip())
    pattern = quote(location, bytes(range(0x21, 0x7F)), errors="replace")
    rooted = pattern if pattern.startswith(("/", "*")) else f"/{pattern}"
    optouts = []
    if entry.get(RESERVATION) in (1, "1"):
        optouts.append(RESERVATION)
        if isinstance(policy := entry.get(POLICY), str) and policy and policy.isprintable():
            optouts.append(f"{POLICY}: {policy.strip()}"[:MAX_SIGNAL_LENGTH])
    return _TdmRule(PathMatcher([PathRule(rooted, allows=False)]).forbids, optouts)
