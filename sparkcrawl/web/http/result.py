"""Defines the result of a request, and the reason and detail under which each failure is stored."""

import os
import ssl
from dataclasses import dataclass, field

THROTTLING = (429, 503)
PRIVATE_ADDRESS = "private_address"
ACTION_LINK = "action_link"
CHALLENGE = "challenge"
CUT_BODY = "cut_body"
SETS_COOKIE = "sets a cookie"  # the detail of a redirect that may open its target


@dataclass(slots=True)
class FetchResult:
    """A response, or a `failure`. A failed body and a challenge page have a status too."""

    started: float = 0
    ended: float = 0
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)  # never `Set-Cookie`
    location: str | None = None
    body: bytes = b""  # only of a 2xx response
    truncated: bool = False
    broken: bool = False  # it is truncated since the response broke off, and not by our limit
    failure: str | None = None
    detail: str | None = None
    stale: bool = False  # the connection was at fault, so the request is worth one more try
    turned_away: bool = False  # unread, by a connection that retired after it had served others
    set_cookie: bool = False  # the response added, changed or removed a cookie

    @property
    def is_success(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def is_unreachable(self) -> bool:
        return self.failure in ("connection", "timeout", "dns", "tls")

    @property
    def is_redirect(self) -> bool:
        return self.status is not None and 300 <= self.status < 400 and self.status != 304

    @property
    def is_permanent_redirect(self) -> bool:
        return self.status in (301, 308)


class RequestError(Exception):
    """A failed request. The message becomes a row's detail, so it never quotes a header."""

    reason = "connection"


class PrivateAddressError(RequestError):
    """The host has no address that it may be reached at."""

    reason = PRIVATE_ADDRESS

    def __init__(self, host: str) -> None:
        super().__init__(f"to allow it, add {host} to fetch.allow_private")


class WrongNameError(RequestError):
    """The certificate is another host's."""

    reason = "tls"


class DnsError(RequestError):
    reason = "dns"


class BadUrlError(RequestError):
    reason = "bad_url"


class BadResponseError(RequestError):
    reason = "bad_response"


class Http2Error(BadResponseError):
    """The server broke the rules of HTTP/2, or refused it. HTTP/1.1 may still work."""


class EncodingError(RequestError):
    """The body is not what its header says."""

    reason = "bad_encoding"


class NoResponseError(RequestError):
    def __init__(self) -> None:
        super().__init__("closed without a response")


class RefusedStreamError(NoResponseError):
    """The server turned an HTTP/2 stream away, which is worth another try (RFC 9113 8.7)."""


class TurnedAwayError(RefusedStreamError):
    """The server has retired an HTTP/2 connection, which served the streams before this one."""


class IncompleteBodyError(RequestError):
    def __init__(self) -> None:
        super().__init__("the body broke off")


class ProxyStatusError(RequestError):
    """The proxy turned the request down, so the site has said nothing."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the proxy answered {status}")


def describe(error: RequestError | OSError) -> tuple[str, str | None]:
    """Returns a failure's reason and detail."""
    match error:
        case RequestError():
            return error.reason, str(error) or None
        case TimeoutError():
            return "timeout", None
        case ssl.SSLCertVerificationError():
            return "tls", error.verify_message
        case ssl.SSLError():
            return "tls", "the handshake failed"
        case _:
            return "connection", os.strerror(error.errno) if error.errno else None
