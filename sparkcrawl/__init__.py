"""A batch web crawler on PySpark, with its state in Parquet tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparkcrawl.errors import CrawlBusyError, CrawlError, InputError, StorageError

if TYPE_CHECKING:
    from sparkcrawl.config import Config
    from sparkcrawl.crawl import Crawl
    from sparkcrawl.store.duck import connect_duckdb

__version__ = "0.1.0"
__all__ = [
    "Config",
    "Crawl",
    "CrawlBusyError",
    "CrawlError",
    "InputError",
    "StorageError",
    "connect_duckdb",
]

# Executors import this package too, and should not wait for the driver's modules.
_LAZY = {
    "Config": "sparkcrawl.config",
    "Crawl": "sparkcrawl.crawl",
    "connect_duckdb": "sparkcrawl.store.duck",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
