"""Every setting, with its type, its default and its meaning.

`docs/settings.md` and `conf/crawl.toml` are made from the docstrings here: after a change, run
`python -m docs.generate_settings`. The sections are plain dataclasses, so executors unpickle them
without importing pydantic, which only checks the values that users give. The types, with the
spellings that each accepts, are in `values.py`.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Final, Literal
from urllib.parse import urlsplit

from sparkcrawl.errors import InputError
from sparkcrawl.values import (
    DAY,
    HOUR,
    MINUTE,
    Choice,
    Count,
    Duration,
    InFlight,
    Number,
    OrNone,
    Positive,
    PositiveSeconds,
    Range,
    Seconds,
    Share,
    Switch,
    SwitchOrTexts,
    Text,
    TextPairs,
    Texts,
    Whole,
)

MAX_SITEMAP_BYTES: Final = 50 * 1024 * 1024  # the protocol's own limit

# The settings whose values name files.
FILE_SETTINGS: Final = (
    *("urls.allow_domains", "urls.deny_domains", "index.ca_bundle"),
    *("fetch.ca_bundle", "fetch.cookie_file", "fetch.browser"),
)

_TRACKING = """utm_* gclid gclsrc dclid gbraid wbraid fbclid msclkid yclid ttclid twclid igshid
    mc_cid mc_eid mkt_tok _ga _gl _hsenc _hsmi"""
# Not `gz`, which sitemaps use, nor `js`, which ends pages such as /wiki/Node.js.
_NOT_PAGES = """avif bmp gif ico jpeg jpg png svg tif tiff webp
    avi flac m4a m4v mkv mov mp3 mp4 mpeg mpg ogg wav webm wmv
    7z apk bz2 deb dmg exe iso jar msi rar rpm tar tgz xz zip
    css eot otf ttf woff woff2"""
_PATTERN_MEMORY = 64 * 1024 * 1024

_MASK = "***"
_REFERENCE = r"\$\{\w+\}"
# As in `Bearer ${TOKEN}` and `id=${ID}; key=${KEY}`.
_ONLY_REFERENCES = re.compile(rf'(?:[A-Za-z-]+ +)?(?:(?:[\w.-]+=)?"?{_REFERENCE}[\s";,:]*)+')
_PUBLIC_HEADERS = re.compile(r"(?i)accept(-\w+)?|cache-control|dnt|from|user-agent")
_LOGIN = re.compile(r"(?s)(\w+://)?(.*)(@.*)")

# A section and a name; for an entry of a table, also the names that lead to it.
SettingPath = tuple[str, ...]


@dataclass(frozen=True)
class Scope:
    """These choose the links that a crawl keeps. See [Steering](steering.md)."""

    mode: Choice[Literal["seed-hosts", "seed-paths", "seed-domains", "web"]] = "seed-hosts"
    """New links are kept within the `seed-hosts`, `seed-paths`, `seed-domains` or whole `web`."""
    max_depth: OrNone[Count] = None
    """Deeper links are dropped. Seeds have depth 0."""
    max_hops: Count = 10
    """This many redirects and sitemap indexes are followed in a row."""
    inherit: Texts = ()
    """These entries of a seed's metadata pass down its links."""
    allow_traps: Texts = ()
    """These hosts' links are followed even where they yield no new text."""

    def __post_init__(self) -> None:
        for host in self.allow_traps:
            if not re.fullmatch(r"[a-z0-9._-]+|\[[0-9a-f:.]+\]", host):
                raise InputError(
                    f"scope.allow_traps: write {host!r} as the table `notices` spells its host"
                )


