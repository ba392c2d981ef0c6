"""Every table's columns, as Arrow schemas, and the catalog that says how each table is stored.

`docs/tables.md` explains the columns.

To add a table, add its entry to `CATALOG`. Storage, `sql`, `export`, `check`, compaction and
takedowns all go by these entries. A command then writes rows with `Transaction.upsert` if the table
has a primary key, and with `Transaction.append` if not.
"""

from dataclasses import dataclass
from typing import Final, Literal

import pyarrow as pa

# Columns.

TEXT: Final = pa.string()
INT: Final = pa.int32()
LONG: Final = pa.int64()
SCORE: Final = pa.float32()
DOUBLE: Final = pa.float64()
BOOL: Final = pa.bool_()
BYTES: Final = pa.binary()
TIME: Final = pa.timestamp("us", tz="UTC")
TEXTS: Final = pa.list_(TEXT)
TEXT_MAP: Final = pa.map_(TEXT, TEXT)

STATUSES: Final = (
    "unfetched",
    "fetched",
    "not_modified",
    "redir_temp",
    "redir_perm",
    "gone",
    "denied",
    "duplicate",
    "orphan",
    "parse_failed",
)

OUTCOMES: Final = (
    "fetched",
    "not_modified",
    "redir_temp",
    "redir_perm",
    "gone",
    "denied",  # by robots.txt
    "throttled",  # 429 or 503
    "failed",
    "deferred",  # not tried
)


def columns(**types: pa.DataType) -> pa.Schema:
    return pa.schema(list(types.items()))


def extended(schema: pa.Schema, **types: pa.DataType) -> pa.Schema:
    return pa.schema([*schema, *columns(**types)])


CRAWLDB: Final = columns(
    url=TEXT,
    host=TEXT,
    domain=TEXT,
    status=TEXT,
    reason=TEXT,
    score=SCORE,
    depth=INT,
    next_fetch=TIME,
    last_fetch=TIME,
    interval=INT,  # seconds
    retries=INT,
    signature=TEXT,  # hex
    metadata=TEXT_MAP,
    modified_at=TIME,  # the fetch that last found the page changed
    failing_since=TIME,
    fixed_interval=INT,
    max_depth=INT,
    hops=INT,  # redirects and sitemap indexes passed since the last ordinary link
    sitemap=BOOL,
    etag=TEXT,
    last_modified=TEXT,
    generated_at=TIME,  # an imported `_ngt_`
    imported=TEXT,  # what an export to Nutch needs beyond these columns
    on_hold=BOOL,  # its last response was a refusal by a host that has shut us out
    redirect_target=TEXT,  # of its last response, less the query
    default_interval=INT,  # the `schedule.interval` that `interval` derives from; 0 if none
    scheduled_wait=DOUBLE,  # seconds, before `max_interval` applied; 0 where `next_fetch` is final
    is_listing=BOOL,  # last parsed as a sitemap or feed
    pagerank=DOUBLE,
    doubtful_size=LONG,  # of the stored copy, if that was cut short or not wholly rendered
    signals=TEXT,  # the opt-outs that came with that copy, as JSON
    gist=TEXT,  # of that copy
    notice_hash=LONG,  # of that copy
    is_alias=BOOL,  # that copy names another URL as canonical
    via=LONG,  # of an unfetched URL that only barren pages link to; see `web.traps`
    seed_target=BOOL,  # it has depth 0 since a seed redirects to it
    is_foreign=BOOL,  # it is out of scope, and was let in as a sitemap
    usual_interval=INT,  # its own `interval`, while that is longer since the page is lost
)

