"""Talks JSON to a search server: credentials, TLS, and retries of whole requests."""

import json
import os
import random
import ssl
from base64 import b64encode
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from urllib3 import HTTPConnectionPool, Retry, connection_from_url
from urllib3.exceptions import InvalidHeader, MaxRetryError

from sparkcrawl.config import Index
from sparkcrawl.errors import CrawlError, InputError

USER = "SPARKCRAWL_INDEX_USER"
PASSWORD = "SPARKCRAWL_INDEX_PASSWORD"
TOKEN = "SPARKCRAWL_INDEX_TOKEN"

FORBIDDEN = 403
TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
MAX_PAUSE = 60  # seconds
MAX_REASON = 300


class EngineResponse(NamedTuple):
    status: int
    content: dict[str, Any]  # empty unless the body is a JSON object

    @property
    def problem(self) -> str:
        return f"HTTP {self.status} {describe(self.content.get('error'))}".rstrip()


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """Returns the seconds that `Retry-After` asks for. An unreadable header is ignored."""
        try:
            return min(super().parse_retry_after(retry_after), MAX_PAUSE)
        except InvalidHeader:
            return 0


class EngineClient:
    """Keeps one connection alive. It follows no redirect, so credentials stay with this server."""

    def __init__(self, settings: Index) -> None:
        self._settings = settings
        self._path = urlsplit(settings.url or "").path.rstrip("/")
        self._headers = {"Accept": "application/json", **_authorization(settings)}
        self._pool = _pool(settings)

    def request(
        self, method: str, path: str, body: bytes | None = None, media: str = "application/json"
    ) -> EngineResponse:
        """Sends a request, with retries. `path` is relative to `index.url`."""
        headers = {**self._headers, "Content-Type": media} if body else self._headers
        try:
            response = self._pool.urlopen(method, self._path + path, body, headers, redirect=False)
        except MaxRetryError as error:
            raise self.error(_why_unreachable(error.reason or error)) from None
        reply = EngineResponse(response.status, _json_object(response.data))
        if reply.status == 401:
            raise self.error(f"HTTP 401; check {USER} and {PASSWORD}, or {TOKEN}")
        if reply.status in TRANSIENT_STATUSES:
            raise self.error(reply.problem)
        return reply

    def expect(self, reply: EngineResponse, part: str) -> Any:
        """Returns a part of a successful reply."""
        if reply.status != 200:
            raise self.error(reply.problem)
        if part not in reply.content:
            raise self.error("the answer is not this engine's; check index.engine and index.url")
        return reply.content[part]

    def pauses(self) -> Iterator[float]:
        """Yields the seconds to wait before each attempt at the items that a batch's reply refused.

        urllib3 cannot retry those, since the request as a whole succeeded.
        """
        yield 0
        pause = self._settings.retry_delay
        for _ in range(self._settings.retries):
            yield min(pause * random.uniform(1, 1.25), MAX_PAUSE)
            pause *= 2

    def error(self, problem: str) -> CrawlError:
        settings = self._settings
        return CrawlError(f"cannot write to {settings.engine} at {settings.url}: {problem}")

    def close(self) -> None:
        self._pool.close()


def describe(error: object) -> str:
    """Returns one line from the `error` member of any engine's reply."""
    if isinstance(error, dict):
        error = ": ".join(str(error[part]) for part in ("type", "reason", "msg") if error.get(part))
    return _one_line(str(error or ""))


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text[:MAX_REASON]).split())


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        content = json.loads(body)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _why_unreachable(error: BaseException) -> str:
    cause = error.__cause__ or (error.args[-1] if error.args else error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"{cause.verify_message}; see index.ca_bundle"
    return f"no answer ({_one_line(str(cause)) or type(error).__name__})"


def _pool(settings: Index) -> HTTPConnectionPool:
    retries = _Retry(
        total=settings.retries,
        other=1,  # TLS failures: a bad certificate will not improve
        allowed_methods=None,  # every request that we make is safe to repeat
        status_forcelist=TRANSIENT_STATUSES,
        raise_on_status=False,
        backoff_factor=settings.retry_delay,
        backoff_jitter=settings.retry_delay,  # so that tasks do not return together
        backoff_max=MAX_PAUSE,
    )
    url = settings.url or ""
    tls = {"ssl_context": _tls_context(settings)} if urlsplit(url).scheme == "https" else {}
    return connection_from_url(url, timeout=settings.timeout, retries=retries, **tls)


def _tls_context(settings: Index) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_bundle)
    except OSError as error:
        raise InputError(f"index.ca_bundle: cannot read {settings.ca_bundle}: {error}") from None


def _authorization(settings: Index) -> dict[str, str]:
    if token := os.environ.get(TOKEN, "").strip():
        if not (token.isascii() and token.isprintable()):  # http.client's error would quote it
            raise InputError(f"{TOKEN} must be one line of ASCII")
        scheme = "ApiKey" if settings.engine == "elasticsearch" else "Bearer"
        return {"Authorization": f"{scheme} {token}"}
    if user := os.environ.get(USER):
        pair = os.fsencode(f"{user}:{os.environ.get(PASSWORD, '')}")
        return {"Authorization": f"Basic {b64encode(pair).decode()}"}
    return {}
