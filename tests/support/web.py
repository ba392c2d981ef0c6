"""A web of `*.test` sites on loopback, which a test declares a line at a time.

    with Web() as web:
        web.page("http://a.test/", links=["/next"], title="Home")
        web.reply("http://a.test/next", 429, headers={"Retry-After": "60"})
        ...  # crawl, with `fetch.proxy` set to `web.proxy`
        assert web.paths("a.test") == ["/", "/next"]

What was not declared is a 404. Ports are ignored, and a URL may be a bare path on 127.0.0.1.
"""

from html import escape
from itertools import accumulate, pairwise
from urllib.parse import urlsplit

from sparkcrawl.demo.server import LoopbackServer, Reply

RESOLVER = "tests.support.web:resolve"
TDMREP = "/.well-known/tdmrep.json"


def resolve(host):
    """A stand-in for DNS. `x.ip7.test` is 127.0.0.7, `missing.test` fails, others are 127.0.0.1."""
    if not host.endswith(".test") or host.endswith("missing.test"):
        raise OSError(f"no such host: {host}")
    label = host.split(".")[-2]
    return [f"127.0.0.{label[2:]}" if label[:2] == "ip" and label[2:].isdigit() else "127.0.0.1"]


def html(links=(), title="", text="", head=""):
    """A page. `links` is a list of targets, or a mapping from target to anchor text."""
    anchors = links if isinstance(links, dict) else dict.fromkeys(links, "link")
    body = " ".join(f'<a href="{escape(to)}">{escape(words)}</a>' for to, words in anchors.items())
    return f"<!doctype html><title>{escape(title)}</title>{head}<p>{escape(text)}</p>{body}"


def most_at_once(requests):
    steps = sorted(step for each in requests for step in ((each.start, 1), (each.end, -1)))
    return max(accumulate(change for _, change in steps))


class Web(LoopbackServer):
    def __init__(self, **options):
        super().__init__(self._answer, **options)
        self._replies = {}
        self._sites = {}

    def page(self, url, links=(), title=None, text=None, head="", headers=None, delay=0):
        """An HTML page. Its title and text default to ones that no other page has."""
        title = url if title is None else title
        text = f"The page at {url}" if text is None else text
        self.reply(url, 200, headers, html(links, title, text, head), delay)

    def reply(self, url, status=200, headers=None, body=b"", delay=0):
        """Any answer. With status None, `body` is sent raw and the server hangs up."""
        self._replies[_place(url)] = Reply(status, headers or {}, body, delay)

    def redirect(self, url, target, status=301):
        self.reply(url, status, {"Location": target})

    def robots(self, host, text):
        self.reply(f"http://{host}/robots.txt", 200, {"Content-Type": "text/plain"}, text)

    def site(self, host, answer):
        """`answer(path, headers)` gives a Reply, HTML or None for a host's undeclared paths."""
        self._sites[host] = answer

    def requests(self, host=None, path=None, robots=False):
        """The log in order of arrival; without a site's files for robots, unless asked for."""
        return [
            request
            for request in self.log
            if host in (None, request.host)
            and path in (None, request.path)
            and (robots or path or request.path != "/robots.txt")
            and (path or request.path != TDMREP)
        ]

    def paths(self, host=None, robots=False):
        return [request.path for request in self.requests(host, robots=robots)]

    def urls(self, host=None, robots=False):
        return [f"http://{each.host}{each.path}" for each in self.requests(host, robots=robots)]

    def gaps(self, *hosts):
        """Seconds from each response to the next request, over these hosts together, or all."""
        log = [request for request in self.log if not hosts or request.host in hosts]
        return [after.start - before.end for before, after in pairwise(log)]

    def _answer(self, host, path, headers):
        reply = self._replies.get((host, path))
        if reply is None and host in self._sites:
            reply = self._sites[host](path, headers)
        return Reply(body=reply) if isinstance(reply, str) else reply or Reply(404)


def _place(url):
    parts = urlsplit(url)
    return parts.hostname or "127.0.0.1", (parts.path or "/") + (parts.query and f"?{parts.query}")