# A changed CrawlDb row. With what it was before, HostDb and the index can follow without a join.
CHANGES: Final = extended(
    CRAWLDB,
    old_status=TEXT,  # null for a new row, as `status` is for a removed one
    old_reason=TEXT,
    old_depth=INT,
    old_signature=TEXT,
    outcome=TEXT,  # of the fetch that changed it, if one did
    lost_page=BOOL,  # its row in `pages`, if it has one, must go
    reach=INT,  # of the links and redirects to it; see `stages.scope`
    stays_keeper=BOOL,  # only links changed it, and they cannot make it a duplicate
    is_local_seed=BOOL,  # a seed with a literal address, or `localhost`
    revived=BOOL,  # no longer a duplicate
)

HOST_COUNTS: Final = (*STATUSES, "ok")

HOST_RANKS: Final = ("pagerank", "harmonic")
HOST_KEPT: Final = ("kept", "delta_kept")  # null unless `index.keep` is set

HOSTDB: Final = columns(
    host=TEXT,
    domain=TEXT,
    seed=BOOL,  # named by a seed
    in_scope=BOOL,  # a seed host, one that a seed redirects to, or an imported one
    removed=BOOL,  # taken down by an operator
    **dict.fromkeys(HOST_COUNTS, LONG),
    **{f"delta_{count}": LONG for count in HOST_COUNTS},
    throttled=LONG,  # URLs whose last answer was 429 or 503
    depth_sum=LONG,
    depth_count=LONG,
    steps=INT,
    has_baseline=BOOL,
    last_step=TIME,
    connection_failures=LONG,
    dns_failures=LONG,
    latency_p50_ms=DOUBLE,
    latency_p95_ms=DOUBLE,
    latency_p99_ms=DOUBLE,
    ip=TEXT,
    resolved_at=TIME,
    metadata=TEXT_MAP,
    imported=TEXT,
    **dict.fromkeys(HOST_RANKS, DOUBLE),
    **dict.fromkeys(HOST_KEPT, LONG),
    seed_origins=TEXTS,  # where the host is a literal address or `localhost`
    silent_cause=TEXT,  # why its latest rounds have brought no answer
    silent_since=TIME,
    silent_rounds=INT,
    needs_rendering=BOOL,
    via_room=pa.map_(TEXT, INT),  # `HostYield.room`
    traps=TEXTS,
    counted_kept=LONG,  # `kept` and `steps` when `delta_kept` was last worked out
    counted_steps=INT,
)

# The columns of HostDb that only steer the crawl. The view `notices` speaks of some.
HOST_HEALTH: Final = tuple(HOSTDB.names[HOSTDB.names.index("seed_origins") :])

# What each host's pages have yielded; see `web.traps`.
YIELDS: Final = columns(
    host=TEXT,
    seen=BYTES,  # the hashes of its latest passages
    accounts=TEXT,  # JSON: the barren pages that each pattern has led to
)

# The hosts that refuse us as a whole.
SHUTOUTS: Final = columns(
    host=TEXT,
    reason=TEXT,  # `redirect`, or the reason of its responses, such as `http_403`
    location=TEXT,  # where its pages redirect to, less the query
    since=TIME,  # the start of the first round in which it refused
    held=LONG,  # URLs on hold
    segment=INT,  # the latest round in which it was asked
    gist=TEXT,  # of the one page that it serves in the place of all
)

# The link context is what a page passes on to its links. It travels with the URL from generate to
# update, in the column `lineage`.
LINK_CONTEXT: Final = pa.struct(
    columns(
        score=SCORE,
        depth=INT,
        max_depth=INT,
        hops=INT,
        first_fetch=BOOL,
        sitemap=BOOL,
        metadata=TEXT_MAP,
        via=LONG,
        copy_hash=TEXT,  # the `gist` of the last copy that we stored
        copy_notice_hash=LONG,
    )
)

FETCHLIST: Final = columns(
    segment=INT,
    partition=INT,
    url=TEXT,
    host=TEXT,
    domain=TEXT,
    ip=TEXT,
    key=TEXT,
    seed=BOOL,
    score=SCORE,
    depth=INT,
    delay=DOUBLE,  # our own delay for the key, in seconds
    throttled=BOOL,
    sitemap=BOOL,
    etag=TEXT,
    last_modified=TEXT,
    lineage=LINK_CONTEXT,
    generation=INT,  # of a followed URL: links and redirects from the segment's own URLs
    redirected=BOOL,  # its last fetch gave a temporary redirect
    least_size=LONG,  # that a doubtful answer needs to replace our copy; null if any will do
    signals=TEXT,
)

