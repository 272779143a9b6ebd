"""`half_life=`, against posteriors with the weights written out."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import zoo
from support import declared, same_moments

import bayesband as bb
from bayesband.agent.agent import state_of
from bayesband.core.rows import Rows
from bayesband.model.bandit import problem_of
from bayesband.numerics.stream import Stream
from bayesband.posteriors.engines import choose_engine, make_posterior

AB = bb.gallery.bernoulli.bandit(["A", "B"])


def test_each_round_halves_the_weights():
    agent = bb.Agent(AB, half_life=1)
    for outcome in (1, 0, 1):
        agent.update("A", outcome)
    assert agent.summary()["mean"]["A"] == pytest.approx((1 + 1 / 8 + 1 / 2) / (2 + 7 / 8))
    assert agent.summary(time=5)["mean"]["A"] == pytest.approx((1 + 5 / 16) / (2 + 7 / 16))
    assert agent.summary()["pulls"]["A"] == 3
    assert "heuristic" in agent.inference.reason


def test_dates_in_any_order_with_a_correction(tmp_path):
    agent = bb.Agent(AB, seed=0, half_life="7D")
    agent.update("A", 40, trials=100, time="2026-03-15")
    agent.update("A", 80, trials=100, time="2026-03-01", id="first")
    agent.update("A", 0, trials=0, time="2026-03-08")
    assert agent.summary()["mean"]["A"] == pytest.approx(61 / 127)
    assert agent.summary(time="2026-03-22")["mean"]["A"] == pytest.approx(31 / 64.5)
    agent.save(tmp_path / "agent.nc")
    for each in (agent, bb.Agent.load(tmp_path / "agent.nc", AB, seed="resume")):
        each.update("A", 60, trials=100, id="first")
        each.update("B", 1, time="2026-03-22")
        assert each.summary()["mean"]["A"] == pytest.approx(28.5 / 64.5)


def test_rounds_go_by_their_dates():
    times = pd.date_range("2026-03-02", periods=40, freq="h")
    outcomes = np.arange(40) > 25
    agents = [bb.Agent(AB, half_life=5) for _ in range(3)]
    agents[0].update("A", outcomes)
    agents[1].update("A", outcomes[::-1], time=times[::-1])
    agents[2].update("A", outcomes[20:], time=times[20:])
    agents[2].update("A", outcomes[:20], time=times[:20])
    for agent in agents[1:]:
        pd.testing.assert_frame_equal(agent.summary(), agents[0].summary())


def test_a_count_is_its_trials_one_after_another():
    counted, single = bb.Agent(AB, half_life=10), bb.Agent(AB, half_life=10)
    counted.update("A", 30, trials=30)
    single.update("A", np.ones(30))
    pd.testing.assert_frame_equal(counted.summary(), single.summary())


@pytest.mark.parametrize("name", [*zoo.names("conjugate"), "enumerated"])
def test_every_exact_posterior_forgets_and_retracts_exactly(name):
    """Forgetting between two batches is the same as giving the first less weight. So is taking some of it out."""

    def declare():
        pm.Normal("y", pm.Categorical("level", [0.2, 0.3, 0.5], dims="arm"), dims="arm")

    problem = problem_of(declared(declare) if name == "enumerated" else zoo.make(name)[1])
    rng = np.random.default_rng(0)
    context = problem.contexts.probes()[:1]
    values = problem.draw_outcomes(problem.draw_prior(1, rng), context, rng, 2)
    old, new = (Rows.once(np.arange(len(problem.arms)), each, context) for each in values)
    stepwise, retracted, direct = (
        make_posterior(problem, choose_engine(problem, "auto")[0], Stream(0)) for _ in range(3)
    )
    stepwise.condition(old.scaled(3.0), Stream(0))
    stepwise.forget(0.3, Stream(0))
    stepwise.condition(new, Stream(0))
    direct.condition(Rows.joined([old.scaled(0.9), new]), Stream(0))
    retracted.condition(Rows.joined([old.scaled(3.0), new]), Stream(0))
    assert retracted.retract(old.scaled(2.1), Stream(0))
    for each in (stepwise, retracted):
        np.testing.assert_allclose(each.draw(50, Stream(1)), direct.draw(50, Stream(1)), rtol=1e-8)


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("inference", ["smc", "laplace"])
def test_other_engines_match_the_exact_one(inference):
    bandit = bb.gallery.gaussian.bandit(["A", "B"])
    agents = [bb.Agent(bandit, inference=each, seed=0, half_life=20) for each in (inference, "conjugate")]
    rng = np.random.default_rng(0)
    for t in [*range(150), 200, 201, 600]:
        outcome = rng.normal(2.0 if t < 100 else -1.0)
        for agent in agents:
            agent.update("AB"[t % 2], outcome, time=t)
        if t in (149, 201, 600):
            found, exact = (state_of(agent).posterior.draw(50_000, Stream(0)) for agent in agents)
            same_moments(found, exact, 300)


@pytest.mark.parametrize(
    ("half_life", "times", "message"),
    [
        ("7D", [None], "every event needs its time"),
        ("7D", [3], "must be dates"),
        (7, [3, None], "either every event has a time or none"),
        (7, [None, 3], "either every event has a time or none"),
    ],
)
def test_times_must_suit_the_half_life(half_life, times, message):
    agent = bb.Agent(AB, half_life=half_life)
    for time in times[:-1]:
        agent.update("A", 1, time=time)
    with pytest.raises(bb.DataError, match=message):
        agent.update("A", 1, time=times[-1])
    assert len(agent.history) == len(times) - 1


def test_no_theorem_covers_it():
    runs = bb.simulate(bb.Agent(AB, half_life=5), 300, 30, information=False, seed=0)
    report = bb.check_bound(runs)
    assert not report.applies and not report.theorems["applies"].any()
    assert "forgets" in report.theorems["obstacles"].iloc[0]
    assert report.regret > 3 * bb.check_bound(bb.simulate(AB, 300, 30, information=False, seed=0)).regret
    with pytest.raises(bb.BayesbandError, match="half_life= in rounds"):
        bb.simulate(bb.Agent(AB, half_life="7D"), 10, 2)
