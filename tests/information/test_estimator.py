"""Information from draws."""

import numpy as np
import pymc as pm
import pytest
import scipy.special
import xarray as xr
import zoo
from reference import CASES, bandit_of, model_of
from support import assert_mean, beta_arms, in_ci, long_nuts, normal_arms, slow, uniform_arms

import bayesband as bb
from bayesband.information import jackknife


def as_draws(**arrays):
    return xr.Dataset(
        {name: (("chain", "draw", f"{name}_dim_0"), array[None]) for name, array in arrays.items()}
    )


def assert_close(found, expected, fields=("gain", "ratio", "entropy", "expected_regret")):
    for field in fields:
        assert abs(found[field] - expected[field]) < 4 * found[f"{field}_mcse"], (field, found[field].item())


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", CASES)
def test_reference_cases(name):
    bandit = bandit_of(name)
    found = bb.estimate_information(bb.Agent(bandit, seed=0).to_inference_data(), bandit, seed=0)
    assert found.reliable == (name != "nearly decided")
    if found.reliable:
        assert_close(found, CASES[name]["expected"])
    else:
        assert "draws are needed" in found.reason.item()
        assert (found.prob_best_mcse > 0).all()
        assert found.gain_mcse > 0


@pytest.mark.slow
def test_draws_from_the_users_own_sampler():
    name = "heavy-tailed logit prior"
    assert_close(bb.estimate_information(long_nuts(model_of(name)), bandit_of(name)), CASES[name]["expected"])


def metropolis(rng, count, arms, joint):
    """A random walk on the logits of uniform arms; a sweep moves each coordinate in turn unless `joint`."""
    state, chain = rng.logistic(size=arms), np.empty((count, arms))
    for step in range(count):
        proposal = state + rng.normal(0, 0.6 if joint else 4, arms)
        ratio = 2 * (np.logaddexp(0, -state) - np.logaddexp(0, -proposal)) + state - proposal
        chain[step] = state = np.where(
            np.log(rng.random(1 if joint else arms)) < (ratio.sum() if joint else ratio), proposal, state
        )
    return scipy.special.expit(chain)


@pytest.mark.parametrize("repeats", [25, slow(200)])
@pytest.mark.parametrize("case", ["fifty arms", "late in a run", slow("Metropolis")])
def test_bias_and_coverage(case, repeats):
    rng, given = np.random.default_rng(0), CASES["late in a run"]["given"]
    bandit = bandit_of(case) if case == "late in a run" else uniform_arms(50)
    sample = {
        "fifty arms": lambda: rng.random((4000, 50)),
        "late in a run": lambda: rng.beta(given["alpha"], given["beta"], (4000, 5)),
        "Metropolis": lambda: metropolis(rng, 4000, 50, joint=False),
    }[case]
    truth = bb.Agent(bandit).information().gain.item()
    found = xr.concat(
        [bb.estimate_information(as_draws(p=sample()), bandit) for _ in range(repeats)], "repeat"
    )
    if case != "Metropolis":  # A chain has fewer effective draws, so the second-order bias shows.
        assert_mean(found.gain, truth)
    coverage = (abs(found.gain - truth) <= 2 * found.gain_mcse).mean()
    assert coverage >= (0.88 if repeats == 200 else 0.94 - 4 * np.sqrt(0.94 * 0.06 / repeats))
    assert case == "Metropolis" or found.reliable.mean() >= 0.9
    assert case == "late in a run" or abs(found.gain.mean() / truth - 1) < 0.02


def test_a_joint_random_walk_is_unreliable():
    found = bb.estimate_information(
        as_draws(p=metropolis(np.random.default_rng(0), 4000, 50, True)), uniform_arms(50)
    )
    assert not found.reliable
    assert "worth only" in found.reason.item()


def test_an_outcome_too_sharp_for_the_draws_is_unreliable():
    draws = as_draws(mu=np.random.default_rng(0).normal(size=(2000, 2)))
    found = bb.estimate_information(draws, normal_arms([0, 0], 1, 1e-4), seed=0)
    assert "sharp" in found.reason.item()


def test_gaussian_full_information_by_monte_carlo():
    """Two arms' difference is all that matters, and it is one Normal observation."""
    scores = np.linspace(-9, 9, 4001)
    after = scipy.special.ndtr(scores)
    entropy = scipy.special.entr(after) + scipy.special.entr(1 - after)
    expected = np.log(2) - np.trapezoid(entropy * np.exp(-(scores**2) / 2), scores) / np.sqrt(2 * np.pi)
    found = bb.Agent(normal_arms([0, 0], feedback="full"), seed=0).information()
    assert_close(found, {"gain": expected}, ["gain"])
    assert 0 < found.gain_mcse < 0.1 * expected


