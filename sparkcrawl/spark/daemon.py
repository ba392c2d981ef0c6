"""PySpark's worker daemon, for a local session. It imports once what every worker would."""

import sys
from importlib import import_module

from sparkcrawl.web.allocator import collect_garbage_rarely

_PRELOADED = (
    "pyspark.worker",
    "pandas",
    "sparkcrawl.store.parquet",
    "sparkcrawl.web.fetcher.task",
)

if __name__ == "__main__":
    # Spark puts its zipped copies first, which Python would have to compile anew.
    sys.path.sort(key=lambda entry: entry.endswith((".zip", ".jar")))
    for module in _PRELOADED:
        import_module(module)
    collect_garbage_rarely()
    import_module("pyspark.daemon").manager()
