"""A cache of scripts on an executor's disk, so that its tasks and rounds share a site's bundle."""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from sparkcrawl.config import HOUR
from sparkcrawl.web.http.result import FetchResult

MAX_BYTES = 512 * 2**20
MAX_AGE = HOUR

_BLOCK = 4096  # the least that a file takes
_LASTING = (200, 301, 302, 307, 308, 404, 410)


class ScriptCache:
    """A file for each response: a line of JSON, then the body. The oldest are evicted first."""

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._written = max_bytes  # since the last eviction; so the first write makes one
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def get(
        self, key: str, fetch: Callable[[], Awaitable[FetchResult | None]]
    ) -> FetchResult | None:
        """The response stored under `key`, or else that of `fetch`, which runs once at a time."""
        path = self._folder / hashlib.sha256(key.encode()).hexdigest()
        async with self._locks.setdefault(key, asyncio.Lock()):
            if stored := _read(path):
                return stored
            result = await fetch()
            if result and result.status in _LASTING and not (result.failure or result.broken):
                with suppress(OSError):  # a full disk costs requests, not pages
                    self._write(path, result)
            return result

    def _write(self, path: Path, result: FetchResult) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        head = json.dumps([result.status, result.headers, result.location, result.truncated])
        draft = path.with_suffix(f".{os.getpid()}")
        self._written += draft.write_bytes(f"{head}\n".encode() + result.body) + _BLOCK
        draft.replace(path)
        if self._written > self._max_bytes // 8:
            self._written = 0
            self._evict()

    def _evict(self) -> None:
        files = [(path.stat(), path) for path in self._folder.iterdir()]
        total = 0
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += stat.st_size + _BLOCK
            if total > self._max_bytes:
                path.unlink(missing_ok=True)


def _read(path: Path) -> FetchResult | None:
    try:
        if time.time() - path.stat().st_mtime > MAX_AGE:
            return None
        head, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    status, headers, location, truncated = json.loads(head)
    return FetchResult(
        status=status, headers=headers, location=location, body=body, truncated=truncated
    )
