"""Keeps a fetch task's cookies by browsers' rules (RFC 6265bis), and reads `cookies.txt`.

No message here quotes a cookie or the file.
"""

import logging
import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import BinaryIO
from urllib.parse import quote, unquote

from sparkcrawl.errors import InputError
from sparkcrawl.textfiles import decode_verbatim
from sparkcrawl.web.dates import cookie_date
from sparkcrawl.web.urls.domains import domain_of, is_address
from sparkcrawl.web.urls.normalize import UrlParts, clean_host

MAX_COOKIE_BYTES = 4096
MAX_SITE_COOKIES = 180
MAX_JAR_BYTES = 32 * 1024 * 1024
MAX_COOKIE_HEADER = 8000  # past 8 KiB, servers answer 400

_MAX_ATTRIBUTE = 1024
_COOKIE_OVERHEAD = 500  # bytes of memory, beside the text
_SECRET_LENGTH = 8  # a shorter value, such as `en` or `true`, occurs elsewhere by chance
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MAX_AGE = re.compile(r"-?[0-9]+")


@dataclass(frozen=True, slots=True)
class Cookie:
    name: str
    value: str = field(repr=False)
    domain: str
    path: str = "/"
    host_only: bool = True
    secure: bool = False
    expires: float = math.inf
    from_file: bool = False  # a login, which no limit may push out

    @property
    def identity(self) -> tuple[str, str, bool, str]:
        return self.name, self.domain, self.host_only, self.path

    @property
    def pair(self) -> str:
        return f"{self.name}={self.value}" if self.name else self.value

    def covers(self, host: str, path: str) -> bool:
        in_domain = host == self.domain or (not self.host_only and _is_within(host, self.domain))
        return in_domain and (path == self.path or path.startswith(_as_folder(self.path)))


_Site = dict[tuple[str, str, bool, str], Cookie]  # the oldest first


class CookieJar:
    """One task's cookies. They are filed by registrable domain, so none can reach another site."""

    def __init__(self, from_file: Iterable[Cookie] = ()) -> None:
        self._initial: dict[str, _Site] = {}
        self._changed: dict[str, _Site] = {}  # the least recently used first
        self._bytes = 0
        for cookie in from_file:
            self._initial.setdefault(domain_of(cookie.domain), {})[cookie.identity] = cookie

    def header(self, target: UrlParts, given: str = "") -> str:
        """Returns a request's `Cookie` header. Cookies in `given` come first, and win by name."""
        if not (site := self._site(target.host)):
            return given
        taken = {pair.partition("=")[0].strip() for pair in given.split(";") if pair}
        path, is_secure, now = _path(target), _is_secure(target), time.time()
        cookies = [
            cookie
            for cookie in site.values()
            if cookie.covers(target.host, path)
            and now < cookie.expires
            and (is_secure or not cookie.secure)
            and cookie.name not in taken
        ]
        cookies = sorted(_within_header_limit(cookies), key=lambda cookie: -len(cookie.path))
        return "; ".join(filter(None, [given, *(cookie.pair for cookie in cookies)]))

    def has_login(self, target: UrlParts) -> bool:
        """Returns whether the user's file has a cookie for the host, even if since replaced."""
        initial = self._initial and self._initial.get(domain_of(target.host))
        return any(cookie.covers(target.host, cookie.path) for cookie in (initial or {}).values())

    def store(self, target: UrlParts, lines: Iterable[str]) -> bool:
        """Applies a response's `Set-Cookie` lines, and returns whether any cookie changed."""
        now, before = time.time(), self._site(target.host)
        site = {identity: cookie for identity, cookie in before.items() if now < cookie.expires}
        values = _values(site)
        for line in list(lines)[-MAX_SITE_COOKIES:]:
            cookie = _parse_set_cookie(line, target, now)
            if cookie and (_is_secure(target) or not _shadows_secure(cookie, site)):
                _put(site, cookie, now)
        evictable = [identity for identity, cookie in site.items() if not cookie.from_file]
        for identity in evictable[:-MAX_SITE_COOKIES]:
            del site[identity]
        self._replace_site(domain_of(target.host), site)
        return _values(site) != values

    def masked(self, host: str, text: str) -> str:
        """Returns `text` without the values of the site's cookies."""
        return _masked(text, self._secrets(host))

    def without_echoes(self, host: str, headers: dict[str, str]) -> dict[str, str]:
        """Masks cookie values in custom headers, such as a CSRF token or a session's id."""
        if not (secrets := self._secrets(host)):
            return headers
        return {
            name: _masked(value, secrets) if _may_echo(name) else value
            for name, value in headers.items()
        }

    def _secrets(self, host: str) -> set[str]:
        values = [cookie.value.strip('"') for cookie in self._site(host).values()]
        return {
            spelling
            for value in values
            if len(value) >= _SECRET_LENGTH
            for spelling in (value, unquote(value), quote(value, "", errors="surrogateescape"))
        }

    def _site(self, host: str) -> _Site:
        if not (self._changed or self._initial):
            return {}
        domain = domain_of(host)
        if domain not in self._changed:
            return self._initial.get(domain, {})
        self._changed[domain] = site = self._changed.pop(domain)
        return site

    def _replace_site(self, domain: str, site: _Site) -> None:
        if domain in self._changed:
            self._bytes -= _size(self._changed.pop(domain))
        self._changed[domain] = site
        self._bytes += _size(site)
        while self._bytes > MAX_JAR_BYTES:
            self._bytes -= _size(self._changed.pop(next(iter(self._changed))))


