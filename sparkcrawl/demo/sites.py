"""The demo's web: a few sites, each with a habit that a crawler must cope with."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from itertools import count

from sparkcrawl.demo.nursery import nursery
from sparkcrawl.demo.server import LoopbackServer, Reply

SEEDS = tuple(f"http://{name}.test/" for name in ("garden", "slow", "dry", "endless", "busy"))

SiteHandler = Callable[[str], Reply]

NOT_FOUND = Reply(404, body="<title>Not found</title>")

PLANTS = {
    "herbs": ("basil", "chives", "dill", "mint", "rosemary", "sage"),
    "fruit": ("apples", "cherries", "figs", "pears", "plums", "raspberries"),
    "vegetables": ("beans", "carrots", "kale", "leeks", "onions", "peas"),
    "flowers": ("asters", "dahlias", "irises", "lupins", "poppies", "tulips"),
}
JOBS = ("planting", "watering", "feeding", "picking")

_WHEN = ("In early spring", "After the last frost", "On a dry morning", "By midsummer", "In autumn")
_WHO = ("most growers", "patient beginners", "our neighbours", "market gardeners", "old hands")
_WHAT = ("take notes on", "make time for", "trade advice about", "read up on", "plan ahead for")
_WHY = (
    "because the soil warms slowly",
    "while the days are long",
    "before the slugs arrive",
    "since rain is never certain",
    "as the light begins to change",
    "so that the roots can settle",
)


@contextmanager
def demo_web() -> Iterator[LoopbackServer]:
    """Serves the sites. Crawl `SEEDS` with `fetch.proxy` set to the server's `proxy`."""
    sites: dict[str, SiteHandler] = {
        "garden.test": garden().__getitem__,
        "slow.test": slow,
        "dry.test": dry,
        "endless.test": endless,
        "busy.test": busy(),
        "nursery.test": nursery().__getitem__,  # not among the seeds, as it needs a browser
    }

    def respond(host: str, path: str, _headers: Mapping[str, str]) -> Reply:
        try:
            return sites[host](path)
        except KeyError:
            return NOT_FOUND

    with LoopbackServer(respond) as server:
        yield server


def garden() -> dict[str, Reply]:
    """Returns a site with a sitemap, a redirect, a dead link, a copy and a forbidden page."""
    oddities = ["/about", "/about-us", "/herbs/print", "/lost", "/private/accounts"]
    almanac = [f"/almanac/week-{week}" for week in range(1, 9)]  # only the sitemap lists these
    pages = {
        "/": page("The kitchen garden", [*(f"/{bed}/" for bed in PLANTS), *oddities]),
        "/robots.txt": Reply(
            headers={"Content-Type": "text/plain"},
            body="User-agent: *\nDisallow: /private/\n\nSitemap: http://garden.test/sitemap.xml\n",
        ),
        "/sitemap.xml": sitemap(f"http://garden.test{path}" for path in ["/", *almanac]),
        "/about": page("About the garden", ["/"]),
        "/about-us": Reply(301, {"Location": "/about"}),
        "/private/accounts": page("The accounts"),
        **{path: page(f"The almanac, {_label(path)}", ["/"]) for path in almanac},
    }
    for bed, plants in PLANTS.items():
        pages[f"/{bed}/"] = page(f"Growing {bed}", [f"/{bed}/{plant}/" for plant in plants])
        for plant in plants:
            home = f"/{bed}/{plant}/"
            pages[home] = page(f"Growing {plant}", ["/", *(home + job for job in JOBS)])
            pages |= {home + job: page(f"{job.title()} {plant}", [home]) for job in JOBS}
    return pages | {"/herbs/print": pages["/herbs/"]}


def slow(path: str) -> Reply:
    """Serves a small site that pauses before every response."""
    letters = [f"/letter-{number}" for number in range(1, 13)]
    if path not in ("/", *letters):
        return NOT_FOUND
    reply = page(f"Slow post, {_label(path)}", letters if path == "/" else ["/"])
    return replace(reply, delay=random.Random(path).uniform(0.08, 0.2))


def dry(path: str) -> Reply:
    """Offers 1, 10, 80, 1, 1, ... new pages a round."""
    match path.split("/")[1:]:
        case [""]:
            links = [f"/shelf/{shelf}" for shelf in range(10)]
        case ["shelf", shelf]:
            links = [f"/jar/{shelf}-{jar}" for jar in range(8)]
        case ["jar", _]:
            links = ["/drip/1"]
        case ["drip", number] if number.isdecimal():
            links = [f"/drip/{int(number) + 1}"]
        case _:
            return NOT_FOUND
    return page(f"The seed store, {path.strip('/').replace('/', ' ') or 'home'}", links)


def endless(path: str) -> Reply:
    """Serves a list whose every page has a next one."""
    if path.startswith("/offer-"):
        return page(f"The plant market, {_label(path)}")
    number = "1" if path == "/" else path.removeprefix("/?page=")
    if not number.isdecimal():
        return NOT_FOUND
    offers = [f"/offer-{number}-{offer}" for offer in range(1, 9)]
    return page(f"The plant market, page {number}", [*offers, f"/?page={int(number) + 1}"])


def busy() -> SiteHandler:
    """Serves five pages, and then answers 429 and asks for an hour's wait."""
    served = count()

    def respond(path: str) -> Reply:
        if path in ("/robots.txt", "/.well-known/tdmrep.json"):
            return NOT_FOUND
        if next(served) >= 5:
            return Reply(429, {"Retry-After": "3600"})
        return page(f"The forum, {_label(path)}", [f"/thread-{n}" for n in range(1, 21)])

    return respond


def page(title: str, links: Iterable[str] = ()) -> Reply:
    items = "".join(f'<li><a href="{escape(link)}">{escape(_label(link))}</a>' for link in links)
    return Reply(
        body=f'<!doctype html><html lang="en"><title>{escape(title)}</title>'
        f"<h1>{escape(title)}</h1><p>{_prose(title)}</p><ul>{items}</ul></html>"
    )


def sitemap(urls: Iterable[str]) -> Reply:
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return Reply(
        headers={"Content-Type": "application/xml"},
        body='<?xml version="1.0" encoding="UTF-8"?>'
        f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>',
    )


def _label(path: str) -> str:
    last = path.strip("/").rpartition("/")[2]
    return last.replace("-", " ").replace("=", " ").lstrip("?") or "home"


def _prose(title: str) -> str:
    """Returns a few sentences, always the same for one title."""
    pick = random.Random(title).choice
    plants = [plant for bed in PLANTS.values() for plant in bed]
    named = [plant for plant in plants if plant in title.split()] or plants
    return " ".join(
        f"{pick(_WHEN)}, {pick(_WHO)} {pick(_WHAT)} {pick(JOBS)} {pick(named)}, {pick(_WHY)}."
        for _ in range(pick(range(4, 9)))
    )
