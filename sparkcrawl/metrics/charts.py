"""The report's figures: how numbers are written, how a chart is laid out, and what each shows."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sparkcrawl.clock import UNTIL_LIFTED
from sparkcrawl.metrics.rounds import PERCENTILES, STAGES, Rounds, StageRun
from sparkcrawl.store import schema
from sparkcrawl.web.http.result import THROTTLING

# Numbers as people read them. A missing one is a dash.

MISSING = "–"


def count(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def change(value: float | None) -> str:
    return f"{value:+,.0f}" if value else count(value)


def compact(value: float) -> str:
    return _scaled(value, {"G": 1e9, "M": 1e6, "k": 1e3, "": 1})


def size(value: float) -> str:
    return _scaled(value, {" TB": 1e12, " GB": 1e9, " MB": 1e6, " kB": 1e3, " B": 1})


def seconds(value: float) -> str:
    return _scaled(value, {" h": 3600, " min": 60, " s": 1})


def millis(value: float | None) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return _scaled(value, {" s": 1000, " ms": 1})


def percent(share: float) -> str:
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def rank(value: float | None) -> str:
    return count(value) if value is None or value >= 100 else f"{value:.3g}"


def moment(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M")


def block_end(timestamp: float) -> str:
    return moment(timestamp) if timestamp < UNTIL_LIFTED.timestamp() else "lifted by hand"


def _scaled(value: float, units: dict[str, float]) -> str:
    """Returns the value to three digits, in the largest unit of which it makes at least one."""
    fitting = (unit for unit, worth in units.items() if float(f"{value / worth:.3g}") >= 1)
    unit = next(fitting, list(units)[-1])
    return f"{float(f'{value / units[unit]:.3g}'):g}{unit}"


# The geometry of a chart.

ROUND_LABELS = 8
MAX_BAR_WIDTH = 9


@dataclass(frozen=True)
class Series:
    label: str
    colour: str  # a class in style.css
    values: Mapping[int, float]  # by round


class Mark(NamedTuple):
    """A mark is a point, or a bar with its upper left corner and its size."""

    colour: str
    x: float
    y: float
    width: float = 0
    height: float = 0


@dataclass(frozen=True)
class Chart:
    """A chart has one place for each round. `charts.html` draws it.

    Positions are in percent of the plot. With no viewBox, a chart can take any width while its text
    keeps its size.
    """

    kind: Literal["bars", "lines"]  # bars are stacked
    rounds: Sequence[int]
    candidates: Sequence[Series]
    unit: Callable[[float], str]
    steps: Sequence[float] = ()  # between grid lines; by default 1, 2 and 5 times powers of ten

    @property
    def series(self) -> list[Series]:
        """Returns the candidates that have a value other than zero in a charted round."""
        return [each for each in self.candidates if any(map(each.values.get, self.rounds))]

    def grid(self) -> list[tuple[float, str]]:
        step, lines = self._scale()
        return [(100 - 100 * line / lines, self.unit(step * line)) for line in range(lines + 1)]

    def round_labels(self) -> list[tuple[float, int]]:
        every = math.ceil(len(self.rounds) / ROUND_LABELS)
        return list(zip(self._centres(), self.rounds, strict=True))[::-every]

    def bars(self) -> Iterator[Mark]:
        top, series = self._top(), self.series
        width = min(72 / len(self.rounds), MAX_BAR_WIDTH)
        for centre, number in zip(self._centres(), self.rounds, strict=True):
            y = 100.0
            for each in series:
                if height := 100 * each.values.get(number, 0) / top:
                    y -= height
                    yield Mark(each.colour, centre - width / 2, y, width, height)

    def points(self, series: Series) -> list[Mark]:
        top = self._top()
        return [
            Mark(series.colour, centre, 100 - 100 * series.values[number] / top)
            for centre, number in zip(self._centres(), self.rounds, strict=True)
            if number in series.values
        ]

    def tooltips(self) -> Iterator[tuple[float, float, str]]:
        """Yields the left edge, the width and the text of each round's strip of the plot."""
        width, series = 100 / len(self.rounds), self.series
        for place, number in enumerate(self.rounds):
            shown = [each for each in series if each.values.get(number)]
            figures = [f"{each.label}: {self.unit(each.values[number])}" for each in shown]
            yield place * width, width, "\n".join([f"Round {number}", *figures])

    def _centres(self) -> list[float]:
        return [100 * (place + 0.5) / len(self.rounds) for place in range(len(self.rounds))]

    def _top(self) -> float:
        return math.prod(self._scale())

    def _scale(self) -> tuple[float, int]:
        """Returns a round step, and how many steps (four at most) reach the largest value."""
        columns = [[each.values.get(n, 0) for each in self.candidates] for n in self.rounds]
        # A sum of shares can pass 1 by a rounding error.
        peak = max(map(sum if self.kind == "bars" else max, columns)) * (1 - 1e-9)
        decade = 10 ** math.floor(math.log10(peak / 4))
        steps = [*self.steps, *(decade * factor for factor in (1, 2, 5, 10))]
        step = next(step for step in steps if peak <= 4 * step)
        return step, math.ceil(peak / step)


