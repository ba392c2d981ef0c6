"""Tells which values of settings are secrets, and masks them."""

import codecs
import difflib
import logging
import math
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Final,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)
from urllib.parse import urlsplit

from sparkcrawl.errors import InputError

# § Annotated types for settings, whose values are checked as they are loaded.

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


@dataclass(frozen=True)
class Range:
    low: float
    high: float = float("inf")


class Duration:
    """Marks a number of seconds that may also be written as text, such as `"24h"`."""


Seconds = Annotated[float, Duration, Range(0, 50 * 365 * DAY)]
PositiveSeconds = Annotated[float, Duration, Range(0.001, 50 * 365 * DAY)]
Count = Annotated[int, Range(0)]
Positive = Annotated[int, Range(1)]
Share = Annotated[float, Range(0, 1)]


# § Settings that rewrite URLs or turn them away.

_TRACKING = """utm_* gclid gclsrc dclid gbraid wbraid fbclid msclkid yclid ttclid twclid igshid
    mc_cid mc_eid mkt_tok _ga _gl _hsenc _hsmi"""

# Not `gz`, which sitemaps use, nor `js`, which ends pages such as /wiki/Node.js.
_NOT_PAGES = """avif bmp gif ico jpeg jpg png svg tif tiff webp
    avi flac m4a m4v mkv mov mp3 mp4 mpeg mpg ogg wav webm wmv
    7z apk bz2 deb dmg exe iso jar msi rar rpm tar tgz xz zip
    css eot otf ttf woff woff2"""

_PATTERN_MEMORY = 64 * 1024 * 1024


@dataclass(frozen=True)
class Urls:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    allow_domains: str | None = None
    deny_domains: str | None = None
    rewrite: tuple[tuple[str, str], ...] = ()
    drop_parameters: tuple[str, ...] = tuple(_TRACKING.split())
    drop_session_ids: bool = True
    skip_suffixes: tuple[str, ...] = tuple(_NOT_PAGES.split())
    max_repeats: Count = 3  # of one path segment; 0: no limit
    max_length: Annotated[int, Range(16, 65_536)] = 8192

    def __post_init__(self) -> None:
        for pattern in self.include:
            check_pattern("urls.include", pattern)
        for pattern in self.exclude:
            check_pattern("urls.exclude", pattern)
        for rule in self.patterns:
            if not rule.startswith(("+", "-")):
                raise InputError(f"urls.patterns: {rule!r} must start with + or -")
            check_pattern("urls.patterns", rule[1:])
        for pattern, replacement in self.rewrite:
            _check_replacement(replacement, check_pattern("urls.rewrite", pattern))
        for suffix in self.skip_suffixes:
            if not re.fullmatch(r"\.?[\w~-]+", suffix, re.ASCII):
                raise InputError(f"urls.skip_suffixes: {suffix!r} is not one suffix, such as zip")


