"""demo: crawls the built-in web, and shows the result."""

import json
import logging
import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparkcrawl.cli.invocation import Invocation, Subcommands
from sparkcrawl.cli.output import (
    amount,
    counted,
    describe,
    print_csv,
    print_json,
    printable,
    records_table,
    round_notes,
    table,
    with_parse_notes,
    with_shutouts,
    without_shutouts,
)
from sparkcrawl.commands import status
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import (
    ConfigSummary,
    CrawlSummary,
    GenerateSummary,
    InjectSummary,
    RoundSummary,
)
from sparkcrawl.store.filesystem import LocalFileSystem, is_local, is_web_address, locate
from sparkcrawl.store.log import LOG_FOLDER
from sparkcrawl.store.settings import SETTINGS_FILE
from sparkcrawl.store.state import DATA_FOLDER

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sparkcrawl.commands.blocks import BlockEditor


# § crawl, and the stages of a round one at a time.

logger = logging.getLogger("sparkcrawl")

_FOREVER = "10000d"
_FEW_ROUNDS = 4
_FEW_SEEDS_BYTES = 5_000_000
_BUDGETS = {"rounds": "--rounds", "max_pages": "--max-pages", "max_time": "--max-time"}
_RULES = {
    "url_filter": "generate.url_filter",
    "min_score": "generate.min_score",
    "host_filter": "generate.host_filter",
    "host_cap": "a cap of 0 from generate.max_count_expr or max_per_key",
    "host_total": "generate.max_per_host_total",
}


def register_rounds(menu: Subcommands) -> None:
    parser = menu.add("crawl", "inject, then run whole rounds until nothing is due", crawl)
    add = parser.add_argument
    add("--seeds", metavar="SEED", nargs="+", action="extend", help="a URL, a file or a folder")
    add("--rounds", metavar="N", type=int, default=10, help="at most so many (10; -1: no limit)")
    add("--max-pages", metavar="N", type=int, help="stop after so many page requests")
    add("--max-time", metavar="DURATION", help="stop after so long, as in 6h")
    add("--follow", action="store_true", help="also fetch each round's new links (fetch.follow)")
    add(
        "--wait",
        metavar="DURATION",
        nargs="?",
        const=_FOREVER,
        default=0,
        help="when nothing is due, wait for it, up to so long",
    )
    add_column_option(parser)

    parser = menu.add("inject", "add seeds, and create the crawl", inject)
    add = parser.add_argument
    add("seeds", metavar="SEED", nargs="+", help="a URL, a file or a folder")
    add("--overwrite", action="store_true", help="start known URLs afresh")
    add("--update", action="store_true", help="give known URLs the seed's score and metadata")
    add_column_option(parser)

    add = menu.add("generate", "write fetch lists", generate).add_argument
    add("--top-n", metavar="N", type=int, help="URLs in each segment (generate.top_n)")
    add("--segments", metavar="K", type=int, default=1, help="how many segments (1)")
    add("--dry-run", action="store_true", help="only show what each rule would hold back")

    menu.add("fetch", "fetch the oldest segment that waits", fetch)
    add = menu.add("parse", "parse the oldest fetched segment", parse).add_argument
    add("--segment", metavar="N", type=int, help="parse a finished segment again")
    add("--all", action="store_true", help="parse every URL's latest stored response again")
    menu.add("update", "merge the oldest parsed segment into CrawlDb and HostDb", update)

    add = menu.add("index", "write documents and deletions", index).add_argument
    add("--no-crawldb", action="store_true", help="go by the segments alone, with no update first")
    add("--resend", action="store_true", help="send all documents to the search engine again")

    add = menu.add("rank", "rank hosts by the link graph", rank).add_argument
    add("--pages", action="store_true", help="also give each page its PageRank")

    add = menu.add("drop", "give up an open segment, and free its URLs", drop).add_argument
    add("segment", metavar="SEGMENT", type=int)


