import dataclasses
import pickle
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from docs import generate_settings
from sparkcrawl.config import Config
from sparkcrawl.config_reader import (
    load_config,
    parse_assignment,
    parse_toml,
    setting_kinds,
    to_toml,
)
from sparkcrawl.errors import InputError


def assigned(*texts):
    return load_config(*map(parse_assignment, texts))


def test_later_layers_win_whether_keys_are_nested_or_dotted():
    config = load_config({"fetch": {"delay": 5, "agent": "first"}}, {"fetch.delay": "2"})
    assert (config.fetch.delay, config.fetch.agent) == (2, "first")


@pytest.mark.parametrize(
    ("setting", "text", "expected"),
    [
        ("fetch.delay", "500ms", 0.5),
        ("fetch.delay", "0.25", 0.25),
        ("fetch.time_limit", "1h30m", 5400),
        ("fetch.max_retry_after", "7 Days", 604_800),
        ("generate.top_n", "1e6", 1_000_000),
        ("generate.top_n", "-1", -1),
        ("generate.host_filter", "ok >= 1 && host != 'a'", "ok >= 1 && host != 'a'"),
        ("scope.max_depth", "0", 0),
        ("scope.max_depth", "none", None),
        ("scope.mode", "Web", "web"),
        ("urls.drop_session_ids", "no", False),
        ("urls.exclude", "[0-9]+$", ("[0-9]+$",)),
        ("urls.exclude", r"""['\.x$', "b,c"]""", (r"\.x$", "b,c")),
        ("urls.skip_suffixes", "[]", ()),
        ("urls.rewrite", r"[['(a)', '\1b']]", (("(a)", r"\1b"),)),
    ],
)
def test_text_takes_the_type_of_its_setting(setting, text, expected):
    section, name = setting.split(".")
    assert getattr(getattr(assigned(f"{setting}={text}"), section), name) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fetch.dealy=1", "did you mean fetch.delay?"),
        ("fetch.top_n=1", "did you mean generate.top_n?"),
        ("fetch.delay.x=1", "unknown setting"),
        ("fetch.delay", "section.key=value"),
        ("fetch.delay=-1", "fetch.delay must be at least 0"),
        ("fetch.delay=nan", "fetch.delay must be seconds"),
        ("fetch.delay=3 moons", "fetch.delay must be seconds"),
        ("generate.top_n=50.000", "whole number"),
        ("generate.top_n=none", "whole number"),
        ("scope.mode=all", "one of seed-hosts, seed-paths, seed-domains, web"),
        ("urls.exclude=[/private/]", "text in quotes"),
        ("urls.rewrite=a", "list of 2 values"),
        ("fetch.headers=x", "is a table"),
        ("fetch.headers={a}", "fetch.headers: write lists and tables as in TOML"),
        ("fetch.concurrency=0", "fetch.concurrency must be at least 1"),
        ("fetch.concurrency=true", "fetch.concurrency must be a whole number"),
        ("fetch.concurrency.a.test=2.5", "fetch.concurrency.a.test must be a whole number"),
        ("fetch.concurrency={'a.test' = 5000}", "fetch.concurrency.a.test must be at most 1000"),
        ("fetch.cookies=maybe", "fetch.cookies must be true or false, not 'maybe'"),
        ("fetch.slice=99999w", "fetch.slice must be at most 1576800000, not '99999w'"),
        ("fetch.allow_private=[['a']]", "fetch.allow_private must be text, not list"),
        ("depth.target_share=half", "must be a number such as 0.5, not 'half'"),
        ("fetch.obsolete_dates=true", "unknown setting 'fetch.obsolete_dates'"),
    ],
)
def test_a_bad_setting_is_named(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        assigned(text)


@pytest.mark.parametrize(
    "layer",
    [
        parse_assignment("fetch.headers.www.a.test.X-Team=blue"),
        parse_assignment('fetch.headers."www.a.test".X-Team=blue'),
        parse_assignment("fetch.headers={'www.a.test' = {X-Team = 'blue'}}"),
        parse_toml(b'[fetch.headers."www.a.test"]\nX-Team = "blue"', "quoted.toml"),
        parse_toml(b'[fetch.headers.www.a.test]\nX-Team = "blue"', "bare.toml"),
    ],
)
def test_tables_merge_and_keep_the_dots_in_host_names(layer):
    config = load_config({"fetch": {"headers": {"b.test": {"X-Team": "red"}}}}, layer)
    assert config.fetch.headers == {"b.test": {"X-Team": "red"}, "www.a.test": {"X-Team": "blue"}}


@pytest.mark.parametrize(
    "layer",
    [
        parse_assignment("fetch.concurrency.www.a.test=16"),
        parse_assignment('fetch.concurrency={"www.a.test" = 16}'),
        parse_toml(b"[fetch.concurrency]\nwww.a.test = 16", "bare.toml"),
        {"fetch.concurrency": {"www.a.test": 16}},
    ],
)
def test_a_table_and_a_number_replace_each_other_and_tables_merge(layer):
    number, table = parse_assignment("fetch.concurrency=4"), {"fetch.concurrency": {"b.test": 2}}
    assert load_config(number, layer).fetch.concurrency == {"www.a.test": 16}
    assert load_config(layer, number).fetch.concurrency == 4
    assert load_config(table, layer).fetch.concurrency == {"b.test": 2, "www.a.test": 16}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    data = f'[urls]{newline}exclude = ["café"]{newline}'.encode(encoding)
    assert parse_toml(data, "crawl.toml") == {"urls": {"exclude": ["café"]}}


def test_a_file_that_is_not_utf_8_is_reported_with_its_line(caplog):
    parse_toml('[urls]\rexclude = ["Москва"]'.encode("cp1251"), "crawl.toml")
    assert "crawl.toml, line 2: not UTF-8" in caplog.text


def test_a_syntax_error_names_the_file_the_line_and_the_fix():
    with pytest.raises(InputError, match=r"crawl\.toml, line 2: .* need quotes"):
        parse_toml(b"[fetch]\ntime_limit = 3h\n", "crawl.toml")


def test_every_default_survives_a_trip_through_a_file():
    text = to_toml(dataclasses.asdict(Config()))
    assert load_config(parse_toml(text.encode(), "defaults.toml")) == Config()


@given(st.text(), st.text())
def test_any_text_survives_a_trip_through_a_file(name, value):
    settings = {"fetch": {"headers": {name: {"a": value}}, "list": [value]}}
    assert parse_toml(to_toml(settings).encode(), "x.toml") == settings


@given(st.sampled_from(sorted(setting_kinds())), st.text("019.-e[]{}'\",=smh \\(", max_size=8))
def test_any_assignment_loads_or_is_refused_in_one_line(setting, value):
    try:
        assert isinstance(assigned(f"{setting}={value}"), Config)
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("proxy", "shown"),
    [
        ("http://me:hunter2@proxy.test:3128", "http://***@proxy.test:3128"),
        ("me:a@b/hunter2@proxy.test:3128", "***@proxy.test:3128"),
        ("http://proxy.test:3128", "http://proxy.test:3128"),
    ],
)
def test_printed_settings_hold_no_secret(proxy, shown):
    headers = {"a.test": {"Authorization": "Bearer hunter2"}}
    config = load_config({"fetch": {"proxy": proxy, "headers": headers}})
    assert "hunter2" not in f"{config} {config!r} {config.fetch}"
    assert f"proxy={shown!r}" in repr(config)
    assert (config.fetch.proxy, config.fetch.headers) == (proxy, headers)


@pytest.mark.parametrize(
    ("path", "text"), generate_settings.files().items(), ids=["settings.md", "crawl.toml"]
)
def test_the_generated_files_are_current(path, text):
    assert path.read_text(encoding="utf-8") == text, "run `python -m docs.generate_settings`"


def test_an_executor_unpickles_settings_without_pydantic():
    script = "import pickle, sys; pickle.load(sys.stdin.buffer); print('pydantic' in sys.modules)"
    sent = pickle.dumps(assigned("fetch.delay=2s"))
    ran = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert ran.stdout.split() == [b"False"]