def pattern_options() -> object:
    """The RE2 options for users' patterns. RE2 takes linear time, so none can hang a task."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.max_mem = _PATTERN_MEMORY
    return options


def check_pattern(key: str, pattern: str) -> int:
    """Raises `InputError` unless the pattern is valid RE2. Returns its number of groups."""
    import re2

    try:
        return int(re2.compile(pattern, pattern_options()).groups)
    except (re2.error, UnicodeError) as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise InputError(f"{key}: {pattern!r} is not an RE2 pattern: {cause!r}") from None


def _check_replacement(replacement: str, groups: int) -> None:
    for escaped in re.findall(r"\\(.?)", replacement, re.DOTALL):
        if escaped != "\\" and escaped not in list("0123456789"[: groups + 1]):
            raise InputError(
                f"urls.rewrite: {replacement!r} may hold only \\\\ and the groups \\0 to \\{groups}"
            )


# § Settings of the fetcher.


@dataclass(frozen=True)
class Fetch:
    agent: str = "sparkcrawl"
    contact: str | None = None
    delay: Seconds = 1
    proxy: str | None = None
    resolver: str | None = None
    time_limit: PositiveSeconds = 3 * HOUR
    slice: PositiveSeconds = 10 * MINUTE
    max_wait: Seconds = 30
    max_retry_after: Seconds = DAY
    obsolete_dates: bool = False
    timeout: PositiveSeconds = 30
    max_body: Positive = 10 * 1024 * 1024
    connections: Positive = 100
    ca_bundle: str | None = None
    allow_private: bool | tuple[str, ...] = False  # any host, or those named
    sitemaps: bool = True
    guess_sitemaps: bool = False
    headers: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    follow: bool = False
    user_agent: str | None = None
    cookies: bool = True
    cookie_file: str | None = None
    render: Literal["never", "auto", "always"] = "never"
    render_timeout: PositiveSeconds = 30
    render_post: Literal["never", "queries", "site"] = "queries"
    browser: str | None = None
    browser_sandbox: bool = True
    driver_port: Annotated[int, Range(0, 65_535)] = 0

    def __repr__(self) -> str:
        """With the proxy's login and the headers' values masked, as settings end up in logs."""
        masked = {
            "proxy": self.proxy and re.sub(r"(?s)^(\w+://)?.*@", r"\1***@", self.proxy),
            "headers": {site: dict.fromkeys(sent, "***") for site, sent in self.headers.items()},
        }
        shown = ", ".join(f"{name}={value!r}" for name, value in (vars(self) | masked).items())
        return f"Fetch({shown})"


# § Settings of the parser and of the search engine that documents go to.

MAX_SITEMAP_BYTES: Final = 50 * 1024 * 1024  # the protocol's own limit


@dataclass(frozen=True)
class Parse:
    function: str | None = None
    timeout: Annotated[float, Duration, Range(0.001, DAY)] = 30
    memory_mb: Annotated[int, Range(256)] = 2048
    max_links: Positive = 100_000
    signature: Literal["body", "text"] = "body"
    main_text: Literal["markdown", "plain", "off"] = "markdown"


@dataclass(frozen=True)
class Index:
    engine: Literal["opensearch", "elasticsearch", "solr"] | None = None
    url: str | None = None
    batch_size: Positive = 256
    batch_bytes: Positive = 5_000_000
    timeout: PositiveSeconds = 60
    retries: Count = 5
    retry_delay: PositiveSeconds = 0.5
    ca_bundle: str | None = None
    prefer: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for pattern in self.prefer:
            check_pattern("index.prefer", pattern)
        if self.url is not None:
            _check_index_url(self.url)
        if (self.engine is None) != (self.url is None):
            raise InputError("index.engine and index.url go together: set both, or neither")


def _check_index_url(url: str) -> None:
    """No message repeats the URL, which may hold a secret."""
    if "@" in url:
        raise InputError(
            "index.url must hold no credentials: "
            "set SPARKCRAWL_INDEX_USER and SPARKCRAWL_INDEX_PASSWORD in the environment"
        )
    try:
        parts = urlsplit(url)
        has_server = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise InputError("index.url has an unreadable host or port") from None
    if not has_server or not parts.path.strip("/") or parts.query or parts.fragment:
        raise InputError(
            "index.url must name a server and an index or core and nothing more, "
            "as in http://localhost:9200/pages or http://localhost:8983/solr/pages"
        )
    if not (url.isascii() and url.isprintable()) or " " in url:
        raise InputError("index.url must be ASCII with no spaces: percent-encode the rest")


# § Settings that decide which URLs are fetched, and when.

KeyMode = Literal["host", "domain", "ip"]


@dataclass(frozen=True)
class Scope:
    mode: Literal["seed-hosts", "seed-paths", "seed-domains", "web"] = "seed-hosts"
    max_depth: Count | None = None
    max_hops: Count = 10
    inherit: tuple[str, ...] = ()
    allow_traps: tuple[str, ...] = ()  # hosts

    def __post_init__(self) -> None:
        for host in self.allow_traps:
            if not re.fullmatch(r"[a-z0-9._-]+|\[[0-9a-f:.]+\]", host):
                raise InputError(
                    f"scope.allow_traps: write {host!r} as the table `notices` spells its host"
                )


@dataclass(frozen=True)
class Partition:
    mode: KeyMode = "host"
    count: Positive | None = None
    strategy: Literal["balanced", "hash"] = "balanced"
    seed: Annotated[int, Range(-(2**31), 2**31 - 1)] = 0
    default_latency: Seconds = 0.5
    map_size: Positive = 200_000


@dataclass(frozen=True)
class Generate:
    top_n: int = 50_000  # negative: no limit
    max_per_key: int | None = None
    count_by: Literal["host", "domain"] = "host"
    min_score: float = 0
    host_filter: str | None = None
    max_count_expr: str | None = None
    delay_expr: str | None = None
    url_filter: str | None = None
    max_per_host_total: Count | None = None
    rank_weight: Share = 0
    rank_by: Literal["host_harmonic", "host_pagerank", "page_pagerank"] = "host_harmonic"


@dataclass(frozen=True)
class Rank:
    task_bytes: Annotated[int, Range(0, 10**11)] = 1_200_000_000
    max_exact: Count = 1_000_000  # hosts plus links


@dataclass(frozen=True)
class Schedule:
    mode: Literal["fixed", "adaptive"] = "fixed"
    interval: PositiveSeconds = 30 * DAY
    min_interval: PositiveSeconds = MINUTE
    max_interval: PositiveSeconds = 90 * DAY
    increase: Annotated[float, Range(0)] = 0.4
    decrease: Share = 0.2
    sync: Share = 0.3
    retry_interval: Seconds = DAY
    max_retries: Positive = 3

    def __post_init__(self) -> None:
        if self.min_interval > self.max_interval:
            raise InputError("schedule.min_interval is longer than schedule.max_interval")


@dataclass(frozen=True)
class Depth:
    metric_max: Annotated[int, Range(1, 1000)] = 10
    window: Seconds = 300
    target_depth: Count | None = None
    target_share: Share = 0.8

    def __post_init__(self) -> None:
        if self.target_depth is not None and self.target_depth >= self.metric_max:
            raise InputError("depth.target_depth must be less than depth.metric_max")


# § Settings of the crawl's folder.


@dataclass(frozen=True)
class Storage:
    single_writer: bool = False
    claim_lease: PositiveSeconds = 15 * MINUTE
    rows_per_bucket: Positive = 400_000
    task_bytes: Count = 1_000_000_000
    keep_versions: Seconds = 7 * DAY
    keep_content: Seconds | None = None


# § `Config`, which holds every section of the settings.


@dataclass(frozen=True)
class Config:
    scope: Scope = field(default_factory=Scope)
    urls: Urls = field(default_factory=Urls)
    generate: Generate = field(default_factory=Generate)
    partition: Partition = field(default_factory=Partition)
    depth: Depth = field(default_factory=Depth)
    fetch: Fetch = field(default_factory=Fetch)
    parse: Parse = field(default_factory=Parse)
    schedule: Schedule = field(default_factory=Schedule)
    index: Index = field(default_factory=Index)
    store: Storage = field(default_factory=Storage)
    rank: Rank = field(default_factory=Rank)

    def __post_init__(self) -> None:
        if self.partition.mode == "ip" and self.fetch.proxy:
            raise InputError(
                "partition.mode=ip cannot be used with fetch.proxy, which resolves names itself"
            )


# § Decodes a user's text file, however an editor or a spreadsheet saved it.

# Converting line ends twice leaves `\r\r\n`.
LINE_END = re.compile(r"\r\r\n|\r\n?")

_UNDECODED = re.compile("[\udc80-\udcff]{1,20}")
_WINDOWS_1252 = {0xDC00 + n: bytes([n]).decode("cp1252", "replace") for n in range(128, 256)}

# UTF-32 comes first, as its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_file(data: bytes, name: str) -> str:
    """A small file's text, with `\\n` for every line end."""
    text = LINE_END.sub("\n", decoder_for(data).decode(data, final=True))
    warn_of_guess(text, name, first_line=1)
    return with_windows_1252(text)


