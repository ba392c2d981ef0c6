"""Draws sparkcrawl beside its peers."""

from collections.abc import Mapping
from pathlib import Path

_PAIRS = {
    "Real sites, beside Colly": ("real sites", "Colly: real sites"),
    "Real sites, beside Scrapy": ("real sites", "Scrapy: real sites"),
    "Polite sites, whole crawl": ("polite sites", "Scrapy: polite sites"),
    "Database round, 5M URLs": ("round at 5M", "Nutch: round at 5M"),
}
_OURS, _THEIRS = "#d9541e", "#9aa3ad"


def draw(seconds: Mapping[str, float], path: Path) -> None:
    pairs = {title: names for title, names in _PAIRS.items() if set(names) <= set(seconds)}
    if not pairs:
        return
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 0.8 * len(pairs) + 0.7), layout="constrained")
    axes = figure.subplots()
    for place, (ours, theirs) in enumerate(pairs.values()):
        values, labels = (seconds[ours], seconds[theirs]), ("sparkcrawl", theirs.partition(":")[0])
        bars = axes.barh((place - 0.19, place + 0.19), values, 0.36, color=(_OURS, _THEIRS))
        axes.bar_label(bars, [f" {a} {b:.1f}" for a, b in zip(labels, values, strict=True)])
    axes.set_yticks(range(len(pairs)), pairs)
    axes.invert_yaxis()
    axes.margins(x=0.2)
    axes.set_xlabel("Seconds; shorter is faster")
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
