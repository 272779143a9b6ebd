import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import assert_mean, beta_arms, totals, uniform_arms

import bayesband as bb
from bayesband.policies.catalogue import POLICIES
from bayesband.policies.ids import least_ratio

NAMES = [name for name in POLICIES if name not in ("floor", "soften")]
ALPHA, BETA = np.array([3.0, 20, 1]), np.array([3.0, 15, 2])
BANDIT = beta_arms(ALPHA, BETA, ["A", "B", "C"])


@pytest.mark.parametrize("policy", [*NAMES, bb.Floor(0.3), bb.Soften(0.5)], ids=str)
def test_every_policy_keeps_the_contract(policy):
    agent = bb.Agent(BANDIT, policy, seed=0)
    for among in (None, ["C", "A"]):
        shares = agent.allocation(among=among).to_numpy()
        assert shares.sum() == pytest.approx(1)
        assert_mean(np.array(agent.choose(4000, among=among))[:, None] == ["A", "B", "C"], shares)
    assert shares[1] == 0
    arm, chance = agent.choose(with_probability=True)
    assert chance == agent.allocation().sel(arm=arm)
    found = agent.information()
    np.testing.assert_allclose(found.gain, found.arm_gain @ agent.allocation())
    mirror = bb.Agent(beta_arms(BETA, ALPHA, ["A", "B", "C"], goal="min"), policy)
    np.testing.assert_allclose(mirror.allocation(), agent.allocation(), atol=1e-7)
    assert bb.Agent(beta_arms(1), policy).choose() == 0


@given(arrays(float, (2, 3), elements=st.floats(0.01, 1)))
def test_ids_beats_every_mixture_on_a_grid(figures):
    regret, gain = np.ascontiguousarray(figures)
    shares, grid = np.empty(3), np.random.default_rng(0).dirichlet([0.3] * 3, 5000)
    least_ratio(regret, gain, shares)
    assert (shares @ regret) ** 2 / (shares @ gain) <= ((grid @ regret) ** 2 / (grid @ gain)).min() * (
        1 + 1e-9
    )


def test_top_two_follows_its_definition():
    rng = np.random.default_rng(0)
    winners = rng.beta(ALPHA, BETA, (20_000, 40, 3)).argmax(axis=2)
    challengers = winners[np.arange(20_000), (winners != winners[:, :1]).argmax(axis=1)]
    played = np.where(rng.random(20_000) < 0.3, winners[:, 0], challengers)
    assert_mean(np.eye(3)[played], bb.Agent(BANDIT, bb.TopTwo(0.3)).allocation().to_numpy())
    decided = bb.Agent(beta_arms([9e5, 1e5, 5e5], [1e5, 9e5, 5e5]), "top_two").allocation()
    np.testing.assert_allclose(decided, [0.5, 0, 0.5])


@pytest.mark.parametrize("pulls", [1, 3, 60])
def test_bayes_ucb_takes_the_quantile_of_its_round(pulls):
    agent = bb.Agent(BANDIT, "bayes_ucb")
    agent.update("B", pulls // 2, trials=pulls)
    shapes = np.add(ALPHA, [0, pulls // 2, 0]), np.add(BETA, [0, pulls - pulls // 2, 0])
    assert agent.choose() == "ABC"[scipy.stats.beta.ppf(1 - 1 / (pulls + 1), *shapes).argmax()]


def test_the_variance_of_conditional_means():
    draws = np.random.default_rng(0).beta(ALPHA, BETA, (20, 20_000, 3))
    groups = np.eye(3)[draws.argmax(axis=2)]
    covariance = (draws - ALPHA / (ALPHA + BETA)).transpose(0, 2, 1) @ groups / 20_000
    expected = (covariance**2 / groups.mean(axis=1)[:, None]).sum(axis=2)
    empty = np.empty((1, 0))
    assert_mean(
        expected,
        bb.Agent(BANDIT)._learner.allocate(BANDIT._problem.actions, empty).assessment.mean_variance(),
    )
    drawn = [
        bb.Agent(BANDIT, inference="smc", seed=seed)
        ._learner.allocate(BANDIT._problem.actions, empty)
        .assessment.mean_variance()
        for seed in range(30)
    ]
    assert_mean(drawn, expected.mean(axis=0))


def test_a_floor_raises_only_the_arms_below_it():
    plain, floored = (
        bb.Agent(BANDIT, policy).allocation().to_numpy() for policy in ("thompson", bb.Floor(0.2))
    )
    assert floored[2] == 0.2 > plain[2]
    assert floored[0] / floored[1] == pytest.approx(plain[0] / plain[1])
    with pytest.raises(bb.BayesbandError, match="does not fit 3"):
        bb.Agent(BANDIT, bb.Floor(0.4)).choose()


class Second:
    name = "thompson"

    def allocation(self, belief):
        return np.eye(len(belief))[1]


def test_a_users_own_policy(tmp_path):
    agent = bb.Agent(BANDIT, Second())
    assert agent.choose() == "B"
    runs = bb.simulate(uniform_arms(3), 5, 100, policy=Second(), seed=0)
    assert (runs.action == 1).all()
    assert_mean(totals(runs), 5 * (3 / 4 - 1 / 2))
    assert not bb.check_bound(runs).applies
    agent.save(tmp_path / "agent.nc")
    with pytest.raises(bb.DataError, match="policy="):
        bb.Agent.load(tmp_path / "agent.nc", BANDIT)
    assert bb.Agent.load(tmp_path / "agent.nc", BANDIT, policy=Second()).choose() == "B"


def test_bad_policies():
    class Broken:
        def allocation(self, belief):
            return [1, 1]

    with pytest.raises(bb.BayesbandError, match="3 probabilities"):
        bb.Agent(BANDIT, Broken()).choose()
    with pytest.raises(bb.BayesbandError, match="unknown policy"):
        bb.Agent(BANDIT, "ucb")


def test_a_policy_cannot_change_what_the_agent_believes():
    class Careless:
        def allocation(self, belief):
            belief.mean[:], belief.prob_best[:] = 0, 0
            return np.full(len(belief), 1 / len(belief))

    agent = bb.Agent(beta_arms([1, 3]), Careless(), seed=0)
    agent.choose()
    assert agent.summary()["mean"].tolist() == pytest.approx([1 / 2, 3 / 4])
    assert agent.summary()["prob_best"].tolist() == pytest.approx([1 / 4, 3 / 4])
