"""Renders a key's pages as they are fetched. Only a task with `fetch.render` on imports this."""

import copy
import logging
from contextlib import ExitStack, aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Final

from sparkcrawl.config import Urls
from sparkcrawl.web.extract import media
from sparkcrawl.web.extract.encoding import decode
from sparkcrawl.web.fetcher import outcomes
from sparkcrawl.web.fetcher.context import ROUND_ENDED, TIME_LIMIT, FetchContext
from sparkcrawl.web.fetcher.output import Row
from sparkcrawl.web.fetcher.robots_cache import RobotsCache, request_robots, rules_body
from sparkcrawl.web.fetcher.spool import FetchItem
from sparkcrawl.web.http.cookies import CookieJar
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.result import PRIVATE_ADDRESS, FetchResult
from sparkcrawl.web.politeness import KeyClosedError, RateLimiter, guest_limiter
from sparkcrawl.web.render.cache import ScriptCache
from sparkcrawl.web.render.detection import RenderHistory, adds_content, looks_like_shell
from sparkcrawl.web.render.records import INCOMPLETE, Rendering, Subrequest
from sparkcrawl.web.robots import RobotsRules
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import UrlParts
from sparkcrawl.web.urls.patterns import PatternFilter

if TYPE_CHECKING:
    from sparkcrawl.web.render.renderer import Renderer


# § Makes a rendered page's requests, under robots.txt, blocks and the delay of each one's key.

# `urls.include` and `urls.allow_domains` say which pages are wanted, and would shut out every CDN.
_FORBIDDEN_HOSTS = ("denied_domain", "taken_down")
_BLOCKED = "blocked"


class Subrequests:
    """The page's own host is asked through its key's limiter, and any other as a guest."""

    def __init__(
        self,
        context: FetchContext,
        cache: ScriptCache,
        exclusions: PatternFilter,
        page: FetchItem,
        limiter: RateLimiter,
        robots: RobotsCache,
    ) -> None:
        assert context.job.render
        self._context, self._job, self._cache = context, context.job.render, cache
        self._page, self._limiter, self._robots = page, limiter, robots
        self._guests: dict[str, RateLimiter | None] = {}
        self._guest_rules: dict[str, RobotsRules | FetchResult] = {}
        self._exclusions = exclusions
        self._silent: set[str] = set()  # other sites' origins that have timed out

    async def fetch(self, request: Subrequest) -> FetchResult | None:
        """None if a rule forbids the request. Raises `KeyClosedError` when time runs out."""
        target = request.target
        if self._context.job.policy.host_rejection(target.host) in _FORBIDDEN_HOSTS:
            return None
        if self._exclusions.rejection(target.url):
            return None
        try:
            if request.is_script:
                return await self._cache.get(self._cache_key(target), partial(self._send, request))
            return await self._send(request)
        except KeyClosedError as closed:
            if closed.reason in (TIME_LIMIT, ROUND_ENDED):
                raise
            return FetchResult(failure=_BLOCKED) if closed.reason == _BLOCKED else None

    async def aclose(self) -> None:
        for guest in filter(None, self._guests.values()):
            await guest.client.close()  # the driver writes a shared key's pacing

    async def _send(self, request: Subrequest) -> FetchResult | None:
        target = request.target
        is_own = target.host == self._page.host
        limiter = self._limiter if is_own else await self._guest(target.host)
        if limiter is None:
            return FetchResult(failure=_BLOCKED)
        if limiter.network.is_action(target) or (not is_own and limiter.knew_long_delay()):
            return None
        rules = await (self._own_rules(target) if is_own else self._rules_as_guest(limiter, target))
        if not isinstance(rules, RobotsRules):
            return rules
        limiter.obey(rules.crawl_delay)
        if not rules.allows(target.url):
            return None
        limit = self._context.job.settings.max_body
        if target.origin in self._silent:
            return FetchResult(failure="timeout")
        result = await limiter.request(target, limit, self._headers(request), post=request.post)
        if result.failure == "timeout" and not self._is_same_site(target.host):
            self._silent.add(target.origin)
        return result

    async def _own_rules(self, target: UrlParts) -> RobotsRules | FetchResult:
        """The rules, or else the failure of every request to that origin."""
        rules = self._robots.known(target.origin) or await self._robots.fetch(target, self._page)
        return rules if isinstance(rules, RobotsRules) else _without_robots(rules.reason)

    async def _rules_as_guest(
        self, guest: RateLimiter, target: UrlParts
    ) -> RobotsRules | FetchResult:
        """These stay out of the `robots` table, whose sitemaps would join the crawl."""
        if target.origin not in self._guest_rules:
            key = f"robots {self._cache_key(target._replace(path='/', query=''))}"
            found = await self._cache.get(key, partial(_robots_file, self._context, guest, target))
            agent = self._context.job.settings.agent
            assert found
            rules = found if found.failure else RobotsRules(found.body, agent)
            self._guest_rules[target.origin] = rules
        return self._guest_rules[target.origin]

    async def _guest(self, host: str) -> RateLimiter | None:
        if host not in self._guests:
            self._guests[host] = await self._new_guest(host)
        return self._guests[host]

    async def _new_guest(self, host: str) -> RateLimiter | None:
        """None for a host that is blocked under any mode."""
        context = self._context
        if context.job.restricted is None:
            return None
        network = context.network if self._is_same_site(host) else _anonymous(context.network)
        return await guest_limiter(context, host, self._limiter, network)

    def _headers(self, request: Subrequest) -> dict[str, str]:
        """A page cannot replace what `fetch.headers` sets."""
        withheld = set(self._context.network.site_headers.get(request.target.origin, ()))
        if not (self._context.job.settings.cookies and self._is_same_site(request.target.host)):
            withheld.add("Cookie")
        return {name: value for name, value in request.headers.items() if name not in withheld}

    def _cache_key(self, target: UrlParts) -> str:
        """What came with a site's login, or from a seed's private address, is not for others."""
        own, same_site = target.host == self._page.host, self._is_same_site(target.host)
        return (
            f"{self._job.cache_id} {'host' if own else 'site' if same_site else 'any'} {target.url}"
        )

    def _is_same_site(self, host: str) -> bool:
        return domain_of(host) == domain_of(self._page.host)


