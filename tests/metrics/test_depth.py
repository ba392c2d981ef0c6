import json
import math
from datetime import UTC, datetime, timedelta

import pytest

from sparkcrawl.config import Depth
from sparkcrawl.metrics.depth import MAX_SPANS, DepthHistory, depth_metrics

START = datetime(2030, 1, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def history_of(segments, **settings):
    history = DepthHistory()
    for seconds, counts in segments.items():
        history = history.add(at(seconds), counts, Depth(**settings))
    return history


def test_depths_from_the_maximum_up_share_one_scope():
    assert depth_metrics({0: 1, 2: 4, 3: 8, 50: 16, None: 32}, metric_max=3) == {
        "depth.0": 1,
        "depth.1": 0,
        "depth.2": 4,
        "depth.3+": 24,
        "depth.unknown": 32,
        "depth_le.0": 1,
        "depth_le.1": 1,
        "depth_le.2": 5,
        "depth_le.inf": 29,
        "depth_sum": 2 * 4 + 3 * 8 + 50 * 16,
    }


def test_probability_covers_known_depths_since_the_crawl_began():
    history = history_of({0: {0: 1, None: 100}, 9000: {1: 2, 2: 1}})
    assert [history.probability_at_most(x) for x in (-1, 0, 1, 1.5, 2)] == [0, 0.25, 0.75, 0.75, 1]


def test_no_data_gives_nan():
    assert math.isnan(DepthHistory.from_json(None).probability_at_most(3))
    assert math.isnan(history_of({0: {None: 5}}).probability_at_most(3))
    assert math.isnan(history_of({0: {0: 5}}).probability_at_most(3, now=at(400), window=300))
    assert math.isnan(history_of({0: {0: 5}}).probability_at_most(3, window=0))


@pytest.mark.parametrize(("now", "share"), [(99, 1), (100, 0.5), (299.999, 0.5), (300, 0)])
def test_the_window_holds_its_end_but_not_its_start(now, share):
    history = history_of({0: {0: 1}, 100: {5: 1}})
    assert history.probability_at_most(0, now=at(now), window=300) == share


def test_past_the_top_scope_the_answer_is_a_lower_bound():
    history = history_of({0: {1: 1, 4: 3}}, metric_max=3)
    assert [history.probability_at_most(x) for x in (3, 99, math.inf)] == [0.25, 0.25, 1]


def test_a_changed_maximum_leaves_earlier_segments_as_they_were_counted():
    history = history_of({0: {4: 1}}, metric_max=3).add(at(1), {4: 1}, Depth(metric_max=10))
    assert history.probability_at_most(4) == 0.5


def test_steering_sees_the_latest_segment_however_old():
    settings = Depth(target_depth=1, window=300)
    history = history_of({0: {0: 4}, 100: {1: 1, 2: 3}})
    assert history.steering_share(at(200), settings) == 5 / 8
    assert history.steering_share(at(86_400), settings) == 1 / 4
    assert history.steering_share(at(-5), settings) == 1 / 4
    assert math.isnan(history.steering_share(at(200), Depth()))


def test_a_long_history_stays_small_and_exact_in_total_and_in_the_window():
    history = history_of({n * 20: {n % 4: n} for n in range(1, 1001)}, window=300)
    assert len(history.spans) == MAX_SPANS
    assert len(json.dumps(history.to_json())) < 4000
    assert history.probability_at_most(0) == sum(range(0, 1001, 4)) / sum(range(1001))
    in_window = sum(range(988, 1001, 4)) / sum(range(986, 1001))
    assert history.probability_at_most(0, window=300) == in_window


def test_a_window_with_more_segments_than_spans_is_widened_only_a_little():
    history = history_of({n: {0 if n > 700 else 5: 1} for n in range(1, 1001)}, window=300)
    assert history.probability_at_most(0, window=300) >= 0.8


def test_history_survives_json():
    history = history_of({0.001: {0: 1, 20: 2}, 7: {3: 4}})
    assert DepthHistory.from_json(json.loads(json.dumps(history.to_json()))) == history
