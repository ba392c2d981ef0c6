import json

import pytest

from sparkcrawl.web.robots import RobotsRules

RESERVED = ["tdm-reservation"]


def optouts(rules, path):
    body = rules if isinstance(rules, bytes) else json.dumps(rules).encode()
    return RobotsRules(b"", "bot", body).optouts(f"http://a.test{path}")


def test_first_matching_rule_decides():
    rules = [
        {"location": "/free/", "tdm-reservation": 0},
        {"location": "/*.pdf$", "tdm-reservation": 1, "tdm-policy": "http://a.test/terms"},
        {"location": "/", "tdm-reservation": 1},
        {"location": "/listed/too/late", "tdm-reservation": 0},
    ]
    assert optouts(rules, "/free/a.pdf") == []
    assert optouts(rules, "/a.pdf") == [*RESERVED, "tdm-policy: http://a.test/terms"]
    assert optouts(rules, "/listed/too/late") == RESERVED


@pytest.mark.parametrize(
    "rules",
    [
        [{"location": "/café", "tdm-reservation": "1"}],
        [7, {"location": None}, {"location": "http://a.test/caf", "tdm-reservation": True}],
        {"location": "café/*", "tdm-reservation": 1, "tdm-policy": 3},
        b'\xef\xbb\xbf[{"location": "*", "tdm-reservation": 1}]',
    ],
)
def test_loosely_written_reservation_counts(rules):
    assert optouts(rules, "/caf%C3%A9/menu") == RESERVED


@pytest.mark.parametrize("body", [b"", b"<html>", b"null", b"\xff", b"[" * 5000, b'[{"a": 1}]'])
def test_other_body_reserves_nothing(body):
    assert optouts(body, "/") == []
