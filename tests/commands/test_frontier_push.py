from sparkcrawl.clock import UNTIL_LIFTED
from tests.support.crawls import START, crawl_of, day
from tests.support.frontier import Queue, serving


def test_a_push_steers_queues_by_key_and_shortens_no_block(spark, tmp_path):
    settings = {"partition.mode": "domain", "fetch.delay": 1.5}
    crawl = crawl_of(spark, tmp_path, settings=settings, now=START)
    crawl.inject(["http://www.a.test/", "http://m.a.test/", "http://b.test/"])
    crawl.generate()
    crawl.block("m.a.test", until=day(1))
    crawl.block("theirs.test", until=day(2))
    crawl.unblock("lifted.test")

    with serving() as frontier:
        for key in ("theirs.test", "lifted.test", "untouched.test"):
            frontier.queues["", key] = Queue(blocked_until=7)
        for known in (0, 3):
            summary = crawl.frontier_push(frontier.address)
            assert summary == {
                "segments": [1],
                "urls": 3,
                "known": known,
                "refused": 0,
                "blocks": 3,
                "already_blocked": 0,
                "delays": 2,
            }
            assert {key: queue for (_, key), queue in frontier.queues.items()} == {
                "a.test": Queue(
                    {"http://www.a.test/": 0, "http://m.a.test/": 0}, day(1).timestamp(), 2
                ),
                "b.test": Queue({"http://b.test/": 0}, delay=2),
                "theirs.test": Queue(blocked_until=day(2).timestamp()),
                "lifted.test": Queue(blocked_until=0),
                "untouched.test": Queue(blocked_until=7),
            }

        # Another client now blocks four queues for long.
        theirs = 2**32
        crawl.block("endless.test")
        crawl.unblock("freed.test")
        keys = ("theirs.test", "lifted.test", "endless.test", "freed.test")
        for key in keys:
            frontier.queues["", key] = Queue({"url": 0}, blocked_until=theirs)
        assert crawl.frontier_push(frontier.address)["already_blocked"] == 2
        assert [frontier.queues["", key].blocked_until for key in keys] == [
            theirs,
            theirs,
            UNTIL_LIFTED.timestamp(),
            0,
        ]
