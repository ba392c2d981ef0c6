from sparkcrawl.web.politeness import Pacing


def test_back_off_doubles_from_a_minute_up_to_a_day_with_added_jitter():
    pacing, now, lengths = Pacing(), 0, []
    for _ in range(20):
        pacing.back_off(now)
        lengths.append(pacing.blocked_until - now)
        now = pacing.blocked_until
    shares = [length / (60 * 2**step) for step, length in enumerate(lengths[:11])]
    assert 1 <= min(shares) < max(shares) <= 1.1
    assert {round(length) for length in lengths[11:]} == {86_400}


def test_ten_refusals_in_one_block_escalate_once():
    pacing = Pacing()
    for moment in range(10):
        pacing.back_off(moment)
    assert pacing.backoff_level == 1
    assert pacing.blocked_until <= 66


def test_short_retry_after_does_not_cut_a_long_block():
    pacing = Pacing(blocked_until=600)
    pacing.block(5)
    assert pacing.blocked_until == 600


def test_level_is_forgiven_thirty_minutes_after_the_block_ends():
    soon, late = Pacing(1000, backoff_level=4), Pacing(1000, backoff_level=4)
    soon.back_off(1000 + 1799)
    late.back_off(1000 + 1800)
    assert (soon.backoff_level, late.backoff_level) == (5, 1)
