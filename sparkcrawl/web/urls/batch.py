"""Applies a `UrlPolicy` to an Arrow array. URLs that it would not change never reach Python."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcrawl.store.schema import TEXT
from sparkcrawl.web.urls.domains import domain_of, is_own_domain
from sparkcrawl.web.urls.normalize import PLAIN_PATH, PLAIN_QUERY
from sparkcrawl.web.urls.policy import Target, UrlPolicy

# Two to five labels, short enough for any resolver, and not an address.
_PLAIN_HOST = r"(?:[a-z0-9-]{1,48}\.){1,4}[a-z]{1,48}"
_IN_SEGMENT = PLAIN_PATH.replace("/", "")
_PLAIN_SEGMENT = rf"/(?:[{_IN_SEGMENT.replace('.', '')}][{_IN_SEGMENT}]*)?"


def check_batch(
    urls: pa.Array, policy: UrlPolicy, check: Callable[[str], Target | str]
) -> dict[str, pa.Array]:
    """Returns the columns of `Target` for all the URLs.

    Those that are not plainly in normal form go to `check`, which may return only a reason.
    """
    plain = _are_plain(urls, policy)
    if pc.all(plain, min_count=0).as_py():
        return _plain_targets(urls, policy)
    targets = _plain_targets(urls.filter(plain), policy)
    checked = [
        (text, None, None, target) if isinstance(target := check(text or ""), str) else target
        for text in urls.filter(pc.invert(plain)).to_pylist()
    ]
    order = np.argsort(np.argsort(~np.asarray(plain), kind="stable"), kind="stable")
    return {
        name: pa.concat_arrays([targets[name], pa.array(values, TEXT)]).take(order)
        for name, values in zip(Target._fields, zip(*checked, strict=True), strict=True)
    }


def _are_plain(urls: pa.Array, policy: UrlPolicy) -> pa.Array:
    """Marks the URLs that are surely in normal form, and can break no rule but a domain list."""
    settings = policy.settings
    if settings.rewrite or settings.include or settings.exclude or settings.patterns:
        return pa.repeat(False, len(urls))
    segments = f"{{1,{min(settings.max_repeats, 32)}}}" if settings.max_repeats else "+"
    normal = rf"^https?://{_PLAIN_HOST}(?:{_PLAIN_SEGMENT}){segments}(?:\?[{PLAIN_QUERY}]+)?$"
    suffixes = "|".join(map(re.escape, sorted(policy.suffixes)))
    doubtful = rf"(?i)xn--|/.*://|\.(?:{suffixes})(?:\?|$)|{policy.parameters.pattern}"
    is_short = pc.less_equal(pc.binary_length(urls), settings.max_length)
    is_normal = pc.and_(is_short, pc.match_substring_regex(urls, normal))
    return pc.and_not(is_normal, pc.match_substring_regex(urls, doubtful)).fill_null(False)


def _plain_targets(urls: pa.Array, policy: UrlPolicy) -> dict[str, pa.Array]:
    hosts = pc.list_element(pc.split_pattern(urls, "/", max_splits=3), 2)
    rejected = pa.nulls(len(urls), TEXT)
    if policy.lists_domains:
        rejected = _map_distinct(policy.host_rejection, hosts)
    return {"url": urls, "host": hosts, "domain": _domains(hosts), "rejected": rejected}


def _domains(hosts: pa.Array) -> pa.Array:
    labels = pc.split_pattern(hosts, ".", max_splits=2, reverse=True)
    ends = labels.offsets.to_numpy()[1:]
    tails = pc.binary_join_element_wise(*(labels.values.take(ends - n) for n in (2, 1)), ".")
    deeper = pc.invert(_map_distinct(is_own_domain, tails, pa.bool_()))
    return pc.replace_with_mask(tails, deeper, _map_distinct(domain_of, hosts.filter(deeper)))


def _map_distinct(
    function: Callable[[str], object], texts: pa.Array, kind: pa.DataType = TEXT
) -> pa.Array:
    distinct = texts.dictionary_encode()
    results = pa.array(map(function, distinct.dictionary.to_pylist()), kind)
    return results.take(distinct.indices)
