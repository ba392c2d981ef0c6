"""Kills a driver with SIGKILL: from outside, at a call to the file system, or after a time."""

import itertools
import os
import signal
import threading
import time
import traceback
import warnings
from contextlib import contextmanager, suppress

import psutil

from sparkcrawl.store.filesystem import LocalFileSystem

# Before and after each of these, a kill leaves another state on the disk.
STEPS = ("publish", "write", "rename", "sync", "delete")


def wait_for(condition):
    """Gives the first true value of `condition`."""
    deadline = time.monotonic() + 240
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@contextmanager
def killed_at_the_end(command, **options):
    """Runs a command for the block, and then kills it with all that it has started."""
    with psutil.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            for each in (
                [process, *process.children(recursive=True)] if process.poll() is None else ()
            ):
                with suppress(psutil.NoSuchProcess):
                    each.kill()


def survives(spark, work, *, step=None, seconds=None, steps=STEPS):
    """Whether `work` ended before its death.

    The driver is a fork of the test's process, and uses the test's JVM. That spares each death a
    JVM's start, and is harsher than a real one: the dead driver's jobs go on writing.
    """
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        _live(spark, work, step, seconds, steps)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), "the driver failed by itself"
    return status == 0


def _live(spark, work, step, seconds, steps):
    try:
        client = spark.sparkContext._gateway._gateway_client
        inherited = client.thread_connection, list(client.deque)  # the parent's: keep, never use
        client.thread_connection = threading.local()
        client.deque.clear()
        client.garbage_collect_object = lambda *_, kept=inherited, **__: None
        if seconds is not None:
            threading.Timer(seconds, _die).start()
        if step is not None:
            _die_at(step, steps)
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _die_at(fatal, steps):
    moments = itertools.count()

    def mortal(method):
        def call(*arguments):
            if next(moments) == fatal:
                _die()
            result = method(*arguments)
            if next(moments) == fatal:
                _die()
            return result

        return call

    for name in steps:
        setattr(LocalFileSystem, name, mortal(getattr(LocalFileSystem, name)))
