"""A crawl on default settings, run through the command line for a year of a changing web.

Only the first command is given the proxy and the delay. Every later one names the same seeds, as a
scheduler's would.
"""

import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

from sparkcrawl import Crawl
from sparkcrawl.cli.main import main
from tests.support.changing_web import ChangingWeb
from tests.support.crawls import day, rows
from tests.support.outages import FAULTS
from tests.support.web import RESOLVER

# After so many still days, every URL has been due, whatever it last answered.
STILL_VISITS = (6, 8, 40, 50)
# A single 404 deletes its page, even if it is all that a round has from its host.
BELIEVED_ALONE = ("missing", "soft")


class Operator:
    def __init__(self, spark, folder, web, follow):
        self.web, self.day, self.folder = web, 0, folder
        self.taken_down, self.excluded = set(), set()
        self.documents, self.believed = {}, set()
        self.met = Counter()  # the faults that a request ran into
        self._spark, self._flags = spark, ["--follow"] if follow else []
        (folder / "crawl").mkdir()
        # A request that went round the proxy would fail, and ask no real name server.
        (folder / "crawl/crawl.toml").write_text(f'fetch.resolver = "{RESOLVER}"\n')
        settings = "--set", f"fetch.proxy={web.proxy}", "--set", "fetch.delay=0"
        self.run("inject", *self._seeds(), *settings)

    def run(self, command, *arguments):
        now = "--now", day(self.day).isoformat()
        assert main([*command.split(), str(self.folder / "crawl"), *arguments, *now]) == 0

    def table(self, *arguments, **options):
        return rows(Crawl(self._spark, self.folder / "crawl"), *arguments, **options)

    def is_wanted(self, url, site, path):
        return (
            site.is_wanted(path) and site.host not in self.taken_down and url not in self.excluded
        )

    def meddle(self, chance):
        host = chance.choice(list(self.web.sites))
        match chance.choice(["takedown", "restore", "exclude", "recrawl", "recrawl"]):
            case "takedown" if host not in self.taken_down:
                self.run("hosts remove", host)
                self.taken_down.add(host)
            case "restore" if self.taken_down:
                self.run("hosts restore", back := min(self.taken_down))
                self.taken_down.remove(back)
                self.documents = {u: t for u, t in self.documents.items() if f"/{back}/" not in u}
            case "exclude":
                self.excluded.add(f"http://{host}/p00{chance.randint(1, 7)}")
                self.run("compact", "--set", f"urls.exclude={sorted(self.excluded)}")
            case "recrawl":
                self.run("recrawl")

    def visit(self):
        """Runs the crawl, and holds it to what it may request and what it may lose."""
        web = self.web
        web.log.clear()
        self.run("crawl", "--seeds", *self._seeds(), *self._flags)
        assert [url for url in web.urls(robots=True) if self._is_forbidden(url)] == []
        self.met.update(web.sites[host].fault for host in {each.host for each in web.log})

        before = self.documents
        self.documents = dict(
            self.table("documents", "url", "split(text, '\\n')[0]", where="NOT truncated")
        )
        for host, site in web.sites.items():
            known = [url for url in web.urls(host) if url in before]
            if site.fault in BELIEVED_ALONE and len(set(known)) == 1:
                self.believed.add(known[0])
        harmed = [
            (url, site.fault)
            for url, site, path in web.each_page()
            if self.is_wanted(url, site, path)
            and (url, before.get(url)) in web.true_texts
            and (url, self.documents.get(url)) not in web.true_texts
            and url not in self.believed
        ]
        assert harmed == [], f"on day {self.day}"
        self.believed.clear()
        assert [url for url in self.documents if url.split("/")[2] in self.taken_down] == []

    def check_export(self):
        """Gives the exported URLs, of which none may have told the crawl that it opts out."""
        out = self.folder / f"export-{self.day}"
        self.run("export", "documents", str(out))
        exported = set(pq.read_table(out, columns=["url"])["url"].to_pylist())
        forbidden = {
            url
            for url, site, path in self.web.each_page()
            if site.seen_optout
            or site.pages[path].seen_directive in ("noai", "noindex")
            or site.host in self.taken_down
            or url in self.excluded
        }
        assert exported & forbidden == set(), f"on day {self.day}"
        return exported

    def _seeds(self):
        return [f"http://{host}/" for host in self.web.sites]

    def _is_forbidden(self, url):
        _, _, host, path = url.split("/", 3)
        is_disallowed = f"/{path}" in self.web.sites[host].disallowed
        return host in self.taken_down or url in self.excluded or is_disallowed


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize(
    ("seed", "days"),
    [
        pytest.param(1, 60, marks=pytest.mark.slow),
        pytest.param(2, 365, marks=pytest.mark.long),
    ],
)
def test_a_crawl_left_to_run_stays_true(spark, tmp_path, seed, days, follow):
    chance = random.Random(seed + 100 * follow)
    with ChangingWeb(size=16) as web:
        operator = Operator(spark, tmp_path, web, follow)
        operator.visit()
        while operator.day < days:
            operator.day += chance.choice((2, 3, 11, 16))
            web.live_until(operator.day, chance)
            operator.meddle(chance)
            operator.visit()
            if chance.random() < 0.4:
                operator.check_export()
        for pause in STILL_VISITS:
            operator.day += pause
            web.live_until(operator.day, chance, is_still=True)
            operator.visit()

    wanted = [page for page in web.each_page() if operator.is_wanted(*page)]
    assert operator.documents == {url: site.text(path) for url, site, path in wanted}
    assert operator.table("documents", "url", where="truncated") == []
    assert operator.check_export() == {
        url
        for url, site, path in wanted
        if not site.optout and site.pages[path].directive != "noai"
    }
    assert len(set(operator.met) - {None}) >= (6 if days < 365 else len(FAULTS))
    operator.run("check")