FETCHES: Final = columns(
    segment=INT,
    url=TEXT,
    host=TEXT,
    domain=TEXT,
    outcome=TEXT,
    reason=TEXT,  # a word from a small fixed set, such as `http_404` or `timeout`
    detail=TEXT,
    http_status=INT,
    started_at=TIME,
    latency_ms=DOUBLE,
    size=LONG,
    etag=TEXT,
    last_modified=TEXT,
    location=TEXT,  # a redirect's target, normalised; null where it is unusable
    location_host=TEXT,
    location_domain=TEXT,
    location_rejected=TEXT,  # the URL rule that turned the target away
    lineage=LINK_CONTEXT,
    doubtful_size=LONG,
    signals=TEXT,
)

CONTENT: Final = columns(
    segment=INT,
    url=TEXT,
    host=TEXT,
    domain=TEXT,
    http_status=INT,
    fetched_at=TIME,
    headers=TEXT_MAP,  # names in lower case; repeats joined by a newline
    body=BYTES,  # after decompression
    truncated=BOOL,
    sitemap=BOOL,
    robots_optouts=TEXTS,  # AI and text-mining signals that robots.txt gives for this URL
    lineage=LINK_CONTEXT,
    rendered_html=TEXT,  # the page after its JavaScript ran
    render_reason=TEXT,  # why that is missing or incomplete
    body_hash=BYTES,
    is_expired=BOOL,  # the row is kept only for its body, which `repeats` still needs
    payload_digest=TEXT,  # by which a WARC's revisit records name an imported body
)

# The responses whose body is that of an earlier row of `content`; see `stages.repeats`.
REPEATS: Final = extended(
    pa.schema(it for it in CONTENT if it.name not in ("body", "rendered_html", "is_expired")),
    body_segment=INT,
)

# How a repeat names that row, whose `segment` is its `body_segment`.
BODY_KEY: Final = ("host", "url", "body_segment", "body_hash")

OUTLINK: Final = pa.struct(
    columns(
        target=TEXT,
        host=TEXT,
        domain=TEXT,
        anchor=TEXT,
        kind=TEXT,  # null for an ordinary link; or `refresh`, `canonical`, `listed`, `sitemap`
        rejected=TEXT,  # the URL rule that turned the target away, or `nofollow`
    )
)

ROBOTS: Final = columns(
    segment=INT,
    origin=TEXT,  # `scheme://host[:port]`
    host=TEXT,
    fetched_at=TIME,
    http_status=INT,
    reason=TEXT,  # null where the answer is usable, and so cached
    body=BYTES,
    sitemaps=pa.list_(OUTLINK),
    lineage=LINK_CONTEXT,  # of the URL that caused the request
    tdmrep=BYTES,  # the origin's `/.well-known/tdmrep.json`, if it has one
    captured=pa.struct(columns(robots=TIME, tdmrep=TIME)),  # of each file, if from a WARC
)

# The responses in the WARC files of one import; see `bridges.warc.captures`.
CAPTURES: Final = columns(
    id=LONG,
    damaged_file=TEXT,  # of a record that cannot be read; such a row has nothing else
    rejected=TEXT,  # why the crawl may not have its URL; nor has such a row
    skipped=TEXT,  # why it says nothing of its page
    url=TEXT,
    host=TEXT,
    domain=TEXT,
    site_file=TEXT,  # `robots`, `robots elsewhere` or `tdmrep`; null for a page
    rules=BYTES,  # of such a file
    at=TIME,
    **{name: FETCHES.field(name).type for name in ("outcome", "reason", "http_status")},
    **{name: TEXT for name in FETCHES.names if name.startswith("location")},
    etag=TEXT,
    last_modified=TEXT,
    headers=TEXT_MAP,
    body=BYTES,
    body_hash=BYTES,
    truncated=BOOL,
    broken=BOOL,
    payload_digest=TEXT,
    record_id=TEXT,
    # Of a revisit, whose body is another capture's:
    refers_to=TEXTS,  # that capture's digest, its id, or its URL and time
    refers_to_date=TIME,
    new_headers=TEXT_MAP,
    keeps_headers=BOOL,  # the new ones only amend that capture's, as those of a 304 do
)

