"""Rows of `content` for the parser, and functions that tests name in `parse.function`."""

import os
import re
from datetime import UTC, datetime

from sparkcrawl.config import Parse, Urls
from sparkcrawl.web.extract.parser import Parser
from sparkcrawl.web.extract.records import Response
from sparkcrawl.web.urls.policy import UrlPolicy

URL = "http://a.test/dir/page"
FETCHED_AT = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
POLICY = UrlPolicy(Urls())


def parse(
    body, content_type="text/html", *, url=URL, headers=None, settings=None, policy=POLICY, **flags
):
    """Parses in this process. `flags` are other fields of `Response`."""
    flags = {"truncated": False, "sitemap": False, "seed": False, **flags}
    headers = {"content-type": content_type, **(headers or {})}
    response = Response(url, headers, body.encode() if isinstance(body, str) else body, **flags)
    return Parser(settings or Parse(), policy, "sparkcrawl").parse(response)


def framed(title, content):
    """A page with its site's menu and footer."""
    menu = "<header><nav><a href=/>Home</a> <a href=/login>Log in</a></nav></header>"
    return f"<title>{title}</title>{menu}<div>{content}</div><footer>All rights reserved.</footer>"


def targets(page):
    """Those of the links that the page lets robots follow."""
    return [link[0] for link in page.outlinks if link[5] != "nofollow"]


def content_row(body, **columns):
    return {
        "segment": 7,
        "url": URL,
        "host": "a.test",
        "domain": "a.test",
        "http_status": 200,
        "fetched_at": FETCHED_AT,
        "headers": [("content-type", "text/html")],
        "body": body,
        "truncated": False,
        **columns,
    }


def price(page):
    tag = page.html and page.html.css_first(".price")
    return {"price": tag and float(tag.text()), "words": page.text.split(), "title": page.title}


def misbehave(page):
    match page.text:
        case "stall":
            re.match(r"(a+)+b", "a" * 100)
        case "crash":
            os.abort()
        case "hoard":
            bytearray(2**30)
        case "raise":
            raise KeyError("secret")
        case "surrogate":
            return {"text": "\ud800"}
        case "list":
            return ["no mapping"]
    print("noise")
    return {"pid": os.getpid()}