def decoder_for(head: bytes) -> codecs.IncrementalDecoder:
    """A decoder for the file that starts with `head`. It drops a byte-order mark.

    Bytes that are not UTF-8 are left for `with_windows_1252`, since the first of them may lie
    far past the head.
    """
    if wide := _wide_encoding(head):
        return codecs.getincrementaldecoder(wide)("replace")
    return codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")


def with_windows_1252(text: str) -> str:
    if text.isascii():
        return text
    return _UNDECODED.sub(lambda run: run[0].translate(_WINDOWS_1252), text)


def warn_of_guess(text: str, name: str, first_line: int) -> bool:
    """Warns that text was read as Windows-1252, which cannot be told from other old encodings."""
    if text.isascii() or not (run := _UNDECODED.search(text)):
        return False
    line = first_line + text.count("\n", 0, run.start())
    logging.getLogger("sparkcrawl").warning(
        f"{name}, line {line}: not UTF-8, so read as Windows-1252 ({with_windows_1252(run[0])!r}); "
        "if that is wrong, save the file as UTF-8"
    )
    return True


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > len(head[:4096]) / 8 > min(even, odd) * 2:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


# § Reads and writes settings files.


def parse_toml(data: bytes, name: str) -> dict[str, Any]:
    text = decode_file(data, name).rstrip("\x1a")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{name}: lists or tables are nested too deeply") from None
    except ValueError as error:
        # The line itself is not shown, as it may hold a password.
        cause, _, place = str(error).partition(" (at ")
        lines = text.rstrip("\n").split("\n")
        found = re.match(r"line (\d+)", place)
        number = min(int(found[1]), len(lines)) if found else len(lines)
        hint = _hint(cause, lines[number - 1])
        raise InputError(f"{name}, line {number}: not valid TOML: {cause}{hint}") from None


