"""Fetches one URL of a key, under robots.txt and the key's pacing."""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from sparkcrawl.config import MAX_SITEMAP_BYTES
from sparkcrawl.web.fetcher import outcomes
from sparkcrawl.web.fetcher.context import FetchContext
from sparkcrawl.web.fetcher.job import FetchItem, FetchJob, Row
from sparkcrawl.web.fetcher.key_client import KeyClient
from sparkcrawl.web.fetcher.robots_cache import RobotsCache, RobotsUnavailable
from sparkcrawl.web.http.result import ACTION_LINK, PRIVATE_ADDRESS, THROTTLING, FetchResult
from sparkcrawl.web.politeness import BLOCKED, CRAWL_DELAY, KeyClosedError
from sparkcrawl.web.robots import RobotsRules
from sparkcrawl.web.urls.normalize import UrlParts, parse

if TYPE_CHECKING:
    from sparkcrawl.web.fetcher.rendering import TaskRenderer

MAX_HOPS = 6

_MAX_DEAD_ENDS = 100
_TELLING_WORDS = ("cookie", "consent", "session")

# Requests a URL, and is told whether that is the page itself. None if it may not be requested.
RequestHop = Callable[[UrlParts, bool], Awaitable[FetchResult | None]]

_ASKED_TO_WAIT = (BLOCKED, *(f"http_{status}" for status in THROTTLING))
_WHY_NO_ACTION = "it would log out, or act as the user whose login is sent"
_SLOW_MATCH_SECONDS = 0.001
_SLOW_MATCH_PENALTY = 20
_SPLIT = re.compile(r"([^/?#]*//[^/?#]*)([^#]*)")
_UNSENDABLE = re.compile(r"[^!-~]+")


