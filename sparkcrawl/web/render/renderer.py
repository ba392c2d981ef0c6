"""Renders a task's pages in a bounded pool of tabs. The browser starts with the first page."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from sparkcrawl.config import Fetch
from sparkcrawl.web.http.identity import user_agent
from sparkcrawl.web.http.result import FetchResult
from sparkcrawl.web.render.browser import Chromium
from sparkcrawl.web.render.posts import PostPolicy
from sparkcrawl.web.render.records import CRASHED, TIMEOUT, Fetcher, Rendering
from sparkcrawl.web.render.tab import PageLoad, Tab, TabError
from sparkcrawl.web.urls.normalize import parse

MAX_TABS = 8
PAGES_PER_TAB = 50  # a new tab costs about three pages, and frees all that the old one held

_OPEN_SECONDS = 60


class Renderer:
    def __init__(self, settings: Fetch) -> None:
        self._settings = settings
        self._browser: Chromium | None = None
        self._starting = asyncio.Lock()
        self._places = asyncio.Semaphore(MAX_TABS)
        self._busy = 0
        self._idle: list[Tab] = []  # the longest idle first

    async def render(
        self,
        url: str,
        document: FetchResult,
        fetch: Fetcher,
        on_start: Callable[[], None] = lambda: None,
    ) -> Rendering:
        """Runs the scripts of `document`, the response for `url`. A page's fault is a reason.

        `on_start` is called once a tab is free. Raises whatever it or `fetch` raises, and
        `InputError` if no browser starts.
        """
        async with self._places:
            on_start()
            self._busy += 1
            try:
                # When the whole browser dies, the page may be a bystander: it gets a second try.
                for _ in range(2):
                    browser = await self._running_browser()
                    with suppress(TabError):
                        return await self._render_in(browser, url, document, fetch)
                    if browser.is_running:
                        break
                return Rendering(reason=CRASHED)
            finally:
                self._busy -= 1

    async def close(self) -> None:
        browser, self._browser, self._idle = self._browser, None, []
        if browser:
            await browser.stop()

    async def _render_in(
        self, browser: Chromium, url: str, document: FetchResult, fetch: Fetcher
    ) -> Rendering:
        settings, parts = self._settings, parse(url)
        policy = PostPolicy(settings.render_post, parts.host if parts else "")
        tab = await self._tab_for(browser, parts.origin if parts else url)
        reusable = False
        try:
            load = PageLoad(tab, url, document, fetch, policy)
            rendering = await load.run(settings.render_timeout, settings.max_body)
            tab.pages_served += 1
            if rendering.html and rendering.reason != TIMEOUT and tab.pages_served < PAGES_PER_TAB:
                reusable = await tab.clear()
            return rendering
        finally:
            if reusable:
                self._idle.append(tab)
            else:
                await tab.close()

    async def _tab_for(self, browser: Chromium, origin: str) -> Tab:
        for tab in self._idle:
            if tab.origin == origin and tab.browser is browser:
                self._idle.remove(tab)
                return tab
        if self._idle and len(self._idle) + self._busy > MAX_TABS:
            await self._idle.pop(0).close()
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                return await Tab.open(browser, origin, user_agent(self._settings))
        except TimeoutError:
            await browser.stop()
            raise TabError from None

    async def _running_browser(self) -> Chromium:
        async with self._starting:
            if self._browser is None or not self._browser.is_running:
                await self.close()
                self._browser = await Chromium.start(self._settings)
            return self._browser