# The data of each of the report's charts and tables.

CHARTED_ROUNDS = 60
DEPTH_SHADES = 8
LISTED_ERRORS = 10

# Redirects and politeness would crowd out what went wrong.
NOT_ERRORS = {
    *(f"http_{status}" for status in (301, 302, 303, 307, 308)),
    *("blocked", "crawl_delay", "time_limit"),
}

# An outcome has the colour of the status that it leads to.
COLOURS = {
    "fetched": "teal",
    "not_modified": "mint",
    "redir_temp": "sky",
    "redir_perm": "blue",
    "gone": "red",
    "denied": "violet",
    "throttled": "amber",
    "failed": "rose",
    "deferred": "grey",
    "unfetched": "grey",
    "duplicate": "amber",
    "orphan": "sky",
    "parse_failed": "rose",
}
STAGE_COLOURS = dict(zip(STAGES[1:], ("violet", "teal", "sky", "blue", "amber"), strict=True))

WHOLE_STEPS = (1,)
SHARE_STEPS = (0.25,)
CLOCK_STEPS = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)


class ShareRow(NamedTuple):
    label: str
    colour: str
    amount: float
    share: float


class UrlCount(NamedTuple):
    """This is the number of URLs that have one status and reason now."""

    status: str
    reason: str
    urls: int


class ErrorRow(NamedTuple):
    reason: str
    times: float
    urls: int | None  # that have this reason now; None where CrawlDb does not record it


def charted(rounds: Rounds) -> list[int]:
    return rounds.numbers[-CHARTED_ROUNDS:]


def progress(rounds: Rounds) -> Chart:
    series = [
        Series(outcome, colour, _metric(rounds, "fetch", f"outcome.{outcome}"))
        for outcome, colour in COLOURS.items()
    ]
    return Chart("bars", charted(rounds), series, compact, WHOLE_STEPS)


def growth(rounds: Rounds) -> Chart:
    def pages(run: StageRun) -> float:
        return run.get("status.fetched") + run.get("status.not_modified")

    def waiting(run: StageRun) -> float:
        return run.get("status.unfetched")

    series = [
        Series("known", "blue", _metric(rounds, "update", "urls")),
        Series("fetched", "teal", _derived(rounds, "update", pages)),
        Series("unfetched", "grey", _derived(rounds, "update", waiting)),
    ]
    return Chart("lines", charted(rounds), series, compact, WHOLE_STEPS)


def depth(rounds: Rounds) -> Chart:
    """Charts each round's URLs as shares by depth, in at most `DEPTH_SHADES` bands."""
    runs = rounds.by_round("generate")
    counts = {n: runs[n].group("depth") for n in charted(rounds) if n in runs}
    bands = _depth_bands({name for each in counts.values() for name in each if each[name]})
    series = [
        Series(label, colour, {n: _share(each, names) for n, each in counts.items()})
        for label, colour, names in [*bands, ("unknown", "grey", ["unknown"])]
    ]
    return Chart("bars", charted(rounds), series, percent, SHARE_STEPS)


