"""Fetches and caches the robots.txt and tdmrep.json of each of a key's origins."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Final, NamedTuple

from sparkcrawl.web.dates import micros
from sparkcrawl.web.fetcher.context import FetchContext
from sparkcrawl.web.fetcher.job import FetchItem, FetchQueue, Row
from sparkcrawl.web.fetcher.key_client import KeyClient
from sparkcrawl.web.http.result import (
    CHALLENGE,
    CUT_BODY,
    PRIVATE_ADDRESS,
    FetchResult,
    PrivateAddressError,
    describe,
)
from sparkcrawl.web.politeness import BLOCKED
from sparkcrawl.web.robots import (
    NO_RULES,
    TDMREP_PATH,
    UNREAD,
    RobotsRules,
    has_directives,
    tdmrep_entries,
)
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import UrlParts, parse

MAX_FILE_BYTES: Final = 512 * 1024
MAX_REDIRECTS: Final = 5

_NOT_ABOUT_THE_FILE: Final = (407, 408, 429)

MAX_SITEMAPS = 10_000

_PARSED_ORIGINS = 16
_JUST_AFTER = 0.001  # seconds; a row that replaces another is the newer, and expires with it


class RobotsUnavailable(NamedTuple):
    """Nothing may be fetched from the origin for now."""

    reason: str
    detail: str | None
    refused: bool  # by our own guard, before any request
    challenge: FetchResult | None  # the response, if a bot wall gave it


class RobotsCache:
    """The rules of one key's origins, from the `robots` table or fetched once in this task."""

    def __init__(
        self,
        context: FetchContext,
        queue: FetchQueue,
        client: KeyClient,
        on_sitemaps: Callable[[FetchItem, list[Row]], None],
    ) -> None:
        self.failures = 0
        self._on_sitemaps = on_sitemaps
        self._context = context
        self._client = client
        self._known: dict[str, int | RobotsUnavailable] = dict(queue.robots)
        self._old_tdmreps = queue.old_tdmreps
        self._unread = dict(queue.unread)
        self._of_other_hosts: dict[str, int] = {}
        self._one_at_a_time = asyncio.Lock()  # or pages in flight could each ask for the same file
        self._fetching: str | None = None  # an origin
        bodies, agent = context.urls.bodies, context.job.settings.agent
        self._parsed = lru_cache(_PARSED_ORIGINS)(lambda at: _parse_rules(agent, *bodies.read(at)))

    def known(self, origin: str) -> RobotsRules | RobotsUnavailable | None:
        is_incomplete = origin in self._unread or origin == self._fetching
        entry = None if is_incomplete else self._known.get(origin)
        return self._parsed(entry) if isinstance(entry, int) else entry

    async def fetch(self, page: UrlParts, item: FetchItem) -> RobotsRules | RobotsUnavailable:
        """Fetches the rules of the page's origin, and of no other, wherever redirects lead."""
        async with self._one_at_a_time:
            if rules := self.known(page.origin):
                return rules
            self._fetching = page.origin
            try:
                fetch = self._complete if page.origin in self._unread else self._fetch_anew
                return await fetch(page, item)
            finally:
                self._fetching = None

    async def _fetch_anew(self, page: UrlParts, item: FetchItem) -> RobotsRules | RobotsUnavailable:
        result, redirects = await request_robots(self._context, self._client, page)
        row: Row = {
            "origin": page.origin,
            "host": item.host,
            "fetched_at": micros(result.started),
            "http_status": result.status,
            "lineage": item.link_context,
        }
        if reason := why_unusable(result):
            refused = reason == PRIVATE_ADDRESS and not redirects
            self._known[page.origin] = unavailable = RobotsUnavailable(
                reason, result.detail, refused, result if reason == CHALLENGE else None
            )
            if not refused:
                self.failures += 1
                self._context.output.add("robots", row | {"reason": reason, "sitemaps": []})
            return unavailable
        body, bodies = rules_body(result) or b"", self._context.urls.bodies
        self._known[page.origin] = position = bodies.append((body, None))
        sitemaps = self._sitemaps(self._parsed(position), page.origin)
        self._on_sitemaps(item, sitemaps)
        row |= {"body": body if result.is_success else None, "sitemaps": sitemaps}
        old = self._old_tdmreps.get(page.origin)
        return await self._with_tdmrep(
            page, row, position, None if old is None else bodies.read(old)
        )

    async def _complete(self, page: UrlParts, item: FetchItem) -> RobotsRules:
        """Asks for the tdmrep.json that an earlier task left unread, and keeps its robots.txt."""
        (fetched_at, status), position = self._unread.pop(page.origin), self._known[page.origin]
        assert isinstance(position, int)
        row: Row = {
            "origin": page.origin,
            "host": page.host,
            "fetched_at": micros(fetched_at + _JUST_AFTER),
            "http_status": status,
            "lineage": item.link_context,
            "body": self._context.urls.bodies.read(position)[0] or None,
            "sitemaps": [],
        }
        return await self._with_tdmrep(page, row, position, UNREAD)

    async def _with_tdmrep(
        self, page: UrlParts, row: Row, position: int, known: bytes | None
    ) -> RobotsRules:
        """Adds tdmrep.json to the robots.txt at `position`, and writes the origin's row."""
        context, body = self._context, row["body"] or b""
        tdmrep: bytes | None = known or UNREAD  # stays, if the key closes or the task is cancelled
        try:
            answer = await request_tdmrep(context, self._client, page, self._parsed(position))
            tdmrep = tdmrep_body(answer, known)
        finally:
            if tdmrep:
                self._known[page.origin] = position = context.urls.bodies.append((body, tdmrep))
            context.output.add(
                "robots", row | {"tdmrep": tdmrep}, 2 * len(body) + len(tdmrep or b"")
            )
        return self._parsed(position)

    async def for_redirect(self, target: UrlParts, item: FetchItem) -> RobotsRules | None:
        """Returns the rules for a redirect's target, or None if they are unavailable.

        Another host's rules stay out of the `robots` table, whose sitemaps join the crawl.
        """
        origin = target.origin
        if origin in self._known or target.host == item.host:
            rules = self.known(origin) or await self.fetch(target, item)
            return rules if isinstance(rules, RobotsRules) else None
        async with self._one_at_a_time:
            if origin not in self._of_other_hosts:
                result, _ = await request_robots(self._context, self._client, target, item.host)
                if (body := rules_body(result)) is None:
                    return None
                self._of_other_hosts[origin] = self._context.urls.bodies.append((body, None))
        return self._parsed(self._of_other_hosts[origin])

    def _sitemaps(self, robots: RobotsRules, origin: str) -> list[Row]:
        job = self._context.job
        if not job.settings.sitemaps:
            return []
        guesses = ["/sitemap.xml"] if job.settings.guess_sitemaps else []
        named = robots.sitemaps[:MAX_SITEMAPS] or guesses
        targets = dict.fromkeys(job.policy.check(href, f"{origin}/robots.txt") for href in named)
        return [
            {"target": url, "host": host, "domain": domain, "kind": "sitemap", "rejected": rejected}
            for url, host, domain, rejected in map(job.policy.as_sitemap, filter(None, targets))
        ]