def _hint(cause: str, line: str) -> str:
    if re.search("[“”„‘’]", line):
        return "; use straight quotes, not curly ones"
    if "\xa0" in line:
        return "; the line holds a no-break space"
    if "\\" in cause:
        return "; put text with backslashes in 'single quotes'"
    if re.search(r"= *\d+,\d", line):
        return "; write numbers with a decimal point and no commas"
    if re.search(r"= *[0-9.]*[A-Za-z/]", line):
        return '; text and durations need quotes, such as "24h"'
    return ""


def to_toml(settings: Mapping[str, Any]) -> str:
    """A file that loads as `settings` does. TOML has no null, so None is written `"none"`."""
    import tomli_w

    sections: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        section, dot, name = key.partition(".")
        for setting, given in ({name: value} if dot else value).items():
            sections.setdefault(section, {})[setting] = "none" if given is None else given
    return tomli_w.dumps(sections)


# § Converts a value, typed or as text, to the type of its setting.

_UNITS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_SPAN = r"([0-9]++\.?+[0-9]*+|\.[0-9]++) *+([a-z]++) *+"
_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}


def parse_duration(text: str) -> float | None:
    """The seconds in text such as `90s` or `1h30m`, or None if it is not of that form."""
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})++", text):
        return None
    spans = re.findall(_SPAN, text)
    if any(unit not in _UNITS for _, unit in spans):
        return None
    return float(sum(float(amount) * _UNITS[unit] for amount, unit in spans))


def parse_truth(text: str) -> bool | None:
    return _TRUTH.get(text.strip().lower())


def is_none(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("none", ""))


def convert(kind: Any, value: Any, key: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType) and bool in arguments:  # a switch, or the names it is on for
        truth = parse_truth(str(value))
        return convert(arguments[1], value, key) if truth is None else truth
    if origin in (Union, UnionType):
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return None if is_none(value) else convert(inner, value, key)
    if origin is Annotated:
        return _marked(arguments[0], arguments[1:], value, key)
    if origin is Literal:
        return _choice(arguments, value, key)
    if origin is tuple:
        return _items(arguments, value, key)
    readers: dict[type, Any] = {bool: _truth, int: _whole, float: _number, str: _text}
    return readers[kind](value, key)