def latency(rounds: Rounds) -> Chart:
    series = [
        Series(f"p{percent}", colour, _metric(rounds, "fetch", f"fetch_latency_p{percent}_ms"))
        for percent, colour in zip(PERCENTILES, ("teal", "amber", "red"), strict=True)
    ]
    return Chart("lines", charted(rounds), series, millis)


def balance(rounds: Rounds) -> Chart:
    lists = (("longest", "red", "max"), ("mean", "blue", "mean"), ("shortest", "teal", "min"))
    series = [
        Series(label, colour, _metric(rounds, "generate", f"partition_seconds_{stat}"))
        for label, colour, stat in lists
    ]
    return Chart("lines", charted(rounds), series, seconds, CLOCK_STEPS)


def stage_times(rounds: Rounds) -> Chart:
    series = [
        Series(stage, colour, _metric(rounds, stage, "seconds"))
        for stage, colour in STAGE_COLOURS.items()
    ]
    return Chart("bars", charted(rounds), series, seconds, CLOCK_STEPS)


def statuses(totals: Mapping[str, int]) -> list[ShareRow]:
    counts = {status: totals.get(status, 0) for status in schema.STATUSES}
    return [ShareRow(name, COLOURS[name], count, share) for name, count, share in _ranked(counts)]


def errors(rounds: Rounds, present: Iterable[UrlCount]) -> list[ErrorRow]:
    """Returns the commonest reasons why a URL gave no page, or a page gave no document."""
    reasons = rounds.totals("fetch", "reason")
    urls = Counter(dict.fromkeys((*reasons, "parse_failed"), 0))
    for each in present:
        urls[each.status if each.status == "parse_failed" else each.reason] += each.urls
    for status in THROTTLING:  # CrawlDb has one reason for them all
        del urls[f"http_{status}"]
    counts = {
        **{reason: count for reason, count in reasons.items() if reason not in NOT_ERRORS},
        "parse_failed": rounds.total("parse", "outcome.failed"),
        "unsupported_type": rounds.total("parse", "outcome.unsupported"),
        "index_rejected": rounds.total("index", "rejected"),
    }
    return [
        ErrorRow(name, times, urls.get(name)) for name, times, _ in _ranked(counts)[:LISTED_ERRORS]
    ]


def _ranked(counts: Mapping[str, float]) -> list[tuple[str, float, float]]:
    total = sum(counts.values())
    return [(name, n, n / total) for name, n in Counter(counts).most_common() if n]


def _metric(rounds: Rounds, stage: str, name: str) -> dict[int, float]:
    runs = rounds.by_round(stage)
    return {number: run.values[name] for number, run in runs.items() if name in run.values}


def _derived(rounds: Rounds, stage: str, value: Callable[[StageRun], float]) -> dict[int, float]:
    return {number: value(run) for number, run in rounds.by_round(stage).items()}


def _share(counts: Mapping[str, float], names: list[str]) -> float:
    return sum(counts.get(name, 0) for name in names) / (sum(counts.values()) or 1)


def _depth_bands(seen: set[str]) -> list[tuple[str, str, list[str]]]:
    """Returns each band's label, its shade, and the names of its depths, such as `3` or `10+`."""
    names = sorted(seen - {"unknown"}, key=lambda name: (name.endswith("+"), int(name.rstrip("+"))))
    size = min(len(names), DEPTH_SHADES)
    bands = []
    for place in range(size):
        band = names[place * len(names) // size : (place + 1) * len(names) // size]
        shade = round(place * (DEPTH_SHADES - 1) / max(size - 1, 1))
        bands.append((_band_label(band), f"shade{shade}", band))
    return bands


def _band_label(band: list[str]) -> str:
    if band[-1].endswith("+"):
        return f"{min(int(name.rstrip('+')) for name in band)}+"
    return band[0] if len(band) == 1 else f"{band[0]}–{band[-1]}"
