"""What commands return: plain dictionaries, the same that `--json` prints. Times are ISO 8601."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

Summary = dict[str, Any]

AnySummary = TypeVar("AnySummary", bound=Mapping[str, Any])


class Repeatable(TypedDict):
    """The result of a command that a run id keeps from running twice.

    The second call sets `already_done`, and has only the keys that its last commit recorded.
    """

    already_done: NotRequired[bool]


class RejectedSeed(TypedDict):
    source: str | None
    line: int | None
    text: str
    reason: str


class InjectCounts(Repeatable):
    new: int
    known: int
    repeated: int  # given more than once in this call
    rejected: int


class InjectSummary(InjectCounts):
    reasons: dict[str, int]  # of the rejected seeds
    rejections: list[RejectedSeed]  # the first few


class GeneratedSegment(TypedDict):
    segment: int
    urls: int
    hosts: int


class GenerateSummary(Repeatable):
    urls: int
    segments: list[GeneratedSegment]


class DryRunSummary(TypedDict):
    total: int
    picked: int
    held: dict[str, int]  # by the rule that holds them back
    segments: list[int]  # the size of each
    hosts: dict[str, int]  # the largest in the first segment
    first: list[str]  # its best URLs


class NoSegment(Repeatable):
    """No segment waits for the stage."""

    segment: None


class FetchSummary(Repeatable):
    segment: int
    urls: int
    outcomes: dict[str, int]


class FunctionError(TypedDict):
    url: str
    traceback: str


class ParseNotes(TypedDict):
    function_errors: int  # pages for which `parse.function` raised
    function_error: FunctionError | None  # the first of them
    waiting_for_extra: dict[str, int]  # files that were not read, by the extra that reads them


class ParseSummary(Repeatable, ParseNotes):
    segment: int  # 0 for the whole crawl
    outcomes: dict[str, int]
    reasons: dict[str, int]
    links: int
    bodies_dropped: NotRequired[int]  # with `all`: pages left as they were, since vacuum had them


class ShutoutNotice(TypedDict):
    host: str
    reason: str  # `http_401`, `http_403`, `challenge` or `redirect`
    location: str | None  # where its pages redirect to
    since: str
    held: int  # URLs on hold
    message: str  # what happened, and what to do


class HostNotice(TypedDict):
    host: str
    cause: str  # `unreachable`, `private_address`, `robots`, `trap` or `needs_rendering`
    detail: str | None  # the last failure's reason, or a trap's pattern
    since: str | None
    message: str  # what happened, and what to do


class Shutouts(TypedDict):
    shutouts: list[ShutoutNotice]  # at most 20. In a round, only of hosts that it asked
    shutout_count: int  # in the whole crawl
    notices: list[HostNotice]  # at most 20, of what else is held back or given up
    notice_count: int  # in the whole crawl


class UpdateSummary(Repeatable, Shutouts):
    segment: int
    new_urls: int
    changed_urls: int


class IndexSummary(Repeatable):
    segments: NotRequired[list[int]]  # not after `resend`
    indexed: int
    deleted: int
    rejected: int  # by the search engine
    unchanged: NotRequired[int]  # of those indexed, and so not sent; only with a search engine


class DropSummary(Repeatable):
    segment: int
    urls: int


class RankedHost(TypedDict):
    host: str
    harmonic: float
    pagerank: float


class RankSummary(Repeatable):
    hosts: int
    host_links: int
    harmonic: Literal["exact", "estimated"]
    top_hosts: list[RankedHost]  # the first few, by harmonic centrality
    pages: NotRequired[int]  # these two only if pages were ranked
    page_links: NotRequired[int]


class RoundSummary(ParseNotes, Shutouts):
    round: int
    urls: int
    outcomes: dict[str, int]
    new_urls: int
    indexed: int
    deleted: int
    seconds: float


StopReason = Literal["rounds", "max_pages", "max_time", "nothing_due"]


class LoopSummary(TypedDict):
    rounds: list[RoundSummary]
    stopped: StopReason
    next_due: str | None
    unfetched: int  # URLs in CrawlDb
    held: dict[
        str, int
    ]  # where nothing is due: the URLs that would be, by the rule that stops them


class CrawlSummary(LoopSummary):
    inject: InjectSummary | None


class OpenSegment(TypedDict):
    segment: int
    urls: int
    generated_at: str
    waits_for: str  # a stage


class StatusSummary(Shutouts):
    crawl: str
    version: int
    changed_at: str
    writer: str | None
    rounds: int
    hosts: int
    urls: int
    statuses: dict[str, int]
    bytes: int
    open_segments: list[OpenSegment]
    operator_blocks: dict[str, str]  # when each key's block ends
    taken_down: list[str]


class ExplainSummary(TypedDict):
    url: str
    verdict: str
    explanation: str
    record: dict[str, Any] | None  # its row of `crawldb`
    duplicate_of: str | None
    near_duplicate_of: str | None
    fetches: list[dict[str, Any]]
    linked_from: list[str]
    host_ranks: dict[str, float]  # its host's `pagerank` and `harmonic`, once it is ranked


class BlockSummary(Repeatable):
    key: str
    mode: str
    blocked_until: str | None


class LoadHostsSummary(Repeatable):
    hosts: int
    columns: dict[str, str]  # the SQL type of each


class RemoveHostSummary(Repeatable):
    host: str
    urls: int
    documents: NotRequired[int]


class RestoreHostSummary(Repeatable):
    host: str
    restored: list[str]  # with its `www.` twin


class ConfirmSummary(Repeatable):
    host: str
    urls: int
    documents: NotRequired[int]


class RecrawlSummary(Repeatable):
    urls: int


class RefilterSummary(Repeatable):
    urls: int
    rules: dict[str, int]
    documents: NotRequired[int]  # not in a dry run


class ExportSummary(Repeatable):
    folder: str
    files: int
    bytes: int
    opted_out: NotRequired[int]  # pages that were left out, since their sites ask for that


class NutchImportSummary(Repeatable):
    records: int
    new: int
    replaced: int
    repeated: int
    skipped: int
    hosts: int
    host_records: NotRequired[int]  # these two only with a HostDb
    hosts_skipped: NotRequired[int]


class NutchExportSummary(Repeatable):
    folder: str
    urls: int
    hosts: int


class FrontierSummary(TypedDict):
    segments: list[int]
    urls: int
    known: int  # of those, the ones that the server had already
    refused: int
    blocks: int
    already_blocked: int  # queues whose block was left as it is
    delays: int


class SettingSummary(TypedDict):
    key: str
    value: Any  # with `***` for a secret
    source: str  # `crawl.toml`, `--set`, `--config FILE`, `Python`, `Config` or a file's path
    remembered: bool  # from an earlier command
    lacks_secret: bool  # it must be given again


class ConfigSummary(TypedDict):
    settings: list[SettingSummary]


class CommitSummary(TypedDict):
    version: int
    at: str
    action: str
    run_id: str | None
    summary: Summary


class RollbackSummary(Repeatable):
    to_version: int
    version: int  # of the new commit


class VacuumSummary(TypedDict):
    versions: int
    files: int
    bytes: int


class CompactSummary(TypedDict):
    merged: dict[str, int]  # parts, by table


class CheckSummary(TypedDict):
    ok: bool
    version: int
    files: int
    problems: list[str]
