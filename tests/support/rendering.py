"""Drives the renderer with responses from a dictionary."""

import asyncio
import re
import shutil
import time
from importlib.util import find_spec

import pytest

from sparkcrawl.config import Fetch
from sparkcrawl.web.http.result import FetchResult

needs_browser = pytest.mark.skipif(
    not (find_spec("playwright") and shutil.which("chromium")), reason="needs Chromium"
)

SAY = "<script>const say = text => document.body.append(`[${text}]`)</script>"


def response(body="", status=200, location=None, kind="text/html", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = body.encode() if isinstance(body, str) else body
    headers["content-type"] = kind
    return FetchResult(status=status, headers=headers, location=location, body=body)


def script(code):
    """A page that runs `code`, in which `say(text)` shows a text."""
    return f"<!doctype html><body>{SAY}<script>{code}</script>"


def said(rendering):
    return set(re.findall(r"\[(.*?)\]", re.sub(r"(?s)<script.*?</script>", "", rendering.html)))


class Browser:
    """A renderer and its event loop. `requests` are those of the last page.

    It has no sandbox unless one is asked for, since tests may run as root.
    """

    def __init__(self, **settings):
        from sparkcrawl.web.render.renderer import Renderer

        self.renderer = Renderer(Fetch(**{"browser_sandbox": False, **settings}))
        self.runner = asyncio.Runner()
        self.requests = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.runner.run(self.renderer.close())
        self.runner.close()

    @property
    def urls(self):
        return sorted(request.target.url for request in self.requests)

    def render(self, page, files=None, url="http://a.test/", **timing):
        self.requests = []
        return self.runner.run(self.rendering(page, files or {}, url, **timing))

    async def rendering(self, page, files, url, wait=0, latency=0):
        """`files` maps URLs or paths to responses or scripts. Other requests are refused."""

        async def fetch(request):
            self.requests.append(request)
            await asyncio.sleep(wait + latency)
            found = files.get(request.target.url, files.get(request.target.path))
            if isinstance(found, Exception):
                raise found
            if isinstance(found, str):
                found = response(found, kind="text/javascript")
            if found:
                found.started, found.ended = time.time() - latency, time.time()
            return found

        document = response(page) if isinstance(page, str) else page
        return await self.renderer.render(url, document, fetch)
