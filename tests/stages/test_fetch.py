"""What the driver hands to fetch tasks: cached site files, cookies and proxies."""

import pytest

from sparkcrawl import Crawl
from sparkcrawl.errors import InputError
from sparkcrawl.stages.fetch import cookies_for
from sparkcrawl.web.http.cookies import Cookie
from tests.support.crawls import crawl_of, day, rows
from tests.support.web import TDMREP, Web


def test_only_cookies_of_the_sites_to_be_asked_reach_the_tasks(spark):
    placed = spark.sql("SELECT explode(array('docs.a.test', 'shop.co.uk', '10.0.0.1')) host")
    wanted = ["a.test", "sso.a.test", "shop.co.uk", "10.0.0.1"]
    cookies = [Cookie("sid", "1", name) for name in (*wanted, "bank.co.uk", "mail.test")]
    assert [cookie.domain for cookie in cookies_for(placed, cookies)] == wanted


def test_ip_mode_refuses_a_proxy_of_the_environment(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:9")
    with pytest.raises(InputError, match="NO_PROXY"):
        Crawl(spark, tmp_path, {"partition.mode": "ip"}).crawl(["http://127.0.0.1:9/"], 1)


@pytest.mark.slow
def test_tdmrep_is_asked_for_again_after_a_failure_and_outlasts_a_later_one(spark, tmp_path):
    def crawl_page(name, now):
        web.page(f"http://a.test/{name}")
        crawl = crawl_of(spark, tmp_path, web, now=now)
        crawl.crawl([f"http://a.test/{name}"], 1)
        return crawl

    with Web() as web:
        web.reply(f"http://a.test{TDMREP}", 500)
        crawl_page("first", day(0))
        web.reply(f"http://a.test{TDMREP}", body='[{"location": "/", "tdm-reservation": 1}]')
        crawl_page("second", day(0, hours=1))
        web.reply(f"http://a.test{TDMREP}", 500)
        crawl_page("cached", day(0, hours=2))
        crawl = crawl_page("outage", day(2))
        assert len(web.requests(path=TDMREP)) == 3
        assert len(web.requests(path="/robots.txt")) == 2
    reserved = rows(crawl, "documents", "url", where="array_contains(optouts, 'tdm-reservation')")
    # The first page was fetched again once the file could be read.
    assert reserved == [f"http://a.test/{name}" for name in ("cached", "first", "outage", "second")]


@pytest.mark.slow
def test_drivers_proxy_variable_reaches_the_tasks(spark, tmp_path, monkeypatch):
    with Web() as web:
        web.page("http://a.test/")
        monkeypatch.setenv("HTTP_PROXY", web.proxy)
        settings = {"fetch.delay": 0, "fetch.resolver": "tests.support.web:resolve"}
        Crawl(spark, tmp_path, settings).crawl(["http://a.test/"], 1)
        assert web.paths() == ["/"]
