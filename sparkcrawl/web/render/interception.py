"""Answers the requests of a page that is being rendered, and judges what it went without.

Only scripts and their data cost the site a request. Replies are parameters of the DevTools commands
`Fetch.fulfillRequest` and `Fetch.failRequest`. Playwright's own routing is not used, since it skips
the hops of a redirect and waives CORS.
"""

import logging
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from sparkcrawl.values import HOUR
from sparkcrawl.web.extract.media import decode, media_type
from sparkcrawl.web.http.result import PRIVATE_ADDRESS, FetchResult
from sparkcrawl.web.render import detection, posts
from sparkcrawl.web.render.posts import PostPolicy
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import UrlParts, is_usable_host, parse

logger = logging.getLogger(__name__)

# Why a page was not rendered, or not wholly.
TIMEOUT = "render_timeout"
CRASHED = "render_crashed"
TOO_LARGE = "render_too_large"
INCOMPLETE = "render_incomplete"
REQUEST_FAILED = "render_request_failed"

MAX_SCRIPT_AGE = HOUR  # in the executor's cache, and in a tab's

_TRACKER_HOST = re.compile(
    r"analytics|track(?:er|ing)|telemetry|tagmanager|doubleclick|syndication|adservice|hotjar"
    r"|matomo|plausible|mixpanel|sentry|cloudflareinsights|scorecardresearch|facebook\.net$"
    r"|(?:^|[.-])(?:ads?|beacons?|pixel|track|metrics|stats|segment|clarity)[.-]"
)
_TRACKER_PATH = re.compile(r"/(?:collect|beacon|pixel|track(?:er|ing)?|analytics|gtm)(?:\.js)?$")

MAX_REQUESTS = 500
MAX_BYTES = 100 * 2**20
MAX_REPEATS = 3  # of one request; a page that polls then gets the last response again

Message = dict[str, Any]

# An aborted navigation leaves the page in place, where any other error would replace it.
REFUSAL: Message = {"errorReason": "Aborted"}

_TRY_LATER = (408, 429)
_FORBIDDEN = (401, 403)
_NEEDED_TYPES = ("Script", "XHR", "Fetch", "Other")  # a worker's script is `Other`
_UNNEEDED_MEDIA = re.compile(r"(?:image|font|audio|video)/|text/event-stream")
_UNNEEDED_FILE = re.compile(
    r"\.(?:png|jpe?g|gif|webp|avif|ico|woff2?|[ot]tf|mp[34]|m4[as]|webm|ogg|wav)$", re.IGNORECASE
)
_NOT_SENT = re.compile(r"user-agent|accept-encoding|host|(?:if|sec|proxy)-.*")
_NOT_RETURNED = re.compile(r"(?:content|transfer)-encoding|content-length|location|refresh")
_CACHING = re.compile(r"age|expires|pragma|vary")
_PREFETCH_HEADERS = ("sec-purpose", "purpose", "next-router-prefetch", "x-middleware-prefetch")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Subrequest(NamedTuple):
    """A request that a page's script needs: a GET, or a POST of `post`."""

    target: UrlParts
    headers: Mapping[str, str]
    is_script: bool
    post: bytes | None = None


# Returns None for a request that our rules forbid, and a `failure` for one that cannot be made for
# now. What it raises ends the render, and is passed on.
Fetcher = Callable[[Subrequest], Awaitable[FetchResult | None]]


class Rendering(NamedTuple):
    """The page after its scripts ran, or where they sent the visitor, or neither."""

    html: str | None = None
    redirect: str | None = None
    reason: str | None = None


