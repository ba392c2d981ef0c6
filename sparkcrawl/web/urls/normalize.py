"""Gives each URL and host one spelling: a browser's (WHATWG), with uniform escapes."""

import re
import string
from collections.abc import Iterable
from typing import Final, NamedTuple

from ada_url import join_url

MAX_HOST_LENGTH = 253

# Characters that normalising leaves alone, as the inside of a character class for `re` and RE2.
PLAIN_PATH = r"A-Za-z0-9\-._~!$&'()*+,=:@/"
PLAIN_QUERY = r"A-Za-z0-9\-._~!$&()*+,=:@/;?"

# A host name that is its own normal form.
PLAIN_NAME = re.compile(r"(?!.*xn--)(?:[a-z0-9-]++\.)*+[a-z][a-z0-9-]*+")

_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_SERIALISED = re.compile(r"(https?://)(?:[^/@]*@)?(\[[^/]*\]|[^/:]+)(:\d+)?([^?#]*)\??([^#]*)")
_ESCAPE_OR_UNSAFE = re.compile(rf"%[0-9A-Fa-f]{{2}}|[^{PLAIN_PATH};?]")
_LABEL = r"[a-z0-9_-]{1,63}"
_USABLE_HOST = re.compile(rf"{_LABEL}(?:\.{_LABEL})*|\[[0-9a-f:]+\]")

_has_route = re.compile(r"[^#]*#[/!]").match

# docsify links to a heading with `?id=name`. A number there more likely names a record.
_HEADING_LINK = re.compile(r"\?id=(?!\d+$)[^&]*$")

# What may follow a path that does not end in a slash, in a URL that lies under it.
BOUNDARIES: Final = ("", "/", "?", "&", "#")


class UrlParts(NamedTuple):
    origin: str  # `scheme://host[:port]`
    host: str
    path: str
    query: str  # without its `?`

    @property
    def url(self) -> str:
        return f"{self.origin}{self.path}?{self.query}" if self.query else self.origin + self.path


def parse(href: str, base: str | None = None) -> UrlParts | None:
    """Returns the normal form of an http(s) URL, which has no user info and no fragment."""
    try:
        match = _SERIALISED.match(join_url(base or "about:blank", href))
    except ValueError:
        return None
    if not match:
        return None
    scheme, host, port, path, query = match.groups("")
    if host.endswith(".") and host[-2:-1] not in ("", "."):
        host = host[:-1]
    return UrlParts(scheme + host + port, host, uniform_escapes(path), uniform_escapes(query))


def uniform_escapes(text: str) -> str:
    """Rewrites an ASCII part of a URL with escapes only where needed, in upper case."""
    return _ESCAPE_OR_UNSAFE.sub(_uniform, text)


def absolute(href: str | None, base: str) -> str | None:
    """Returns the http(s) URL that a link leads to, as a browser spells it."""
    try:
        url = str(join_url(base, href)) if href else ""
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) else None


def _uniform(match: re.Match[str]) -> str:
    text = match[0]
    if len(text) == 1:
        return f"%{ord(text):02X}"
    character = chr(int(text[1:], 16))
    return character if character in _UNRESERVED else text.upper()


def host_of(url: str) -> str | None:
    """Returns the URL's host in lower-case ASCII, with an IPv6 address in brackets."""
    parts = parse(url)
    return parts.host if parts else None


def clean_host(text: str) -> str | None:
    """Returns the host that a name, an address or a URL means, however it is spelt."""
    text = text.strip()
    host: str | None
    if PLAIN_NAME.fullmatch(text):
        host = text
    elif "://" in text:
        host = host_of(text)
    else:
        host = host_of(f"http://{text}") or host_of(f"http://[{text}]")
    return host if host and is_usable_host(host) else None


def is_usable_host(host: str) -> bool:
    """Returns whether a resolver takes the host. Browsers also parse `a..b` and `a,b`."""
    return len(host) <= MAX_HOST_LENGTH and _USABLE_HOST.fullmatch(host) is not None


def route_of(href: str, base: str | None) -> str:
    """Returns the link's hash route, such as `#/guide` or `#!/guide`, in normal form.

    A route names a page of an application. It is empty for the start page and for other links.
    """
    if not _has_route(href):
        return ""
    fragment = (absolute(href, base or "about:blank") or "").partition("#")[2]
    route = _HEADING_LINK.sub("", uniform_escapes(fragment.partition("#")[0]))
    return "" if route in ("", "/", "!", "!/") else f"#{route}"


def scope_name(host: str, domain: str, mode: str) -> str:
    """Returns the name that hosts share if a seed on one brings the others into scope."""
    return domain if mode == "seed-domains" else host.removeprefix("www.")


def is_under(url: str, paths: Iterable[str]) -> bool:
    """Returns whether a URL lies under one of the paths that a seed has brought into scope.

    `stages/scope.py` has the same test in SQL.
    """
    own = url[url.index("/", url.index("//") + 2) :]
    return any(
        own.startswith(path) and (path.endswith("/") or own[len(path) :][:1] in BOUNDARIES)
        for path in paths
    )