def add_column_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--column", metavar="NAME", help="the column of URLs or hosts: a header or a number"
    )


def crawl(call: Invocation) -> None:
    given = call.arguments
    many = _check_seeds(call, given.seeds or ())
    many_rounds = not call.config.fetch.follow and not 0 <= given.rounds <= _FEW_ROUNDS
    result = call.crawl(create=bool(given.seeds), is_long=many or many_rounds, fetches=True).crawl(
        given.seeds,
        given.rounds,
        max_pages=given.max_pages,
        max_time=given.max_time,
        wait=given.wait,
        column=given.column,
        on_inject=lambda seeds: call.say(_seeds_line(_with_warnings(seeds))),
        on_round=lambda round: call.say(round_line(round)),
    )
    call.show(result, ending)


def inject(call: Invocation) -> None:
    given = call.arguments
    many = _check_seeds(call, given.seeds)
    result = call.crawl(create=True, is_long=many).inject(
        given.seeds, overwrite=given.overwrite, update=given.update, column=given.column
    )
    call.show(_with_warnings(result), _seeds_line)


def generate(call: Invocation) -> None:
    given = call.arguments
    result = call.crawl().generate(given.top_n, given.segments, dry_run=given.dry_run)
    call.show(result, describe if given.dry_run else _segment_lines)


def fetch(call: Invocation) -> None:
    _show_stage(call, "fetch", call.crawl().fetch())


def parse(call: Invocation) -> None:
    result = call.crawl().parse(call.arguments.segment, all=call.arguments.all)
    _show_stage(call, "parse", result, with_parse_notes)


def update(call: Invocation) -> None:
    _show_stage(call, "update", call.crawl().update(), without_shutouts)


def index(call: Invocation) -> None:
    given = call.arguments
    call.show(call.crawl().index(no_crawldb=given.no_crawldb, resend=given.resend))


def rank(call: Invocation) -> None:
    call.show(call.crawl().rank(call.arguments.pages))


def drop(call: Invocation) -> None:
    call.show(call.crawl().drop(call.arguments.segment))


def round_line(round: RoundSummary) -> str:
    new = "new URL" if round["new_urls"] == 1 else "new URLs"
    after = counted({new: round["new_urls"]} | {n: round[n] for n in ("indexed", "deleted")})
    line = (
        f"Round {round['round']}: {counted(round['outcomes'])}"
        f"{'' if after == 'none' else f'; {after}'} ({round['seconds']} s)"
    )
    return "\n  ".join((line, *round_notes(round)))


def ending(result: CrawlSummary) -> str:
    """Why the crawl stopped, and how to go on."""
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
            lines.append(f"{amount(urls, 'URL')} held back by {_RULES[rule]}: change it to go on.")
    if until and (waiting := result["unfetched"] - sum(result["held"].values())) > 0:
        lines.append(
            f"A block, a delay or a retry holds back {amount(waiting, 'unfetched URL')}: "
            "run the command again later, or add --wait."
        )
    return "\n".join(lines)


def _check_seeds(call: Invocation, seeds: Sequence[str]) -> bool:
    """Finds the commonest mistakes before Spark starts, and says whether the seeds may be many."""
    if not seeds:
        return False
    from sparkcrawl.bridges.files.seeds import find_seeds
    from sparkcrawl.stages.inject import check_room_for_crawl

    log, local = call.log, [seed for seed in seeds if is_local(seed)]
    _, files = find_seeds(None, local)
    check_room_for_crawl(log, seeds)
    is_remote = any(not is_local(seed) and not is_web_address(seed) for seed in seeds)
    return is_remote or sum(Path(file).stat().st_size for file in files) > _FEW_SEEDS_BYTES


def _with_warnings(seeds: InjectSummary) -> InjectSummary:
    for each in seeds.get("rejections", ()):
        logger.warning(f"{each['source']}, line {each['line']}: {each['reason']}: {each['text']}")
    return seeds