@dataclass(frozen=True)
class Urls:
    """These rewrite or reject URLs. Patterns are RE2, and match anywhere in the normalised URL.
    See [URL rules](urls.md).
    """

    include: Texts = ()
    """If any patterns are given, a URL must match one."""
    exclude: Texts = ()
    """A URL that matches one is rejected, whatever `include` says."""
    patterns: Texts = ()
    """Rules are `+pattern` or `-pattern`, as in Nutch. The first match decides, and no match
    rejects."""
    allow_domains: OrNone[Text] = None
    """Hosts outside this [file of names](seeds.md#domain-lists) are rejected, so an empty file
    rejects all."""
    deny_domains: OrNone[Text] = None
    """Hosts in this file are rejected, whatever `allow_domains` says."""
    rewrite: TextPairs = ()
    r"""Each `[pattern, replacement]` in turn replaces all its matches, with groups as `\1`. The
    result is normalised again."""
    drop_parameters: Texts = tuple(_TRACKING.split())
    """These query parameters are removed, ignoring case. A final `*` matches any ending."""
    drop_session_ids: Switch = True
    """Session ids are removed from queries and paths."""
    skip_suffixes: Texts = tuple(_NOT_PAGES.split())
    """Paths with these endings are rejected."""
    max_repeats: Count = 3
    """One component may occur this often in a path. 0 means no limit."""
    max_length: Annotated[Whole, Range(16, 65_536)] = 8192
    """A normalised URL may have this many characters, 65,536 at most."""

    def __post_init__(self) -> None:
        for pattern in self.include:
            _check_pattern("urls.include", pattern)
        for pattern in self.exclude:
            _check_pattern("urls.exclude", pattern)
        for rule in self.patterns:
            if not rule.startswith(("+", "-")):
                raise InputError(f"urls.patterns: {rule!r} must start with + or -")
            _check_pattern("urls.patterns", rule[1:])
        for pattern, replacement in self.rewrite:
            _check_replacement(replacement, _check_pattern("urls.rewrite", pattern))
        for suffix in self.skip_suffixes:
            if not re.fullmatch(r"\.?[\w~-]+", suffix, re.ASCII):
                raise InputError(f"urls.skip_suffixes: {suffix!r} is not one suffix, such as zip")


@dataclass(frozen=True)
class Generate:
    """These choose a segment's URLs. Rules are SQL, as [Steering](steering.md) explains."""

    top_n: Whole = 50_000
    """A segment takes this many URLs at most. Negative means no limit."""
    max_per_key: OrNone[Whole] = None
    """This caps each host's or domain's URLs in a segment."""
    count_by: Choice[Literal["host", "domain"]] = "host"
    """That cap counts by `host` or by `domain`."""
    min_score: Number = 0
    """URLs with a lower score are passed over."""
    host_filter: OrNone[Text] = None
    """A host is stopped while this rule is false."""
    max_count_expr: OrNone[Text] = None
    """This rule gives a host's cap: 0 for no URLs, negative for no limit, null for
    `max_per_key`."""
    delay_expr: OrNone[Text] = None
    """This rule gives a host's delay in seconds, or null for `fetch.delay`."""
    url_filter: OrNone[Text] = None
    """A URL is chosen only if this rule is true."""
    max_per_host_total: OrNone[Count] = None
    """This caps a host's pages over the whole crawl. Those that it has are still fetched again."""
    rank_weight: Share = 0
    """The order goes from score alone, at 0, to [rank](ranking.md) alone, at 1."""
    rank_by: Choice[Literal["host_harmonic", "host_pagerank", "page_pagerank"]] = "host_harmonic"
    """The rank is `host_harmonic` (1 + the host's `harmonic`), `host_pagerank` or
    `page_pagerank`."""


@dataclass(frozen=True)
class Partition:
    """These divide a segment into fetch lists."""

    mode: Choice[Literal["host", "domain", "ip"]] = "host"
    """The key of fetch lists, delays and blocks is the `host`, `domain` or `ip`."""
    count: OrNone[Positive] = None
    """A segment has this many fetch lists, or else one for each core that the cluster can give."""
    strategy: Choice[Literal["balanced", "hash"]] = "balanced"
    """Lists are `balanced`, or follow Nutch's `hash`."""
    seed: Annotated[Whole, Range(-(2**31), 2**31 - 1)] = 0
    """This seeds the hash."""
    default_latency: Seconds = 0.5
    """A host that was never fetched is expected to take this long."""
    map_size: Positive = 200_000
    """The broadcast map has room for this many hosts. Others are hashed."""


@dataclass(frozen=True)
class Depth:
    """These [measure](metrics.md) and steer the depth of fetched pages."""

    metric_max: Annotated[Whole, Range(1, 1000)] = 10
    """Depths from here up are counted together."""
    window: Seconds = 300
    """Segments this young count as recent."""
    target_depth: OrNone[Count] = None
    """If it is set, generate steers towards URLs within this depth."""
    target_share: Share = 0.8
    """This share of recent URLs should lie within `target_depth`."""

    def __post_init__(self) -> None:
        if self.target_depth is not None and self.target_depth >= self.metric_max:
            raise InputError("depth.target_depth must be less than depth.metric_max")