HOSTINFO: Final = columns(
    segment=INT,
    key=TEXT,
    mode=TEXT,
    signal=TEXT,
    at=TIME,
    blocked_until=TIME,
    crawl_delay=DOUBLE,
)

# The present state of each politeness key. `hostinfo` has its history.
PACING: Final = columns(
    key=TEXT,
    mode=TEXT,
    blocked_until=TIME,
    backoff_level=INT,
    crawl_delay=DOUBLE,
    last_request=TIME,  # when the key's last response ended
    max_in_flight=INT,  # what 429s and 503s have left of `fetch.concurrency`
)

_DESCRIPTION: Final = {
    "title": TEXT,
    "text": TEXT,
    "language": TEXT,
    "description": TEXT,
    "canonical": TEXT,
    "content_type": TEXT,
    "encoding": TEXT,
    "signature": TEXT,
    "fetched_at": TIME,
    "truncated": BOOL,
    "robots": TEXTS,  # directives of meta robots and X-Robots-Tag that apply to our agent
    "optouts": TEXTS,  # AI and text-mining signals
    "license": TEXT,
    "fields": TEXT_MAP,  # from a user's parse function
}

# A column added here, and to `ParsedPage`, reaches `pages`, `documents` and search engines.
# New columns go last, since programs may read the released ones by position.
_EXTRACTED: Final = {
    "main_text": TEXT,
    "detected_language": TEXT,
    "author": TEXT,
    "published_at": TIME,
    "rendered": BOOL,
    "json_ld": TEXT,  # a JSON array
    "field_values": TEXT_MAP,  # of `[fields]`; see `store.fields`
    "parsed_by": TEXT,  # names the parser and its settings
    "text_structure": TEXT,  # JSON; see `web.extract.sections`
    "word_count": INT,
    "page_type": TEXT,
    "quality_flags": TEXTS,
}

PAGES: Final = columns(
    segment=INT,
    url=TEXT,
    host=TEXT,
    domain=TEXT,
    outcome=TEXT,  # `parsed`, `sitemap`, `redirect`, `not_found`, `unsupported` or `failed`
    reason=TEXT,
    **_DESCRIPTION,
    noindex=BOOL,
    outlinks=pa.list_(OUTLINK),
    latency_ms=DOUBLE,
    lineage=LINK_CONTEXT,
    link_count=INT,
    lastmods=pa.list_(TIME),  # of a sitemap or feed: one for each outlink, null where it gives none
    text_hash=TEXT,  # of the title and main text, so a change of markup or menus leaves it alone
    minhash=BYTES,  # of the main text
    function_error=TEXT,  # the traceback, where `parse.function` raised
    **_EXTRACTED,
    unavailable_after=TIME,
    looks_like=TEXT,  # `login`, `maintenance`, or `shell` for a page that needs JavaScript
    passages=pa.list_(LONG),  # see `web.traps.passages`
    pattern=TEXT,
    gist=TEXT,  # a hash of the passages, or else the signature
    invalid_fields=TEXT_MAP,  # by the name of a field, a value that did not fit its type
    notice_hash=LONG,  # see `web.traps.notice_hash`
)