def inline_value(text: str, key: str) -> Any:
    """A list or a table in TOML's syntax."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        raise InputError(
            f"{key}: write lists and tables as in TOML, with text in quotes, such as ['a', 'b']"
        ) from None


def _marked(kind: Any, marks: tuple[Any, ...], value: Any, key: str) -> Any:
    if Duration in marks and isinstance(value, str):
        number = _seconds(value, key)
    else:
        number = convert(kind, value, key)
    for mark in marks:
        if isinstance(mark, Range) and not mark.low <= number <= mark.high:
            bound = f"at least {mark.low}" if number < mark.low else f"at most {mark.high}"
            raise InputError(f"{key} must be {bound}, not {value!r}")
    return number


def _seconds(text: str, key: str) -> float:
    seconds = parse_duration(text)
    return _number(text if seconds is None else seconds, key, "seconds, or text such as 90s or 24h")


def _number(value: Any, key: str, wanted: str = "a number such as 0.5") -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{key} must be {wanted}, not {value!r}")
    return number


def _whole(value: Any, key: str) -> int:
    number = _number(value, key, "a whole number")
    may_be_grouped = isinstance(value, str) and re.fullmatch(r"[0-9]+\.[0-9]{3}", value.strip())
    if not number.is_integer() or may_be_grouped:
        raise InputError(f"{key} must be a whole number, not {value!r}")
    return value if isinstance(value, int) else int(number)


def _truth(value: Any, key: str) -> bool:
    truth = parse_truth(str(value))
    if truth is None:
        raise InputError(f"{key} must be true or false, not {value!r}")
    return truth


def _text(value: Any, key: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise InputError(f"{key} must be text, not {type(value).__name__}")
    return str(value)


def _choice(choices: tuple[Any, ...], value: Any, key: str) -> Any:
    for choice in choices:
        if str(choice).lower() == str(value).strip().lower():
            return choice
    raise InputError(f"{key} must be one of {', '.join(map(str, choices))}, not {value!r}")


def _items(kinds: tuple[Any, ...], value: Any, key: str) -> tuple[Any, ...]:
    if value is None or isinstance(value, str):
        value = _list_from_text(value or "", key)
    if not isinstance(value, list | tuple):
        value = [value]
    if kinds[-1] is Ellipsis:
        kinds = kinds[:1] * len(value)
    elif len(value) != len(kinds):
        raise InputError(f"{key}: each entry must be a list of {len(kinds)} values, not {value!r}")
    return tuple(convert(kind, item, key) for kind, item in zip(kinds, value, strict=True))


def _list_from_text(text: str, key: str) -> Any:
    """`[0-9]+` is one bare pattern, but `[a, b]` is a list whose quotes the shell took."""
    if is_none(text):
        return []
    if re.fullmatch(r"""\s*\[(?:\s*["'].*|.*\]\s*)""", text, re.DOTALL):
        return inline_value(text, key)
    return [text]


# § Builds a `Config` from layers of settings, led by the dataclasses' annotations.

__all__ = ["load_config", "parse_assignment", "parse_toml", "setting_kinds", "to_toml"]

# The settings whose values name files.
FILE_SETTINGS: Final = (
    *("urls.allow_domains", "urls.deny_domains", "index.ca_bundle"),
    *("fetch.ca_bundle", "fetch.cookie_file", "fetch.browser"),
)

# A section and a name; for an entry of a table, also the names that lead to it.
KeyPath = tuple[str, ...]

T = TypeVar("T")


def load_config(*layers: Mapping[str, Any]) -> Config:
    """Builds a `Config`. Later layers win: a list is replaced whole, a table entry by entry.

    Keys are nested or dotted. Values are typed, or text as on a command line.
    """
    given = overlay(each for layer in layers for each in entries(layer))
    return build_config({path: typed(path, value) for path, value in given.items()})


def entries(layer: Mapping[str, Any]) -> Iterator[tuple[KeyPath, Any]]:
    """A layer's settings, and its tables' entries. A whole table comes as None, to empty it."""
    return (each for leaf in _leaves(layer) for each in _entries(*leaf))


def overlay(given: Iterable[tuple[KeyPath, T]]) -> dict[KeyPath, T]:
    """The entries that no later one replaces, in order."""
    kept: dict[KeyPath, T] = {}
    for path, value in given:
        if _is_whole_table(path):
            kept = {other: it for other, it in kept.items() if other[:2] != path}
        kept[path] = value
    return kept


def typed(path: KeyPath, value: Any) -> Any:
    """An entry's value, checked and in the type of its setting."""
    kind = setting_kinds()[key_of(path)]
    for _ in path[2:]:
        kind = get_args(kind)[1]
    return None if _is_whole_table(path) else convert(kind, value, ".".join(path))


def build_config(values: Mapping[KeyPath, Any]) -> Config:
    """A `Config` of typed entries, as `overlay` leaves them."""
    sections: dict[str, Any] = {section: {} for section in _kinds(Config)}
    for path, value in values.items():
        table = sections
        for parent in path[:-1]:
            table = table.setdefault(parent, {})
        table[path[-1]] = {} if _is_whole_table(path) else value
    return Config(**{name: owner(**sections[name]) for name, owner in _kinds(Config).items()})


def default_of(path: KeyPath) -> Any:
    return _defaults().get(path)


def non_defaults(config: Config) -> Iterator[tuple[KeyPath, Any]]:
    return ((path, it) for path, it in entries(asdict(config)) if it != default_of(path))


def key_of(path: KeyPath) -> str:
    return ".".join(path[:2])


def is_under(path: KeyPath, key: str) -> bool:
    """Whether a dotted key names an entry, or a table or section that holds it."""
    return f"{'.'.join(path)}.".startswith(f"{'.'.join(_names(key))}.")


def check_key(key: str) -> None:
    """Raises `InputError` unless a dotted key names a section, a setting or a part of a table."""
    if key not in _kinds(Config):
        _check_path(_names(key))


def parse_assignment(text: str) -> dict[str, Any]:
    """`section.key=value` as a layer with one dotted key. `load_config` gives the value a type."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"a setting is written section.key=value, not {text!r}")
    return {key.strip(): value.strip()}


@cache
def setting_kinds() -> Mapping[str, Any]:
    """The annotation of every setting, by its dotted key."""
    return {
        f"{section}.{name}": kind
        for section, owner in _kinds(Config).items()
        for name, kind in _kinds(owner).items()
    }


def _kinds(owner: Any) -> dict[str, Any]:
    hints = get_type_hints(owner, include_extras=True)
    return {field.name: hints[field.name] for field in fields(owner) if field.init}


@cache
def _defaults() -> dict[KeyPath, Any]:
    return dict(entries(asdict(Config())))


def _names(key: str) -> KeyPath:
    return tuple(name.strip("\"'") for name in key.split("."))


def _leaves(table: Mapping[str, Any], prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in table.items():
        path = (*prefix, *(_names(str(key)) if len(prefix) < 2 else [str(key).strip("\"'")]))
        if isinstance(value, Mapping):
            yield from _leaves(value, path)
        else:
            yield path, value


def _entries(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
    _check_path(path)
    key, entry = key_of(path), path[2:]
    depth = _table_depth(setting_kinds()[key])
    if not depth:
        yield path, value
    elif isinstance(value, str) and value.startswith("{") and value.endswith("}") and not entry:
        for leaf in _leaves(inline_value(value, key), path):
            yield from _entries(*leaf)
    elif not entry and is_none(value):
        yield path, None
    elif len(entry) < depth:
        raise InputError(f"{key} is a table: set {key}{'.NAME' * depth}=VALUE")
    else:
        outer = len(entry) - depth + 1  # spare dots belong to the outermost name, often a host's
        yield (*path[:2], ".".join(entry[:outer]), *entry[outer:]), value


def _check_path(path: KeyPath) -> None:
    kind = setting_kinds().get(key_of(path))
    if kind is None or (path[2:] and not _table_depth(kind)):
        raise _unknown(".".join(path))


def _is_whole_table(path: KeyPath) -> bool:
    return len(path) == 2 and _table_depth(setting_kinds().get(key_of(path))) > 0


def _table_depth(kind: Any) -> int:
    return 1 + _table_depth(get_args(kind)[1]) if get_origin(kind) is Mapping else 0


def _unknown(key: str) -> InputError:
    def likeness(known: str) -> tuple[bool, float]:
        same_name = known.partition(".")[2] == key.lower().rpartition(".")[2]
        return same_name, difflib.SequenceMatcher(None, known, key.lower()[:100]).ratio()

    return InputError(
        f"unknown setting {key!r}; did you mean {max(setting_kinds(), key=likeness)}?"
    )


# § Tells which values of settings are secrets, and masks them.

_MASK: Final = "***"
_REFERENCE: Final = r"\$\{\w+\}"
# As in `Bearer ${TOKEN}` and `id=${ID}; key=${KEY}`.
_ONLY_REFERENCES: Final = re.compile(rf'(?:[A-Za-z-]+ +)?(?:(?:[\w.-]+=)?"?{_REFERENCE}[\s";,:]*)+')
_PUBLIC_HEADERS: Final = re.compile(r"(?i)accept(-\w+)?|cache-control|dnt|from|user-agent")
_LOGIN: Final = re.compile(r"(?s)(\w+://)?(.*)(@.*)")


def masked(path: KeyPath, value: Any) -> Any:
    """A setting's value, with `***` in place of any secret that it holds in the clear."""
    key = key_of(path)
    if key == "fetch.headers" and value:
        is_public = _PUBLIC_HEADERS.fullmatch(path[-1]) or _ONLY_REFERENCES.fullmatch(value.strip())
        return value if is_public else _MASK
    if key in ("fetch.proxy", *FILE_SETTINGS) and (found := _LOGIN.fullmatch(value or "")):
        scheme, login, place = found.groups("")
        user, _, password = login.partition(":")
        # A proxy's user with no password is a token. In a file's URI it names a container.
        secret = password or user if key == "fetch.proxy" else scheme and password
        if re.sub(_REFERENCE, "", secret):
            return f"{scheme}{_MASK}{place}"
    return value
