"""What every fetch task of one slice is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sparkcrawl.config import Fetch, Parse, Scope
from sparkcrawl.web.coordination.messages import DriverAddress
from sparkcrawl.web.http.cookies import Cookie
from sparkcrawl.web.pacing import Pacing
from sparkcrawl.web.urls.policy import UrlPolicy


@dataclass(frozen=True)
class FollowRules:
    """Which links a task may follow. What differs by host comes with its list."""

    scope: Scope
    min_score: float = 0
    key_cap: int | None = None  # URLs of one key in the round
    new_host_cap: int = 0  # URLs of a host that HostDb does not have yet


@dataclass(frozen=True)
class RenderJob:
    """What a task needs in order to make rendered pages' requests."""

    cache_id: str  # the tasks of one command share their cached scripts


@dataclass(frozen=True)
class FetchJob:
    settings: Fetch
    policy: UrlPolicy
    segment: int
    mode: str  # `partition.mode`, which says what a key is
    clock_offset: float  # crawl time is `time.time()` plus this
    seconds: float  # the slice's length
    final: bool  # the segment's time limit ends with this slice
    parse: Parse | None = None  # to parse pages as they arrive
    follow: FollowRules | None = None  # needs `parse`
    render: RenderJob | None = None
    cookies: tuple[Cookie, ...] = ()  # those of `fetch.cookie_file`
    proxy_variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # the driver's
    # By mode, the keys that are blocked or owed a Crawl-delay. None if there are too many to tell.
    restricted: Mapping[str, Mapping[str, Pacing]] | None = field(default_factory=dict)
    driver: DriverAddress | None = None
    interrupted_at: float | None = None  # any key may have had a request as late as this
    debug: bool = False  # send the task's debug log to the driver
