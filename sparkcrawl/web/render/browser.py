"""Finds Chromium, starts it with no network, limits its memory, and stops it.

Playwright's driver ends when its pipe from this process closes, and Chromium when its pipe from the
driver does. So neither outlives a task that is killed.
"""

import asyncio
import os
import re
import shutil
from contextlib import AsyncExitStack, suppress
from tempfile import TemporaryDirectory

import psutil
from playwright.async_api import Browser, BrowserContext, BrowserType, Error, async_playwright

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError

PAGE_MEMORY = 1024 * 2**20

# The headless shell comes first, as it takes half the time for a page.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")

_MEMORY_CHECK_SECONDS = 0.25
_NO_SANDBOX = re.compile("sandboxing failed|usable sandbox|SUID sandbox|namespace|as root without")
_ENVIRONMENT = re.compile(r"PATH|HOME|TMPDIR|LD_LIBRARY_PATH|FONTCONFIG_\w+|CHROME_DEVEL_SANDBOX")

_DISABLED_FEATURES = (
    # This list replaces Playwright's, so it repeats those of its entries that matter here.
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "AvoidCorsURLLoaderRestartOnRedirect"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding"),
    # The browser's own traffic.
    *("MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying", "PreconnectToSearch"),
    *("AimEnabled", "LensOverlay", "WebRtcHideLocalIpsWithMdns"),
    # Processes and frames that each page or window would pay for.
    *("RenderDocument", "SpareRendererForSitePerProcess", "ProactivelySwapBrowsingInstance"),
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "InitialWebUI"),
    *("WebUIReloadButton", "PreloadTopChromeWebUI", "BackForwardCache"),
)
_FLAGS = (
    # Whatever is not intercepted fails before it has a socket. So do IP addresses.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-quic",
    # WebRTC's UDP needs no resolver. Chromium and its headless shell spell the switch differently.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--block-new-web-contents",
    "--disable-shared-workers",
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
)
_UNWANTED_DEFAULTS = ("--disable-popup-blocking", "--disable-ipc-flooding-protection")


class Chromium:
    """A running browser. `watchdog` ends when the browser does."""

    def __init__(self, browser: Browser, cleanup: AsyncExitStack) -> None:
        self._browser = browser
        self._cleanup = cleanup
        self.watchdog = asyncio.create_task(self._end_memory_hogs())

    @classmethod
    async def start(cls, settings: Fetch) -> "Chromium":
        """Starts the browser, with the sandbox if that is asked for, or raises `InputError`."""
        program = find_browser(settings.browser)
        async with AsyncExitStack() as cleanup:
            home = cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            playwright = await cleanup.enter_async_context(async_playwright())
            try:
                browser = await _launch(
                    playwright.chromium, program, home, settings.browser_sandbox
                )
            except Error as error:
                raise InputError(_why_not_started(program, error)) from None
            return cls(browser, cleanup.pop_all())

    @property
    def is_running(self) -> bool:
        return self._browser.is_connected() and not self.watchdog.done()

    async def new_context(self, user_agent: str) -> BrowserContext:
        """Returns a profile in memory, which shares no cookies or storage with any other."""
        return await self._browser.new_context(
            user_agent=user_agent, service_workers="block", accept_downloads=False
        )

    async def stop(self) -> None:
        """Stops Playwright's driver, which closes the browser or, failing that, kills it."""
        self.watchdog.cancel()
        await self._cleanup.aclose()

    async def _end_memory_hogs(self) -> None:
        """Kills a page's process if it grows too large. V8's limit omits buffers and the DOM."""
        with suppress(Exception):  # Playwright raises a bare one when its driver has died
            session = await self._browser.new_browser_cdp_session()
            while True:
                await asyncio.sleep(_MEMORY_CHECK_SECONDS)
                for process in (await session.send("SystemInfo.getProcessInfo"))["processInfo"]:
                    if process["type"] == "renderer" and process["id"] > 0:
                        _kill_if_too_large(process["id"])


def find_browser(setting: str | None) -> str | None:
    """Returns the path of an installed browser. None stands for Playwright's own."""
    if setting is None:
        return next(filter(None, map(shutil.which, PROGRAMS)), None)
    if path := shutil.which(os.path.expanduser(setting)):  # noqa: PTH111 (it may be a bare name)
        return path
    raise InputError(f"fetch.browser: {setting} is not a program; name Chromium's executable")


async def _launch(kind: BrowserType, program: str | None, home: str, sandbox: bool) -> Browser:
    # Our secrets stay out of its environment, and its files out of the user's home.
    environment = {name: text for name, text in os.environ.items() if _ENVIRONMENT.fullmatch(name)}
    return await kind.launch(
        executable_path=program,
        args=_FLAGS,
        ignore_default_args=_UNWANTED_DEFAULTS,
        chromium_sandbox=sandbox,
        handle_sigint=False,
        env={**environment, "XDG_CONFIG_HOME": home, "XDG_CACHE_HOME": home},
    )


def _why_not_started(program: str | None, error: Error) -> str:
    if program is None and "doesn't exist" in error.message:
        return (
            "fetch.render needs Chromium, and none was found: install your system's `chromium`, "
            "run `playwright install chromium`, or set fetch.browser"
        )
    if _NO_SANDBOX.search(error.message):
        return (
            "fetch.render: Chromium's sandbox cannot run as root, or without user namespaces. "
            "Run as another user where those are allowed, or set fetch.browser_sandbox = false "
            "to run sites' scripts without it"
        )
    cause = re.findall(r"\[err\] (.+)", error.message) or error.message.splitlines()[:1]
    return f"fetch.render: the browser {program or 'of Playwright'} did not start: {cause[-1]}"


def _kill_if_too_large(pid: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # A browser in a container of its own, as Flatpak's is, reports ids that are not ours.
        if process.memory_info().rss > PAGE_MEMORY and psutil.Process() in process.parents():
            process.kill()
