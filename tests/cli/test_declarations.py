"""The command line as it is built from declarations. None of this starts Spark."""

import re
import shlex
import subprocess
import sys

import pytest

from sparkcrawl.cli.commands import COMMANDS
from sparkcrawl.cli.invocation import Invocation
from sparkcrawl.cli.main import build_parser, main
from sparkcrawl.commands.declarations import argument, command, commands_among
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog


@pytest.fixture
def help_sections(capsys):
    """The indented lines of `--help`, by the first word of their heading."""
    assert main(["--help"]) == 0
    found = re.findall(r"(?m)^(\w+).*:\n((?:  .*\n)+)", capsys.readouterr().out)
    return {heading: lines.splitlines() for heading, lines in found}


def test_help_lists_every_command_once_in_three_groups(help_sections):
    everyday, stages, upkeep = (
        [line.split()[0] for line in help_sections[heading]]
        for heading in ("everyday", "stages", "upkeep")
    )
    assert everyday[:3] == ["demo", "crawl", "status"]
    assert stages == ["inject", "generate", "fetch", "parse", "update", "index", "rank"]
    assert {"history", "rollback", "compact", "vacuum", "check"} <= set(upkeep)
    assert sorted(everyday + stages + upkeep) == sorted({c.name.split()[0] for c in COMMANDS})


def test_the_example_in_help_is_made_of_valid_commands(help_sections):
    lines = [shlex.split(line)[1:] for line in help_sections["example"]]
    names = [build_parser().parse_args(line).command.name for line in lines]
    assert names == ["crawl", "status", "sql"]


def test_a_declaration_is_all_that_a_new_command_needs(monkeypatch, capsys):
    class Garden:
        @command("upkeep", "prune", "cut a host back")
        @argument("HOST")
        @argument("--to N", "this depth", dest="depth", type=int)
        @argument("--dry-run", "only count")
        def prune(self, host, depth=3, *, dry_run=False):
            return {"host": host, "depth": depth, "dry_run": dry_run}

    monkeypatch.setattr("sparkcrawl.cli.main.COMMANDS", commands_among(vars(Garden).values()))
    monkeypatch.setattr(Invocation, "crawl", lambda _: Garden())

    def says(*arguments):
        assert main(arguments) == 0
        return " ".join(capsys.readouterr().out.split())

    assert says("prune", "my-crawl", "a.test") == "host a.test depth 3 dry_run false"
    assert says("prune", "my-crawl", "a.test", "--to", "1", "--dry-run", "--json") == (
        '{"host": "a.test", "depth": 1, "dry_run": true}'
    )
    assert "upkeep: prune cut a host back" in says("--help")


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "status CRAWL",
        "history CRAWL",
        "config CRAWL",
        "rollback CRAWL",
        "hosts block CRAWL a.test",
        "hosts unblock CRAWL a.test",
    ],
)
def test_a_command_that_needs_only_the_log_imports_neither_pyspark_nor_pandas(tmp_path, line):
    writer = LogWriter(CommitLog(LocalFileSystem(), str(tmp_path)), "inject", None, 60)
    with writer.claimed(on_lost=print):
        for action in ("inject", "generate"):
            writer.commit(action, lambda state: state)
    script = (
        "import sys; from sparkcrawl.cli.main import main; "
        "print(main(sys.argv[1:]), {'pyspark', 'pandas'} & set(sys.modules))"
    )
    arguments = [str(tmp_path) if word == "CRAWL" else word for word in line.split()]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert done.stdout.splitlines()[-1] == b"0 set()", done.stderr
