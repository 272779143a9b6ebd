"""A model's observed= values and coordinates when a history moves to another model."""

import numpy as np
import pymc as pm
import pytest

import bayesband as bb


def with_rows(successes, trials, alpha=1):
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        pm.Binomial("y", n=trials, p=pm.Beta("p", alpha, 1, dims="arm"), observed=successes, dims="arm")
    return bb.Bandit(model)


def replayed(agent, bandit, folder):
    agent.save(folder / "agent.nc")
    return bb.Agent.load(folder / "agent.nc", bandit, replay=True)


MOVES = [replayed, lambda agent, bandit, _: agent.with_bandit(bandit)]


@pytest.mark.parametrize("move", MOVES)
def test_they_are_neither_lost_nor_counted_twice(move, tmp_path):
    agent = bb.Agent(with_rows([3, 5], [20, 20]), seed=0)
    agent.update(["A", "B"], [1, 2], trials=10)
    with pytest.raises(bb.ModelError, match="40 observed= outcomes and this one has 0"):
        move(agent, bb.gallery.bernoulli.bandit(["A", "B"]), tmp_path)
    with pytest.raises(bb.ModelError, match="40 observed= outcomes and this one has 30"):
        move(agent, with_rows([3, 2], [20, 10]), tmp_path)
    with pytest.raises(bb.ModelError, match="would count twice"):
        move(agent, with_rows([4, 7], [30, 30]), tmp_path)
    with pytest.raises(bb.ModelError, match="other observed= values"):
        move(agent, with_rows([2, 4], [20, 20]), tmp_path)
    moved = move(agent, with_rows([3, 5], [20, 20], alpha=9), tmp_path)
    assert moved.summary()["mean"].tolist() == pytest.approx([13 / 40, 16 / 40])


def by_index(sites):
    with pm.Model(coords={"arm": ["A", "B"], "site": sites}) as model:
        mean = pm.Normal("mean", dims=("site", "arm"))
        pm.Normal("y", (2 * mean)[pm.Data("x", np.array(0))] / 2, dims="arm")
    return bb.Bandit(model, context="x")


def by_weights(sites):
    with pm.Model(coords={"arm": ["A", "B"], "site": sites}) as model:
        mean = pm.Normal("mean", dims=("site", "arm"))
        pm.Normal("y", pm.Data("x", np.zeros(3), dims="site") @ mean, dims="arm")
    return bb.Bandit(model, context="x")


@pytest.mark.parametrize(("bandit", "north"), [(by_index, 0), (by_weights, [1, 0, 0])])
def test_updates_do_not_move_to_another_label(bandit, north, tmp_path):
    agent = bb.Agent.open(tmp_path / "agent.db", bandit(["north", "east", "west"]), seed=0)
    agent.update("A", 4.0, context={"x": north})
    reordered = bandit(["east", "north", "west"])
    for move in MOVES:
        with pytest.raises(bb.ModelError, match='"site" has another order'):
            move(agent, reordered, tmp_path)
    with pytest.raises(bb.ModelError, match='order of "site" changed'):
        bb.Agent.load(tmp_path / "agent.nc", reordered)
    with pytest.raises(bb.ModelError, match='order of "site" changed'):
        bb.Agent.open(tmp_path / "agent.db", reordered)
    renamed = agent.with_bandit(bandit(["north", "east", "far west"]))
    assert renamed.summary(context={"x": north})["mean"].tolist() == pytest.approx([2, 0])


@pytest.mark.ci
def test_a_forecast_says_that_its_truths_are_from_the_posterior():
    for start, source in [
        (with_rows([3, 5], [20, 20]), "posterior"),
        (with_rows([0, 0], [0, 0]), "prior"),
    ]:
        report = bb.check_bound(bb.simulate(start, 5, 5, seed=0))
        assert f"drawn from the {source}" in " ".join(str(report).split())


def test_a_margin_that_is_a_percentage_is_refused():
    with pytest.raises(bb.BayesbandError, match="as a fraction"):
        bb.Agent(with_rows([3, 5], [20, 20])).compare("A", min_effect=5)