def _seeds_line(seeds: InjectSummary) -> str:
    if seeds.get("already_done"):
        return ""
    counts = ", ".join(
        f"{seeds[name]:,} {name}" for name in ("new", "known", "repeated", "rejected")
    )
    return f"Seeds: {counts}" + (f" ({counted(seeds['reasons'])})" if seeds.get("reasons") else "")


def _segment_lines(result: GenerateSummary) -> str:
    lines = (
        f"Segment {s['segment']}: {amount(s['urls'], 'URL')} on {amount(s['hosts'], 'host')}"
        for s in result["segments"]
    )
    return "\n".join(lines) or "Nothing is due."


def _show_stage(
    call: Invocation, stage: str, result: object, as_text: Callable[[Any], str] = describe
) -> None:
    idle = f"No segment waits for {stage}."
    call.show(result, lambda it: idle if it["segment"] is None else as_text(it))


# § status, explain, sql, changes and export.

_TABLE_ROWS = 10_000


def register_query(menu: Subcommands) -> None:
    menu.add("status", "show where the crawl stands", run_status)
    menu.add("explain", "show why a URL was or was not fetched", explain).add_argument(
        "url", metavar="URL"
    )

    add = menu.add("sql", "run Spark SQL over the tables", sql).add_argument
    add("query", metavar="QUERY")
    add("--format", choices=("table", "json", "csv"), help="json is one object a line")
    add(
        "--as-of",
        dest="version",
        metavar="VERSION",
        type=int,
        help="read the tables as of this commit",
    )

    add = menu.add("changes", "list added, changed and deleted documents", changes).add_argument
    add("--since", metavar="ROUND", type=int, help="the end of this round (the last but one)")
    add("--format", choices=("table", "json", "csv"), help="json is one object a line")

    add = menu.add("export", "copy a table into plain files", export).add_argument
    add("table", metavar="TABLE")
    add("folder", metavar="DIR")
    add("--format", choices=("parquet", "jsonl", "warc", "markdown"), default="parquet")
    add("--where", metavar="RULE", help="only the rows for which this SQL condition is true")
    add("--include-opted-out", action="store_true", help="also the pages whose sites opt out")
    add("--segment", metavar="N", type=int, help="only this segment's rows")
    add(
        "--as-of",
        dest="version",
        metavar="VERSION",
        type=int,
        help="read the table as of this commit",
    )


def run_status(call: Invocation) -> None:
    call.show(status.status(call.log, call.clock.now()), with_shutouts)


def explain(call: Invocation) -> None:
    call.show(call.crawl().explain(call.arguments.url))


def sql(call: Invocation) -> None:
    _print_rows(call, call.crawl().sql(call.arguments.query, call.arguments.version))


def changes(call: Invocation) -> None:
    _print_rows(call, call.crawl().changes(call.arguments.since))


def _print_rows(call: Invocation, result: "DataFrame") -> None:
    from sparkcrawl.commands.query import plain_rows
    from sparkcrawl.stages.context import logger

    columns, rows = result.columns, plain_rows(result)
    format = call.arguments.format or ("json" if call.arguments.json else "table")
    if format == "json":
        names = _distinct(columns)
        for row in rows:
            print_json(dict(zip(names, row, strict=True)))
    elif format == "csv":
        print_csv(columns, rows)
    else:
        print(table(columns, islice(rows, _TABLE_ROWS)))
        if next(rows, None) is not None:
            logger.warning(f"a table shows {_TABLE_ROWS:,} rows; --format csv or json gives all")


def _distinct(columns: list[str]) -> list[str]:
    """A JSON object cannot hold `url` twice, so the second becomes `url_2`."""
    counts = [columns[: place + 1].count(name) for place, name in enumerate(columns)]
    return [name if n == 1 else f"{name}_{n}" for name, n in zip(columns, counts, strict=True)]


