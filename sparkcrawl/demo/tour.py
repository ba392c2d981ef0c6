"""The crawl that `sparkcrawl demo` runs: its folder, its settings and its closing query."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from sparkcrawl.demo.sites import demo_web
from sparkcrawl.errors import InputError
from sparkcrawl.store.filesystem import LocalFileSystem, is_local, locate
from sparkcrawl.store.log import LOG_FOLDER
from sparkcrawl.store.settings import SETTINGS_FILE
from sparkcrawl.store.state import DATA_FOLDER

ROUNDS: Final = 5

HOSTS_QUERY: Final = """
SELECT host, ok AS pages, delta_ok AS last_round, unfetched, int(latency_p50_ms) AS p50_ms,
       CASE WHEN blocked_until IS NOT NULL THEN 'answered 429, so it is left alone for an hour'
            WHEN unfetched = 0 THEN 'complete'
            ELSE 'has no end, so generate.max_per_host_total stops it' END AS standing
FROM hostdb ORDER BY pages DESC
"""

_MARK: Final = "# Written by `sparkcrawl demo`, which replaces this folder when it runs again.\n"
_SETTINGS: Final = """
[fetch]
proxy = "{proxy}"  # the built-in web, which answers only while the demo runs
delay = 0.01
follow = true
browser_sandbox = false  # the only scripts are the demo's own

[generate]
max_per_key = 80  # pages of a host in one round
max_per_host_total = 160  # and in the whole crawl, which bounds the endless sites
"""


@contextmanager
def prepared(folder: str) -> Iterator[str]:
    """Serves the demo's web, writes the folder's `crawl.toml`, and gives the proxy's URL."""
    settings = _cleared(folder) / SETTINGS_FILE
    with demo_web() as web:
        LocalFileSystem().write(str(settings), (_MARK + _SETTINGS.format(proxy=web.proxy)).encode())
        yield web.proxy


def _cleared(name: str) -> Path:
    """Returns the folder, with no crawl in it. Only a crawl that the demo made is deleted."""
    if not is_local(name):
        raise InputError("the demo runs in a local folder")
    folder = Path(locate(name))
    settings = folder / SETTINGS_FILE
    if settings.is_file() and settings.read_bytes().startswith(_MARK.encode()):
        for made in (LOG_FOLDER, DATA_FOLDER):
            shutil.rmtree(folder / made, ignore_errors=True)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{name} holds other files: give the demo a new or empty folder")
    return folder
