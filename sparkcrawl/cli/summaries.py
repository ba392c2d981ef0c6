"""Puts results into words. A command with no wording here gets a line for each field."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Final

from sparkcrawl.cli.output import amount, counted, describe, printable, records_table
from sparkcrawl.commands.status import ConfigSummary, FetchStatus, StatusSummary
from sparkcrawl.crawl import Crawl
from sparkcrawl.metrics.notices import notice_lines, warning_lines
from sparkcrawl.results import (
    CrawlSummary,
    InjectSummary,
    ParseNotes,
    ParseSummary,
    RoundSummary,
    Shutouts,
)

Wording = Callable[[Any], str]

_BUDGETS: Final = {"rounds": "--rounds", "max_pages": "--max-pages", "max_time": "--max-time"}
# Any other rule of generate has the name of its setting.
_RULES: Final = {
    "host_cap": "a cap of 0 from generate.max_count_expr or max_per_key",
    "host_total": "generate.max_per_host_total",
}
_CAUSES: Final = {
    "unreachable": "No answer from",
    "private_address": "Not requested without fetch.allow_private:",
    "robots": "Seed forbidden by the robots.txt of",
    "trap": "Links into a trap were left on",
    "needs_rendering": "Empty without fetch.render:",
}
_MOST_HOSTS_NAMED: Final = 5


def wording_of(method: Callable[..., Any]) -> Wording:
    """Returns the function that puts the result of one of `Crawl`'s methods into words."""
    wordings: dict[Callable[..., Any], Wording | str] = {
        Crawl.crawl: ending,
        Crawl.inject: seeds_line,
        Crawl.generate: _generate_lines,
        Crawl.fetch: partial(_stage_lines, "fetch", describe),
        Crawl.parse: partial(_stage_lines, "parse", _parse_lines),
        Crawl.update: partial(_stage_lines, "update", partial(_describe_without, Shutouts)),
        Crawl.warc_import: _import_lines,
        Crawl.status: status_lines,
        Crawl.history: records_table,
        Crawl.block: "The {mode} {key} is blocked until {blocked_until}.",
        Crawl.unblock: "The {mode} {key} is unblocked.",
        Crawl.restore_host: "The takedown of {host} is lifted: give it a seed to crawl it again.",
        Crawl.recrawl: "URLs due now: {urls:,}",
        Crawl.vacuum: "Removed {versions:,} versions and {files:,} files, of {bytes:,} bytes.",
    }
    wording = wordings.get(method, describe)
    return wording.format_map if isinstance(wording, str) else wording


def seeds_line(seeds: InjectSummary) -> str:
    if seeds.get("already_done"):
        return ""
    counts = ", ".join(
        f"{seeds[name]:,} {name}" for name in ("new", "known", "repeated", "rejected")
    )
    return f"Seeds: {counts}" + (f" ({counted(seeds['reasons'])})" if seeds.get("reasons") else "")


def round_line(round: RoundSummary) -> str:
    """Returns a round's counts, and below them what needs the user's attention."""
    new = "new URL" if round["new_urls"] == 1 else "new URLs"
    after = counted({new: round["new_urls"]} | {n: round[n] for n in ("indexed", "deleted")})
    line = (
        f"Round {round['round']}: {counted(round['outcomes'])}"
        f"{'' if after == 'none' else f'; {after}'} ({round['seconds']} s)"
    )
    return "\n  ".join((line, *_host_notes(round), *_parse_notes(round)))


def ending(result: CrawlSummary) -> str:
    """Says why the crawl stopped, and how to go on."""
    if result["stopped"] != "nothing_due":
        spent = {"max_pages": "The budget of pages is spent. ", "max_time": "The time is up. "}
        left = (
            f"{_BUDGETS[result['stopped']]} stopped the crawl with "
            f"{amount(result['unfetched'], 'URL')} unfetched: run the command again to go on."
        )
        return f"{spent.get(result['stopped'], '')}{left if result['unfetched'] else ''}".strip()
    until = f" until {result['next_due']}" if result["next_due"] else ""
    lines = [f"Nothing is due{until}."]
    for rule, urls in result["held"].items():
        if rule == "trap":
            lines.append(f"{amount(urls, 'URL')} left in traps: `status` names their patterns.")
        else:
            setting = _RULES.get(rule, f"generate.{rule}")
            lines.append(f"{amount(urls, 'URL')} held back by {setting}: change it to go on.")
    if until and (waiting := result["unfetched"] - sum(result["held"].values())) > 0:
        lines.append(
            f"A block, a delay or a retry holds back {amount(waiting, 'unfetched URL')}: "
            "run the command again later, or add --wait."
        )
    return "\n".join(lines)