class Downloader:
    """Turns each of a key's URLs into its row of `fetches`."""

    def __init__(
        self,
        context: FetchContext,
        client: KeyClient,
        robots: RobotsCache,
        on_content: Callable[[FetchItem, Row], None],
        renderer: "TaskRenderer | None",
    ) -> None:
        self._context = context
        self._client = client
        self._robots = robots
        self._on_content = on_content
        self._renderer = renderer and renderer.for_key(client, robots)
        self._redirects = RedirectFollower(context.job)
        self._asked_origins: set[str] = set()  # for a page, under a concurrency above 1

    def places(self, item: FetchItem) -> int:
        """Returns how many downloads may be under way, if the URL's is one of them.

        An origin's first page goes alone, since the others need its robots.txt, its cookies and its
        connection. So does a page that changes the key's delay.
        """
        client = self._client
        if not self._asked_origins or item.delay not in (None, client.limiter.own_delay):
            return 1
        target = self._target(item.url)
        if target is None or target.origin not in self._asked_origins:
            return 1
        return client.limiter.places(client.allowed(target))

    async def download(self, item: FetchItem) -> Row:
        """Returns the URL's row of `fetches`. Raises `KeyClosedError` if the key may not be asked.

        Nothing is awaited after `on_content`, so a cancelled task has both rows or neither.
        """
        client = self._client
        client.limiter.check()
        target = self._target(item.url)
        if target is None:
            return outcomes.bare_row(item, "failed", "bad_url")
        if rule := self._context.job.policy.forbids(item.url, target.host, bool(item.sitemap)):
            return outcomes.bare_row(item, "denied", rule)
        if client.network.is_action(target):
            return outcomes.bare_row(item, "denied", ACTION_LINK, _WHY_NO_ACTION)
        if item.delay is not None:
            client.limiter.own_delay = item.delay
        if item.seed:
            client.http.guard.trust_seed(target)
        known = self._robots.known(target.origin)
        robots = known or await self._robots.fetch(target, item)
        if isinstance(robots, RobotsUnavailable):
            return self._without_robots(item, robots)
        client.obey(robots.crawl_delay)
        optouts = await self._optouts_if_allowed(robots, target.url)
        if optouts is None:
            return outcomes.bare_row(item, "denied", "robots")
        # If robots.txt used up a long Crawl-delay's one request, no round would reach a page.
        same_turn = known is None and client.limiter.knew_long_delay()
        return await self._fetch(item, target, optouts, same_turn)

    def finish(self) -> None:
        self._client.limiter.count_dead_origins(self._robots.failures, is_last=True)

    async def _optouts_if_allowed(self, robots: RobotsRules, url: str) -> list[str] | None:
        """Returns the URL's opt-outs, or None if robots.txt forbids it.

        A site whose rules are slow to match waits in proportion, so that no other key pays for it.
        """
        started = time.thread_time()
        optouts = robots.optouts(url) if robots.allows(url) else None
        if (seconds := time.thread_time() - started) > _SLOW_MATCH_SECONDS:
            await self._context.sleep(seconds * _SLOW_MATCH_PENALTY)
        return optouts

    async def _fetch(
        self, item: FetchItem, target: UrlParts, optouts: list[str], same_turn: bool
    ) -> Row:
        # A page whose opt-outs have changed is fetched whole, so that its document follows them.
        in_full = item._replace(etag=None, last_modified=None)
        if outcomes.signals_differ(item.signals, {}, optouts):
            item = in_full
        result = await self._request(item, target, same_turn)
        is_unchanged = result.status == 304 and outcomes.conditions(item)
        if is_unchanged and outcomes.signals_differ(item.signals, result.headers, optouts):
            item, result = in_full, await self._request(in_full, target, same_turn=True)
        allowed = self._client.allowed(target)
        self._client.limiter.count_page(result, allowed)
        if allowed > 1:
            self._asked_origins.add(target.origin)
        row = outcomes.fetches_row(item, result, self._context.job.policy)
        if row["outcome"] != "fetched":
            return row
        content = outcomes.content_row(item, result, optouts)
        if self._renderer and (redirect := await self._renderer.apply(item, result, row, content)):
            return row | redirect
        agent, rendered = self._context.job.settings.agent, content.get("rendered_html")
        row["signals"] = outcomes.stored_signals(result, optouts, agent, rendered)
        row = outcomes.mark_doubtful(item, row, content, result)
        if row["outcome"] == "fetched":
            self._on_content(item, content)
        return row

    async def _request(self, item: FetchItem, target: UrlParts, same_turn: bool) -> FetchResult:
        conditions = outcomes.conditions(item)
        result = await self._client.request(target, self._limit(item), conditions, same_turn)
        if result.is_redirect:
            return await self._redirects.follow(item, target, result, partial(self._hop, item))
        return result

    async def _hop(self, item: FetchItem, target: UrlParts, is_page: bool) -> FetchResult | None:
        """Follows one redirect, if robots.txt and pacing allow it."""
        client = self._client
        limit, conditions = self._limit(item), outcomes.conditions(item) if is_page else {}
        if client.network.is_action(target):
            return None
        try:
            robots = await self._robots.for_redirect(target, item)
            if robots is None or not robots.allows(target.url, logged_as=item.url):
                return None
            if target.host != item.host:
                return await client.request_other_host(
                    target, limit, conditions, crawl_delay=robots.crawl_delay
                )
            client.obey(robots.crawl_delay)
            result = await client.request(target, limit, conditions)
        except KeyClosedError as closed:
            if closed.reason == CRAWL_DELAY:
                return None  # or each round would spend its one request on this redirect
            raise
        if not is_page and client.limiter.blocked_until is not None:
            raise KeyClosedError(BLOCKED)
        return result

    def _limit(self, item: FetchItem) -> int:
        return max(self._context.job.settings.max_body, MAX_SITEMAP_BYTES if item.sitemap else 0)

    def _without_robots(self, item: FetchItem, robots: RobotsUnavailable) -> Row:
        if robots.refused:
            return outcomes.bare_row(item, "denied", PRIVATE_ADDRESS, robots.detail)
        self._client.limiter.count_dead_origins(self._robots.failures)
        if robots.challenge:  # not deferred, so that the crawl warns of the wall
            row = outcomes.fetches_row(item, robots.challenge, self._context.job.policy)
            return row | {"latency_ms": None, "detail": f"{robots.detail}, for robots.txt"}
        detail = f"{robots.reason}: {robots.detail}" if robots.detail else robots.reason
        outcome = "deferred" if robots.reason in _ASKED_TO_WAIT else "failed"
        return outcomes.bare_row(item, outcome, "robots_unavailable", detail)

    def _target(self, url: str) -> UrlParts | None:
        """Splits a URL for the request. An imported URL keeps its spelling, if it can be sent."""
        split = _SPLIT.match(url)
        site = split and self._context.job.policy.site(split[1])
        if not split or not site:
            return None
        path = _UNSENDABLE.sub(lambda run: quote(run[0]), split[2])
        return UrlParts(site.origin, site.host, path if path.startswith("/") else f"/{path}", "")


