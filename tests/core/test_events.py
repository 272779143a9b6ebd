"""The table of events."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bayesband.actions.arms import Arms, FullInformation
from bayesband.core.events import Event, Events

NO_CONTEXT = np.empty((1, 0))


def pulls(pairs, probability=np.nan):
    return Events.of([Event(arm, NO_CONTEXT, [arm], [[y]], probability) for arm, y in pairs], Arms(3))


def test_a_round_has_a_row_for_each_arm_that_it_showed():
    rounds = [Event(1, NO_CONTEXT, [0, 1], [[5], [6]], 0.25), Event(0, NO_CONTEXT, [0, 1], [[7], [8]], 0.5)]
    events = Events.of(rounds, FullInformation(2))
    assert events.rounds.tolist() == [0, 0, 1, 1]
    assert events.chosen.tolist() == [False, True, True, False]
    assert events.probabilities.tolist() == [0.25, 0.25, 0.5, 0.5]
    assert [each.values.ravel().tolist() for each in events.by_round()] == [[5, 6], [7, 8]]


def test_a_column_is_missing_in_the_rows_that_came_without_it():
    dated = pulls([(1, 0)], 0.5)._replace(
        times=np.array(["2026-01-05"], "datetime64[ns]"), ids=np.array(["u1"], object)
    )
    assert pulls([(0, 1)]).times is None
    events = Events.joined([pulls([(0, 1)]), dated])
    assert np.isnat(events.times).tolist() == np.isnan(events.probabilities).tolist() == [True, False]
    assert events.ids.tolist() == ["", "u1"]
    assert events.take(slice(1, 2)).ids.tolist() == ["u1"]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1))
def test_counts_and_single_pulls_give_the_same_rows(pairs):
    def weights(events):
        rows = events.rows().distinct()
        return dict(zip(zip(rows.arms, rows.values[:, 0], strict=True), rows.weights, strict=True))

    arms = sorted({arm for arm, _ in pairs})
    counts = pulls([(arm, pairs.count((arm, 1))) for arm in arms])
    counts = counts._replace(trials=np.array([sum(each == arm for each, _ in pairs) for arm in arms], float))
    assert weights(counts) == weights(pulls(pairs)) == {pair: pairs.count(pair) for pair in pairs}