DOCUMENTS: Final = columns(
    segment=INT,
    url=TEXT,
    host=TEXT,
    domain=TEXT,
    **_DESCRIPTION,
    score=SCORE,
    depth=INT,
    anchors=TEXTS,
    metadata=TEXT_MAP,
    latency_ms=DOUBLE,
    near_duplicate_of=TEXT,
    text_hash=TEXT,
    minhash=BYTES,
    sent_hash=LONG,  # of what the search engine last accepted for it
    **_EXTRACTED,
    kept=BOOL,  # by `index.keep`
)

# The pieces of each document's main text; see `web.extract.chunks`.
CHUNKS: Final = columns(
    url=TEXT,
    id=TEXT,
    position=INT,
    anchor=TEXT,
    heading_path=TEXTS,
    text=TEXT,
    hash=TEXT,
    host=TEXT,
)

# The URLs that have content, by their signature.
SIGNATURES: Final = columns(signature=TEXT, url=TEXT, host=TEXT)

ANCHORS: Final = columns(url=TEXT, host=TEXT, anchors=TEXTS)

# The LSH index of near-duplicates. A keeper has a row for each band of its MinHash, and a
# near-duplicate has one, whose `band` is the hash of its keeper's URL.
BANDS: Final = columns(band=LONG, url=TEXT, host=TEXT, near_duplicate_of=TEXT)

# The documents and chunks that `index.function` has been given. A document's `id` is empty.
HANDED: Final = columns(
    url=TEXT,
    id=TEXT,
    hash=LONG,  # null while it is not known what has arrived
    is_new=BOOL,  # and whether anything has
)

METRICS: Final = columns(round=INT, stage=TEXT, name=TEXT, value=DOUBLE, at=TIME)

LATENCY: Final = columns(
    round=INT,
    stage=TEXT,
    host=TEXT,
    count=LONG,
    sum_ms=DOUBLE,
    p50_ms=DOUBLE,
    p95_ms=DOUBLE,
    p99_ms=DOUBLE,
    digest=BYTES,
)

# A seed after normalising. A null score, interval or limit means the default.
SEEDS: Final = columns(
    url=TEXT,  # as written, where `rejected` is set
    host=TEXT,
    domain=TEXT,
    score=SCORE,
    interval=INT,
    fixed_interval=INT,
    max_depth=INT,
    sitemap=BOOL,
    metadata=TEXT_MAP,
    rejected=TEXT,
    source=TEXT,
    line=LONG,
)


# The catalog.

Measure = Literal["urls", "hosts", "pages"]


@dataclass(frozen=True)
class TableSpec:
    """This says how a table is stored.

    A table with a primary key keeps the newest row for each value of it, and its base is sorted by
    it. A table without one only grows.
    """

    schema: pa.Schema
    key: tuple[str, ...] = ()  # the primary key; its first column chooses a row's bucket
    grows_with: Measure = "urls"  # sets the number of buckets, given a primary key
    weight: int = 1  # of a row, in CrawlDb rows
    batch_rows: int = 4096  # how many rows fit in memory at once
    public: bool = True  # users can query it
    hidden: tuple[str, ...] = ("lineage",)  # columns that only carry things between stages
    from_fetch: bool = False  # fetch tasks write its rows
    # When a takedown erases rows, by their `host`. Index needs some tables to send its deletions.
    erased: Literal["before index", "after index"] | None = None

    @property
    def stored(self) -> pa.Schema:
        return versioned(self.schema) if self.key else self.schema


def versioned(columns: pa.Schema) -> pa.Schema:
    return extended(columns, _version=LONG, _deleted=BOOL)


_BY_URL: Final = ("host", "url")
_LARGEST_ROWS: Final = 4  # in a batch, where each may have 10 MB of text and as much main text

