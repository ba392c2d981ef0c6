"""The package as a user installs it: away from the checkout, with no compiler."""

import shlex
import subprocess
import sys

import pytest

from tests.deploy.submitting import SEEDS, succeeded, users_environment
from tests.support.installs import ROOT, run

pytestmark = pytest.mark.integration

NO_COMPILER = {"CC": "false", "CXX": "false", "CARGO": "false"}


def wheel(folder):
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone", cwd=folder)
    (built,) = folder.glob("sparkcrawl-*-py3-none-any.whl")
    return built


def repository(_folder):
    return f"git+file://{ROOT}"


def readme_commands():
    lines = (ROOT / "README.md").read_text().splitlines()
    return [shlex.split(line) for line in lines if line.startswith("sparkcrawl ")]


@pytest.mark.parametrize("source", [wheel, repository])
def test_installed_package_runs_the_readmes_crawl(source, web, tmp_path):
    """Both sources hold what is committed, and nothing else."""
    environment = users_environment(tmp_path, **NO_COMPILER)
    del environment["XDG_CACHE_HOME"]  # pip's cache saves building pyspark's wheel twice

    def call(program, *arguments, **variables):
        command = [tmp_path / "venv" / "bin" / program, *arguments]
        options = {"cwd": tmp_path, "env": environment | variables, "timeout": 1800}
        return succeeded(subprocess.run(command, capture_output=True, text=True, **options))

    run(sys.executable, "-m", "venv", tmp_path / "venv")
    call("pip", "install", source(tmp_path))
    (tmp_path / "seeds.txt").write_text("\n".join(SEEDS))
    _, table = (call(*words, HTTP_PROXY=web.proxy) for words in readme_commands())
    assert len(web.urls()) == 8
    assert all(f"The page at {url}" in table for url in web.urls())
    # The report's template and styles are the files that a package most easily leaves out.
    call("sparkcrawl", "report", "my-crawl")
    assert "a.test" in (tmp_path / "my-crawl" / "report.html").read_text()