@dataclass(frozen=True)
class Fetch:
    """These govern requests. See [Fetching](fetching.md) and [Rendering](rendering.md)."""

    agent: Text = "sparkcrawl"
    """This product token names the crawler in User-Agent and robots.txt."""
    contact: OrNone[Text] = None
    """User-Agent gives webmasters this URL or mail address."""
    delay: Seconds = 1
    """A key's next request waits this long after a response."""
    concurrency: InFlight | Mapping[str, InFlight] = 1
    """A key has up to this many [requests in flight](fetching.md#many-requests-at-once), and each
    is followed by `delay`. A table such as `{"docs.example.org" = 16}` leaves other hosts at 1."""
    proxy: OrNone[Text] = None
    """Requests go through `http://[user:password@]host:port`, or else follow `HTTP_PROXY`,
    `HTTPS_PROXY` and `NO_PROXY`."""
    resolver: OrNone[Text] = None
    """This `module:function` replaces DNS. Given a host, it returns a list of addresses or raises
    `OSError`."""
    time_limit: PositiveSeconds = 3 * HOUR
    """What is left of a segment after this long is deferred."""
    slice: PositiveSeconds = 10 * MINUTE
    """A fetch commits this often."""
    max_wait: Seconds = 30
    """A task sits out a `Crawl-delay` up to this long, and our own delay up to `slice`."""
    max_retry_after: Seconds = DAY
    """A longer `Retry-After` counts as this long."""
    timeout: PositiveSeconds = 30
    """A request may take this long, from name lookup to last byte."""
    max_body: Positive = 10 * 1024 * 1024
    """A body is cut, and marked `truncated`, after this many decompressed bytes. Sitemaps get at
    least 50 MiB."""
    connections: Positive = 100
    """A task has this many requests in flight, apart from slow ones."""
    ca_bundle: OrNone[Text] = None
    """Only this PEM file's authorities are trusted. Every node needs it at this path."""
    allow_private: SwitchOrTexts = False
    """The listed hosts, or with `true` all hosts, may have private addresses."""
    sitemaps: Switch = True
    """The sitemaps that robots.txt names are followed."""
    guess_sitemaps: Switch = False
    """`/sitemap.xml` is tried where robots.txt names none."""
    headers: Mapping[str, Mapping[str, Text]] = field(default_factory=dict)
    """Each site gets its extra headers. `${NAME}` takes a secret from the environment."""
    follow: Switch = False
    """A round also [fetches the new links](following.md) on its own keys."""
    user_agent: OrNone[Text] = None
    """This replaces the whole header. robots.txt is still read for `agent`."""
    cookies: Switch = True
    """A site's cookies are sent back to it."""
    cookie_file: OrNone[Text] = None
    """A browser's `cookies.txt` opens sites behind a login."""
    render: Choice[Literal["never", "auto", "always"]] = "never"
    """Pages' JavaScript runs `never`, `always`, or with `auto` where it is needed."""
    render_timeout: PositiveSeconds = 30
    """A page may render this long. Response times count, and a key's delay does not."""
    render_post: Choice[Literal["never", "queries", "site"]] = "queries"
    """A page's POSTs are sent `never`, only as GraphQL and search `queries`, or with `site` also
    within its domain."""
    browser: OrNone[Text] = None
    """This is Chromium's path. Otherwise `chromium-headless-shell`, `chromium`, `chromium-browser`
    and `google-chrome` are tried on the `PATH`, and then Playwright's own."""
    browser_sandbox: Switch = True
    """Sites' scripts run in Chromium's sandbox. Root must turn it off."""
    driver_port: Annotated[Whole, Range(0, 65_535)] = 0
    """Fetch tasks report to the driver here. 0 takes any free port."""

    def __repr__(self) -> str:
        """Returns the usual text with secrets masked, since settings end up in logs."""
        safe = {
            "proxy": masked(("fetch", "proxy"), self.proxy),
            "headers": {site: dict.fromkeys(sent, _MASK) for site, sent in self.headers.items()},
        }
        shown = ", ".join(f"{name}={value!r}" for name, value in (vars(self) | safe).items())
        return f"Fetch({shown})"


@dataclass(frozen=True)
class Parse:
    """These govern [parsing](parsing.md)."""

    function: OrNone[Text] = None
    """This `package.module:function` adds fields of your own."""
    timeout: Annotated[Duration, Range(0.001, DAY)] = 30
    """One page may take this long, your function included."""
    memory_mb: Annotated[Whole, Range(256)] = 2048
    """Each parser gets this much memory, or what its [container](sizing.md#memory) has room for,
    and never less than 384. There is at most one for each core."""
    max_links: Positive = 100_000
    """A page or sitemap keeps its first links, up to this many."""
    signature: Choice[Literal["body", "text"]] = "body"
    """The signature hashes the `body`, or the `text`, which ignores changes of markup."""
    main_text: Choice[Literal["markdown", "plain", "off"]] = "markdown"
    """[Main text](main-text.md) is `markdown` or `plain`. `off` also skips language, author, date,
    words, type, quality and near-duplicates."""
    quality: Switch = False
    """Each main text is tested by the [quality rules](main-text.md#quality-flags)."""


