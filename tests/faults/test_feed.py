"""After any history, a copy that has been given only the feed equals a fresh export."""

import random
from contextlib import suppress

import pytest

from sparkcrawl import CrawlError, InputError
from tests.support.crawls import crawl_of, day, rows
from tests.support.deaths import survives
from tests.support.feeds import FUNCTION, FunctionCopy, SinceCopy, by_key, delta_rows, exported
from tests.support.indexing import opensearch_stand_in, words
from tests.support.web import Web

HOSTS = ("a.test", "b.test", "c.test")
URLS = [f"http://{host}/{number}" for host in HOSTS for number in range(4)]
RULE = "title != 'Draft'"
STEPS = (
    *("round", "round", "killed_round", "killed_round", "failed_round", "rollback", "rollback"),
    *("takedown", "restore", "vacuum", "compact", "deny", "parse_again"),
)


class History:
    """A crawl of sites that keep changing, with a method for each thing that may happen to it."""

    def __init__(self, spark, folder, web, engine, function, chance):
        self._spark, self._path, self._web, self._chance = spark, folder / "crawl", web, chance
        self._engine, self._function, self._days = engine, function, 0
        self._settings = {"index.function": FUNCTION, "index.batch_size": 5, **engine.settings}
        for url in URLS:
            self._publish(url)
        self.crawl.crawl(URLS, rounds=1)

    @property
    def crawl(self):
        return crawl_of(self._spark, self._path, self._web, self._settings, now=day(self._days))

    def round(self):
        self._change_sites()
        self.crawl.crawl(rounds=1)

    def killed_round(self):
        self._change_sites()
        crawl, step = self.crawl, self._chance.randrange(6, 26)
        survives(self._spark, lambda: crawl.crawl(rounds=1), step=step, steps=["publish"])

    def failed_round(self):
        self._change_sites()
        self._function.fails(True)
        with suppress(CrawlError):
            self.crawl.crawl(rounds=1)
        self._function.fails(False)

    def rollback(self):
        self.crawl.rollback(self._chance.choice(self.crawl.history()[-8:])["version"])

    def takedown(self):
        with suppress(InputError):  # a rollback has undone the host
            self.crawl.remove_host(self._chance.choice(HOSTS[1:]))

    def restore(self):
        for host in HOSTS:
            with suppress(InputError):  # it is not taken down
                self.crawl.restore_host(host)
        self.crawl.inject(URLS)

    def vacuum(self):
        self.crawl.vacuum(keep_versions=0)

    def compact(self):
        self.crawl.compact()

    def deny(self):
        self._settings["urls.exclude"] = self._chance.choice([[], ["/1$"], ["/2$"]])
        self.round()

    def parse_again(self):
        self._settings["fields.first.css"] = self._chance.choice(["p", "title", "h2"])
        with suppress(InputError):  # a round is open
            self.crawl.parse(all=True)
        self.crawl.index()

    def _change_sites(self):
        self._days += 2  # robots.txt is read again
        for url in self._chance.sample(URLS, 5):
            self._publish(url)
        signal = self._chance.choice(["", "", "Content-Signal: /0 ai-train=no", "Disallow: /3"])
        self._web.robots(self._chance.choice(HOSTS), f"User-agent: *\n{signal}\n")
        self.crawl.recrawl(f"pmod(hash(url, {self._days}), 4) > 0")

    def _publish(self, url):
        """Each choice has few values, so that pages often return to what they were."""
        choice = self._chance.choice
        if choice(range(7)) == 0:
            self._web.reply(url, 404)
            return
        head = choice(["", "", "", "<meta name=robots content=noai>"])
        title, topic = choice(["Page", "Page", "Draft"]), choice(["own" + url[7] + url[-1], "same"])
        sections = f"<h2>One</h2><p>{words(topic, 60)}<h2>Two</h2><p>{choice('xy')} of {url}"
        link = f"<a href={choice(URLS)}>From {url[7]}</a>"
        self._web.reply(url, body=f"<title>{title}</title>{head}{sections}<p>{link}")


@pytest.mark.parametrize(
    ("seed", "steps"),
    [
        pytest.param(0, ["killed_round", "rollback", "takedown"], marks=pytest.mark.slow),
        *(pytest.param(seed, None, marks=pytest.mark.long) for seed in range(1, 5)),
    ],
)
def test_every_copy_comes_to_equal_a_fresh_export(spark, tmp_path, monkeypatch, seed, steps):
    chance, done = random.Random(seed), []
    steps = steps or chance.sample(STEPS, len(STEPS))
    function, since = FunctionCopy(tmp_path, monkeypatch), SinceCopy(tmp_path, where=RULE)

    def check(crawl, *, indexes):
        if indexes:
            crawl.index()
        fresh = by_key(exported(crawl, tmp_path)[1])
        chosen = {url: row for url, row in fresh.items() if row["title"] != "Draft"}
        since.follow(crawl)
        assert since.rows == chosen, done
        crawl.export("documents", tmp_path / "delta", "delta", where=RULE)
        assert by_key(delta_rows(tmp_path / "delta")) == chosen, done
        if indexes:
            function.follow()
            assert function.rows == fresh, done
            # A search engine also has the pages that opt out, as `documents` does.
            columns = "url", "text", "near_duplicate_of"
            held = (tuple(map(sent.get, columns)) for sent in engine.documents.values())
            assert sorted(held, key=repr) == rows(crawl, "documents", *columns), done
        return fresh

    with Web() as web, opensearch_stand_in() as engine:
        history = History(spark, tmp_path, web, engine, function, chance)
        assert check(history.crawl, indexes=False)
        for step in steps:
            done.append(step)
            getattr(history, step)()
            if len(done) == len(steps):
                check(history.crawl, indexes=True)
            elif chance.random() < 0.6:
                check(history.crawl, indexes=chance.random() < 0.4)
    assert history.crawl.check()["problems"] == []
