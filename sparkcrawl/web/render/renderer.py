"""Renders a task's pages in a bounded pool of browser tabs.

A page runs on virtual time, which stands still while a request is out and otherwise jumps to the
next timer. So a page's own timeouts survive a long crawl delay, and its timers cost no wait.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from playwright.async_api import BrowserContext, CDPSession

from sparkcrawl.config import Fetch
from sparkcrawl.web.http.identity import user_agent
from sparkcrawl.web.http.result import FetchResult
from sparkcrawl.web.render.browser import Chromium
from sparkcrawl.web.render.interception import (
    CRASHED,
    INCOMPLETE,
    REFUSAL,
    REQUEST_FAILED,
    TIMEOUT,
    TOO_LARGE,
    Fetcher,
    Interceptor,
    Message,
    Rendering,
    Subrequest,
)
from sparkcrawl.web.render.posts import PostPolicy
from sparkcrawl.web.urls.normalize import parse

MAX_TABS = 8
PAGES_PER_TAB = 50  # a new tab costs about three pages, and frees all the old one's memory

_OPEN_SECONDS = 60


class Renderer:
    """The pool of tabs. The browser starts with the first page."""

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
        """Runs the scripts of `document`, the response for `url`. A page's fault becomes a reason.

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

    async def _tab_for(self, browser: Chromium, origin: str) -> "Tab":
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


TIMER_MS = 5_000  # of virtual time, before the first look at the page
MAX_LOOKS = 10

# Real seconds and virtual milliseconds between looks. Frames and workers need real time.
_STEP = (0.04, 200)
_STEP_WHILE_BLANK = (0.1, 1_000)
_LAST_LOOK_SECONDS = 1
_TASKS_BEFORE_TIME_MOVES = 1_000  # or a page that always has a task ready would stop its clock
_BY_SCRIPT = ("scriptInitiated", "anchorClick", "formSubmissionGet")

T = TypeVar("T")


class _RedirectedError(Exception):
    """A script has sent the visitor to the URL in `args`."""


