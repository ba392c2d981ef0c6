"""`status` shows a fetch that runs in another process."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from sparkcrawl.cli.main import main
from sparkcrawl.errors import StorageError
from sparkcrawl.stages.progress import ProgressMeter
from sparkcrawl.store import heartbeat
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.web.coordination import TaskCounts
from tests.support.deaths import wait_for


@pytest.fixture
def writer(log, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    fetcher = LogWriter(log, "fetch", None, 600)
    with fetcher.claimed(print):
        yield fetcher


@pytest.fixture
def status(log, capsys):
    def run(*options):
        assert main(["status", log.root, *options]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed)["fetch"] if options else " ".join(printed.split())

    return run


def fetching(writer):
    meter = ProgressMeter(3, 1000)
    meter.show(TaskCounts(200, 2, 30, active_keys=5), 10)
    return heartbeat.beating(writer.log, writer.token, meter.figures)


def left_by_a_kill(writer):
    with fetching(writer):
        beat = wait_for(lambda: heartbeat.last_heartbeat(writer.log, writer.token))
    writer.log.files.write(heartbeat._path(writer.log, writer.token), json.dumps(beat).encode())


def test_a_fetch_shows_while_it_runs_with_no_spark_or_arrow(writer, status):
    script = """import sys, sparkcrawl.cli.main as cli
cli.main(sys.argv[1:]); assert not {'pyspark', 'pyarrow'} & set(sys.modules)"""
    with fetching(writer):
        shown = wait_for(lambda: status("--json"))
        text = subprocess.check_output([sys.executable, "-c", script, "status", writer.log.root])
    assert (shown["running"], shown["done"], shown["queued"]) == (True, 1200, 40)
    assert b"round 3: 1,200 done, 40 queued, " in text
    assert status("--json") is None


def test_a_fetch_that_was_killed_on_another_machine_falls_silent(writer, status, monkeypatch):
    left_by_a_kill(writer)
    writer.log.append(lambda state: replace(state, claim=replace(state.claim, machine="other")))
    later = time.time() + heartbeat.SILENT_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert (status("--json")["running"], status("--json")["per_second"]) == (False, 0)
    assert "with 1,200 done. It was probably killed" in status()


@pytest.mark.parametrize("change", [{"process": "1@-1"}, {"expires": 0}, {"token": "the next"}])
def test_a_fetch_whose_claim_has_ended_does_not_show(writer, status, change):
    left_by_a_kill(writer)
    assert status("--json")["running"]
    writer.log.append(lambda state: replace(state, claim=replace(state.claim, **change)))
    assert status("--json") is None


@pytest.mark.parametrize("torn", [b"", b'[1.5, {"do', b"\xff", b"7"])
def test_a_half_written_report_is_left_out(writer, status, torn):
    writer.log.files.write(heartbeat._path(writer.log, writer.token), torn)
    assert status("--json") is None


def test_reports_go_on_after_one_that_could_not_be_written(writer, status):
    def refuse_once(*_):
        del writer.log.files.write
        raise StorageError("cannot write")

    writer.log.files.write = refuse_once
    with fetching(writer):
        assert wait_for(lambda: status("--json"))["done"] == 1200