@dataclass(frozen=True)
class Field:
    """Each table `[fields.NAME]` adds a [typed column](parsing.md#typed-fields) to `documents`.
    It needs one of `css`, `xpath` and `json_ld`.
    """

    css: OrNone[Text] = None
    """The value is the text of the element that this CSS selector finds."""
    xpath: OrNone[Text] = None
    """The value is what this XPath 1.0 expression gives."""
    json_ld: OrNone[Text] = None
    """The value lies at this path in the page's JSON-LD, such as `offers.price`."""
    attribute: OrNone[Text] = None
    """The value is this attribute of the element, and not its text."""
    type: Text = "string"
    """The column has this Spark SQL type. An `array<…>` takes every match, and others the first."""

    @property
    def query(self) -> tuple[str, str]:
        """Returns how the value is sought, such as `css`, and the selector or path."""
        (given,) = self._queries()
        return given

    def key(self, name: str) -> str:
        """Returns the name under which values are stored, which changes with the definition."""
        definition = (*self.query, self.attribute, "".join(self.type.lower().split()))
        return f"{name}:{hashlib.sha256(ascii(definition).encode()).hexdigest()[:8]}"

    def check(self, name: str) -> None:
        if len(given := [how for how, _ in self._queries()]) != 1:
            has = f", not {' and '.join(given)}" if given else ""
            raise InputError(f"fields.{name} needs one of css, xpath and json_ld{has}")
        if self.json_ld and self.attribute:
            raise InputError(f"fields.{name}: attribute goes with css or xpath, not with json_ld")

    def _queries(self) -> list[tuple[str, str]]:
        return [(how, it) for how in ("css", "xpath", "json_ld") if (it := getattr(self, how))]


@dataclass(frozen=True)
class ParseWithFields(Parse):
    """This carries `[fields]` to the parser, along with `[parse]`."""

    fields: Mapping[str, Field] = field(default_factory=dict)


@dataclass(frozen=True)
class Schedule:
    """These say when a page is fetched again."""

    mode: Choice[Literal["fixed", "adaptive"]] = "fixed"
    """Intervals are `fixed`, or `adaptive` to each page's changes."""
    interval: PositiveSeconds = 30 * DAY
    """A page is due this long after a fetch."""
    min_interval: PositiveSeconds = MINUTE
    """No adaptive interval is shorter."""
    max_interval: PositiveSeconds = 90 * DAY
    """This bounds every schedule."""
    increase: Annotated[Number, Range(0)] = 0.4
    """An unchanged page's adaptive interval grows by this share."""
    decrease: Share = 0.2
    """A changed page's adaptive interval shrinks by this share."""
    sync: Share = 0.3
    """An adaptive fetch comes sooner by this share of the page's age."""
    retry_interval: Seconds = DAY
    """A failed URL is tried again after this long."""
    max_retries: Positive = 3
    """A URL is gone after this many failures in a row."""

    def __post_init__(self) -> None:
        if self.min_interval > self.max_interval:
            raise InputError("schedule.min_interval is longer than schedule.max_interval")


@dataclass(frozen=True)
class Index:
    """These govern [indexing](indexing.md)."""

    engine: OrNone[Choice[Literal["opensearch", "elasticsearch", "solr"]]] = None
    """Documents also go to `opensearch`, `elasticsearch` or `solr`."""
    url: OrNone[Text] = None
    """This names the server and its index, core or collection."""
    function: OrNone[Text] = None
    """This `module:function` gets each batch of [changes](indexing.md#your-own-function)."""
    include_opted_out: Switch = False
    """That function is also given the pages that opt out."""
    batch_size: Positive = 256
    """One request, or one call of the function, carries this many documents and deletions."""
    batch_bytes: Positive = 5_000_000
    """One request or call carries this many bytes. A larger document goes alone."""
    timeout: PositiveSeconds = 60
    """The server has this long to answer."""
    retries: Count = 5
    """A failed request gets this many further attempts."""
    retry_delay: PositiveSeconds = 0.5
    """Pauses start at this length, and double. A whole request is first repeated with none."""
    ca_bundle: OrNone[Text] = None
    """This PEM file's authorities replace the system's, on the driver and every executor."""
    prefer: Texts = ()
    """These RE2 patterns of URLs, best first, choose which duplicate or near-duplicate is kept."""
    keep: OrNone[Text] = None
    """This rule over `documents` says which are [worth having](steering.md#kept-documents)."""
    chunk_size: OrNone[Annotated[Whole, Range(1, 10_000_000)]] = None
    """Main texts are cut into [chunks](main-text.md#chunks) of at most this many characters."""

    def __post_init__(self) -> None:
        for pattern in self.prefer:
            _check_pattern("index.prefer", pattern)
        if self.url is not None:
            _check_index_url(self.url)
        if (self.engine is None) != (self.url is None):
            raise InputError("index.engine and index.url go together: set both, or neither")