class PageLoad:
    """Loads one page in a tab, waits until it settles, and takes its markup."""

    def __init__(
        self, tab: "Tab", url: str, document: FetchResult, fetch: Fetcher, policy: PostPolicy
    ) -> None:
        self._tab = tab
        self._url = url
        self._fetch = fetch
        self._interceptor = Interceptor(document, self._fetch_off_the_clock, policy)
        self._events: asyncio.Queue[tuple[str, Message]] = asyncio.Queue()
        self._timers_done = asyncio.Event()
        self._deadline = asyncio.timeout(None)
        self._world: int | None = None

    async def run(self, seconds: float, max_length: int) -> Rendering:
        """Renders the page. Raises `TabError` if it crashes, and whatever the fetcher raises."""
        self._tab.listener = lambda event, message: self._events.put_nowait((event, message))
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                await self._settle()
                return await self._snapshot(max_length)
        except _RedirectedError as redirected:
            return self._redirect(redirected.args[0], None)
        except TimeoutError:
            return await self._last_look(max_length)
        finally:
            self._tab.listener = None

    async def _settle(self) -> None:
        await self._send("Emulation.setVirtualTimePolicy", policy="pause")
        if "errorText" in await self._send("Page.navigate", url=self._url):
            raise TabError("Page.navigate")
        await self._run_timers(TIMER_MS)
        before, blank = await self._serve_until(self._call(PROGRESS))
        for _ in range(MAX_LOOKS):
            pause, virtual_ms = _STEP_WHILE_BLANK if blank else _STEP
            await self._serve_until(asyncio.sleep(pause))
            await self._run_timers(virtual_ms)
            now, blank = await self._serve_until(self._call(PROGRESS))
            if now == before and not blank:
                return
            before = now

    async def _run_timers(self, virtual_ms: int) -> None:
        self._timers_done.clear()
        await self._send(
            "Emulation.setVirtualTimePolicy",
            policy="pauseIfNetworkFetchesPending",
            budget=virtual_ms,
            maxVirtualTimeTaskStarvationCount=_TASKS_BEFORE_TIME_MOVES,
        )
        await self._serve_until(self._timers_done.wait())

    async def _snapshot(self, max_length: int) -> Rendering:
        address, html = await self._serve_until(self._call(SNAPSHOT, max_length))
        return self._rendering(address, html)

    async def _last_look(self, max_length: int) -> Rendering:
        """Returns what a page that is slow, but not stuck, has drawn by its deadline."""
        with suppress(TimeoutError, TabError):
            async with asyncio.timeout(_LAST_LOOK_SECONDS):
                drawn = self._rendering(*await self._call(SNAPSHOT, max_length))
                return drawn._replace(reason=TIMEOUT)
        return Rendering(reason=TIMEOUT)

    def _rendering(self, address: str, html: str | None) -> Rendering:
        if parse(address) is None:  # such as `about:blank`, which shows nothing of the page
            return Rendering(reason=INCOMPLETE)
        if _path_and_route(address) != _path_and_route(self._url):
            return self._redirect(address, html)
        if html is None:
            return Rendering(reason=TOO_LARGE)
        return Rendering(html, reason=self._interceptor.losses.reason(html))

    def _redirect(self, address: str, html: str | None) -> Rendering:
        """Returns the redirect, unless a request has failed, since it may lead to an error page."""
        if self._interceptor.losses.needed():
            return Rendering(reason=REQUEST_FAILED)
        return Rendering(html, redirect=address)

    async def _call(self, function: str, *arguments: Any) -> Any:
        if self._world is None:
            # Each unnamed world would be a new one, which every later page of the tab sets up too.
            world = await self._tab.send(
                "Page.createIsolatedWorld", frameId=self._tab.frame, worldName="sparkcrawl"
            )
            self._world = world["executionContextId"]
        call = f"({function})(...{json.dumps(arguments)})"
        outcome = await self._tab.send(
            "Runtime.evaluate", expression=call, contextId=self._world, returnByValue=True
        )
        if "exceptionDetails" in outcome:
            raise TabError("Runtime.evaluate")
        return outcome["result"]["value"]

    async def _send(self, command: str, **parameters: Any) -> Message:
        return await self._serve_until(self._tab.send(command, **parameters))

    async def _serve_until(self, awaitable: Awaitable[T]) -> T:
        """Handles the page's events, one at a time, until `awaitable` is done."""
        task = asyncio.ensure_future(awaitable)
        task.add_done_callback(lambda _: self._events.put_nowait(("done", {})))
        try:
            while not task.done():
                await self._handle(*await self._events.get())
            return task.result()
        finally:
            if not task.cancel() and not task.cancelled():
                task.exception()  # or asyncio logs it as never retrieved

    async def _handle(self, event: str, message: Message) -> None:
        if event == REQUEST:
            await self._tab.reply(message, await self._interceptor.reply_to(message))
        elif event == TIMERS_DONE:
            self._timers_done.set()
        elif event == GONE:
            raise TabError(GONE)
        elif event == NAVIGATION and self._is_redirect(message):
            raise _RedirectedError(message["url"])

    def _is_redirect(self, navigation: Message) -> bool:
        """Returns whether a script leads to another URL. A meta refresh is left to the parser."""
        return (
            navigation["frameId"] == self._tab.frame
            and navigation["disposition"] == "currentTab"
            and navigation["reason"] in _BY_SCRIPT
            and parse(navigation["url"]) not in (None, parse(self._url))
        )

    async def _fetch_off_the_clock(self, request: Subrequest) -> FetchResult | None:
        """Fetches a request, and counts only the server's time towards the page's timeout.

        Another site that fails is not counted either, since the page may well do without it.
        """
        loop = asyncio.get_running_loop()
        left = (self._deadline.when() or 0) - loop.time()
        self._deadline.reschedule(None)
        result = await self._fetch(request)
        spent = result.ended - result.started if result else 0
        if result and result.failure and self._interceptor.losses.is_third_party(request.target):
            spent = 0
        self._deadline.reschedule(loop.time() + left - spent)
        return result


def _path_and_route(url: str) -> tuple[str | None, str]:
    """Returns what identifies a page. Queries do not, as applications keep their state there."""
    parts, fragment = parse(url), url.partition("#")[2]
    route = fragment.partition("?")[0].lstrip("!/") if fragment.startswith(("/", "!")) else ""
    return parts and parts.path, route


REQUEST = "Fetch.requestPaused"
NAVIGATION = "Page.frameRequestedNavigation"
TIMERS_DONE = "Emulation.virtualTimeBudgetExpired"
GONE = "gone"

_CLEAR_SECONDS = 3
_CLOSE_SECONDS = 10


class TabError(Exception):
    """The tab, or the whole browser, no longer takes commands."""