def is_valid_pair(name: str, value: str) -> bool:
    text = name + value
    return 0 < len(text) <= MAX_COOKIE_BYTES and not _CONTROL.search(text)


def _parse_set_cookie(line: str, target: UrlParts, now: float) -> Cookie | None:
    """Reads a `Set-Cookie` line, or returns None if a browser would refuse it."""
    pair, *rest = line.split(";")
    name, value = _split(pair) if "=" in pair else ("", pair.strip(" \t"))
    attributes = {
        label.lower(): text for label, text in map(_split, rest) if len(text) < _MAX_ATTRIBUTE
    }
    written_domain = attributes.get("domain", "").removeprefix(".")
    domain = clean_host(written_domain) if written_domain else target.host
    if not (domain and is_valid_pair(name, value) and _may_set(target.host, domain)):
        return None
    path = attributes.get("path", "")
    cookie = Cookie(
        name,
        value,
        domain,
        path if path.startswith("/") else _path(target).rpartition("/")[0] or "/",
        host_only=not written_domain or is_address(domain),
        secure="secure" in attributes,
        expires=_expiry(attributes, now),
    )
    is_allowed = _honours_prefix(cookie) and (_is_secure(target) or not cookie.secure)
    return cookie if is_allowed else None


def _split(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    return name.strip(" \t"), value.strip(" \t")


def _may_set(host: str, domain: str) -> bool:
    """Returns whether `domain` is the host or a parent, up to its registrable domain."""
    return _is_within(host, domain) and _is_within(domain, domain_of(host))


def _expiry(attributes: dict[str, str], now: float) -> float:
    if _MAX_AGE.fullmatch(max_age := attributes.get("max-age", "")):
        return now + float(max_age)
    expires = cookie_date(attributes.get("expires", ""))
    return math.inf if expires is None else expires


def _honours_prefix(cookie: Cookie) -> bool:
    name = cookie.pair.lower()
    if name.startswith("__host-"):
        return cookie.secure and cookie.host_only and cookie.path == "/"
    return cookie.secure or not name.startswith("__secure-")


def _shadows_secure(cookie: Cookie, site: _Site) -> bool:
    return any(
        old.secure
        and old.name == cookie.name
        and (old.covers(cookie.domain, cookie.path) or cookie.covers(old.domain, old.path))
        for old in site.values()
    )


def _put(site: _Site, cookie: Cookie, now: float) -> None:
    old = site.get(cookie.identity)
    if cookie.expires <= now:
        site.pop(cookie.identity, None)
    else:
        site[cookie.identity] = replace(cookie, from_file=True) if old and old.from_file else cookie


def _within_header_limit(cookies: list[Cookie]) -> list[Cookie]:
    """Drops the oldest of those that the site set, until the rest fit."""
    excess = sum(len(cookie.pair) + 2 for cookie in cookies) - MAX_COOKIE_HEADER
    kept = []
    for cookie in cookies:
        if excess > 0 and not cookie.from_file:
            excess -= len(cookie.pair) + 2
        else:
            kept.append(cookie)
    return kept


def _masked(text: str, secrets: set[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def _may_echo(header: str) -> bool:
    """Returns whether a header may be masked. Those that the crawl reads must stay intact."""
    standard = ("content-", "etag", "last-modified", "link", "refresh", "retry-", "x-robots-")
    return not header.startswith(standard)


def _values(site: _Site) -> dict[tuple[str, str, bool, str], str]:
    return {identity: cookie.value for identity, cookie in site.items()}


def _size(site: _Site) -> int:
    texts = (len(cookie.name) + len(cookie.value) + len(cookie.path) for cookie in site.values())
    return _COOKIE_OVERHEAD * (len(site) + 1) + sum(texts)


def _is_within(host: str, domain: str) -> bool:
    return host == domain or (host.endswith(f".{domain}") and not is_address(host))


def _is_secure(target: UrlParts) -> bool:
    return target.origin.startswith("https:")


def _path(target: UrlParts) -> str:
    return target.path.partition("?")[0]


def _as_folder(path: str) -> str:
    return path if path.endswith("/") else f"{path}/"


logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 16 * 1024 * 1024

_HTTP_ONLY = "#httponly_"  # how curl marks a cookie; any other `#` starts a comment
_BLANKS = " \t\xa0\x1a\ufeff"
# Pasting turns tabs into spaces, and an editor drops the tab before an empty value.
_LINE = re.compile(
    r"(?P<domain>\S++)\s++(?P<subdomains>TRUE|FALSE)\s++(?:(?P<path>/[^\t]*?)\s++)?"
    r"(?P<secure>TRUE|FALSE)\s++(?:(?P<expires>-?[0-9]++(?:\.[0-9]*+)?(?:E\+?[0-9]++)?)\s++)?"
    r"(?P<pair>.++)",
    re.IGNORECASE,
)
_REMEDY = "export the cookies in the Netscape format, as cookies.txt"


def read_cookie_file(file: BinaryIO, name: str) -> tuple[Cookie, ...]:
    """Returns the unexpired cookies of a file in the Netscape format.

    Raises `InputError` if the file is in another format, has a bad line, or has no cookie.
    """
    place = f"fetch.cookie_file: {name}"
    lines = enumerate(_file_text(file, place).split("\n"), 1)
    cookies = [
        _cookie_of_line(text, f"{place}, line {number}")
        for number, line in lines
        if (text := _without_comment(line.strip(_BLANKS)))
    ]
    if not cookies:
        raise InputError(f"{place}: holds no cookie; {_REMEDY}")
    now = time.time()
    current = tuple(cookie for cookie in cookies if now < cookie.expires)
    if not current:
        logger.warning(f"{place}: every cookie has expired; log in and export them again")
    return current


def _file_text(file: BinaryIO, place: str) -> str:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{place}: larger than 16 MiB; export the cookies of your sites alone")
    if data.startswith(b"SQLite format"):
        raise InputError(f"{place}: a browser's database; {_REMEDY}")
    text = decode_verbatim(data)
    if text.lstrip().startswith(("[", "{")) and not _LINE.match(text.lstrip()):
        raise InputError(f"{place}: JSON; {_REMEDY}")
    return text


def _without_comment(line: str) -> str:
    if line.lower().startswith(_HTTP_ONLY):
        return line[len(_HTTP_ONLY) :]
    return "" if line.startswith("#") else line


def _cookie_of_line(line: str, place: str) -> Cookie:
    fields = _LINE.fullmatch(line)
    if not fields:
        raise InputError(
            f"{place}: expected a domain, TRUE or FALSE, a path, TRUE or FALSE, an expiry time, "
            f"a name and a value, parted by tabs; {_REMEDY}"
        )
    domain = clean_host(fields["domain"].removeprefix("."))
    if domain is None:
        raise InputError(f"{place}: the first field is not a domain")
    name, _, value = fields["pair"].partition("\t" if "\t" in fields["pair"] else " ")
    name, value = name.strip(_BLANKS), value.strip(_BLANKS)
    if "\t" in value or not is_valid_pair(name, value):
        raise InputError(f"{place}: the cookie is too long, or holds a tab or a control character")
    expires = float(fields["expires"] or 0)
    return Cookie(
        name,
        value,
        domain,
        fields["path"] or "/",
        host_only=fields["subdomains"].upper() == "FALSE",
        secure=fields["secure"].upper() == "TRUE",
        expires=expires if expires > 0 else math.inf,  # 0 or -1: until the browser closes
        from_file=True,
    )
