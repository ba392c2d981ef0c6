import tomllib

import pytest

from sparkcrawl.bridges.nutch.settings import translate_config
from sparkcrawl.config_reader import load_config
from sparkcrawl.errors import InputError
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.nutch import write_conf


@pytest.fixture
def translated(tmp_path):
    def translate(properties, files=None):
        result = translate_config(
            write_conf(tmp_path, {"plugin.includes": "-"} | properties, files)
        )
        return load_config(tomllib.loads(result.toml())), result

    return translate


def test_properties_become_settings_in_our_units(translated):
    config, result = translated(
        {
            "http.agent.name": "My Bot",
            "pause": "2.5",
            "fetcher.server.delay": "${pause}",
            "fetcher.timelimit.mins": 90,
            "fetcher.threads.per.queue": 4,
            "http.timeout": 15_000,
            "fetcher.queue.mode": "byDomain",
            "generate.max.count": 40,
            "db.fetch.schedule.class": "org.apache.nutch.crawl.AdaptiveFetchSchedule",
            "plugin.includes": "scoring-(opic|depth)|protocol-selenium",
            "scoring.depth.max": 3,
        }
    )
    fetch = config.fetch
    assert (fetch.agent, fetch.delay, fetch.time_limit, fetch.timeout) == ("My-Bot", 2.5, 5400, 15)
    assert fetch.concurrency == 4
    assert (config.partition.mode, config.generate.max_per_key) == ("domain", 40)
    assert (config.schedule.mode, config.scope.max_depth) == ("adaptive", 2)
    dropped = [note.partition(":")[0] for note in result.not_carried]
    assert dropped == ["the plugin protocol-selenium", "pause"]


@pytest.mark.parametrize(
    ("ignore", "by", "mode"),
    [
        ("false", "byDomain", "web"),
        ("true", "", "seed-hosts"),
        ("true", "byDomain", "seed-domains"),
    ],
)
def test_scope_matches_nutchs(translated, ignore, by, mode):
    config, _ = translated(
        {"db.ignore.external.links": ignore, "db.ignore.external.links.mode": by}
    )
    assert (config.scope.mode, config.fetch.delay) == (mode, 5)


def test_a_cap_of_zero_is_left_unset_with_a_warning(translated):
    config, result = translated({"generate.max.count": 0, "generate.max.count.expr": "0.0"})
    assert config.generate.max_per_key is None
    assert ["no limit in Nutch" in warning for warning in result.warnings] == [True, True]


def test_what_cannot_be_carried_is_listed_without_its_value(translated):
    properties = {
        "ftp.password": "hunter2",
        "http.content.limit": -1,
        "parser.timeout": "hunter2",
        "generate.count.mode": "hunter2",
        "generate.expr": "Math.min(score, 1) > 0",
        "db.signature.class": "org.apache.nutch.crawl.TextProfileSignature",
    }
    proxy = {
        "http.proxy.host": "p.test",
        "http.proxy.username": "u",
        "http.proxy.password": "hunter2",
    }
    config, result = translated(properties | proxy)
    assert {note.partition(":")[0] for note in result.not_carried} == set(properties)
    assert config.fetch.proxy == "http://${PROXY_USER}:${PROXY_PASSWORD}@p.test:8080"
    assert "hunter2" not in result.toml()


@pytest.mark.parametrize(
    ("plugin", "name", "text", "kept", "refused"),
    [
        (
            "regex",
            "regex",
            "# no\r\n-[?=]\r\n+^http://a\\.\r\n",
            "a.test/x.png",
            "a.test/?q b.test/",
        ),
        (
            "regex",
            "regex",
            ">a.test\n-/x\n<\n+.",
            "a.test/y b.test/x a.test.b.test/x",
            "m.a.test/x",
        ),
        ("automaton", "automaton", "-.*[?@].*\n+http://a.*/", "a.test/", "a.test/x a.test/?/"),
        ("prefix", "prefix", "http://a.test/x\n", "a.test/xy", "a.test/y axtest/x"),
        ("suffix", "suffix", "+PI\n.doc\n", "a.test/?x.doc a.test/xdoc", "a.test/x.DOC?y"),
        ("suffix", "suffix", "-\n.html\n", "a.test/x.html", "a.test/x.htm"),
        (
            "fast",
            "fast",
            "Host a.test\n DenyPath ^/x$ # why\nDomain b.test\n DenyPath .*\n"
            "Domain .\n DenyPathQuery s=",
            "a.test/xy m.a.test/x ab.test/",
            "a.test/x a.test:81/x?q m.b.test/ c.test/?s=1",
        ),
    ],
)
def test_filter_files_keep_and_refuse_the_same_urls(translated, plugin, name, text, kept, refused):
    files = {f"{name}-urlfilter.txt": text}
    config, result = translated({"plugin.includes": f"urlfilter-{plugin}"}, files)
    policy = UrlPolicy(config.urls)
    urls = f"{kept} {refused}".split()
    assert [url for url in urls if not policy.check(f"http://{url}").rejected] == kept.split()
    assert not result.not_carried


def test_a_rule_that_re2_cannot_express_is_listed_by_its_line(translated):
    rules = "-^(?!http)\n-.*(/[^/]+)/[^/]+\\1/[^/]+\\1/\n-[a-z&&[^b]]\n+."
    config, result = translated(
        {"plugin.includes": "urlfilter-regex"}, {"regex-urlfilter.txt": rules}
    )
    assert config.urls.patterns == ("+.",)
    places = [note.partition(":")[0] for note in result.not_carried]
    assert places == [f"regex-urlfilter.txt, line {line}" for line in (1, 2, 3)]


def test_domain_lists_are_used_where_they_are_unless_empty(translated, tmp_path):
    files = {"domain-urlfilter.txt": "# none\n", "bad.txt": "b.test\n"}
    properties = {
        "plugin.includes": "urlfilter-domain.*",
        "urlfilter.domaindenylist.file": "bad.txt",
    }
    config, _ = translated(properties, files)
    assert (config.urls.allow_domains, config.urls.deny_domains) == (
        None,
        str(tmp_path / "bad.txt"),
    )


def test_normaliser_files_rewrite_the_same_urls(translated):
    rules = [(r"/(\w+)\.php", r"/$1\$"), ("(?&lt;!:)/{2,}", "/")]
    xml = "".join(
        f"<regex><pattern>{p}</pattern><substitution>{s}</substitution></regex>" for p, s in rules
    )
    files = {
        "regex-normalize.xml": f"<regex-normalize>{xml}</regex-normalize>",
        "host-urlnormalizer.txt": "*.old.test new.test",
        "protocols.txt": "new.test https",
        "slashes.txt": "plus.test +\nminus.test\t-",
    }
    config, _ = translated({"plugin.includes": "urlnormalizer-(regex|host|protocol|slash)"}, files)
    rewritten = {
        "http://a.test/x//y.php": "http://a.test/x/y$",
        "http://www.old.test/x": "https://new.test/x",
        "http://plus.test/x?q": "http://plus.test/x/?q",
        "http://plus.test/x.html": "http://plus.test/x.html",
        "http://minus.test/x/": "http://minus.test/x",
    }
    assert {url: UrlPolicy(config.urls).check(url).url for url in rewritten} == rewritten


def test_a_missing_or_broken_site_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*nutch-site\.xml"):
        translate_config(tmp_path)
    (tmp_path / "nutch-site.xml").write_text("<configuration>\n<value>a && b</value>")
    with pytest.raises(InputError, match=r"not well-formed XML.*line 2"):
        translate_config(tmp_path)
