from sparkcrawl.stages import yields
from sparkcrawl.stages.hostdb import health, move_hosts, movements, signs
from sparkcrawl.store import schema
from tests.support.crawls import START
from tests.support.frames import frame, place


def change(host, status, old_status=None, outcome=None):
    return place(f"http://{host}/") | {
        "status": status,
        "old_status": old_status,
        "outcome": outcome,
    }


def moved(session, hosts, changes, healths=None):
    hostdb = frame(session, schema.HOSTDB, ({"domain": each["host"]} | each for each in hosts))
    moves = movements(frame(session, schema.CHANGES, changes))
    return {row.host: row for row in move_hosts(hostdb, moves, healths, START).collect()}


def test_only_a_step_after_the_baseline_sets_deltas(session):
    seasoned = {"has_baseline": True, "fetched": 5, "ok": 5, "delta_fetched": 7, "delta_ok": 7}
    names = "refetched", "redirected", "linked", "twin"
    after = moved(
        session,
        [{"host": name, **seasoned} for name in names],
        [
            change("first", "fetched", "unfetched", "fetched"),
            change("refetched", "not_modified", "fetched", "not_modified"),
            change("redirected", "redir_perm", "unfetched", "redir_perm"),
            change("linked", "unfetched"),
            change("twin", "fetched", "unfetched", "fetched"),
            change("twin", "duplicate", "fetched"),
        ],
    )
    assert {
        host: (r.fetched, r.delta_fetched, r.delta_ok, r.steps) for host, r in after.items()
    } == {
        "first": (1, None, None, 1),
        "refetched": (4, -1, 0, 1),
        "redirected": (5, 7, 7, 0),
        "linked": (5, 7, 7, 0),
        "twin": (5, 0, 0, 1),
    }
    assert (after["first"].has_baseline, after["first"].is_new) == (True, True)


def test_failures_add_up_until_a_host_answers(session):
    hosts = [{"host": name, "dns_failures": 2, "connection_failures": 2} for name in "ab"]
    fetches = [
        {"host": "b", "started_at": START, "http_status": 200},
        {"host": "b", "started_at": START, "reason": "timeout"},
    ]
    healths = health(
        signs(
            frame(session, schema.FETCHES, fetches),
            frame(session, schema.ROBOTS, [{"host": "a", "reason": "dns"}]),
        ),
        frame(session, schema.LATENCY, [{"host": "b", "p95_ms": 80.0}]),
        frame(session, yields.JUDGED, []),
        renders=False,
    )
    after = moved(session, hosts, [], healths)
    assert {
        h: (r.dns_failures, r.connection_failures, r.latency_p95_ms) for h, r in after.items()
    } == {
        "a": (3, 2, None),
        "b": (0, 1, 80),
    }