class Interceptor:
    """Answers one page's requests: from its own response, through `fetch`, or with a refusal."""

    def __init__(self, document: FetchResult, fetch: Fetcher, policy: PostPolicy) -> None:
        self._document: FetchResult | None = document
        self._fetch = fetch
        self._policy = policy
        self._requested: Counter[tuple[str, bytes | None]] = Counter()
        self._polled: dict[tuple[str, bytes | None], Message] = {}
        self._bytes = 0
        self.losses = Losses(policy.page_host, document.body)

    async def reply_to(self, event: Message) -> Message:
        """Returns the reply to a `Fetch.requestPaused` event."""
        kind, request = event["resourceType"], event["request"]
        headers = {name.lower(): value for name, value in request["headers"].items()}
        if kind == "Document" and self._document:
            document, self._document = self._document, None
            return _document_reply(document)
        if kind == "Stylesheet":  # empty, since bundlers wait for it and give up on an error
            return _reply(200, {"content-type": "text/css"} | _allowing(headers))
        target = parse(request["url"])
        if not target or not is_usable_host(target.host):
            return REFUSAL
        if not _is_needed(kind, target.path, headers):
            return REFUSAL
        if request["method"] == "OPTIONS" and "access-control-request-method" in headers:
            return _reply(204, _allowing(headers))  # the response itself must still pass CORS
        if request["method"] == "POST":
            return await self._post(target, headers, posts.body_of(request))
        if request["method"] not in ("GET", "HEAD"):
            return self._refuse(target, f"{request['method']} is never sent")
        is_script = kind in ("Script", "Other") or target.path.endswith(".wasm")
        return await self._forward(Subrequest(target, _sent(headers), is_script))

    async def _post(self, target: UrlParts, headers: dict[str, str], body: bytes | None) -> Message:
        if body is None:
            return self._refuse(target, "the body of its POST is too large, or a file")
        if self._policy.allows(target, body):
            return await self._forward(Subrequest(target, _sent(headers), False, body))
        if posts.is_query_hash(body):
            self.losses.refused = True
            json_type = {"content-type": "application/json"}
            return _reply(200, json_type | _allowing(headers), posts.SEND_THE_TEXT)
        return self._refuse(target, "fetch.render_post does not allow this POST")

    async def _forward(self, request: Subrequest) -> Message:
        asked = request.target.url, request.post
        if asked in self._polled:
            return self._polled[asked]
        if self._requested.total() >= MAX_REQUESTS or self._bytes >= MAX_BYTES:
            self.losses.past_limits = True
            return self._refuse(request.target, "the page is past its limits")
        result = await self._fetch(request)
        self._requested[asked] += 1
        self._bytes += len(result.body) if result else 0
        reply = self._pass_on(request, result)
        if self._requested[asked] == MAX_REPEATS:
            self._polled[asked] = reply
        return reply

    def _pass_on(self, request: Subrequest, result: FetchResult | None) -> Message:
        if result is None or result.failure == PRIVATE_ADDRESS:
            return self._refuse(request.target, "robots.txt or one of the crawl's rules forbids it")
        if result.status is None or result.failure or result.broken:
            self.losses.fail(request)
            return self._refuse(request.target, result.failure or "its response broke off")
        if result.truncated:
            self.losses.past_limits = True
            return self._refuse(request.target, "its response is over fetch.max_body")
        if result.status >= 500 or result.status in _TRY_LATER:
            self.losses.fail(request)
        elif result.is_success:
            self.losses.succeed(request)
        elif result.status in _FORBIDDEN:
            self.losses.refused = True
        return _reply(result.status, _returned(request, result), result.body)

    def _refuse(self, target: UrlParts, why: str) -> Message:
        """Refuses a request. The log leaves out the query, which may contain a token."""
        logger.debug("%s%s: a page goes without it (%s)", target.origin, target.path, why)
        self.losses.refused = True
        return REFUSAL


def _is_needed(kind: str, path: str, headers: Mapping[str, str]) -> bool:
    is_prefetch = not headers.keys().isdisjoint(_PREFETCH_HEADERS)
    is_media = _UNNEEDED_MEDIA.match(headers.get("accept", "")) or _UNNEEDED_FILE.search(path)
    return kind in _NEEDED_TYPES and not is_prefetch and not is_media


def _sent(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name.title(): value
        for name, value in headers.items()
        if not _NOT_SENT.fullmatch(name) and value.isascii() and value.isprintable()
    }