def export(call: Invocation) -> None:
    given = call.arguments
    choice = {"segment": given.segment, "version": given.version, "where": given.where}
    choice["include_opted_out"] = given.include_opted_out
    call.show(call.crawl().export(given.table, given.folder, given.format, **choice))


# § report and metrics.


def register_observe(menu: Subcommands) -> None:
    add = menu.add("report", "write one HTML page about the crawl", report).add_argument
    add("--out", metavar="FILE", help="where it goes (CRAWL/report.html)")

    add = menu.add("metrics", "print the crawl's metrics as Prometheus text", metrics).add_argument
    add("--push", metavar="URL", help="also send them to this Pushgateway")


def report(call: Invocation) -> None:
    path = call.crawl().report(call.arguments.out)
    call.show({"report": path}, lambda _: path)


def metrics(call: Invocation) -> None:
    text = call.crawl().metrics(call.arguments.push)
    call.show({"metrics": text}, lambda _: text.removesuffix("\n"))


# § The operator's commands: those under `hosts`, recrawl and refilter.

_KEY = "a host, a domain or an address, as partition.mode has it"


def register_hosts(menu: Subcommands) -> None:
    hosts = menu.group("hosts", "block, unblock, describe, take down or restore hosts")
    add = hosts.add("block", "stop requests to a key, by default until unblock", block).add_argument
    add("key", metavar="KEY", help=_KEY)
    add("--for", dest="duration", metavar="DURATION", help="for so long, as in 12h")
    add("--until", metavar="TIME", help="until this time")

    add = hosts.add("unblock", "lift a key's blocks, the site's own too", unblock).add_argument
    add("key", metavar="KEY", help=_KEY)

    parser = hosts.add("load", "add a file's columns to hostdb, for rules to use", load)
    parser.add_argument("file", metavar="FILE")
    add_column_option(parser)

    add = hosts.add("remove", "take a host down: URLs, content and documents", remove).add_argument
    add("host", metavar="HOST")

    hosts.add("restore", "lift a takedown", restore).add_argument("host", metavar="HOST")

    purpose = "accept that a host has shut us out, and delete its pages on hold"
    hosts.add("confirm", purpose, confirm).add_argument("host", metavar="HOST")

    add = menu.add("recrawl", "make fetched URLs due now", recrawl).add_argument
    add("--where", metavar="RULE", help="only those for which this rule over crawldb is true")

    add = menu.add("refilter", "apply the [urls] settings to stored URLs", refilter).add_argument
    add("--dry-run", action="store_true", help="only count what each rule would remove")


def block(call: Invocation) -> None:
    given = call.arguments
    result = _operator(call).block(given.key, given.duration, given.until)
    call.show(result, "The {mode} {key} is blocked until {blocked_until}.".format_map)


def unblock(call: Invocation) -> None:
    result = _operator(call).unblock(call.arguments.key)
    call.show(result, "The {mode} {key} is unblocked.".format_map)


def _operator(call: Invocation) -> "BlockEditor":
    from sparkcrawl.commands.blocks import BlockEditor

    return BlockEditor(call.log, call.settings, call.clock.now(), call.arguments.run_id)


def load(call: Invocation) -> None:
    call.show(call.crawl().load_hosts(call.arguments.file, call.arguments.column))


def remove(call: Invocation) -> None:
    call.show(call.crawl().remove_host(call.arguments.host))


def restore(call: Invocation) -> None:
    text = "The takedown of {host} is lifted: give it a seed to crawl it again."
    call.show(call.crawl().restore_host(call.arguments.host), text.format_map)


def confirm(call: Invocation) -> None:
    call.show(call.crawl().confirm_shutout(call.arguments.host))


def recrawl(call: Invocation) -> None:
    call.show(call.crawl().recrawl(call.arguments.where), "URLs due now: {urls:,}".format_map)


def refilter(call: Invocation) -> None:
    call.show(call.crawl().refilter(dry_run=call.arguments.dry_run))