class Tab:
    """A browser tab with its own profile, which serves one origin's pages one after another.

    Events go to `listener`. Without one, the tab's requests are refused.
    """

    def __init__(
        self, browser: Chromium, origin: str, context: BrowserContext, session: CDPSession
    ) -> None:
        self.browser = browser
        self.origin = origin
        self.frame = ""
        self.pages_served = 0
        self.listener: Callable[[str, Message], None] | None = None
        self._context = context
        self._session = session

    @classmethod
    async def open(cls, browser: Chromium, origin: str, user_agent: str) -> "Tab":
        try:
            context = await browser.new_context(user_agent)
            await context.add_init_script(PREPARE)
            page = await context.new_page()  # Playwright dismisses its dialogs
            tab = cls(browser, origin, context, await context.new_cdp_session(page))
        except Exception as error:  # Playwright raises a bare one when its driver has died
            raise TabError from error
        page.on("crash", tab._report_gone)
        page.on("close", tab._report_gone)
        browser.watchdog.add_done_callback(tab._report_gone)
        for event in (REQUEST, NAVIGATION, TIMERS_DONE):
            tab._session.on(event, partial(tab._dispatch, event))
        await tab.send("Fetch.enable")
        await tab.send("Page.enable")
        tab.frame = (await tab.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        return tab

    async def send(self, command: str, **parameters: Any) -> Message:
        """Runs a command of the DevTools protocol."""
        try:
            return await self._session.send(command, parameters)
        except Exception as error:
            raise TabError(command) from error

    async def reply(self, request: Message, reply: Message) -> None:
        command = "Fetch.failRequest" if reply is REFUSAL else "Fetch.fulfillRequest"
        with suppress(TabError):  # the page has withdrawn the request
            await self.send(command, requestId=request["requestId"], **reply)

    async def clear(self) -> bool:
        """Ends the page's scripts and clears what they stored. Returns whether that worked."""
        try:
            async with asyncio.timeout(_CLEAR_SECONDS):
                await self.send("Page.navigate", url="about:blank")
                # This is answered only once the old page has let go of the process.
                await self.send("Emulation.setVirtualTimePolicy", policy="pause")
                await self.send("Network.clearBrowserCookies")
                kinds = "local_storage,indexeddb,cache_storage,file_systems"
                await self.send(
                    "Storage.clearDataForOrigin", origin=self.origin, storageTypes=kinds
                )
        except (TabError, TimeoutError):
            return False
        return True

    async def close(self) -> None:
        self.browser.watchdog.remove_done_callback(self._report_gone)
        with suppress(Exception):  # it has gone with its browser
            await asyncio.wait_for(self._context.close(), _CLOSE_SECONDS)

    def _report_gone(self, _source: object) -> None:
        self._dispatch(GONE, {})

    def _dispatch(self, event: str, message: Message) -> Any:
        if self.listener:
            return self.listener(event, message)
        # Playwright runs the coroutine that a handler returns.
        return self.reply(message, REFUSAL) if event == REQUEST else None


# This runs before the page's own scripts. The browser's flags stop this traffic anyway; without
# the constructors, a page also spends no time on it.
PREPARE = """
delete window.RTCPeerConnection;
delete window.webkitRTCPeerConnection;
delete window.WebTransport;
window.print = () => {};
"""

# The rest run in an isolated world, where the page cannot have replaced what they call.
_SHADOW_ROOTS = """
const roots = [document];
for (const root of roots)
  for (const element of root.querySelectorAll("*"))
    if (element.shadowRoot) roots.push(element.shadowRoot);
"""

# A value that changes while the page is being drawn, and whether it has yet to show anything.
PROGRESS = f"""() => {{
{_SHADOW_ROOTS}
const text = document.body?.innerText.trim() ?? "";
const sizes = roots.map(root => root.querySelectorAll("*").length + ":" + root.textContent?.length);
const blank = roots.length == 1 && text.length < 60 && /^$|loading/i.test(text);
return [text.length + " " + sizes, blank];
}}"""

# The page's address and markup. The markup is null past `limit` characters.
SNAPSHOT = f"""limit => {{
{_SHADOW_ROOTS}
for (const root of roots) root.querySelectorAll("noscript").forEach(element => element.remove());
const root = document.documentElement;
if (!root) return [location.href, ""];
const opening = root.cloneNode().outerHTML.replace(/<\\/[^<]*$/, "");
const html = `<!DOCTYPE html>${{opening}}${{root.getHTML({{shadowRoots: roots.slice(1)}})}}</html>`;
try {{ sessionStorage.clear(); window.name = ""; }} catch {{}}
return [location.href, html.length > limit ? null : html.toWellFormed()];
}}"""