def _parse_rules(agent: str, body: bytes, tdmrep: bytes | None) -> RobotsRules:
    return RobotsRules(body, agent, tdmrep)


async def request_robots(
    context: FetchContext, client: KeyClient, page: UrlParts, own_host: str | None = None
) -> tuple[FetchResult, int]:
    """Returns the response for the page's robots.txt, and the number of redirects to it.

    `client` paces `own_host`, which by default is the page's. Other hosts go by their own keys.
    """
    file = _SiteFile(context, client, page._replace(path="/robots.txt", query=""), own_host)
    result = await file.request(lambda _: True)
    if result.broken:  # the rules that did not arrive may forbid anything (RFC 9309 2.3.1.4)
        result = replace(result, failure=CUT_BODY)
    elif file.has_left_site and not has_directives(result.body):
        result = replace(result, body=b"")  # or a site could have any other's page stored
    return result, file.redirects


async def request_tdmrep(
    context: FetchContext, client: KeyClient, page: UrlParts, robots: RobotsRules
) -> FetchResult | None:
    """Returns the response for the page's tdmrep.json. None if robots.txt forbids the file."""
    first = page._replace(path=TDMREP_PATH, query="")
    if not robots.allows(first.url):
        return None
    client.obey(robots.crawl_delay)
    file = _SiteFile(context, client, first, is_optional=True)
    # Many sites send every unknown path to their home page or a login form.
    return await file.request(lambda hop: hop.path.endswith(".json") and robots.allows(hop.url))