# § config, history, rollback, compact, vacuum and check.


def register_admin(menu: Subcommands) -> None:
    add = menu.add(
        "config", "list the settings in force, and their sources", run_config
    ).add_argument
    add("--unset", metavar="KEY", action="append", default=[], help="forget a remembered setting")

    add = menu.add("history", "list the commits", run_history).add_argument
    add("--limit", metavar="N", type=int, help="only the latest so many")

    add = menu.add("rollback", "return to an earlier version", run_rollback).add_argument
    add(
        "version", metavar="VERSION", type=int, nargs="?", help="by default, undo the latest change"
    )

    menu.add("compact", "merge each table's changes into its base now", compact)

    add = menu.add("vacuum", "free the space of old versions and page bodies", vacuum).add_argument
    add("--keep-versions", metavar="DURATION", help="instead of store.keep_versions")
    add("--keep-content", metavar="DURATION", help="instead of store.keep_content")

    menu.add("check", "verify every file, and recount", check)


def run_config(call: Invocation) -> None:
    given = call.arguments
    result = status.config(call.log, call.settings_reader, given.unset, given.run_id)
    call.show(result, _setting_lines)


def _setting_lines(result: ConfigSummary) -> str:
    lines = (
        f"{each['key']} = {json.dumps(each['value'], ensure_ascii=False)}  "
        f"# {'remembered ' * each['remembered']}from {each['source']}"
        f"{'; its secret is not stored' * each['lacks_secret']}"
        for each in result["settings"]
    )
    return "\n".join(map(printable, lines)) or "Every setting is at its default."


def run_history(call: Invocation) -> None:
    if (limit := call.arguments.limit) is not None and limit < 0:
        raise InputError("--limit must be 0 or more")
    call.show(status.history(call.log, limit), records_table)


def run_rollback(call: Invocation) -> None:
    given = call.arguments
    result = status.rollback(call.log, given.version, given.run_id, call.settings)
    if call.log.read().unsettled:  # only then is Spark needed
        call.crawl()._settle_takedowns()
    call.show(result)


def compact(call: Invocation) -> None:
    call.show(call.crawl().compact())


def vacuum(call: Invocation) -> None:
    result = call.crawl().vacuum(call.arguments.keep_versions, call.arguments.keep_content)
    text = "Removed {versions:,} versions and {files:,} files, of {bytes:,} bytes."
    call.show(result, text.format_map)


def check(call: Invocation) -> None:
    result = call.crawl().check()
    call.show(result)
    if not result["ok"]:
        raise StorageError(f"check failed: {result['problems'][0]}")


# § To and from other crawlers: nutch import, export and config, and frontier push.


def register_exchange(menu: Subcommands) -> None:
    nutch = menu.group("nutch", "move a crawl from or to Apache Nutch")
    add = nutch.add("import", "read Nutch's CrawlDb and HostDb", nutch_import).add_argument
    add("--crawldb", metavar="DIR", required=True, help="the folder that holds current/")
    add("--hostdb", metavar="DIR", help="the folder that holds current/")

    add = nutch.add("export", "write DIR/crawldb and DIR/hostdb", nutch_export).add_argument
    add("folder", metavar="DIR")

    purpose = "print our settings for Nutch's, as TOML"
    add = nutch.add("config", purpose, nutch_config, crawl=False).add_argument
    add("folder", metavar="DIR", help="the folder that holds nutch-site.xml")

    frontier = menu.group("frontier", "steer a URLFrontier server")
    add = frontier.add("push", "send fetch lists, blocks and delays", frontier_push).add_argument
    add("address", metavar="ADDRESS", help="HOST or HOST:PORT")
    add("--segment", metavar="N", type=int, help="default: all that are unfetched, or the latest")
    add("--crawl-id", metavar="ID", default="", help="the crawl's name in the frontier")


