"""Recognises the page that a bot wall serves in place of the real one."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import re2

MAX_CHALLENGE_BYTES = 64 * 1024
MAX_CHALLENGE_TEXT = 2000  # characters that a reader sees; an article has more
MAX_CHALLENGE_ELEMENTS = 300

_STATUSES = (200, 202, 401, 403, 405, 429, 503)

# A header, the values by which it announces a challenge, and who sends it.
_HEADERS = {
    "cf-mitigated": (("challenge",), "Cloudflare"),
    "x-amzn-waf-action": (("challenge", "captcha"), "AWS WAF"),
    "x-vercel-mitigated": (("challenge",), "Vercel"),
    "sg-captcha": (("challenge",), "SiteGround"),
}

# Working markup, which a mention in text cannot match. The scripts that these vendors also add
# to ordinary pages, such as Cloudflare's `jsd/main.js` or DataDome's `tags.js`, are left out.
_SCRIPT = r"<script(?:\s+(?:nonce|data-[\w-]+|type=.?text/javascript)[^<>]*)?>[^<]*"
_SOURCE = r"<(?:script|iframe)\s[^<>]*src=[^<>\s]*"
_MARKUP = {
    "Cloudflare": (
        rf"{_SCRIPT}window\._cf_chl_opt\s*=",
        rf"{_SOURCE}/cdn-cgi/challenge-platform/[\w/]*orchestrate/",
        r"<form\s[^<>]*action=[^<>\s]*__cf_chl_",
        r"<div\s[^<>]*(?:class|id)=.?cf-browser-verification",
        r"<title>Attention Required! \| Cloudflare</title>",
    ),
    "AWS WAF": (rf"{_SCRIPT}window\.gokuProps\s*=",),
    "DataDome": (
        rf"{_SOURCE}\.captcha-delivery\.com/",
        rf"{_SCRIPT}var dd\s*=[^<]*\.captcha-delivery\.com",
    ),
    "Anubis": (
        r"<script\s[^<>]*id=.?anubis_(?:challenge|version)",
        rf"{_SOURCE}/\.within\.website/x/cmd/anubis/",
    ),
    "Imperva": (
        r"<iframe\s[^<>]*src=.?/_Incapsula_Resource",
        rf"{_SOURCE}/_Incapsula_Resource[^<]*</script>\s*<body>\s*</body>",
    ),
    "HUMAN": (r"<div\s[^<>]*id=.?px-captcha", rf"(?:{_SOURCE}|{_SCRIPT})captcha\.px-cdn\.net/"),
    "Akamai": (r"<(?:div|iframe)\s[^<>]*id=.?sec-(?:if-cpt-container|cpt-if)",),
    "DDoS-Guard": (rf"{_SOURCE}/\.well-known/ddos-guard/js-challenge/",),
    "Sucuri": (rf"{_SCRIPT}sucuri_cloudproxy_js\s*=",),
    "SiteGround": (r"<meta\s[^<>]*refresh[^<>]*/\.well-known/sgcaptcha/",),
}
# Signs that count only beside an error status, since an ordinary page may have them too.
_REFUSAL_MARKUP = {
    "Cloudflare": (r"<title>Just a moment\.\.\.</title>",),
    "AWS WAF": (rf"{_SOURCE}\.awswaf\.com/[^<>\s]*/(?:challenge|captcha)\.js",),
}
_REFUSAL_HEADERS = {"x-dd-b": "DataDome", "x-kpsdk-ct": "Kasada"}

_INVISIBLE = r"(?s)<script.*?</script>|<style.*?</style>|<[^<>]*>"


def challenge_vendor(status: int, headers: Mapping[str, str], body: bytes) -> str | None:
    """Returns the vendor whose challenge a response is, or None for an ordinary response."""
    if status not in _STATUSES:
        return None
    for name, (values, vendor) in _HEADERS.items():
        if name in headers and headers[name].lower().startswith(values):
            return vendor
    for name, vendor in _REFUSAL_HEADERS.items():
        if status in (403, 429) and name in headers:
            return vendor
    is_html = "html" in headers.get("content-type", "html").lower()
    if is_html and 0 < len(body) <= MAX_CHALLENGE_BYTES:
        return _vendor_in_markup(body, is_refusal=status != 200)
    return None


def _vendor_in_markup(body: bytes, *, is_refusal: bool) -> str | None:
    if len(body.split(b"</", MAX_CHALLENGE_ELEMENTS)) > MAX_CHALLENGE_ELEMENTS:
        return None  # spares most pages the search
    if not _any_sign().search(body) or _text_length(body) > MAX_CHALLENGE_TEXT:
        return None
    signs = [*_MARKUP.items(), *(_REFUSAL_MARKUP.items() if is_refusal else ())]
    return next((vendor for vendor, patterns in signs if _compiled(*patterns).search(body)), None)


def _text_length(body: bytes) -> int:
    return len(b" ".join(_compiled(_INVISIBLE).sub(b" ", body).split()))


@cache
def _any_sign() -> Any:
    """Returns one pattern for all the signs, which rules out nearly every page in one pass."""
    groups = [*_MARKUP.values(), *_REFUSAL_MARKUP.values()]
    return _compiled(*(pattern for patterns in groups for pattern in patterns))


@cache
def _compiled(*patterns: str) -> Any:
    """Compiles with RE2, whose linear time keeps the event loop moving."""
    options = re2.Options()
    options.encoding, options.case_sensitive = re2.Options.Encoding.LATIN1, False
    return re2.compile("|".join(patterns).encode(), options)
