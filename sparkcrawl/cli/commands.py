"""Runs a command: by default, it calls the method of `Crawl` and prints the result.

A command needs a function here only if it does more than that, or if it starts no Spark.
"""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from sparkcrawl.cli import summaries
from sparkcrawl.cli.invocation import Invocation
from sparkcrawl.cli.output import print_rows, printable, records_table
from sparkcrawl.commands import status
from sparkcrawl.commands.declarations import Command, argument, command, commands_among
from sparkcrawl.crawl import Crawl
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import InjectSummary
from sparkcrawl.store.filesystem import is_local, is_web_address

if TYPE_CHECKING:
    from sparkcrawl.commands.blocks import BlockEditor

logger = logging.getLogger("sparkcrawl")

# Beyond these a command is long, however small the crawl is when it starts.
_FEW_ROUNDS: Final = 4
_FEW_SEEDS_BYTES: Final = 5_000_000
_FEW_WARC_BYTES: Final = 500_000_000


def run_command(call: Invocation) -> None:
    function = call.command.function
    if function in _OWN_COMMANDS:
        function(call)
    else:
        _RUNNERS.get(function, _run_method)(call)


def takes_a_crawl(command: Command) -> bool:
    """Says whether the command's first argument is CRAWL."""
    return command.function not in (_demo, _nutch_config)


def _run_method(call: Invocation) -> None:
    call.show(call.run_method(call.crawl()))


# Methods around which the command line does more.


def _crawl(call: Invocation) -> None:
    given = call.arguments
    many_seeds = _check_seeds(call, given.seeds or ())
    many_rounds = not call.config.fetch.follow and not 0 <= given.rounds <= _FEW_ROUNDS
    result = call.run_method(
        call.crawl(create=bool(given.seeds), is_long=many_seeds or many_rounds, fetches=True),
        on_inject=lambda seeds: call.say(summaries.seeds_line(_warn_of_rejections(seeds))),
        on_round=lambda round: call.say(summaries.round_line(round)),
    )
    call.show(result)


def _inject(call: Invocation) -> None:
    many_seeds = _check_seeds(call, call.arguments.seeds)
    call.show(_warn_of_rejections(call.run_method(call.crawl(create=True, is_long=many_seeds))))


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


def _warn_of_rejections(seeds: InjectSummary) -> InjectSummary:
    for each in seeds.get("rejections", ()):
        logger.warning(f"{each['source']}, line {each['line']}: {each['reason']}: {each['text']}")
    return seeds


def _print_rows(call: Invocation) -> None:
    """Runs a method that returns a DataFrame, and prints its rows in the format asked for."""
    result = call.run_method(call.crawl())
    from sparkcrawl.commands.query import plain_rows

    print_rows(result.columns, plain_rows(result), call.row_format)


def _sql(call: Invocation) -> None:
    if call.arguments.duckdb:
        from sparkcrawl.cli.duck import run_duckdb

        run_duckdb(call)
    elif call.arguments.query is None:
        raise InputError("sql needs a QUERY, or --duckdb for a prompt")
    else:
        _print_rows(call)


def _print_text(call: Invocation) -> None:
    """Runs a method that returns text. In JSON, the text stands under the command's name."""
    text = call.run_method(call.crawl())
    call.show({call.command.name: text}, lambda _: text.removesuffix("\n"))


def _check(call: Invocation) -> None:
    result = call.crawl().check()
    call.show(result)
    if not result["ok"]:
        raise StorageError(f"check failed: {result['problems'][0]}")


def _warc_import(call: Invocation) -> None:
    from sparkcrawl.bridges.warc.files import find_archives

    paths = call.arguments.paths
    local = [path for path in paths if is_local(path) or is_web_address(path)]
    size = sum(each.size for each in find_archives(None, local))  # refuses before Spark starts
    is_long = len(local) < len(paths) or size > _FEW_WARC_BYTES
    call.show(call.run_method(call.crawl(create=True, is_long=is_long, fetches=True)))


def _nutch_import(call: Invocation) -> None:
    call.show(call.run_method(call.crawl(create=True, is_long=True)))


# Methods whose logic needs only the commit log. It is called directly, since a `Crawl` needs Spark.


