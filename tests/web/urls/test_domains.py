import pickle

import pytest
from tldextract import TLDExtract

from sparkcrawl.web.urls.domains import DomainSet, domain_of, is_own_domain


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("www.example.com", "example.com"),
        ("a.b.example.co.uk", "example.co.uk"),
        ("a.example.github.io", "example.github.io"),
        ("a.b.c.ck", "b.c.ck"),
        ("a.www.ck", "www.ck"),
        ("a.b.xn--55qx5d.cn", "b.xn--55qx5d.cn"),
        ("a.b.unknown", "b.unknown"),
        ("co.uk", "co.uk"),
        ("localhost", "localhost"),
        ("192.0.2.1", "192.0.2.1"),
        ("[2001:db8::1]", "[2001:db8::1]"),
    ],
)
def test_the_domain_follows_the_public_suffix_list(host, domain):
    assert domain_of(host) == domain


def test_the_shortcut_knows_every_rule_of_the_library():
    rules = TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True).tlds
    tails = [".".join(rule.split(".")[-2:]) for rule in rules if "." in rule]
    assert len(tails) > 5000
    assert not any(map(is_own_domain, tails))
    assert is_own_domain("example.com")


def test_a_million_names_travel_in_eight_megabytes():
    pickled = pickle.dumps(DomainSet(f"site{number}.test" for number in range(1_000_000)))
    names = pickle.loads(pickled)
    assert len(pickled) < 8_100_000
    assert all(names.covers(f"www.site{number}.test") for number in range(0, 1_000_000, 997))
    assert not any(names.covers(f"site{number}.test") for number in range(1_000_000, 1_001_000))