def test_a_hurdle_gains_what_its_two_parts_gain():
    """A hurdle with a fixed positive part tells as much as its Bernoulli."""
    with pm.Model() as model:
        pm.HurdleLogNormal("y", pm.Beta("p", [2, 1, 3], 2), 0.3, 0.8)
    draws = as_draws(p=np.random.default_rng(0).beta([2, 1, 3], 2, (2000, 3)))
    found, plain = (bb.estimate_information(draws, b) for b in (bb.Bandit(model), beta_arms([2, 1, 3], 2)))
    np.testing.assert_allclose(found.arm_gain, plain.arm_gain, rtol=1e-3)


def test_a_second_outcome_counts():
    """Two Bernoulli outcomes of one chance are a Binomial."""
    with pm.Model() as model:
        p = pm.Beta("p", [2, 1, 3], 2)
        pm.Deterministic("total", pm.Bernoulli("u", p) + pm.Bernoulli("v", p))
        pm.Binomial("both", 2, p)
    exact = bb.Agent(bb.Bandit(model, "both")).information()
    found = bb.Agent(bb.Bandit(model, ["u", "v"], reward="total"), seed=0).information()
    assert_close(found, exact, ["gain", "ratio", "expected_regret"])


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    "name",
    ["censored", in_ci("ordered"), "vector_outcome", "dependent_outcomes", "dirichlet", in_ci("custom")],
)
def test_the_gain_is_the_expected_fall_in_entropy(name):
    bandit = zoo.make(name)[1]
    agent, problem, rng = bb.Agent(bandit, seed=0), bandit._problem, np.random.default_rng(0)
    theta = problem.parameters.completer([])(np.zeros((6600, problem.parameters.size)), rng)
    best = np.eye(3)[problem.means(theta[:6000], problem.contexts.nothing).argmax(axis=1)]
    outcomes = problem.outcomes.draw(theta[6000:], problem.contexts.nothing, rng)[:, 1]
    rows = problem.observed.emptied().once(np.ones(600, int), outcomes, problem.contexts.nothing)
    after = scipy.special.softmax(problem.log_likelihood(theta[:6000], rows), axis=0).T @ best
    found = agent.information()
    assert_mean(
        scipy.special.kl_div(after, best.mean(axis=0)).sum(axis=1),
        found.arm_gain[1].item(),
        1.3 * found.arm_gain_mcse[1].item(),
    )


def test_labels_allocations_and_bad_draws():
    bandit = zoo.make("bernoulli")[1]
    posterior = bb.Agent(bandit, seed=0).to_inference_data(500, 1)["posterior"]
    posterior = xr.Dataset({"p": posterior["p"]})
    found = bb.estimate_information(posterior, bandit, allocation={"C": 0.25, "A": 0.75})
    np.testing.assert_allclose(found.gain, found.arm_gain @ found.allocation)
    np.testing.assert_allclose(found.allocation, [0.75, 0, 0.25])
    turned = posterior.isel(arm=[2, 0, 1]).transpose("arm", "draw", "chain")
    xr.testing.assert_identical(bb.estimate_information(turned, bandit, allocation=[0.75, 0, 0.25]), found)
    for draws, message in [
        (posterior.rename(p="q"), 'lack "p"'),
        (posterior.isel(arm=[0, 1]), "shape"),
        (posterior.assign_coords(arm=list("XYZ")), "labelled"),
        (posterior * np.nan, "NaN"),
        ({}, "posterior group"),
    ]:
        with pytest.raises(bb.DataError, match=message):
            bb.estimate_information(draws, bandit)
    with pytest.raises(bb.DataError, match="sum to 1"):
        bb.estimate_information(posterior, bandit, allocation=[1, 1, 1])


def test_each_replicate_of_a_sum_is_that_of_the_draws_without_its_block():
    rng = np.random.default_rng(0)
    weights, values, groups = rng.dirichlet(np.ones(30)), rng.normal(size=30), rng.integers(4, size=30)
    edges = np.array([0, 7, 20, 30])
    found = jackknife.replicated_sums(weights, weights * values, groups, 4, edges)
    blocks = np.digitize(np.arange(30), edges)
    for block, sums in enumerate(found):
        kept = weights * (blocks != block)
        np.testing.assert_allclose(sums, np.bincount(groups, kept * values, 4) / kept.sum())
