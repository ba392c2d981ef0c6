"""Renders a key's pages as they are fetched, and makes the requests that their scripts need.

It is imported only when `fetch.render` is on.
"""

import asyncio
import copy
import hashlib
import json
import logging
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Final
from weakref import WeakValueDictionary

from sparkcrawl.config import Fetch, Urls
from sparkcrawl.errors import InputError
from sparkcrawl.web.extract.media import decode, is_web_page
from sparkcrawl.web.fetcher import outcomes
from sparkcrawl.web.fetcher.context import FetchContext
from sparkcrawl.web.fetcher.job import FetchItem, Row
from sparkcrawl.web.fetcher.key_client import KeyClient
from sparkcrawl.web.fetcher.robots_cache import RobotsCache, request_robots, rules_body
from sparkcrawl.web.http.cookies import CookieJar
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.result import PRIVATE_ADDRESS, FetchResult
from sparkcrawl.web.politeness import (
    BLOCKED,
    OUT_OF_TIME,
    KeyClosedError,
)
from sparkcrawl.web.render.detection import RenderHistory, adds_content, looks_like_shell
from sparkcrawl.web.render.interception import INCOMPLETE, MAX_SCRIPT_AGE, Rendering, Subrequest
from sparkcrawl.web.robots import RobotsRules
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import UrlParts
from sparkcrawl.web.urls.policy import PatternFilter

if TYPE_CHECKING:
    from sparkcrawl.web.render.renderer import Renderer

logger = logging.getLogger(__name__)

GRACE_SECONDS: Final = 60  # past a slice's end, to finish a page rather than fetch it again

MAX_CACHE_BYTES = 512 * 2**20

_DISK_BLOCK = 4096  # the least that a file takes
_CACHED_STATUSES = (200, 301, 302, 307, 308, 404, 410)


def check_browser(settings: Fetch) -> None:
    """Starts the browser once, to find out before any request whether this machine can render.

    Raises `InputError` if Playwright or the browser is missing, or the browser does not start.
    """
    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        thread.submit(asyncio.run, _start_and_stop(settings)).result()


async def _start_and_stop(settings: Fetch) -> None:
    try:
        from sparkcrawl.web.render.browser import Chromium
    except ImportError as error:
        raise InputError(
            f"fetch.render needs {error.name}: pip install 'sparkcrawl[render]'"
        ) from None
    browser = await Chromium.start(settings)
    await browser.stop()


class TaskRenderer:
    """The browser and the script cache that all the keys of a task share."""

    def __init__(self, context: FetchContext, scratch: str | None) -> None:
        """Keeps the cache in `scratch`, the executor's folder, which outlives the task."""
        self._context = context
        self._files = ExitStack()
        folder = scratch or self._files.enter_context(TemporaryDirectory())
        self.cache = ScriptCache(Path(folder, "sparkcrawl-scripts"))
        self.exclusions = PatternFilter(Urls(exclude=context.job.policy.settings.exclude))
        self._renderer: Renderer | None = None

    @property
    def renderer(self) -> "Renderer":
        from sparkcrawl.web.render.renderer import Renderer  # plain sites never load Playwright

        self._renderer = self._renderer or Renderer(self._context.job.settings)
        return self._renderer

    def for_key(self, client: KeyClient, robots: RobotsCache) -> "KeyRenderer":
        return KeyRenderer(self._context, self, client, robots)

    async def aclose(self) -> None:
        with self._files:
            if self._renderer:
                await self._renderer.close()


