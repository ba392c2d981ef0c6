import asyncio
import random
from itertools import count, pairwise

from sparkcrawl.web.coordination import TurnReport, Turns, TurnTable
from sparkcrawl.web.politeness import Pacing


def test_first_turn_waits_until_every_task_knows_and_the_owner_is_idle():
    table, live = TurnTable(), {"other", "owner"}
    wish = TurnReport(seen=1, wanted=["k"])
    assert table.reply_to("other", TurnReport(wanted=["k"]), live).shared == ["k"]
    assert not table.reply_to("other", wish, live).granted
    table.reply_to("owner", TurnReport(seen=1, busy=["k"]), live)
    assert not table.reply_to("other", wish, live).granted
    table.reply_to("owner", TurnReport(seen=1, returned={"k": [900, 0, 5, 100]}), live)
    assert table.reply_to("other", wish, live).granted == {"k": [900, 0, 5, None]}


def test_turn_of_a_lost_task_passes_on():
    table, wish = TurnTable(), TurnReport(seen=1, wanted=["k"])
    assert table.reply_to("a", wish, {"a"}).granted
    assert not table.reply_to("b", wish, {"a", "b"}).granted
    assert table.reply_to("b", wish, {"b"}).granted


def test_no_two_use_a_key_at_once_whatever_is_late_or_cancelled():
    chance, clock, table, uses = random.Random(1), count(1).__next__, TurnTable(), []
    tasks = {name: Turns(lambda: None) for name in "abc"}

    async def pause():
        for _ in range(chance.randrange(12)):
            await asyncio.sleep(0)

    async def report(name):
        while True:
            sent = tasks[name].report()
            await pause()
            reply = table.reply_to(name, sent, tasks.keys())
            await pause()
            tasks[name].receive(reply)
            await asyncio.sleep(0)

    async def use(name):
        pacing = Pacing()
        async with tasks[name].take("k", pacing, clock, is_owner=name == "a"):
            started, known = clock(), pacing.last_request
            try:
                await pause()
            finally:
                pacing.last_request = clock()
                uses.append((started, pacing.last_request, known))

    async def ask(name):
        for _ in range(40):
            wish = asyncio.create_task(use(name))
            if chance.random() < 0.3:
                await pause()
                wish.cancel()
            await asyncio.wait([wish])

    async def run():
        reporters = [asyncio.create_task(report(name)) for name in tasks]
        await asyncio.wait_for(asyncio.gather(*map(ask, "aabbcc")), 20)
        assert not any(reporter.done() for reporter in reporters)

    asyncio.run(run())
    assert len(uses) > 150
    for (_, ended, _), (started, _, known) in pairwise(sorted(uses)):
        assert ended < started and (known is None or known >= ended)
