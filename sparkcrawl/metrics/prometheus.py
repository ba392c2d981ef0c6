"""A crawl's metrics for Prometheus, as text or pushed to a Pushgateway.

No label names a host, a URL or a round, so the series are few.
"""

import os
from base64 import urlsafe_b64decode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import SplitResult, unquote, urlsplit

from prometheus_client import CollectorRegistry, generate_latest, push_to_gateway
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.exposition import basic_auth_handler
from prometheus_client.registry import Collector

from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.metrics.rounds import PERCENTILES, STAGES, TIMED_STAGES, Rounds
from sparkcrawl.store import schema

# Sites choose their status codes, so reasons have no natural limit. The first ones seen keep their
# series, so that no counter falls, and later ones count as `other`.
MAX_REASONS = 100

ValuesByName = Mapping[str, float]


def prometheus_text(rounds: Rounds, totals: ValuesByName, blocked_hosts: int) -> str:
    return generate_latest(crawl_registry(rounds, totals, blocked_hosts)).decode()


def crawl_registry(rounds: Rounds, totals: ValuesByName, blocked_hosts: int) -> CollectorRegistry:
    families = [
        *_totals(totals, blocked_hosts),
        *_stages(rounds),
        *_generate(rounds),
        *_work(rounds),
        *(_latency(rounds, stage) for stage in TIMED_STAGES),
    ]
    registry = CollectorRegistry()
    registry.register(_FixedCollector(families))
    return registry


def _totals(totals: ValuesByName, blocked_hosts: int) -> Iterator[Metric]:
    yield _gauge("urls", "URLs in the CrawlDb.", status=_with_zeros(schema.STATUSES, totals))
    yield _gauge("hosts", "Hosts in the HostDb.", totals.get("hosts", 0))
    yield _gauge("blocked_hosts", "Hosts that are blocked now.", blocked_hosts)
    yield _gauge("shutouts", "Hosts that have shut the crawl out.", totals.get("shutouts", 0))
    yield _gauge("notices", "Notices of hosts held back or given up.", totals.get("notices", 0))


def _stages(rounds: Rounds) -> Iterator[Metric]:
    seconds = {stage: rounds.total(stage, "seconds") for stage in STAGES}
    ran = {run.stage: run.at for run in sorted(rounds.runs, key=lambda run: run.at)}
    yield _counter("rounds", "Rounds that have been updated.", len(rounds.by_round("update")))
    yield _counter("stage_seconds", "Time spent in each stage.", stage=seconds)
    yield _gauge("stage_last_run_timestamp_seconds", "When each stage last ran.", stage=ran)


def _generate(rounds: Rounds) -> Iterator[Metric]:
    yield _counter("generated_urls", "URLs handed out.", rounds.total("generate", "urls"))
    yield _depth(rounds)
    unknown = rounds.total("generate", "depth.unknown")
    yield _counter("unknown_depth_urls", "URLs handed out whose depth is unknown.", unknown)
    if run := rounds.latest("generate", having="partition_seconds_max"):
        spread = {stat: run.get(f"partition_seconds_{stat}") for stat in ("min", "mean", "max")}
        about = "Expected fetch time of the latest round's fetch lists."
        yield _gauge("partition_expected_seconds", about, stat=spread)


def _work(rounds: Rounds) -> Iterator[Metric]:
    fetches = _with_zeros(schema.OUTCOMES, rounds.totals("fetch", "outcome"))
    reasons = _bounded_reasons(rounds.totals("fetch", "reason"))
    parses = rounds.totals("parse", "outcome")
    documents = {name: rounds.total("index", name) for name in ("indexed", "deleted", "rejected")}
    yield _counter("fetches", "URLs that fetch dealt with.", outcome=fetches)
    yield _counter("fetch_reasons", "Why URLs gave no page.", reason=reasons)
    yield _counter("fetched_bytes", "Size of the responses.", rounds.total("fetch", "bytes"))
    yield _counter("parses", "Responses that parse dealt with.", outcome=parses)
    yield _counter("links", "Links found in pages.", rounds.total("parse", "links"))
    yield _counter("discovered_urls", "URLs that update added.", rounds.total("update", "new_urls"))
    yield _counter("documents", "Changes sent to the index.", outcome=documents)


def _depth(rounds: Rounds) -> Metric:
    """Returns the depth histogram. URLs of depth `metric_max` or more count only in `+Inf`."""
    depths = rounds.totals("generate", "depth")
    buckets, so_far = [], 0.0
    for depth in sorted(int(name) for name in depths if name.isdecimal()):
        so_far += depths[str(depth)]
        buckets.append((str(depth), so_far))
    return HistogramMetricFamily(
        "sparkcrawl_depth",
        "Links from a seed to each URL handed out.",
        buckets=[*buckets, ("+Inf", rounds.total("generate", "depth_le.inf"))],
        sum_value=rounds.total("generate", "depth_sum"),
    )


