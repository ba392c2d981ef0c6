"""Translates Nutch's properties into our settings, and its generator's JEXL into our rules."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sparkcrawl.bridges.nutch.conf import Conf, Translation, carry_url_files
from sparkcrawl.bridges.nutch.jexl import JexlError
from sparkcrawl.bridges.nutch.rules import (
    Sql,
    Variables,
    as_number,
    call,
    host_variable,
    infix,
    status_test,
    translate,
    url_variable,
)

_CAP_EXPR, _DELAY_EXPR, _FILTER_EXPR = (
    "generate.max.count.expr",
    "generate.fetch.delay.expr",
    "generate.expr",
)

_MODES = {"byhost": "host", "bydomain": "domain", "byip": "ip"}
_SCHEDULES = {"DefaultFetchSchedule": "fixed", "AdaptiveFetchSchedule": "adaptive"}
_SIGNATURES = {"MD5Signature": "body", "TextMD5Signature": "text"}

# Plugins that change what is crawled or indexed, and have no setting here.
_OTHER_PLUGINS = """protocol-file protocol-ftp protocol-htmlunit protocol-interactiveselenium
    protocol-selenium protocol-smb urlfilter-ignoreexempt urlnormalizer-ajax
    urlnormalizer-querystring scoring-link scoring-metadata scoring-orphan scoring-similarity
    parse-ext parse-js parse-metatags parse-zip parsefilter-naivebayes parsefilter-regex feed
    headings index-arbitrary index-geoip index-jexl-filter index-links index-metadata index-more
    index-replace index-static mimetype-filter subcollection tld publish-rabbitmq
    indexer-cloudsearch indexer-csv indexer-kafka indexer-rabbit"""

_DIFFERENCES = {
    "http.timeout": "fetch.timeout bounds the whole request, not each read",
    "fetcher.threads.per.queue": "fetch.delay and a site's Crawl-delay still apply above 1",
    "generate.min.score": "it is compared with the score, not with a sort value",
    "db.fetch.retry.max": "a page that was once fetched is gone only after 7 days of failures",
}


def translate_config(folder: str | Path) -> Translation:
    """Returns our settings for a Nutch `conf` folder, with all that they leave out or change."""
    result = Translation({"fetch.delay": 5})  # Nutch's default, which sites have come to expect
    conf = Conf(folder, result)
    _carry_scope(conf, result)
    _carry_properties(conf, result)
    _carry_cap(conf, result)
    _carry_schedule(conf, result)
    _carry_proxy(conf, result)
    _carry_expressions(conf, result)
    carry_url_files(conf, result)
    for plugin in filter(conf.uses, _OTHER_PLUGINS.split()):
        result.drop(f"the plugin {plugin}", "it has no equal")
    if any(map(conf.uses, ("indexer-solr", "indexer-elastic", "indexer-opensearch-1x"))):
        result.drop("index-writers.xml", "set index.engine and index.url")
    for name in conf.untaken():
        result.drop(name, "there is no such setting")
    return result


def _carry_scope(conf: Conf, result: Translation) -> None:
    by_domain = _has_value(conf, "db.ignore.external.links.mode", "bydomain")
    if _has_value(conf, "db.ignore.external.links", "true"):
        result.settings["scope.mode"] = "seed-domains" if by_domain else "seed-hosts"
        result.warn("db.ignore.external.links", "links between two seed sites are followed too")
    else:
        result.settings["scope.mode"] = "web"
    if conf.uses("scoring-depth"):
        result.warn("scoring-depth", "depth limits links and breaks ties, but changes no score")
        if (depth := _take_whole(conf, result, "scoring.depth.max")) is not None:
            result.set("scoring.depth.max", "scope.max_depth", depth - 1)
    if _has_value(conf, "db.update.additions.allowed", "false"):
        result.settings["scope.max_depth"] = 0
        result.warn("db.update.additions.allowed", "redirects of seeds are still followed")


def _carry_properties(conf: Conf, result: Translation) -> None:
    sources: dict[str, str] = {}
    for name, (setting, convert) in _PROPERTIES.items():
        if (text := conf.take(name)) is None:
            continue
        try:
            value = convert(text)
        except LookupError as error:
            result.drop(name, str(error))
        except (ValueError, OverflowError):
            result.drop(name, "its value is not a number")
        else:
            if setting in sources and result.settings.get(setting) != value:
                result.drop(sources[setting], f"{setting} follows {name}")
            sources[setting] = name
            result.set(name, setting, value)
            if name in _DIFFERENCES:
                result.warn(name, _DIFFERENCES[name])


def _carry_cap(conf: Conf, result: Translation) -> None:
    cap = _take_whole(conf, result, "generate.max.count")
    if cap == 0:
        result.warn("generate.max.count", "0 is no limit in Nutch and no URLs here, so it is unset")
    elif cap is not None and cap > 0:
        result.settings["generate.max_per_key"] = cap


def _carry_schedule(conf: Conf, result: Translation) -> None:
    if _has_value(conf, "db.fetch.schedule.adaptive.sync_delta", "false"):
        result.settings["schedule.sync"] = 0
    if conf.take(name := "db.fetch.schedule.adaptive.max_interval"):
        result.drop(name, "schedule.max_interval bounds every schedule")


def _carry_proxy(conf: Conf, result: Translation) -> None:
    if not (host := conf.take("http.proxy.host")):
        return
    if (conf.take("http.proxy.type") or "HTTP").upper() != "HTTP":
        result.drop("http.proxy.host", "only HTTP proxies work, so requests would go out directly")
        return
    login = ""
    if conf.take("http.proxy.username") or conf.peek("http.proxy.password"):
        conf.take("http.proxy.password")
        login = "${PROXY_USER}:${PROXY_PASSWORD}@"
        result.warn("http.proxy.username", "set PROXY_USER and PROXY_PASSWORD in the environment")
    port = _take_whole(conf, result, "http.proxy.port") or 8080
    if result.settings.get("partition.mode") == "ip":
        result.settings["partition.mode"] = "domain"
        result.warn("fetcher.queue.mode", "a proxy hides addresses, so queues go by domain")
    result.set("http.proxy.host", "fetch.proxy", f"http://{login}{host}:{port}")


def _take_whole(conf: Conf, result: Translation, name: str) -> int | None:
    text = conf.take(name)
    if text and not re.fullmatch(r"-?[0-9]{1,18}", text):
        result.drop(name, "its value is not a whole number")
        return None
    return int(text) if text else None


def _has_value(conf: Conf, name: str, value: str) -> bool:
    return (conf.take(name) or "").lower() == value


def _carry_expressions(conf: Conf, result: Translation) -> None:
    conf.take("generate.hostdb")  # rules always see the HostDb
    if cap := _host_number(conf, result, _CAP_EXPR):
        rounded = call("round({})", "double", cap) if cap.kind == "double" else cap
        result.settings["generate.max_count_expr"] = rounded.text
        result.warn(
            _CAP_EXPR, "a cap of 0 is no limit in Nutch and no URLs here; give -1 for no limit"
        )
    if delay := _host_number(conf, result, _DELAY_EXPR):
        result.settings["generate.delay_expr"] = infix("{} / 1000", "double", delay).text
    tests = [_url_test(conf, result), _status_test(conf, result), _interval_test(conf, result)]
    if given := [test for test in tests if test]:
        all_of = " AND ".join(test.operand for test in given)
        result.settings["generate.url_filter"] = all_of if len(given) > 1 else given[0].text


def _expression(conf: Conf, result: Translation, name: str, variables: Variables) -> Sql | None:
    if source := conf.take(name):
        try:
            return translate(source, variables, conf.peek, partial(result.warn, name))
        except JexlError as error:
            result.drop(name, str(error))
    return None


def _host_number(conf: Conf, result: Translation, name: str) -> Sql | None:
    value = _expression(conf, result, name, host_variable)
    if value and value.kind in ("bool", "null"):
        result.drop(name, "it does not give a number")
        return None
    if value and value.kind == "int":
        result.warn(name, "Nutch ignores a result that is not a double; here it applies")
    return value and as_number(value)


def _url_test(conf: Conf, result: Translation) -> Sql | None:
    test = _expression(conf, result, _FILTER_EXPR, url_variable)
    if test and test.kind != "bool":
        result.drop(_FILTER_EXPR, "it does not give true or false")
        return None
    return test


def _status_test(conf: Conf, result: Translation) -> Sql | None:
    if status := conf.take(name := "generate.restrict.status"):
        try:
            return status_test([status.lower()])
        except JexlError as error:
            result.drop(name, str(error))
    return None


def _interval_test(conf: Conf, result: Translation) -> Sql | None:
    """Returns the test for `generate.min.interval`, which despite its name is an upper bound."""
    seconds = conf.take(name := "generate.min.interval") or "-1"
    if seconds.isascii() and seconds.isdigit():
        return Sql(f"`interval` <= {seconds}", "bool", compound=True)
    if seconds != "-1":
        result.drop(name, "its value is not a whole number")
    return None


def _number(text: str) -> float:
    value = float(text.rstrip("fF"))
    return int(value) if value.is_integer() else value


def _limit(unit: float = 1) -> Callable[[str], float]:
    def convert(text: str) -> float:
        if _number(text) < 0:
            raise LookupError("there is always a limit, and ours applies")
        return _number(str(_number(text) * unit))

    return convert


def _one_of(choices: dict[str, str]) -> Callable[[str], str]:
    def convert(text: str) -> str:
        for theirs, ours in choices.items():
            if text.rpartition(".")[2].lower() == theirs.lower():
                return ours
        raise LookupError(f"only {' and '.join(choices)} have an equal")

    return convert


# For each property that has an equal: our setting, and what converts its value.
_PROPERTIES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "http.agent.name": ("fetch.agent", lambda name: re.sub(r"[^A-Za-z0-9_-]+", "-", name)),
    "http.agent.email": ("fetch.contact", str),
    "http.agent.url": ("fetch.contact", str),
    "http.timeout": ("fetch.timeout", _limit(0.001)),
    "http.time.limit": ("fetch.timeout", _limit()),
    "http.content.limit": ("fetch.max_body", _limit()),
    "fetcher.server.delay": ("fetch.delay", _number),
    "fetcher.threads.fetch": ("fetch.connections", _number),
    "fetcher.threads.per.queue": ("fetch.concurrency", _number),
    "fetcher.timelimit.mins": ("fetch.time_limit", _limit(60)),
    "partition.url.mode": ("partition.mode", _one_of(_MODES)),
    "fetcher.queue.mode": ("partition.mode", _one_of(_MODES)),
    "partition.url.seed": ("partition.seed", _number),
    "generate.count.mode": ("generate.count_by", str.lower),
    "generate.min.score": ("generate.min_score", _number),
    "db.fetch.interval.default": ("schedule.interval", _number),
    "db.fetch.interval.max": ("schedule.max_interval", _number),
    "db.fetch.retry.max": ("schedule.max_retries", _number),
    "db.fetch.schedule.class": ("schedule.mode", _one_of(_SCHEDULES)),
    "db.fetch.schedule.adaptive.inc_rate": ("schedule.increase", _number),
    "db.fetch.schedule.adaptive.dec_rate": ("schedule.decrease", _number),
    "db.fetch.schedule.adaptive.min_interval": ("schedule.min_interval", _number),
    "db.fetch.schedule.adaptive.sync_delta_rate": ("schedule.sync", _number),
    "db.max.outlinks.per.page": ("parse.max_links", _limit()),
    "db.max.outlink.length": ("urls.max_length", _limit()),
    "db.signature.class": ("parse.signature", _one_of(_SIGNATURES)),
    "parser.timeout": ("parse.timeout", _limit()),
    "sitemap.url.default.sitemap.xml": ("fetch.guess_sitemaps", lambda text: text == "true"),
    "urlmeta.tags": ("scope.inherit", lambda text: [tag.strip() for tag in text.split(",")]),
}