def status_lines(status: StatusSummary) -> str:
    shutouts, others = status["shutouts"], status["notices"]
    warnings = (
        *warning_lines(shutouts, status["shutout_count"], most=len(shutouts)),
        *notice_lines(others, status["notice_count"], most=len(others)),
    )
    fields = {**status, "fetch": (fetch := status.get("fetch")) and _fetch_line(fetch)}
    return "\n\n".join((_describe_without(Shutouts, fields), *map(printable, warnings)))


def _fetch_line(fetch: FetchStatus) -> str:
    from sparkcrawl.stages.progress import FetchProgress  # late: most commands need none of it

    if not fetch["running"]:
        return (
            f"round {fetch['round']}: silent since {fetch['reported_at']}, with "
            f"{fetch['done']:,} done. It was probably killed"
        )
    figures: Mapping[str, Any] = fetch
    progress = FetchProgress(**{name: figures[name] for name in FetchProgress.__annotations__})
    return f"round {progress.round}: {progress.brief()}"


def setting_lines(result: ConfigSummary) -> str:
    lines = (
        f"{each['key']} = {json.dumps(each['value'], ensure_ascii=False)}  "
        f"# {'remembered ' * each['remembered']}from {each['source']}"
        f"{'; its secret is not stored' * each['lacks_secret']}"
        for each in result["settings"]
    )
    return "\n".join(map(printable, lines)) or "Every setting is at its default."


def _generate_lines(result: Mapping[str, Any]) -> str:
    if "picked" in result:  # a dry run
        return describe(result)
    lines = (
        f"Segment {s['segment']}: {amount(s['urls'], 'URL')} on {amount(s['hosts'], 'host')}"
        for s in result["segments"]
    )
    return "\n".join(lines) or "Nothing is due."


def _import_lines(result: Mapping[str, Any]) -> str:
    read = f"Read {amount(result['captures'], 'capture')} in {amount(result['files'], 'file')}"
    lines = [f"{read}: {result['imported']:,} imported"]
    if result["skipped"]:
        lines.append(f"  Skipped: {counted(result['skipped'])}")
    if result["damaged"]:
        files = ", ".join(f"{n:,} in {name}" for name, n in result["damaged_files"].items())
        lines.append(
            f"  Passed over {amount(result['damaged'], 'damaged record')}: {printable(files)}"
        )
    if result["skipped"].get("no_original"):
        lines.append("  Some revisits lack their originals: import them again, with those files")
    return "\n".join((*lines, *map(round_line, result["rounds"])))


def _stage_lines(stage: str, wording: Wording, result: Mapping[str, Any]) -> str:
    return f"No segment waits for {stage}." if result["segment"] is None else wording(result)


def _parse_lines(summary: ParseSummary) -> str:
    lines = [_describe_without(ParseNotes, summary), *_parse_notes(summary)]
    if dropped := summary.get("bodies_dropped"):
        lines.append(f"Vacuum has dropped the bodies of {amount(dropped, 'page')}, left unchanged")
    return "\n".join(lines)


def _host_notes(round: RoundSummary) -> Iterator[str]:
    """Names the hosts that need attention. Update has already warned of each in full."""
    if hosts := [each["host"] for each in round["shutouts"]]:
        yield f"Shut out by {printable(', '.join(hosts))}: `status` says what to do"
    for cause, words in _CAUSES.items():
        hosts = list(dict.fromkeys(it["host"] for it in round["notices"] if it["cause"] == cause))
        if hosts:
            names = printable(", ".join(hosts[:_MOST_HOSTS_NAMED]))
            more = " and more" if len(hosts) > _MOST_HOSTS_NAMED else ""
            yield f"{words} {names}{more}: `status` says what to do"


def _parse_notes(notes: ParseNotes) -> Iterator[str]:
    for extra, count in notes["waiting_for_extra"].items():
        yield (
            f"Waiting for the {extra} extra: {amount(count, 'file')}. "
            f"Install sparkcrawl[{extra}], then run `parse --all` and `index`"
        )
    for name, count in notes.get("invalid_fields", {}).items():  # an old run's summary has none
        yield (
            f"fields.{name} is null on {amount(count, 'page')}, where a value does not fit its "
            "type: `invalid_fields` in the table pages shows it"
        )
    if error := notes["function_error"]:
        pages = amount(notes["function_errors"], "page")
        yield f"parse.function raised on {pages}, as on {printable(error['url'])}:"
        yield from (f"  {printable(line)}" for line in error["traceback"].splitlines())


def _describe_without(part: type, summary: Mapping[str, Any]) -> str:
    """Describes a summary, less the fields of `part`, which are reported in sentences instead."""
    return describe({name: it for name, it in summary.items() if name not in part.__annotations__})