def tdmrep_body(result: FetchResult | None, known: bytes | None) -> bytes | None:
    """Returns the tdmrep.json to store for an origin, given what was `known` before.

    Only another such file, a 404 or a 410 replaces a known one, since other failures may pass.
    """
    if result and result.is_success and tdmrep_entries(result.body) is not None:
        return result.body
    if known == UNREAD or (result and result.status in (404, 410) and not result.failure):
        return NO_RULES if known else None
    has_failed = result and (result.broken or why_unusable(result))
    return known or (UNREAD if has_failed else None)


def rules_body(result: FetchResult) -> bytes | None:
    """Returns the rules in a response for robots.txt. None if nothing may be fetched for now."""
    if why_unusable(result):
        return None
    body = result.body
    if result.truncated:  # half a rule would cover more than its author meant
        return body[: max(body.rfind(b"\n"), body.rfind(b"\r")) + 1]
    return body


def why_unusable(result: FetchResult) -> str | None:
    """Returns why a response gives no answer about the rules, or None if it gives one.

    Most 4xx responses, and redirects that lead nowhere, are an answer: there are no rules.
    """
    if result.status is None or result.failure:
        return result.failure
    if 200 <= result.status < 500 and result.status not in _NOT_ABOUT_THE_FILE:
        return None
    return f"http_{result.status}"


class _SiteFile:
    """One file's request and redirects. A site may name any URL there, so each hop is checked."""

    def __init__(
        self,
        context: FetchContext,
        client: KeyClient,
        first: UrlParts,
        own_host: str | None = None,
        is_optional: bool = False,
    ) -> None:
        self.redirects = 0
        self.has_left_site = False
        self._context, self._client, self._first = context, client, first
        self._own_host, self._is_optional = own_host or first.host, is_optional

    async def request(self, may_follow: Callable[[UrlParts], bool]) -> FetchResult:
        place, result = self._first, await self._send(self._first)
        while self.redirects < MAX_REDIRECTS and result.is_redirect and result.location:
            hop = parse(result.location, place.url)
            if not (hop and may_follow(hop)):
                break
            self.has_left_site |= domain_of(hop.host) != domain_of(self._first.host)
            refusal = self._refusal(hop)
            if not (self.has_left_site or hop.path.endswith(self._first.path)) and (
                refusal or self._client.network.is_action(hop)
            ):
                break  # one of the site's own pages, such as its login form, and not its rules
            self.redirects += 1
            place, result = hop, refusal or await self._send(hop)
        return result

    def _refusal(self, hop: UrlParts) -> FetchResult | None:
        if self.has_left_site and self._client.http.hides_internal_name(hop):
            return self._failure(*describe(PrivateAddressError(hop.host)))
        policy = self._context.job.policy
        rule = policy.forbids(hop.url, hop.host, is_sitemap=True)
        # A list of what to crawl is about pages, and so is a pattern that the first URL fails too.
        if rule in (None, "unlisted_domain") or (
            rule in ("excluded", "pattern")
            and policy.forbids(self._first.url, self._first.host, is_sitemap=True)
        ):
            return None
        return self._failure(rule, hop.host)

    async def _send(self, target: UrlParts) -> FetchResult:
        first, client = self._first, self._client
        # Another origin of the site gets its login only for the same file, which is ours to ask.
        is_elsewhere = target.origin != first.origin and target.path != first.path
        anonymous = self.has_left_site or is_elsewhere
        if target.host == self._own_host:
            same_turn = self._is_optional or self.redirects > 0
            return await client.request(
                target,
                MAX_FILE_BYTES,
                {},
                same_turn,
                anonymous=anonymous,
                is_optional=self._is_optional,
            )
        result = await client.request_other_host(
            target, MAX_FILE_BYTES, {}, same_turn=True, anonymous=anonymous
        )
        return result or self._failure(BLOCKED, target.host)

    def _failure(self, reason: str, detail: str | None) -> FetchResult:
        now = self._context.now()
        return FetchResult(now, now, failure=reason, detail=detail)