def _latency(rounds: Rounds, stage: str) -> Metric:
    """Returns a stage's latency summary: the crawl's count and sum, and the latest quantiles."""
    name = f"sparkcrawl_{stage}_latency_seconds"
    family = SummaryMetricFamily(name, f"Time to {stage} a page; quantiles of the latest round.")
    if run := rounds.latest(stage, having=f"{stage}_latency_p50_ms"):
        for percent in PERCENTILES:
            seconds = run.get(f"{stage}_latency_p{percent}_ms") / 1000
            family.add_sample(name, {"quantile": str(percent / 100)}, seconds)
    count = int(rounds.total(stage, f"{stage}_latency_count_total"))
    family.add_metric([], count, rounds.total(stage, f"{stage}_latency_sum_ms") / 1000)
    return family


def _with_zeros(names: Iterable[str], values: ValuesByName) -> ValuesByName:
    """Returns a value for every name, so that `rate()` shows a series' first rise."""
    return {name: values.get(name, 0) for name in names}


def _bounded_reasons(reasons: ValuesByName) -> ValuesByName:
    kept: Counter[str] = Counter()
    for place, (reason, count) in enumerate(reasons.items()):
        kept[reason if place < MAX_REASONS else "other"] += int(count)
    return kept


def _gauge(name: str, about: str, value: float | None = None, **label: ValuesByName) -> Metric:
    return _family(GaugeMetricFamily, name, about, value, label)


def _counter(name: str, about: str, value: float | None = None, **label: ValuesByName) -> Metric:
    return _family(CounterMetricFamily, name, about, value, label)


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    about: str,
    value: float | None,
    label: Mapping[str, ValuesByName],
) -> Metric:
    """Returns a family of one series with `value`, or of one for each value of its only label."""
    family = kind(f"sparkcrawl_{name}", about, value, labels=list(label) or None)
    for series in label.values():
        for member, amount in series.items():
            family.add_metric([member], amount)
    return family


@dataclass(eq=False)
class _FixedCollector(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


# Pushing to a Pushgateway.

TIMEOUT = 30
USER = "SPARKCRAWL_PUSHGATEWAY_USER"
PASSWORD = "SPARKCRAWL_PUSHGATEWAY_PASSWORD"


class MetricGroup(NamedTuple):
    """This names the Pushgateway group to which a crawl's metrics are pushed."""

    gateway: str
    job: str
    labels: dict[str, str]


def metric_group(address: str, crawl: str) -> MetricGroup:
    """Returns the group that the address's `/metrics/job` path names, or else the crawl's own."""
    gateway, job, rest = _parse_address(address).geturl().rstrip("/").partition("/metrics/job")
    if not job:
        name = crawl.encode(errors="replace").decode()
        return MetricGroup(gateway.removesuffix("/metrics"), "sparkcrawl", {"crawl": name})
    try:
        words = f"job{rest}".split("/")
        labels = dict(_group_label(*pair) for pair in zip(words[::2], words[1::2], strict=True))
        return MetricGroup(gateway, labels.pop("job"), labels)
    except (ValueError, KeyError):
        raise InputError(
            "a Pushgateway's group must look like /metrics/job/JOB/LABEL/VALUE"
        ) from None


def push(group: MetricGroup, registry: CollectorRegistry) -> None:
    """Replaces the whole group, so a series that the crawl no longer has goes too."""
    user, password = os.environ.get(USER) or None, os.environ.get(PASSWORD, "")
    handler = partial(basic_auth_handler, username=user, password=password)
    gateway = f"the Pushgateway at {urlsplit(group.gateway).netloc}"
    try:
        push_to_gateway(group.gateway, group.job, registry, group.labels, TIMEOUT, handler)
    except HTTPError as refusal:
        raise CrawlError(
            f"{gateway} answered {refusal.code}: {_explain_refusal(refusal)}"
        ) from None
    except (OSError, HTTPException) as error:
        cause = " ".join(str(getattr(error, "reason", error)).split())
        raise CrawlError(f"cannot reach {gateway}: {cause}") from None


def _parse_address(address: str) -> SplitResult:
    # No message repeats the address, which may hold a password.
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        if "@" in parts.netloc:
            raise InputError(
                f"a Pushgateway's address must hold no password: set {USER} and {PASSWORD}"
            )
        is_server = parts.scheme in ("http", "https") and parts.port != 0
        is_plain = address.isascii() and not any(sign in address for sign in " ?#")
        if is_server and is_plain and (parts.hostname or "").encode("idna"):
            return parts
    except ValueError:
        pass
    raise InputError("a Pushgateway's address must look like http://HOST:PORT")


def _group_label(name: str, value: str) -> tuple[str, str]:
    if name.endswith("@base64"):  # the gateway's way to take any text in a path
        return name.removesuffix("@base64"), urlsafe_b64decode(f"{unquote(value)}==").decode()
    return name, unquote(value)


def _explain_refusal(refusal: HTTPError) -> str:
    with refusal:
        if refusal.code == 401:
            return f"check {USER} and {PASSWORD}"
        try:
            words = refusal.read(300).decode(errors="replace").split()
        except (OSError, HTTPException):
            words = []
    return "".join(filter(str.isprintable, " ".join(words))) or refusal.reason
