"""Tunes the memory management of a process that handles many pages."""

import gc
from typing import Final

# Without these, glibc gives each page's memory back to the system, and then faults it in again.
KEEP_FREED_MEMORY: Final = {
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    "MALLOC_MMAP_THRESHOLD_": str(2**24),
}


def collect_garbage_rarely() -> None:
    """Makes collections rare, since pages make many small objects and few cycles."""
    gc.freeze()
    gc.set_threshold(50_000)