def _returned(request: Subrequest, result: FetchResult) -> dict[str, str]:
    """Returns the headers for the browser. Scripts are marked fresh, so a tab loads each once."""
    headers = {
        name: text
        for name, text in result.headers.items()
        if not (_NOT_RETURNED.match(name) or _CACHING.fullmatch(name))
    }
    is_kept = request.is_script and result.status == 200
    headers["cache-control"] = f"max-age={MAX_SCRIPT_AGE:.0f}" if is_kept else "no-store"
    return headers | ({"location": result.location} if result.location else {})


def _allowing(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        "access-control-allow-origin": headers.get("origin", "*"),
        "access-control-allow-headers": headers.get("access-control-request-headers", "*"),
        "access-control-allow-credentials": "true",
    }


def _document_reply(document: FetchResult) -> Message:
    """Names the type and encoding that our parser sees, so that the browser guesses neither."""
    declared = document.headers.get("content-type", "")
    _, encoding = decode(document.body, declared, markup=True)
    content_type = f"{media_type(declared, document.body)}; charset={encoding}"
    return _reply(200, {"content-type": content_type}, document.body)


def _reply(status: int, headers: Mapping[str, str], body: bytes = b"") -> Message:
    return {
        "responseCode": status,
        "responsePhrase": "-",  # Chromium refuses a status that it has no phrase for
        "responseHeaders": [
            {"name": name, "value": value}
            for name, values in headers.items()
            for value in values.split("\n")
            if value and value.isprintable() and _HEADER_NAME.fullmatch(name)
        ],
        "body": b64encode(body).decode(),
    }


class Losses:
    """Decides whether the requests that a page went without make its rendering doubtful.

    A doubtful rendering does not replace a stored page, so a dead tracker must not count, and a
    dead CDN or API must. The page's own site is taken to matter. Other sites are judged by what was
    drawn.
    """

    def __init__(self, page_host: str, sent: bytes) -> None:
        self._domain, self._sent = domain_of(page_host), sent
        self._failed: dict[tuple[str, bytes | None], Subrequest] = {}
        self._has_data = False
        self.refused = False  # by our rules or the server's, as it will be next time too
        self.past_limits = False

    def fail(self, request: Subrequest) -> None:
        """Records a failure that may pass, such as a timeout or a 503."""
        self._failed[request.target.url, request.post] = request

    def succeed(self, request: Subrequest) -> None:
        self._failed.pop((request.target.url, request.post), None)  # the page tried again
        self._has_data |= not request.is_script and not self._is_tracking(request)

    def is_third_party(self, target: UrlParts) -> bool:
        return domain_of(target.host) != self._domain

    def needed(self) -> list[Subrequest]:
        """Returns the failed requests that the page may have needed."""
        return [request for request in self._failed.values() if not self._is_tracking(request)]

    def reason(self, html: str) -> str | None:
        """Returns why the drawn page may lack content, or None if there is no cause to think so."""
        is_blank = bool(self._failed or self.refused) and not detection.shows_text(html)
        if self._failed and (is_blank or not self._drew_without(self.needed(), html)):
            return REQUEST_FAILED
        return INCOMPLETE if is_blank or self.past_limits else None

    def _drew_without(self, needed: list[Subrequest], html: str) -> bool:
        if not needed:
            return True
        if not all(self.is_third_party(request.target) for request in needed):
            return False
        if not detection.looks_like_shell(self._sent):
            return True  # its content came with it
        is_full = not detection.is_thin(html)
        if all(request.is_script for request in needed):
            is_drawn = detection.adds_content(self._sent.decode(errors="replace"), html)
            return is_drawn and (is_full or (self._has_data and not detection.shows_trouble(html)))
        return is_full and self._has_data  # or the text may be the application's frame alone

    def _is_tracking(self, request: Subrequest) -> bool:
        target = request.target
        if not self.is_third_party(target):
            return False
        # Without `Origin`, a request to another site is one whose answer the page cannot read.
        is_one_way = not request.is_script and "Origin" not in request.headers
        return bool(
            is_one_way or _TRACKER_HOST.search(target.host) or _TRACKER_PATH.search(target.path)
        )
