"""Defers Ctrl-C and SIGTERM until work that is under way has been committed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

STOP_SIGNALS: Final = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Yields an event that the first signal sets. That signal is raised again after the block.

    A second signal takes effect at once.
    """
    stop, received = threading.Event(), []
    handlers: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def defer(number: int, _frame: object) -> None:
        restore()
        received.append(number)
        stop.set()

    if threading.current_thread() is threading.main_thread():
        handled = (n for n in STOP_SIGNALS if signal.getsignal(n) not in (None, signal.SIG_IGN))
        handlers = {number: signal.signal(number, defer) for number in handled}
    try:
        yield stop
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
