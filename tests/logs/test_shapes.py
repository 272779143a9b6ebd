"""Whatever its shape, a log is read as it was meant, or refused with options of which one reads it so."""

import numpy as np
import pytest
from advice import offered
from exports import SHAPES, export
from support import slow

import bayesband as bb

BANDITS = {count: bb.gallery.bernoulli.bandit(["control", "new", "other"][:count]) for count in (2, 3)}


def needs_an_option(shape, seed, path):
    log, truth, meant = export(shape, seed)
    log.to_csv(path, index=False)
    agent = bb.Agent(BANDITS[len(truth)], seed=0)
    try:
        agent.update_from_log(path)
        options = {}
    except bb.DataError as error:
        right = [each for each in offered(error) if each.items() <= meant.items()]
        assert right, f"{shape} {seed}: {error}"
        agent.update_from_log(path, **(options := right[0]))
    history = agent.history
    found = (
        history.assign(trials=history.get("trials", 1)).groupby("arm")[["trials", "y"]].sum().loc[truth.index]
    )
    if shape == "events" and "seen" in meant.keys() - options.keys():  # A few rows were sent again.
        np.testing.assert_allclose(found["trials"], truth["trials"], rtol=0.05)
        assert ((found["y"] - truth["y"]).abs() < 0.5 * truth["y"] ** 0.5).all(), f"{shape} {seed}"
    else:
        assert found.to_numpy().tolist() == truth.to_numpy().tolist(), f"{shape} {seed}"
    return bool(options)


@pytest.mark.quick_one_in(7)
@pytest.mark.filterwarnings("ignore::bayesband.DataWarning")
@pytest.mark.parametrize("count", [15, slow(300)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_result_is_the_truth_or_a_refusal_that_leads_to_it(shape, count, tmp_path):
    share = 1 - np.mean([needs_an_option(shape, seed, tmp_path / "log.csv") for seed in range(count)])
    assert share > {"events": 0.1, "counts": 0.5, "segments": 0.4}.get(shape, -1)
