"""What a crawl remembers of its settings. `hosts block` stands for any command that writes."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import pytest

from sparkcrawl import Config, Crawl, InputError
from sparkcrawl.cli.main import main
from sparkcrawl.config import Fetch
from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
from tests.support.web import Web


class Operator:
    """Runs commands on an empty crawl."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys
        CommitLog(LocalFileSystem(), str(folder)).append(lambda state: state)

    def run(self, command, *arguments, status=0):
        self._capsys.readouterr()
        ended = main([*command.split(), str(self.folder), *map(str, arguments)])
        said = self._capsys.readouterr()
        assert ended == status, said.err
        return said

    def write(self, *settings, more=()):
        return self.run("hosts block", "z.test", *(f"--set={each}" for each in settings), *more)

    def edit(self, text):
        (self.folder / "crawl.toml").write_text(text)

    def listed(self, *arguments):
        return json.loads(self.run("config", "--json", *arguments).out)["settings"]

    def values(self, *arguments):
        return {each["key"]: each["value"] for each in self.listed(*arguments)}

    def stored(self):
        return "".join(file.read_text() for file in self.folder.glob("_log/*"))


@pytest.fixture
def operator(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Operator(tmp_path / "crawl", capsys)


def test_settings_last_until_they_are_given_anew_or_unset(operator, tmp_path):
    (tmp_path / "mine.toml").write_text("scope.max_depth = 2")
    operator.edit("fetch.agent = 'mine'")
    assert operator.write("fetch.delay=5s", more=["--config", "mine.toml"]).err == ""
    assert operator.run("config").out.splitlines() == [
        'fetch.agent = "mine"  # from crawl.toml',
        "fetch.delay = 5.0  # remembered from --set",
        f"scope.max_depth = 2  # remembered from --config {tmp_path}/mine.toml",
    ]
    (line,) = operator.write("fetch.delay=7").err.splitlines()
    assert "remembered settings: scope.max_depth (" in line
    operator.run("config", "--unset", "scope.max_depth")
    assert operator.values() == {"fetch.agent": "mine", "fetch.delay": 7}
    operator.write("fetch.delay=1")
    assert operator.values() == {"fetch.agent": "mine"}
    assert operator.write().err == ""


def test_an_edit_of_the_file_overrules_only_the_settings_that_it_changes(operator):
    operator.edit("fetch.delay = 2\nfetch.timeout = 9")
    operator.write("fetch.delay=3", "fetch.timeout=4", "fetch.agent=given", "scope.max_depth=1")
    operator.edit("# A remark.\n[fetch]\ntimeout = 9\ndelay = 8\nagent = 'edited'")
    edited = {"fetch.delay": 8, "fetch.timeout": 4, "fetch.agent": "edited", "scope.max_depth": 1}
    assert operator.values() == edited
    operator.write()
    operator.edit("fetch.delay = 2\nfetch.timeout = 9")
    assert operator.values() == {"fetch.delay": 2, "fetch.timeout": 4, "scope.max_depth": 1}


def test_a_table_is_remembered_entry_by_entry(operator):
    operator.edit("[fetch.headers.'a.test']\nAccept = 'a'")
    operator.write("fetch.headers.b.test.Accept=b")
    operator.write("fetch.headers={'c.test' = {Accept = 'c'}}")
    assert list(operator.values().values()) == ["a", "b", "c"]
    assert list(operator.values("--unset", "fetch.headers.b.test").values()) == ["a", "c"]
    operator.write("fetch.headers=none", "fetch.headers.d.test.Accept=d")
    assert operator.values() == {"fetch.headers": None, "fetch.headers.d.test.Accept": "d"}
    assert list(operator.values("--unset", "fetch").values()) == ["a"]


def test_rollback_readers_and_repeated_runs_leave_settings_alone(operator):
    operator.write("fetch.delay=2", more=["--run-id", "old"])
    operator.write("fetch.delay=3")
    operator.write("fetch.delay=2", more=["--run-id", "old"])
    for reader in ("status", "history", "config"):
        operator.run(reader, "--set", "fetch.delay=4")
    operator.run("rollback", 99, "--set", "fetch.delay=4", status=2)
    operator.run("rollback", 0, "--set", "fetch.agent=mine")
    assert operator.values() == {"fetch.agent": "mine", "fetch.delay": 3}


def test_settings_that_no_longer_go_together_can_be_unset(operator):
    operator.write("partition.mode=ip", "index.engine=solr", "index.url=http://s.test/solr/a")
    operator.edit("fetch.proxy = 'http://p.test:1'")
    assert "--unset partition.mode" in operator.run("generate", status=2).err
    operator.run("config", "--unset", "partition.mode")
    assert "go together" in operator.run("config", "--unset", "index.url", status=2).err
    assert "did you mean index.url" in operator.run("config", "--unset", "index.ur", status=2).err
    left = operator.values("--unset", "index.url", "--unset", "index.engine")
    assert list(left) == ["fetch.proxy"]


@pytest.mark.parametrize(
    "setting",
    [
        "fetch.proxy=http://me:hunter2@p.test:1",
        "fetch.proxy=hunter2@p.test:1",
        "fetch.proxy=http://hunter2:@p.test:1",
        "fetch.proxy=http://${ME}:a@hunter2@p.test:1",
        "fetch.headers.a.test.Authorization=Bearer hunter2",
        "fetch.headers.a.test.X-Anything=hunter2",
        "fetch.headers.a.test.Cookie=id=hunter2; key=${KEY}",
        "urls.deny_domains=s3a://me:hunter2@bucket/deny.txt",
    ],
)
def test_a_secret_is_neither_stored_nor_shown(operator, setting):
    operator.write(setting)
    assert [each["lacks_secret"] for each in operator.listed()] == [True]
    assert "hunter2" not in operator.stored() + operator.run("config", "--set", setting).out


@pytest.mark.parametrize(
    "setting",
    [
        "fetch.proxy=http://me:${PASSWORD}@p.test:1",
        "fetch.proxy=${PROXY}",
        "fetch.headers.a.test.Authorization=Bearer ${TOKEN}",
        "fetch.headers.a.test.Cookie=id=${ID}; key=${KEY}",
        "fetch.headers.a.test.Accept-Language=de",
        "urls.deny_domains=abfs://lists@account/deny.txt",
    ],
)
def test_what_only_looks_like_a_secret_is_remembered(operator, setting):
    operator.write(setting)
    assert operator.values() == dict([setting.split("=", 1)])


def test_a_secret_in_the_file_takes_the_place_of_one_that_is_lacking(operator):
    operator.edit("fetch.proxy = 'me:hunter1@p.test:1'")
    operator.write("fetch.proxy=me:hunter2@p.test:1")
    assert [each["lacks_secret"] for each in operator.listed()] == [True]
    operator.edit("fetch.proxy = 'me:hunter2@p.test:1'")
    assert [each["source"] for each in operator.listed()] == ["crawl.toml"]
    operator.write("fetch.proxy=me:hunter2@p.test:1")
    assert [each["source"] for each in operator.listed()] == ["crawl.toml"]
    assert "hunter" not in operator.stored()


def test_files_are_found_from_another_folder_and_in_a_moved_crawl(operator, tmp_path, monkeypatch):
    for file in (tmp_path / "deny.txt", operator.folder / "allow.txt"):
        file.touch()
    operator.write("urls.deny_domains=deny.txt", "urls.allow_domains=crawl/allow.txt")
    operator.folder = Path(shutil.move(operator.folder, tmp_path / "moved"))
    monkeypatch.chdir(operator.folder)
    assert operator.values() == {
        "urls.allow_domains": f"{tmp_path}/moved/allow.txt",
        "urls.deny_domains": f"{tmp_path}/deny.txt",
    }


def test_a_shipped_file_keeps_its_bare_name(spark, operator, tmp_path):
    (tmp_path / "deny.txt").touch()
    conf = spark.sparkContext._conf
    conf.set("spark.yarn.dist.files", "hdfs:///lists/today.txt#deny.txt")
    try:
        Crawl(spark, operator.folder, {"urls.deny_domains": "deny.txt"}).block("z.test")
    finally:
        conf._jconf.remove("spark.yarn.dist.files")
    assert operator.values() == {"urls.deny_domains": "deny.txt"}


@pytest.mark.usefixtures("spark")
def test_a_command_refuses_to_go_without_a_secret_or_a_deny_list(operator, tmp_path):
    operator.write("fetch.headers.a.test.X-Key=hunter2")
    for command in ("crawl", "fetch"):
        assert "fetch.headers.a.test.X-Key" in operator.run(command, status=2).err
    operator.run("fetch", "--set", "fetch.headers.a.test.X-Key=hunter2")
    (tmp_path / "deny.txt").write_text("a.test")
    operator.write("fetch.headers=none", "urls.deny_domains=deny.txt")
    (tmp_path / "deny.txt").rename(operator.folder / "deny.txt")
    for command in ("crawl", "generate", "fetch"):
        (line,) = operator.run(command, status=2).err.splitlines()
        assert f"no such file: {tmp_path}/deny.txt" in line
        assert "--unset urls.deny_domains" in line


@pytest.mark.usefixtures("spark")
def test_flags_dry_runs_and_failures_are_not_remembered(operator):
    for bad in ("generate.host_filter=ok >", "urls.deny_domains=none.txt", "parse.function=no:no"):
        operator.run("crawl", "--set", bad, "--set", "fetch.delay=2", status=2)
    engine = "index.engine=solr", "index.url=https://127.0.0.1:9/solr/a", "index.ca_bundle=no.pem"
    seeds = "--seeds", "http://127.0.0.1:9/"
    operator.run("crawl", *seeds, *(f"--set={each}" for each in engine), status=2)
    operator.run("drop", 9, "--set", "fetch.delay=2", status=2)
    operator.run("generate", "--dry-run", "--set", "fetch.delay=2")
    operator.run("crawl", "--follow", "--rounds", 0, "--set", "fetch.agent=mine")
    assert operator.values() == {"fetch.agent": "mine"}


def test_an_open_crawl_sees_what_changes_between_its_commands(spark, operator):
    crawl = Crawl(spark, operator.folder, {"fetch.delay": 2})
    crawl.compact()
    operator.write("fetch.agent=other")
    operator.edit("fetch.timeout = 9")
    assert crawl.config == Config(fetch=Fetch(delay=2, agent="other", timeout=9))
    assert [each["key"] for each in crawl.config(unset="fetch.delay")["settings"]] == [
        "fetch.agent",
        "fetch.timeout",
    ]
    crawl.compact()
    assert "fetch.delay" not in operator.values()


def test_a_config_is_used_as_it_is_and_makes_the_crawl_forget_nothing(spark, operator):
    operator.write("fetch.agent=mine")
    whole = Config(fetch=Fetch(delay=2))
    crawl = Crawl(spark, operator.folder, whole)
    crawl.compact()
    assert whole == crawl.config == pickle.loads(pickle.dumps(crawl.config))
    assert dataclasses.replace(crawl.config, fetch=Fetch()) == Config()
    assert operator.values() == {"fetch.agent": "mine", "fetch.delay": 2}


@pytest.mark.slow
def test_a_later_crawl_goes_by_the_proxy_agent_and_rules_of_the_first(spark, tmp_path, capsys):
    with Web() as web:
        web.page("http://a.test/", links=["/next", "/private"])
        given = {"fetch.proxy": web.proxy, "fetch.agent": "mine", "urls.exclude": ["private"]}
        # Were these lost, the seed's name would be looked up in earnest.
        (tmp_path / "crawl.toml").write_text("fetch.proxy = 'http://127.0.0.1:9'")
        Crawl(spark, tmp_path, given | {"fetch.delay": 0}).inject("http://a.test/")
        assert main(["crawl", str(tmp_path), "--seeds", "http://a.test/", "--follow"]) == 0
    assert web.paths() == ["/", "/next"]
    assert {each.headers["user-agent"][:4] for each in web.log} == {"mine"}
    assert capsys.readouterr().err.count("remembered") == 1
    with pytest.raises(InputError, match="excluded"):
        Crawl(spark, tmp_path).inject("http://a.test/private")