class KeyRenderer:
    """Decides which of one key's pages to render, and renders them."""

    def __init__(
        self, context: FetchContext, shared: TaskRenderer, client: KeyClient, robots: RobotsCache
    ) -> None:
        self._context, self._shared = context, shared
        self._client, self._robots = client, robots
        self._histories: dict[str, RenderHistory] = {}
        self._under_way = 0  # renderings

    async def apply(
        self, item: FetchItem, result: FetchResult, fetched: Row, content: Row
    ) -> Row | None:
        """Renders the page if it needs that, and amends its rows of `fetches` and `content`.

        If a script redirects, it returns the columns of `fetches` that say so. Raises
        `KeyClosedError` if time runs out or the site blocks us meanwhile.
        """
        always = self._context.job.settings.render == "always" or "#" in item.url
        is_wanted = always or looks_like_shell(result.body)
        if not (is_wanted and is_web_page(result.headers.get("content-type", ""), result.body)):
            return None
        # A shell answers 304 whatever its scripts would now draw.
        fetched["etag"] = fetched["last_modified"] = None
        rendering = await (self._render if always else self._render_if_useful)(item, result)
        content["rendered_html"], content["render_reason"] = rendering.html, rendering.reason
        if rendering.redirect and rendering.html is None:
            content["render_reason"] = INCOMPLETE  # if the redirect turns out to lead nowhere
        return self._redirect(item, rendering.redirect) if rendering.redirect else None

    async def _render_if_useful(self, item: FetchItem, result: FetchResult) -> Rendering:
        history = self._histories.setdefault(item.host, RenderHistory())
        if not history.is_worth_rendering(result.body):
            return Rendering()
        rendering = await self._render(item, result)
        sent, _ = decode(result.body, result.headers.get("content-type", ""), markup=True)
        useful = bool(rendering.redirect or adds_content(sent, rendering.html or ""))
        if rendering.reason is None:  # an outage says nothing of what the scripts would add
            history.record(result.body, useful)
        # Useless HTML is dropped, or the signature would change once the host is not rendered.
        return rendering if useful else rendering._replace(html=None)

    async def _render(self, item: FetchItem, result: FetchResult) -> Rendering:
        context, client, shared = self._context, self._client, self._shared
        requests = Subrequests(context, shared.cache, shared.exclusions, item, client, self._robots)
        client.limiter.grace = 0 if context.final else GRACE_SECONDS
        self._under_way += 1
        try:
            async with aclosing(requests):
                render = shared.renderer.render
                rendering = await render(item.url, result, requests.fetch, client.limiter.check)
        finally:
            self._under_way -= 1
            if not self._under_way:
                client.limiter.grace = 0
        if client.limiter.blocked_until is not None:
            raise KeyClosedError(BLOCKED)
        logger.debug("%s: rendered (%s)", item.url, rendering.reason or "ok")
        return rendering

    def _redirect(self, item: FetchItem, address: str) -> Row | None:
        """Returns the columns of a script's redirect, or None if it leads to the page itself."""
        location = outcomes.location(item, address, self._context.job.policy)
        if location.get("location") in (None, item.url):
            return None
        return location | {"outcome": "redir_temp", "reason": "script", "size": None}


class Subrequests:
    """Makes one page's requests, under robots.txt and the pacing of each target's key."""

    def __init__(
        self,
        context: FetchContext,
        cache: "ScriptCache",
        exclusions: PatternFilter,
        page: FetchItem,
        client: KeyClient,
        robots: RobotsCache,
    ) -> None:
        assert context.job.render
        self._context, self._job, self._cache = context, context.job.render, cache
        self._page, self._client, self._robots = page, client, robots
        self._other_clients: dict[str, KeyClient | None] = {}
        self._other_rules: dict[str, RobotsRules | FetchResult] = {}
        self._exclusions = exclusions
        self._silent: set[str] = set()  # other sites' origins that have timed out

    async def fetch(self, request: Subrequest) -> FetchResult | None:
        """Sends a request, or returns None if a rule forbids it.

        Raises `KeyClosedError` when time runs out.
        """
        target = request.target
        # `urls.include` and `urls.allow_domains` do not apply, or they would shut out every CDN.
        if self._context.network.is_denied(target.host):
            return None
        if self._exclusions.rejection(target.url):
            return None
        try:
            if request.is_script:
                return await self._cache.get(self._cache_name(target), partial(self._send, request))
            return await self._send(request)
        except KeyClosedError as closed:
            if closed.reason in OUT_OF_TIME:
                raise
            return FetchResult(failure=BLOCKED) if closed.reason == BLOCKED else None

    async def aclose(self) -> None:
        for client in filter(None, self._other_clients.values()):
            await client.close()

    async def _send(self, request: Subrequest) -> FetchResult | None:
        target = request.target
        is_own = target.host == self._page.host
        client = self._client if is_own else await self._client_of(target.host)
        if client is None:
            return FetchResult(failure=BLOCKED)
        if client.network.is_action(target) or (not is_own and client.limiter.knew_long_delay()):
            return None
        rules = await (self._own_rules(target) if is_own else self._rules_of_other(client, target))
        if not isinstance(rules, RobotsRules):
            return rules
        client.obey(rules.crawl_delay)
        if not rules.allows(target.url):
            return None
        limit = self._context.job.settings.max_body
        if target.origin in self._silent:
            return FetchResult(failure="timeout")
        result = await client.request(target, limit, self._headers(request), post=request.post)
        if result.failure == "timeout" and not self._is_same_site(target.host):
            self._silent.add(target.origin)
        return result

    async def _own_rules(self, target: UrlParts) -> RobotsRules | FetchResult:
        """Returns the origin's rules, or else the failure that every request to it gets."""
        rules = self._robots.known(target.origin) or await self._robots.fetch(target, self._page)
        return rules if isinstance(rules, RobotsRules) else _without_robots(rules.reason)

    async def _rules_of_other(
        self, client: KeyClient, target: UrlParts
    ) -> RobotsRules | FetchResult:
        """Returns another host's rules. They are not stored, or its sitemaps would be crawled."""
        if target.origin not in self._other_rules:
            name = f"robots {self._cache_name(target._replace(path='/', query=''))}"
            found = await self._cache.get(
                name, partial(_robots_file, self._context, client, target)
            )
            agent = self._context.job.settings.agent
            assert found
            rules = found if found.failure else RobotsRules(found.body, agent)
            self._other_rules[target.origin] = rules
        return self._other_rules[target.origin]

    async def _client_of(self, host: str) -> KeyClient | None:
        if host not in self._other_clients:
            self._other_clients[host] = await self._new_client(host)
        return self._other_clients[host]

    async def _new_client(self, host: str) -> KeyClient | None:
        """Returns a client for another host, or None if it is or may be blocked."""
        context = self._context
        if context.job.restricted is None:
            return None
        network = context.network if self._is_same_site(host) else _anonymous(context.network)
        return await self._client.for_other_host(host, network)

    def _headers(self, request: Subrequest) -> dict[str, str]:
        """Returns the page's headers, less any that `fetch.headers` sets and forbidden cookies."""
        withheld = set(self._context.network.site_headers.get(request.target.origin, ()))
        if not (self._context.job.settings.cookies and self._is_same_site(request.target.host)):
            withheld.add("Cookie")
        return {name: value for name, value in request.headers.items() if name not in withheld}

    def _cache_name(self, target: UrlParts) -> str:
        """Names a response so that other sites cannot get what a login or a private seed gave."""
        own, same_site = target.host == self._page.host, self._is_same_site(target.host)
        return (
            f"{self._job.cache_id} {'host' if own else 'site' if same_site else 'any'} {target.url}"
        )

    def _is_same_site(self, host: str) -> bool:
        return domain_of(host) == domain_of(self._page.host)


