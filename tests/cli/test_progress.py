"""What a user sees while a fetch runs, and when a crawl stops."""

import sys

import nbformat
import pytest
from nbclient import NotebookClient

from sparkcrawl.cli.progress import Progress
from sparkcrawl.cli.summaries import ending
from sparkcrawl.stages import progress
from sparkcrawl.web.coordination import TaskCounts

COUNTS = TaskCounts(60, 2, 30, active_keys=5, blocked_keys=1, longest_queue_seconds=600)
REST = "10 min left, 2 errors, 5 hosts active, 1 blocked"


def test_a_terminal_gets_a_bar_at_every_report(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "120")
    with Progress():
        progress.ProgressMeter(1, 0).show(COUNTS, 10)
    line = capsys.readouterr().err
    assert line.startswith("\r\x1b[K[######....] 60 done, 40 queued, ")
    assert line.endswith(REST)


def test_a_log_gets_a_line_now_and_then(capsys, monkeypatch):
    clock = iter([0, 5, 12, 13, 30])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with Progress():
        meter = progress.ProgressMeter(3, 100)
        for _ in range(4):
            meter.show(COUNTS, 0)
    first, _ = capsys.readouterr().err.splitlines()
    assert first == f"fetch, round 3: 160 done, 30 queued, 5.0/s, {REST}"


def test_jupyter_gets_one_bar_that_is_updated_in_place():
    cell = nbformat.v4.new_code_cell(
        "from sparkcrawl.stages.progress import ProgressMeter, TaskCounts\n"
        "meter = ProgressMeter(1, 0)\n"
        "for done in (1, 3): meter.show(TaskCounts(done, queued=4 - done), 0)"
    )
    (executed,) = NotebookClient(nbformat.v4.new_notebook(cells=[cell])).execute().cells
    (bar,) = (output for output in executed.outputs if output.output_type == "display_data")
    assert bar.data["text/html"].startswith('<progress value="0.750"></progress> fetch, round 1: 3')


@pytest.mark.parametrize(
    ("stopped", "held", "said"),
    [
        ("rounds", {}, "--rounds stopped the crawl with 7 URLs unfetched: run the command again"),
        ("max_time", {}, "The time is up. --max-time stopped the crawl"),
        ("nothing_due", {"host_total": 7}, "7 URLs held back by generate.max_per_host_total"),
        ("nothing_due", {}, "a delay or a retry holds back 7 unfetched URLs"),
    ],
)
def test_a_crawl_says_what_stopped_it(stopped, held, said):
    result = {"stopped": stopped, "held": held, "unfetched": 7, "next_due": "2026-01-01"}
    assert said in ending(result)
