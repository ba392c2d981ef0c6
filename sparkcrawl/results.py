"""What the stages return: plain dictionaries, the same that `--json` prints.

Times are in ISO 8601. Any other command's result is typed beside its logic, in `commands/`.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

Summary = dict[str, Any]

AnySummary = TypeVar("AnySummary", bound=Mapping[str, Any])


class Repeatable(TypedDict):
    """The result of a command that a run id keeps from running twice.

    The second call sets `already_done`, and has only the fields that its last commit recorded.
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
    held: dict[str, int]  # the waiting URLs, by the rule that stops them
    segments: list[int]  # the size of each
    hosts: dict[str, int]  # the largest in the first segment
    first: list[str]  # its best URLs


class NoSegment(Repeatable):
    """The result of fetch, parse or update when no segment waits for it."""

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
    invalid_fields: dict[str, int]  # pages with a value that does not fit its type, by field


class ParseSummary(Repeatable, ParseNotes):
    segment: int  # 0 for the whole crawl
    outcomes: dict[str, int]
    reasons: dict[str, int]
    links: int
    bodies_dropped: NotRequired[int]  # with `all`: pages left alone, as vacuum dropped their bodies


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
    notices: list[HostNotice]  # at most 20, of hosts with other trouble
    notice_count: int  # in the whole crawl


class UpdateSummary(Repeatable, Shutouts):
    segment: int
    new_urls: int
    changed_urls: int


class ChangeCounts(TypedDict):
    added: int
    changed: int
    deleted: int


class IndexSummary(Repeatable):
    segments: NotRequired[list[int]]  # not after `resend`
    indexed: int
    deleted: int
    rejected: int  # by the search engine
    unchanged: NotRequired[int]  # of those indexed, and so not sent; only with a search engine
    function: NotRequired[ChangeCounts]  # the rows that `index.function` was given


class ExportSummary(Repeatable):
    folder: str
    files: int  # that this command wrote
    bytes: int
    opted_out: NotRequired[int]  # pages that were left out, since their sites ask for that
    added: NotRequired[int]  # these three with `since`, and for Delta
    changed: NotRequired[int]
    deleted: NotRequired[int]
    round: NotRequired[int]  # with `since`: the one to give next time
    delta_version: NotRequired[int]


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
    held: dict[str, int]  # after `nothing_due`: the waiting URLs, by the rule that stops them


class CrawlSummary(LoopSummary):
    inject: InjectSummary | None


class CompactSummary(TypedDict):
    merged: dict[str, int]  # parts, by table