@dataclass(frozen=True)
class Storage:
    """These govern [the crawl's folder](storage.md)."""

    single_writer: Switch = False
    """You promise that one command at a time writes, `hosts block` included. A file system with no
    atomic create needs this."""
    claim_lease: PositiveSeconds = 15 * MINUTE
    """A dead writer on another machine keeps its claim this long."""
    rows_per_bucket: Positive = 400_000
    """A table's buckets double when each has more rows than this."""
    task_bytes: Count = 1_000_000_000
    """A bucket that needs more of a task's Python memory, at about 500 bytes a row, is left to
    Spark, which is slower. YARN and Kubernetes cut it as they cut `rank.task_bytes`."""
    keep_versions: Seconds = 7 * DAY
    """Vacuum leaves versions this long, for rollback and for readers."""
    keep_content: OrNone[Seconds] = None
    """Vacuum leaves page bodies this long, or else for ever."""


@dataclass(frozen=True)
class Rank:
    """These govern [ranking](ranking.md)."""

    task_bytes: Annotated[Whole, Range(0, 10**11)] = 1_200_000_000
    """A graph that needs more of a task's Python memory is ranked by distributed iterations.
    PageRank needs 16 bytes a link and 80 a node; estimated harmonic centrality 48 a link and 2,300
    a host. YARN and Kubernetes cut it to a task's share of the memory overhead, less 150 MiB."""
    max_exact: Count = 1_000_000
    """With more hosts plus links, harmonic centrality is estimated."""


@dataclass(frozen=True)
class Config:
    """A `Config` holds all the settings of a crawl, by section."""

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
    fields: Mapping[str, Field] = field(default_factory=dict)

    @property
    def parsing(self) -> ParseWithFields:
        """Returns all the settings that the parser goes by."""
        return ParseWithFields(**vars(self.parse), fields=self.fields)

    def __post_init__(self) -> None:
        for name, each in self.fields.items():
            each.check(name)
        if self.partition.mode == "ip" and self.fetch.proxy:
            raise InputError(
                "partition.mode=ip cannot be used with fetch.proxy, which resolves names itself"
            )


def masked(path: SettingPath, value: Any) -> Any:
    """Returns a setting's value, with `***` in place of any secret that it holds in the clear."""
    name = name_of(path)
    if name == "fetch.headers" and value:
        is_public = _PUBLIC_HEADERS.fullmatch(path[-1]) or _ONLY_REFERENCES.fullmatch(value.strip())
        return value if is_public else _MASK
    if name in ("fetch.proxy", *FILE_SETTINGS) and (found := _LOGIN.fullmatch(value or "")):
        scheme, login, place = found.groups("")
        user, _, password = login.partition(":")
        # A proxy's user with no password is a token. In a file's URI it names a container.
        secret = password or user if name == "fetch.proxy" else scheme and password
        if re.sub(_REFERENCE, "", secret):
            return f"{scheme}{_MASK}{place}"
    return value


def name_of(path: SettingPath) -> str:
    """Returns the dotted name of the setting that a path leads to, or into."""
    return ".".join(path[:2])


def pattern_options() -> object:
    """Returns RE2's options for users' patterns. RE2 takes linear time, so none hangs a task."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.max_mem = _PATTERN_MEMORY
    return options


def _check_pattern(name: str, pattern: str) -> int:
    """Raises `InputError` unless the pattern is valid RE2. Returns its number of groups."""
    import re2

    try:
        return int(re2.compile(pattern, pattern_options()).groups)
    except (re2.error, UnicodeError) as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise InputError(f"{name}: {pattern!r} is not an RE2 pattern: {cause!r}") from None


def _check_replacement(replacement: str, groups: int) -> None:
    for escaped in re.findall(r"\\(.?)", replacement, re.DOTALL):
        if escaped != "\\" and escaped not in list("0123456789"[: groups + 1]):
            raise InputError(
                f"urls.rewrite: {replacement!r} may hold only \\\\ and the groups \\0 to \\{groups}"
            )


def _check_index_url(url: str) -> None:
    """Refuses a URL that names no index. No message repeats it, since it may hold a secret."""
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