class RedirectFollower:
    """Follows the redirects that lead back to their own page, with a cookie or a session id.

    Other redirects are left to CrawlDb. These cannot be: cookies end with the task, and a session
    id is normalised away. It remembers the targets that led nowhere, such as a login form.
    """

    def __init__(self, job: FetchJob) -> None:
        self._job = job
        self._dead_ends: set[tuple[str, str]] = set()

    async def follow(
        self, item: FetchItem, page: UrlParts, first: FetchResult, request: RequestHop
    ) -> FetchResult:
        """Returns the last response at the page's own URL, with or without a session id."""
        target = _location(first, page)
        if target is None:
            return first
        chain = _Chain(self._job, item, page, first, request)
        is_detour = not chain.is_page(target)
        if is_detour and not self._may_lead_back(item, page, target, first):
            return first
        result = await chain.walk()
        if is_detour and result.is_redirect and len(self._dead_ends) < _MAX_DEAD_ENDS:
            self._dead_ends.add((target.origin, target.path))
        return result

    def _may_lead_back(
        self, item: FetchItem, page: UrlParts, target: UrlParts, first: FetchResult
    ) -> bool:
        """Returns whether a redirect seems to be a cookie check, and so worth a request."""
        if first.is_permanent_redirect or not self._job.settings.cookies:
            return False
        if (target.origin, target.path) in self._dead_ends:
            return False
        was_tried = item.redirected or (item.link_context or {}).get("first_fetch") is False
        return first.set_cookie or was_tried or _looks_like_cookie_check(target, page)


class _Chain:
    """The redirects that start at one page."""

    def __init__(
        self,
        job: FetchJob,
        item: FetchItem,
        page: UrlParts,
        first: FetchResult,
        request: RequestHop,
    ) -> None:
        self._policy, self._domain, self._request = job.policy, item.domain, request
        self._page = page
        self._own_result = first
        normal = job.policy.check(item.url)
        self._own_urls = {item.url, normal.url if normal else item.url}

    def is_page(self, target: UrlParts) -> bool:
        normal = self._policy.check(target.url)
        return normal is not None and normal.url in self._own_urls

    async def walk(self) -> FetchResult:
        place, result = self._page, self._own_result
        asked = set() if result.set_cookie else {place.url}  # since the cookies last changed
        has_new_cookie = False  # that the page has not been asked with
        for _ in range(MAX_HOPS):
            target = _location(result, place)
            if target is None or target.url in asked or not self._is_on_site(target):
                break
            is_page = self.is_page(target)
            if not (following := await self._request(target, is_page)):
                break
            place, result = target, following
            asked = set() if result.set_cookie else asked | {target.url}
            if is_page:
                self._own_result, has_new_cookie = _with_absolute_location(result, place), False
            else:
                has_new_cookie |= result.set_cookie and result.is_redirect
        if has_new_cookie:  # some checks send everybody to the home page afterwards
            return await self._request(self._page, True) or self._own_result
        return self._own_result

    def _is_on_site(self, target: UrlParts) -> bool:
        """Returns whether a URL is on the page's site, since no other can set its cookies."""
        normal = self._policy.check(target.url)
        return normal is not None and not normal.rejected and normal.domain == self._domain


def _location(result: FetchResult, place: UrlParts) -> UrlParts | None:
    return parse(result.location, place.url) if result.is_redirect and result.location else None


def _with_absolute_location(result: FetchResult, place: UrlParts) -> FetchResult:
    target = _location(result, place)
    return replace(result, location=target.url) if target else result


def _looks_like_cookie_check(target: UrlParts, page: UrlParts) -> bool:
    """Returns whether a URL speaks of cookies, or carries the way back in its query."""
    if any(word in target.path.lower() for word in _TELLING_WORDS):
        return True
    path = unquote(page.url.removeprefix(page.origin))
    values = [unquote(unquote(part.partition("=")[2])) for part in target.query.split("&")]
    return path in values or page.origin + path in values
