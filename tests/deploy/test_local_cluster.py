import json

import pytest

from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
from tests.deploy.submitting import (
    QUICK_JVM,
    SEEDS,
    conf,
    declare_chains,
    settings,
    submit,
    succeeded,
)
from tests.support.web import Web


@pytest.mark.slow
def test_crawl_runs_on_separate_executors(tmp_path):
    crawl = tmp_path / "my crawl"
    options = ["--master", "local-cluster[2,1,2048]"]
    options += conf({"spark.executor.extraJavaOptions": QUICK_JVM})
    with Web() as web:
        declare_chains(web)
        (tmp_path / "my settings.toml").write_text(settings(web))
        command = ["crawl", crawl, "--seeds", *SEEDS, "--rounds", 1, "--config", "my settings.toml"]
        result = submit(tmp_path, "local", *options, "--", *command, "--json")
    assert json.loads(succeeded(result)), "standard output holds the result and nothing else"
    assert sorted(web.urls()) == SEEDS
    state = CommitLog(LocalFileSystem(), str(crawl)).read()
    assert (state.last_segment, state.segments) == (1, ())
    executors = {folder.name for folder in tmp_path.glob("cache/sparkcrawl/*/work/app-*/*")}
    assert executors == {"0", "1"}
