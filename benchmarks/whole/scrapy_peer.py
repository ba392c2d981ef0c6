"""Scrapy, in an environment of its own, crawling whole sites by its fastest way.

It stores each page's title, text and links.
"""

import argparse
from pathlib import Path
from urllib.parse import urlsplit

import scrapy
from scrapy.crawler import CrawlerProcess
from scrapy.http import HtmlResponse

parser = argparse.ArgumentParser()
for name in ("seeds", "proxy", "delay", "out"):
    parser.add_argument(name)
parser.add_argument("--at-once", type=int, help="requests in flight, for a crawl of one site")
options = parser.parse_args()


class ThroughProxy:
    def process_request(self, request, spider=None):
        request.meta["proxy"] = options.proxy


class WholeSites(scrapy.Spider):
    name = "whole-sites"

    async def start(self):
        self.met = set(Path(options.seeds).read_text().split())
        for url in sorted(self.met):
            yield scrapy.Request(url)

    def parse(self, response):
        if not isinstance(response, HtmlResponse):
            return
        root = response.selector.root  # lxml itself, with each distinct href resolved once
        by_href = {a.get("href", "").partition("#")[0]: a for a in root.iter("a")}
        links = {response.urljoin(href): a.text_content() for href, a in by_href.items()}
        page = {"url": response.url, "title": root.findtext(".//title"), "links": links}
        page["text"] = root.text_content()
        yield page
        site = urlsplit(response.url).netloc
        new = [url for url in links if url not in self.met]
        self.met.update(new)
        yield from (scrapy.Request(url) for url in new if urlsplit(url).netloc == site)


process = CrawlerProcess(
    {
        # With no delay, Scrapy 2.19 overshoots the limit by domain, and keeps only this one.
        "CONCURRENT_REQUESTS": options.at_once or 1000,
        "CONCURRENT_REQUESTS_PER_DOMAIN": options.at_once or 1,
        "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
        "DOWNLOAD_DELAY": float(options.delay),
        "RANDOMIZE_DOWNLOAD_DELAY": False,
        "ROBOTSTXT_OBEY": True,
        "DOWNLOADER_MIDDLEWARES": {ThroughProxy: 1},
        "COOKIES_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "LOG_LEVEL": "CRITICAL",
        "FEEDS": {options.out: {"format": "jsonlines", "overwrite": True}},
    }
)
process.crawl(WholeSites)
process.start()
