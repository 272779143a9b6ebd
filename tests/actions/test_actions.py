"""One contract for every kind of action, against a plain list of its actions."""

import itertools

import numpy as np
import pytest
from support import assert_mean

from bayesband.actions.arms import Arms, FullInformation
from bayesband.actions.sets import AnySet, ListedSets, sets_of
from bayesband.core.actions import Listed
from bayesband.core.labels import Labels
from bayesband.numerics.stream import Stream

ARMS = Labels("ABCDE", "arm")
SINGLES = [(arm,) for arm in range(5)]
PAIRS = list(itertools.combinations(range(5), 2))
UNEVEN = [(0,), (1, 2), (0, 3, 4)]
KINDS = {
    "arms": (Arms(5), SINGLES),
    "full information": (FullInformation(5), SINGLES),
    "listed pairs": (sets_of(2, 5, np.arange(5)), PAIRS),
    "unlisted pairs": (AnySet(2, 5, np.arange(5)), PAIRS),
    "a matrix": (ListedSets(np.array([np.isin(range(5), arms) for arms in UNEVEN])), UNEVEN),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_keeps_the_contract(kind):
    actions, every = KINDS[kind]
    stream = Stream(0)
    assert (actions.count, actions.largest) == (len(every), max(map(len, every)))

    means = stream.rng.normal(size=(50, 5))
    values = np.column_stack([means[:, arms].sum(axis=1) for arms in every])
    best = actions.best_of_each(means, stream.rng)
    assert [tuple(actions.played(each)) for each in best] == [every[i] for i in values.argmax(axis=1)]
    np.testing.assert_array_equal(actions.best(means[0], stream), best[0])
    np.testing.assert_allclose(actions.reward(best, means), values.max(axis=1))
    if isinstance(actions, Listed):
        np.testing.assert_allclose(actions.values(means), values)

    for drawn in (actions.at_random(3000, stream.rng), actions.best_of_each(np.zeros((3000, 5)), stream.rng)):
        assert_mean([[tuple(actions.played(a)) == arms for arms in every] for a in drawn], 1 / len(every))
    inclusion = np.mean([np.isin(range(5), arms) for arms in every], axis=0)
    np.testing.assert_allclose(actions.even_inclusion(), inclusion)

    for arms in every:
        action = actions.playing(arms)
        assert set(arms) <= set(actions.revealed(action))
        assert actions.hides_unplayed == (set(arms) == set(actions.revealed(action)))
        [labels], are_several = actions.in_labels(actions.label(action, ARMS), ARMS)
        assert (list(labels), are_several) == (["ABCDE"[arm] for arm in arms], False)
    assert actions.playing(range(5)) is None

    some = actions.among(np.array([0, 1, 2]))
    assert {tuple(some.played(each)) for each in some.at_random(100, stream.rng)} == {
        arms for arms in every if max(arms) <= 2
    }
