"""The `metrics` table: how it is read, and how a stage records its metrics in it.

The table grows with rounds, never with URLs or hosts, so the driver reads it whole.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from sparkcrawl.metrics.digest import Digest
from sparkcrawl.metrics.latency import Tally, latency_metrics, latency_row, tally
from sparkcrawl.store import schema
from sparkcrawl.store.transaction import Transaction

STAGES = ("inject", "generate", "fetch", "parse", "update", "index")
TIMED_STAGES = ("fetch", "parse", "index")
PERCENTILES = (50, 95, 99)


class Metric(NamedTuple):
    round: int
    stage: str
    name: str
    value: float
    at: float  # seconds since the epoch


@dataclass(frozen=True)
class StageRun:
    """A run is what one stage recorded in one round. A stage that ran again has several."""

    round: int
    stage: str
    at: float
    values: Mapping[str, float]

    def get(self, name: str) -> float:
        return self.values.get(name, 0)

    def group(self, prefix: str) -> dict[str, float]:
        """Returns the values under a prefix: for `outcome`, those of each `outcome.X`, by X."""
        split = ((*name.partition("."), value) for name, value in self.values.items())
        return {member: value for group, dot, member, value in split if dot and group == prefix}


@dataclass(frozen=True)
class Rounds:
    """This contains every stage's runs, oldest round first."""

    runs: Sequence[StageRun] = ()

    @classmethod
    def read(cls, metrics: DataFrame) -> "Rounds":
        rows = metrics.selectExpr("round", "stage", "name", "value", "double(at)").collect()
        return cls.of(Metric(*row) for row in rows)

    @classmethod
    def of(cls, metrics: Iterable[Metric]) -> "Rounds":
        runs: dict[tuple[int, float, str], dict[str, float]] = defaultdict(dict)
        for metric in metrics:
            # Under a clock that is set, two injects can share their time.
            values = runs[metric.round, metric.at, metric.stage]
            values[metric.name] = values.get(metric.name, 0) + metric.value
        return cls([StageRun(n, stage, at, runs[n, at, stage]) for n, at, stage in sorted(runs)])

    @property
    def numbers(self) -> list[int]:
        """Returns the rounds' numbers, without inject's round 0."""
        return sorted({run.round for run in self.runs} - {0})

    def of_stage(self, stage: str) -> list[StageRun]:
        return [run for run in self.runs if run.stage == stage]

    def by_round(self, stage: str) -> dict[int, StageRun]:
        """Returns each round's latest run of a stage."""
        return {run.round: run for run in self.of_stage(stage)}

    def latest(self, stage: str, having: str) -> StageRun | None:
        return next((run for run in reversed(self.of_stage(stage)) if having in run.values), None)

    def total(self, stage: str, name: str) -> float:
        return sum(run.get(name) for run in self.of_stage(stage))

    def totals(self, stage: str, prefix: str) -> dict[str, float]:
        """Returns a group's sums in a stable order: by first appearance, and then by size."""
        sums: Counter[str] = Counter()
        for run in self.of_stage(stage):
            sums.update(dict(sorted(run.group(prefix).items(), key=lambda m: (-m[1], m[0]))))
        return dict(sums)


# Recording metrics.


def record(
    txn: Transaction,
    round: int,
    stage: str,
    values: Mapping[str, float],
    at: datetime,
    latency: Digest | None = None,
) -> None:
    """Puts a stage's metrics into the commit that ends the stage."""
    if latency is not None:
        values = {**values, **latency_metrics(stage, latency)}
        txn.append("latency", latency_row(round, stage, latency))
    txn.append("metrics", _metric_rows(round, stage, values, at))


def amend(
    txn: Transaction, round: int, stage: str, values: Mapping[str, float], at: datetime
) -> None:
    """Replaces some of the metrics that a stage has recorded."""
    of_stage = (pc.field("round") == round) & (pc.field("stage") == stage)
    outdated = of_stage & pc.field("name").isin(list(values))
    for part in reversed(txn.state.table("metrics").parts):
        rows = txn.reader.small((part,), schema.METRICS)
        if recorded := rows.filter(of_stage)["at"].to_pylist():
            txn.swap("metrics", old=(part,))
            txn.append("metrics", rows.filter(~outdated))
            at = recorded[0]
            break
    record(txn, round, stage, values, at)


def count_outcomes(rows: DataFrame, **summed: str) -> Tally:
    """Tallies rows by outcome and reason, with their latencies and the sums of some SQL values."""
    sums = (f"bigint({value}) AS {name}" for name, value in summed.items())
    answered = rows.where("outcome IS NOT NULL")
    label = "concat_ws('|', outcome, reason) AS label"
    return tally(answered.selectExpr(label, "latency_ms", *sums))


def outcomes_and_reasons(counted: Tally) -> tuple[dict[str, int], dict[str, int]]:
    """Splits a tally from `count_outcomes` into counts by outcome and counts by reason."""
    outcomes: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for label, count in sorted(counted.counts.items()):
        outcome, _, reason = label.partition("|")
        outcomes[outcome] += count
        reasons.update({reason: count} if reason else {})
    return dict(outcomes), dict(reasons)


def prefixed(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _metric_rows(round: int, stage: str, values: Mapping[str, float], at: datetime) -> pa.Table:
    rows = [
        {"round": round, "stage": stage, "name": name, "value": float(value), "at": at}
        for name, value in values.items()
    ]
    return pa.Table.from_pylist(rows, schema.METRICS)
