"""What the docs and the sample settings promise."""

import re
import tomllib
from pathlib import Path

from sparkcrawl import Config
from sparkcrawl.config_reader import load_config, setting_kinds
from sparkcrawl.stages.generate import host_allowances
from sparkcrawl.stages.hostdb import host_view
from sparkcrawl.stages.pacing import PacingTable
from sparkcrawl.stages.rules import Rules
from sparkcrawl.store import schema
from sparkcrawl.store.schema import CATALOG
from tests.support.crawls import START, day
from tests.support.frames import frame

ROOT = Path(__file__).parent.parent


def test_the_sample_settings_are_all_the_defaults():
    text = (ROOT / "conf/crawl.toml").read_text()
    given = tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", text))
    assert load_config(given) == Config()
    listed = {f"{section}.{name}" for section in given for name in given[section]}
    assert set(setting_kinds()) - listed == {"urls.drop_parameters", "urls.skip_suffixes"}


def test_every_link_leads_to_a_file():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_link_to_a_section_leads_to_a_heading():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
            text = (page.parent / file if file else page).read_text().lower()
            headings = re.findall(r"(?m)^#+ (.*)", text)
            anchors = {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}
            assert section in anchors, f"{page.name}: {file}#{section}"


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    for page in ROOT.glob("docs/**/*.md"):
        assert f"]({page.relative_to(ROOT)})" in readme


def test_the_recipes(spark):
    recipes = re.findall(r"```toml\n(generate\..*)\n```", (ROOT / "docs/steering.md").read_text())
    stored = [
        {"host": "dry", "delta_ok": 1, "last_step": day(-29), "latency_p95_ms": 2000.0},
        {"host": "dry for long", "delta_ok": 0, "last_step": day(-31), "latency_p95_ms": 60000.0},
        {"host": "lively", "delta_ok": 2, "last_step": START, "latency_p95_ms": 900.0},
        {"host": "new"},
    ]
    pacing = PacingTable(frame(spark, CATALOG["pacing"].stored, []), None, ())
    hosts = host_view(frame(spark, schema.HOSTDB, stored), pacing, {}, START)

    def effect(recipe):
        config = load_config(tomllib.loads(recipe))
        rules = Rules.checked(config.generate, hosts, hosts)
        rows = host_allowances(hosts, rules, config, START).collect()
        return {row.host: row.stopped or row.delay for row in rows if row.stopped or row.delay}

    assert list(map(effect, recipes)) == [
        {"dry": True, "dry for long": True},
        {"dry": True},
        {"dry": 8, "dry for long": 30},
    ]