def _status(call: Invocation) -> None:
    call.show(status.status(call.log, call.clock.now()))


def _history(call: Invocation) -> None:
    call.show(status.history(call.log, call.arguments.limit))


def _rollback(call: Invocation) -> None:
    given = call.arguments
    result = status.rollback(call.log, given.version, given.run_id, call.settings)
    if call.log.read().unsettled:  # only then is Spark needed
        call.crawl()._settle_takedowns()
    call.show(result)


def _block(call: Invocation) -> None:
    given = call.arguments
    call.show(_block_editor(call).block(given.key, given.duration, given.until))


def _unblock(call: Invocation) -> None:
    call.show(_block_editor(call).unblock(call.arguments.key))


def _block_editor(call: Invocation) -> "BlockEditor":
    from sparkcrawl.commands.blocks import BlockEditor  # it loads pyarrow, which `status` need not

    return BlockEditor(call.log, call.settings, call.clock.now(), call.arguments.run_id)


# Commands that are not methods of `Crawl`, and so are declared here.


@command("everyday", "demo", "crawl a built-in web on loopback")
@argument(
    "DIR",
    "the crawl's folder (demo-crawl)",
    cli_only=True,
    dest="crawl",
    nargs="?",
    default="demo-crawl",
)
def _demo(call: Invocation) -> None:
    from sparkcrawl.commands.query import plain_records
    from sparkcrawl.demo import nursery, sites, tour

    folder = call.arguments.crawl
    with tour.prepared(folder) as proxy:
        renders = call.config.fetch.render != "never"
        seeds = (*sites.SEEDS, nursery.SEED) if renders else sites.SEEDS
        call.say(f"Crawling {len(seeds)} made-up sites on {proxy} into {folder}.\n")
        crawl = call.crawl(create=True, fetches=True)
        result = crawl.crawl(
            seeds, tour.ROUNDS, on_round=lambda round: call.say(summaries.round_line(round))
        )
    call.say(summaries.ending(result))
    hosts, report = plain_records(crawl.sql(tour.HOSTS_QUERY)), crawl.report()
    query = f"sparkcrawl sql {folder} 'SELECT url, title FROM documents LIMIT 5'"
    text = f"\n{records_table(hosts)}\n\nQuery it:        {query}\nOpen the report: {report}"
    call.show({**result, "hosts": hosts, "report": report}, lambda _: text)


@command("everyday", "config", "list the settings in force, and their sources")
@argument("--unset KEY", "forget a remembered setting", cli_only=True, action="append", default=[])
def _config(call: Invocation) -> None:
    given = call.arguments
    result = status.config(call.log, call.settings_reader, given.unset, given.run_id)
    call.show(result, summaries.setting_lines)


@command("upkeep", "nutch config", "print our settings for Nutch's, as TOML")
@argument("DIR", "the folder that holds nutch-site.xml", cli_only=True, dest="folder")
def _nutch_config(call: Invocation) -> None:
    from sparkcrawl.bridges.nutch.settings import translate_config

    translation = translate_config(call.arguments.folder)
    call.show(asdict(translation), lambda _: translation.toml().rstrip())
    if not sys.stdout.isatty():  # on a terminal, the file's own comments say the same
        for note in translation.notes():
            print(printable(note), file=sys.stderr)


_RUNNERS: Final[dict[Callable[..., Any], Callable[[Invocation], None]]] = {
    Crawl.crawl: _crawl,
    Crawl.inject: _inject,
    Crawl.sql: _sql,
    Crawl.changes: _print_rows,
    Crawl.report: _print_text,
    Crawl.metrics: _print_text,
    Crawl.check: _check,
    Crawl.warc_import: _warc_import,
    Crawl.nutch_import: _nutch_import,
    Crawl.status: _status,
    Crawl.history: _history,
    Crawl.rollback: _rollback,
    Crawl.block: _block,
    Crawl.unblock: _unblock,
}
_OWN_COMMANDS: Final = (_demo, _config, _nutch_config)

# In the order of `--help`, within each group.
COMMANDS: Final = commands_among((_demo, *vars(Crawl).values(), _config, _nutch_config))
