"""Finds out, before any request, whether a fetch can run: its settings, browser and port."""

from sparkcrawl.config import Config, Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.spark.cluster import driver_addresses, is_local_master
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.stages import following
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.fetch import login_cookies
from sparkcrawl.web.concurrency import Concurrency
from sparkcrawl.web.coordination import Coordinator, answers, serving
from sparkcrawl.web.fetcher.parsing import check_parse_settings
from sparkcrawl.web.http.network import check_fetch_settings
from sparkcrawl.web.http.proxies import Proxies


def check_fetch(context: CrawlContext) -> None:
    """Raises `InputError` if a fetch could not run with these settings."""
    config = context.config
    check_fetch_settings(config.fetch)
    if config.partition.mode == "ip" and Proxies(config.fetch):
        raise InputError(
            "partition.mode=ip cannot be used with HTTP_PROXY or HTTPS_PROXY, since a proxy "
            "resolves names itself; choose another mode, or set NO_PROXY=* to go without"
        )
    login_cookies(context)
    following.check_follow_settings(config)
    if config.fetch.follow:
        check_parse_settings(config.parse)
    if context.spark.sparkContext.getConf().get("spark.speculation", "false").lower() == "true":
        raise InputError("set spark.speculation=false: a second copy of a task would fetch twice")
    with translate_errors("fetch"):
        _check_rendering(context)
    _explain_delay(config)


def _explain_delay(config: Config) -> None:
    """Tells a user who has raised the concurrency alone why the crawl is still slow."""
    concurrency = Concurrency(config.fetch)
    most = max(concurrency.by_host.values(), default=concurrency.default)
    if most > 1 and config.fetch.delay == Fetch.delay and not config.generate.delay_expr:
        logger.warning(
            f"each request in flight is followed by fetch.delay, which is {Fetch.delay} s, so a "
            f"site gives at most {most / Fetch.delay:g} pages a second; for a site of your own, "
            "set fetch.delay=0"
        )


def check_driver_port(context: CrawlContext) -> None:
    """Calls the driver from each core that a cluster has so far. Only the claim's holder may.

    A firewall would otherwise fail each fetch task several times, while those of other machines
    made requests whose answers were then lost.
    """
    spark, port = context.spark.sparkContext, context.config.fetch.driver_port
    if is_local_master(spark.master):
        return
    with serving(Coordinator(0, 0), *driver_addresses(context.spark), port) as driver:
        if not all(spark.parallelize([driver] * spark.defaultParallelism).map(answers).collect()):
            raise driver.unreachable()


# These Spark applications have started their browser, with these settings.
_checked: set[tuple[str, str | None, bool]] = set()


def _check_rendering(context: CrawlContext) -> None:
    """Starts the browser once on an executor, since the driver's machine may need none."""
    settings, spark = context.config.fetch, context.spark.sparkContext
    asked = spark.applicationId, settings.browser, settings.browser_sandbox
    if settings.render == "never" or asked in _checked:
        return
    [problem] = spark.parallelize([settings], 1).map(_try_browser).collect()
    if problem:
        raise InputError(problem)
    _checked.add(asked)


def _try_browser(settings: Fetch) -> str | None:
    """Returns what is wrong with the browser, or None.

    It does not raise, since Spark would retry the task and log each trace.
    """
    from sparkcrawl.web.fetcher.rendering import check_browser

    try:
        check_browser(settings)
    except InputError as error:
        return str(error)
    return None
