"""The tutorial's commands, run as they are printed, give the output that is printed below them.

Only the server's port differs. Installing is left to `deploy/test_package.py`.
"""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from sparkcrawl.cli.main import main
from tests.support.installs import ROOT

pytestmark = pytest.mark.slow

PRINTED_PORT = "8000"
EXAMPLE = re.compile(r"(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")
SHELL_FUNCTION = re.compile(r"(?ms)^\w+\(\) \{$.*?^\}\n")
VARYING = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\([\d.]+ s\)|-{4,}")


def comparable(output):
    """Without times, and without the widths of columns, which depend on the port."""
    return [" ".join(VARYING.sub("*", line).split()) for line in output.strip().splitlines()]


@contextmanager
def serving(command):
    """Runs the tutorial's server on a free port, and gives that port."""
    arguments, _, log = command.replace(PRINTED_PORT, "0").rstrip("& \n").partition(" 2> ")
    arguments = [sys.executable, "-u", *arguments.split()[1:]]
    with (
        Path(log).open("w") as errors,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=errors, text=True) as server,
    ):
        try:
            yield re.search(r"port (\d+)", server.stdout.readline())[1]
        finally:
            server.terminate()


def run_sparkcrawl(commands, capsys):
    for command in commands.splitlines():
        assert main(shlex.split(command)[1:]) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def test_the_tutorial(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    functions = "".join(SHELL_FUNCTION.findall(tutorial))
    port, actual, expected = None, [], []
    with ExitStack() as servers:
        for commands, printed in EXAMPLE.findall(tutorial)[1:]:
            if commands.endswith("&\n"):
                port = servers.enter_context(serving(commands))
                continue
            if commands.startswith("sparkcrawl"):
                assert port
                output = run_sparkcrawl(commands.replace(PRINTED_PORT, port), capsys)
            else:
                output = subprocess.check_output(["bash", "-ec", functions + commands], text=True)
            if printed:
                actual += comparable(output.replace(f":{port}/", f":{PRINTED_PORT}/"))
                expected += comparable(printed)
    assert actual == expected
    assert "tomatoes.html changed" in actual[-1]
    requests = Path("server.log").read_text()
    assert '"GET / HTTP/1.1" 304' in requests
    assert "diary" not in requests
    assert sum(len(file.read_text().splitlines()) for file in Path("as-jsonl").glob("*.json*")) == 3