async def _robots_file(context: FetchContext, guest: RateLimiter, target: UrlParts) -> FetchResult:
    result, _ = await request_robots(context, guest, target)
    if (body := rules_body(result)) is not None:
        return FetchResult(status=200, body=body)
    if result.failure != PRIVATE_ADDRESS:
        guest.back_off()  # or every page would wait for a dead host again
    return _without_robots(result.failure)


def _without_robots(cause: str | None) -> FetchResult:
    return FetchResult(failure=cause if cause == PRIVATE_ADDRESS else "robots_unavailable")


def _anonymous(network: Network) -> Network:
    """Without cookies and `fetch.headers`, so that no page can act as us on another site."""
    bare = copy.copy(network)
    bare.settings = replace(network.settings, cookies=False)
    bare.cookies, bare.site_headers = CookieJar(), {}
    return bare


# § Renders a key's pages as they are fetched. Only a task with `fetch.render` on imports this.

logger = logging.getLogger(__name__)

GRACE_SECONDS: Final = 60  # past a slice's end, to finish a page rather than fetch it again


class TaskRenderer:
    """The browser and the script cache that all the keys of a task share."""

    def __init__(self, context: FetchContext, scratch: str | None) -> None:
        """`scratch` is the executor's folder, which outlives the task."""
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

    def for_key(self, limiter: RateLimiter, robots: RobotsCache) -> "KeyRenderer":
        return KeyRenderer(self._context, self, limiter, robots)

    async def aclose(self) -> None:
        with self._files:
            if self._renderer:
                await self._renderer.close()


class KeyRenderer:
    def __init__(
        self, context: FetchContext, shared: TaskRenderer, limiter: RateLimiter, robots: RobotsCache
    ) -> None:
        self._context, self._shared = context, shared
        self._limiter, self._robots = limiter, robots
        self._histories: dict[str, RenderHistory] = {}

    async def apply(
        self, item: FetchItem, result: FetchResult, fetched: Row, content: Row
    ) -> Row | None:
        """Renders the page if it needs that, and amends its rows of `fetches` and `content`.

        If a script redirects, it returns the columns of `fetches` that say so. Raises
        `KeyClosedError` if time runs out or the site blocks us meanwhile.
        """
        always = self._context.job.settings.render == "always" or "#" in item.url
        if not (always or looks_like_shell(result.body)) or not _is_html(result):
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
        # Or the page's signature would change once its host was known to need no rendering.
        return rendering if useful else rendering._replace(html=None)

    async def _render(self, item: FetchItem, result: FetchResult) -> Rendering:
        context, limiter, shared = self._context, self._limiter, self._shared
        requests = Subrequests(
            context, shared.cache, shared.exclusions, item, limiter, self._robots
        )
        limiter.grace = 0 if context.final else GRACE_SECONDS
        try:
            async with aclosing(requests):
                render = shared.renderer.render
                rendering = await render(item.url, result, requests.fetch, limiter.check)
        finally:
            limiter.grace = 0
        if limiter.blocked_until is not None:
            raise KeyClosedError("blocked")
        logger.debug("%s: rendered (%s)", item.url, rendering.reason or "ok")
        return rendering

    def _redirect(self, item: FetchItem, address: str) -> Row | None:
        """None where the address is the page's own by the crawl's URL rules."""
        location = outcomes.location(item, address, self._context.job.policy)
        if location.get("location") in (None, item.url):
            return None
        return location | {"outcome": "redir_temp", "reason": "script", "size": None}


def _is_html(result: FetchResult) -> bool:
    found = media.media_type(result.headers.get("content-type", ""), result.body)
    return found in (media.HTML, media.XHTML)