def nutch_import(call: Invocation) -> None:
    given = call.arguments
    call.show(call.crawl(create=True, is_long=True).nutch_import(given.crawldb, given.hostdb))


def nutch_export(call: Invocation) -> None:
    call.show(call.crawl().nutch_export(call.arguments.folder))


def nutch_config(call: Invocation) -> None:
    from sparkcrawl.bridges.nutch.settings import translate_config

    translation = translate_config(call.arguments.folder)
    call.show(asdict(translation), lambda _: translation.toml().rstrip())
    if not sys.stdout.isatty():  # there the file's own comments say the same
        for note in translation.notes():
            print(printable(note), file=sys.stderr)


def frontier_push(call: Invocation) -> None:
    given = call.arguments
    crawl = call.crawl()
    call.show(crawl.frontier_push(given.address, segment=given.segment, crawl_id=given.crawl_id))


# § demo: crawls the built-in web, and shows the result.

_ROUNDS = 5

_MARK = "# Written by `sparkcrawl demo`, which replaces this folder when it runs again.\n"
_SETTINGS = """
[fetch]
proxy = "{proxy}"  # the built-in web, which answers only while the demo runs
delay = 0.01
follow = true
browser_sandbox = false  # the only scripts are the demo's own

[generate]
max_per_key = 80  # pages of a host in one round
max_per_host_total = 160  # and in the whole crawl, which bounds the endless sites
"""

_HOSTS = """
SELECT host, ok AS pages, delta_ok AS last_round, unfetched, int(latency_p50_ms) AS p50_ms,
       CASE WHEN blocked_until IS NOT NULL THEN 'answered 429, so it is left alone for an hour'
            WHEN unfetched = 0 THEN 'complete'
            ELSE 'has no end, so generate.max_per_host_total stops it' END AS standing
FROM hostdb ORDER BY pages DESC
"""


def register_demo(menu: Subcommands) -> None:
    parser = menu.add("demo", "crawl a built-in web on loopback", demo, crawl=False)
    parser.add_argument(
        "crawl",
        metavar="DIR",
        nargs="?",
        default="demo-crawl",
        help="the crawl's folder (demo-crawl)",
    )


def demo(call: Invocation) -> None:
    from sparkcrawl.commands.query import plain_records
    from sparkcrawl.demo import nursery
    from sparkcrawl.demo.sites import SEEDS, demo_web

    folder = call.arguments.crawl
    settings = _cleared(folder) / SETTINGS_FILE
    with demo_web() as web:
        LocalFileSystem().write(str(settings), (_MARK + _SETTINGS.format(proxy=web.proxy)).encode())
        seeds = SEEDS if call.config.fetch.render == "never" else (*SEEDS, nursery.SEED)
        call.say(f"Crawling {len(seeds)} made-up sites on {web.proxy} into {folder}.\n")
        crawl = call.crawl(create=True, fetches=True)
        result = crawl.crawl(seeds, _ROUNDS, on_round=lambda round: call.say(round_line(round)))
    call.say(ending(result))
    hosts, report = plain_records(crawl.sql(_HOSTS)), crawl.report()
    query = f"sparkcrawl sql {folder} 'SELECT url, title FROM documents LIMIT 5'"
    text = f"\n{records_table(hosts)}\n\nQuery it:        {query}\nOpen the report: {report}"
    call.show({**result, "hosts": hosts, "report": report}, lambda _: text)


def _cleared(name: str) -> Path:
    """Only a folder that the demo made is ever replaced."""
    if not is_local(name):
        raise InputError("the demo runs in a local folder")
    folder = Path(locate(name))
    settings = folder / SETTINGS_FILE
    if settings.is_file() and settings.read_bytes().startswith(_MARK.encode()):
        for made in (LOG_FOLDER, DATA_FOLDER):
            shutil.rmtree(folder / made, ignore_errors=True)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{name} holds other files: give the demo a new or empty folder")
    return folder
