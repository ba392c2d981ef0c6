import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from sparkcrawl import CrawlBusyError
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.state import Claim


def claimed(log, run_id=None, lease=60, on_lost=lambda: None):
    return LogWriter(log, "fetch", run_id, lease).claimed(on_lost)


def test_a_second_writer_is_refused_until_the_first_is_done(log):
    with claimed(log, "one"), pytest.raises(CrawlBusyError, match=r"fetch .*run one"), claimed(log):
        pass
    with claimed(log):
        assert log.read().claim is not None
    assert log.read().claim is None


def test_the_same_run_takes_over_and_fences_the_old_driver(log):
    old, told = LogWriter(log, "fetch", "run", 2), threading.Event()
    with old.claimed(told.set), claimed(log, "run"):
        with pytest.raises(CrawlBusyError, match="taken over"):
            old.commit("fetch", lambda state: state)
        assert told.wait(30)


def test_a_claim_from_another_machine_stands_until_it_expires(log):
    def leave(expires):
        log.append(
            lambda state: replace(state, claim=Claim("t", "fetch", None, "far", "1", expires))
        )

    leave(time.time() + 60)
    with pytest.raises(CrawlBusyError, match="on far"), claimed(log):
        pass
    leave(time.time() - 1)
    with claimed(log):
        assert log.read().claim.token != "t"


def test_a_dead_processs_claim_is_void_at_once(log):
    script = f"""
import os
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
with LogWriter(CommitLog(LocalFileSystem(), {log.root!r}), "crawl", None, 600).claimed(print):
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert log.read().claim.command == "crawl"
    with claimed(log):
        assert log.read().claim.command == "fetch"


def test_a_long_job_renews_its_claim(log):
    with claimed(log, lease=0.4):
        first, deadline = log.read().claim.expires, time.time() + 30
        while log.read().claim.expires == first and time.time() < deadline:
            time.sleep(0.02)
        assert log.read().claim.expires > first