CATALOG: Final = {
    "crawldb": TableSpec(
        CRAWLDB,
        _BY_URL,
        hidden=(
            *("imported", "redirect_target", "default_interval", "scheduled_wait"),
            *("is_listing", "doubtful_size", "signals", "gist", "notice_hash"),
            *("is_alias", "via", "seed_target", "is_foreign", "usual_interval"),
        ),
        erased="after index",
    ),
    "hostdb": TableSpec(
        HOSTDB,
        ("host",),
        grows_with="hosts",
        hidden=(
            *("imported", "has_baseline", "depth_sum", "depth_count"),
            *("last_request", "seconds_since_step", *HOST_HEALTH),
        ),
    ),
    "shutouts": TableSpec(
        SHUTOUTS, ("host",), grows_with="hosts", hidden=("gist",), erased="before index"
    ),
    "fetchlist": TableSpec(
        FETCHLIST,
        hidden=(
            *("lineage", "etag", "last_modified", "seed", "generation", "redirected"),
            *("least_size", "signals"),
        ),
        from_fetch=True,
        erased="before index",
    ),
    # The links that one slice of a fetch hands to the next. Only open segments have such parts.
    "frontier": TableSpec(FETCHLIST, public=False, from_fetch=True, erased="before index"),
    "fetches": TableSpec(
        FETCHES,
        hidden=("lineage", "doubtful_size", "signals"),
        from_fetch=True,
        erased="before index",
    ),
    "content": TableSpec(
        CONTENT,
        weight=8,
        batch_rows=32,
        hidden=("lineage", "body_hash", "is_expired", "payload_digest"),
        from_fetch=True,
        erased="before index",
    ),
    "repeats": TableSpec(REPEATS, public=False, from_fetch=True, erased="before index"),
    "robots": TableSpec(
        ROBOTS,
        batch_rows=256,
        hidden=("lineage", "tdmrep", "captured"),
        from_fetch=True,
        erased="before index",
    ),
    # No commit names its parts: they last as long as an import's transaction.
    "captures": TableSpec(CAPTURES, weight=8, batch_rows=32, public=False),
    "hostinfo": TableSpec(HOSTINFO, from_fetch=True),
    "pages": TableSpec(
        PAGES,
        _BY_URL,
        grows_with="pages",
        weight=8,
        batch_rows=_LARGEST_ROWS,
        hidden=(
            *("lineage", "lastmods", "minhash", "text_hash", "link_count"),
            *("unavailable_after", "looks_like", "passages", "pattern", "gist", "notice_hash"),
            *("field_values", "parsed_by", "text_structure"),
        ),
        from_fetch=True,
        erased="before index",
    ),
    "documents": TableSpec(
        DOCUMENTS,
        _BY_URL,
        grows_with="pages",
        weight=8,
        batch_rows=_LARGEST_ROWS,
        hidden=("text_hash", "minhash", "sent_hash", "field_values", "parsed_by", "text_structure"),
        erased="after index",
    ),
    "chunks": TableSpec(
        CHUNKS, (*_BY_URL, "id"), grows_with="pages", weight=8, batch_rows=32, erased="after index"
    ),
    "metrics": TableSpec(METRICS),
    "latency": TableSpec(LATENCY),
    "signatures": TableSpec(
        SIGNATURES, ("signature", "url"), grows_with="pages", public=False, erased="after index"
    ),
    "anchors": TableSpec(ANCHORS, _BY_URL, public=False, erased="before index"),
    "yields": TableSpec(
        YIELDS,
        ("host",),
        grows_with="hosts",
        batch_rows=1024,
        public=False,
        erased="before index",
    ),
    "bands": TableSpec(
        BANDS,
        ("band", "url"),
        grows_with="pages",
        weight=8,
        public=False,
        erased="after index",
    ),
    # A takedown leaves it alone, since it says which deletions are still owed.
    "handed": TableSpec(HANDED, ("url", "id"), grows_with="pages", public=False),
    "pacing": TableSpec(PACING, ("key", "mode"), grows_with="hosts", public=False, from_fetch=True),
}

# `links` and `notices` are not stored: they are views of `pages` and `hostdb`.
PUBLIC_TABLES: Final = (
    *(name for name, spec in CATALOG.items() if spec.public),
    "links",
    "notices",
)
