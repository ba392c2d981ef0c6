"""Finds out, before any request, whether this machine can render."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError


def check_browser(settings: Fetch) -> None:
    """Starts the browser once.

    Raises `InputError` if Playwright or the browser is missing, or the browser does not start.
    """
    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        thread.submit(asyncio.run, _start_and_stop(settings)).result()


async def _start_and_stop(settings: Fetch) -> None:
    try:
        from sparkcrawl.web.render.browser import Chromium
    except ImportError as error:
        raise InputError(
            f"fetch.render needs {error.name}: pip install 'sparkcrawl[render]'"
        ) from None
    browser = await Chromium.start(settings)
    await browser.stop()