async def _robots_file(context: FetchContext, client: KeyClient, target: UrlParts) -> FetchResult:
    result, _ = await request_robots(context, client, target)
    if (body := rules_body(result)) is not None:
        return FetchResult(status=200, body=body)
    if result.failure != PRIVATE_ADDRESS:
        client.limiter.back_off()  # or every page would wait for a dead host again
    return _without_robots(result.failure)


def _without_robots(cause: str | None) -> FetchResult:
    return FetchResult(failure=cause if cause == PRIVATE_ADDRESS else "robots_unavailable")


def _anonymous(network: Network) -> Network:
    """Returns the network without cookies and `fetch.headers`, so that no page can act as us."""
    bare = copy.copy(network)
    bare.settings = replace(network.settings, cookies=False)
    bare.cookies, bare.site_headers = CookieJar(), {}
    return bare


class ScriptCache:
    """Caches scripts on an executor's disk, so that its tasks and rounds share a site's bundle.

    Each response is a file: a line of JSON, then the body. The oldest are evicted first.
    """

    def __init__(self, folder: Path, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._written = max_bytes  # since the last eviction; so the first write makes one
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def get(
        self, name: str, fetch: Callable[[], Awaitable[FetchResult | None]]
    ) -> FetchResult | None:
        """Returns the response cached under `name`, or else calls `fetch`, one caller at a time."""
        path = self._folder / hashlib.sha256(name.encode()).hexdigest()
        async with self._locks.setdefault(name, asyncio.Lock()):
            if stored := _read_cached(path):
                return stored
            result = await fetch()
            if (
                result
                and result.status in _CACHED_STATUSES
                and not (result.failure or result.broken)
            ):
                with suppress(OSError):  # a full disk costs requests, not pages
                    self._write(path, result)
            return result

    def _write(self, path: Path, result: FetchResult) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        head = json.dumps([result.status, result.headers, result.location, result.truncated])
        draft = path.with_suffix(f".{os.getpid()}")
        self._written += draft.write_bytes(f"{head}\n".encode() + result.body) + _DISK_BLOCK
        draft.replace(path)
        if self._written > self._max_bytes // 8:
            self._written = 0
            self._evict()

    def _evict(self) -> None:
        files = [(path.stat(), path) for path in self._folder.iterdir()]
        total = 0
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += stat.st_size + _DISK_BLOCK
            if total > self._max_bytes:
                path.unlink(missing_ok=True)


def _read_cached(path: Path) -> FetchResult | None:
    try:
        if time.time() - path.stat().st_mtime > MAX_SCRIPT_AGE:
            return None
        head, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    status, headers, location, truncated = json.loads(head)
    return FetchResult(
        status=status, headers=headers, location=location, body=body, truncated=truncated
    )
