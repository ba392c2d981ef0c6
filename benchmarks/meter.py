"""Wall time, CPU time and peak memory of this process and all below it."""

import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import Any, TypeVar

import psutil

Result = TypeVar("Result")

_SAMPLE_SECONDS = 0.25


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_gib: float = 0
    notes: dict[str, Any] = field(default_factory=dict)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.seconds + other.seconds,
            self.cpu_seconds + other.cpu_seconds,
            max(self.peak_gib, other.peak_gib),
            self.notes | other.notes,
        )


def mean(costs: Sequence[Cost]) -> Cost:
    total = sum(costs, Cost())
    return Cost(total.seconds / len(costs), total.cpu_seconds / len(costs), total.peak_gib)


def median(costs: Sequence[Cost]) -> Cost:
    by_time = sorted(costs, key=lambda cost: cost.seconds)
    spread = f"{by_time[0].seconds:.1f} to {by_time[-1].seconds:.1f}"
    return by_time[len(costs) // 2] + Cost(notes={"range": spread})


@contextmanager
def measured(pid: int | None = None) -> Iterator[Cost]:
    """Memory is the sum of resident sets, so pages that processes share count more than once."""
    root, cost, done = psutil.Process(pid), Cost(), threading.Event()
    cpu: dict[int, float] = {}

    def sample() -> None:
        resident = 0
        with suppress(psutil.Error):
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error):
                    # Until it has started its program, a new process shows its parent's memory.
                    if process is root or process.pid in cpu:
                        resident += process.memory_info().rss
                    cpu[process.pid] = sum(process.cpu_times()[:2])
        cost.peak_gib = max(cost.peak_gib, resident / 2**30)

    def watch() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            sample()

    sample()
    cpu_before, started, watcher = (
        sum(cpu.values()),
        time.perf_counter(),
        threading.Thread(target=watch),
    )
    watcher.start()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - started
        done.set()
        watcher.join()
        sample()
        cost.cpu_seconds = sum(cpu.values()) - cpu_before


def run_cold(command: Sequence[object], **options: Any) -> tuple[Cost, str]:
    """A whole process, and what it printed."""
    words = list(map(str, command))
    process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options)
    with process, measured(process.pid) as cost:
        output, _ = process.communicate()
    expect(process.returncode, 0, f"the exit status of {words[0]}")
    return cost, output


def in_own_process(work: Callable[..., Result], *arguments: Any) -> Result:
    """Each session gets a JVM of its own, so that none is warmed or swollen by another."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} is {found!r}, not {wanted!r}")
