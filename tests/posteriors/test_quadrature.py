"""Quadrature against closed forms, and against plain sums on grids that are written out here."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.special
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_mean, beta_arms, declared, flat, in_ci, normal_arms, random_walk

import bayesband as bb
from bayesband.core.rows import Rows
from bayesband.numerics.stream import Stream

pytestmark = pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")


def gamma_arms(shape, rate):
    return declared(lambda: pm.Poisson("y", pm.Gamma("rate", shape, rate, dims="arm"), dims="arm"), range(3))


CONJUGATE = {
    "no pull": (lambda: beta_arms([1, 2, 0.5], [1, 3, 0.5]), [], []),
    "one pull": (lambda: beta_arms(3), [1], [1]),
    "less is better": (lambda: beta_arms(3, goal="min"), [3, 5, 0], [10, 20, 2]),
    "a billion trials": (lambda: beta_arms(3), [5e7, 5e7 + 9000, 5e7 - 3000], [1e9] * 3),
    "none in a billion": (lambda: beta_arms([0.5] * 3, 0.5), [0, 1, 0], [1e9, 1e9, 2e9]),
    "far in a Beta's tail": (lambda: beta_arms(3, 1000), [9e5, 9e5 + 300, 0], [1e6, 1e6, 1]),
    "thirty arms": (lambda: beta_arms(30), [5] * 30, np.arange(10, 40)),
    "skewed Gammas": (lambda: gamma_arms([2, 1, 0.3], 1), [], []),
    "a few counts": (lambda: gamma_arms(2, 1), [3, 9, 0], [2, 4, 1]),
    "a billion counts": (lambda: gamma_arms(2, 1), [3e9, 3e9 + 5e4, 3e9], [1e9] * 3),
    "far in a Gamma's tail": (lambda: gamma_arms(2, 100), [5e6, 5e6 + 1000, 5e6], [1] * 3),
    "far in a Normal's tail": (lambda: normal_arms([0, 0, 0]), [1e5, 1e5 + 1, 1e5], [1] * 3),
}


def both_engines(bandit, totals, trials, **options):
    agents = [bb.Agent(bandit, inference=each, seed=0, **options) for each in ("conjugate", "quadrature")]
    for agent in agents if len(totals) else ():
        agent.update(np.arange(len(totals)), totals, trials=trials)
    return agents


def assert_same_summary(found, expected):
    np.testing.assert_allclose(found["mean"], expected["mean"], rtol=1e-6)
    np.testing.assert_allclose(found["prob_best"], expected["prob_best"], atol=1e-5)
    width = (expected["upper"] - expected["lower"]).to_numpy()
    for column in ("lower", "upper", "arm_regret"):
        np.testing.assert_array_less(abs(found[column] - expected[column]), 1e-4 * width.max())


@pytest.mark.parametrize("name", CONJUGATE)
def test_conjugate_arms_agree_with_their_closed_forms(name):
    make, totals, trials = CONJUGATE[name]
    exact, agent = both_engines(make(), totals, trials)
    assert agent.inference.exact and not agent._state.posterior.findings
    assert_same_summary(agent.summary(), exact.summary())
    if name != "far in a Gamma's tail":  # Its outcomes are too many to list.
        found, expected = agent.information(), exact.information()
        assert found["gain_mcse"] == 0
        np.testing.assert_allclose(found["gain"], expected["gain"], rtol=3e-4)


@pytest.mark.parametrize("goal", ["max", "min"])
def test_comparisons_agree_with_the_closed_forms(goal):
    exact, agent = both_engines(beta_arms(3, goal=goal), [30, 500, 4], [100, 1500, 9])
    found, expected = agent.compare(0, min_effect=0.01), exact.compare(0, min_effect=0.01)
    pd.testing.assert_frame_equal(found, expected, atol=2e-5, rtol=1e-4)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 9), st.floats(0, 1)), min_size=3, max_size=3))
def test_any_counts_agree_with_the_closed_form(sizes):
    trials = [round(10**power) for power, _ in sizes]
    successes = [round(count * share) for count, (_, share) in zip(trials, sizes, strict=True)]
    exact, agent = both_engines(three_uniform_arms(), successes, trials)
    found, expected = agent.summary(), exact.summary()
    np.testing.assert_allclose(found["mean"], expected["mean"], rtol=1e-6)
    np.testing.assert_allclose(found["prob_best"], expected["prob_best"], atol=1e-5)


@functools.cache
def three_uniform_arms():
    return beta_arms(3)


WEIGHTS, ALPHAS, BETAS = np.array([[0.9, 0.1], [20.0, 300.0], [380.0, 200.0]])


def marginalised():
    pm.Bernoulli("y", pm.Mixture("p", WEIGHTS, pm.Beta.dist(ALPHAS, BETAS), dims="arm"), dims="arm")


def with_a_label():
    kind = pm.Categorical("kind", WEIGHTS, dims="arm")
    pm.Bernoulli(
        "y", pm.Beta("p", pt.as_tensor(ALPHAS)[kind], pt.as_tensor(BETAS)[kind], dims="arm"), dims="arm"
    )


@pytest.mark.parametrize("declare", [marginalised, with_a_label])
@pytest.mark.parametrize(
    ("successes", "trials"),
    [([1, 0], [1, 1]), ([3, 28], [10, 100]), ([3e8, 3e8 + 2e4], [1e9, 1e9]), ([990, 991], [1000, 1000])],
    ids=["one pull", "between the modes", "a billion", "beyond both"],
)
def test_a_mixture_of_betas_agrees_with_its_closed_form(declare, successes, trials):
    agent = bb.Agent(declared(declare, "AB"), seed=0)
    agent.update(["A", "B"], successes, trials=trials)
    a = ALPHAS + np.array(successes)[:, None]
    b = BETAS + np.subtract(trials, successes)[:, None]
    log_weights = np.log(WEIGHTS) + scipy.special.betaln(a, b) - scipy.special.betaln(ALPHAS, BETAS)
    weights = scipy.special.softmax(log_weights, axis=1)
    scores = np.linspace(-7, 7, 2001)
    nodes = stats.beta.ppf(stats.norm.cdf(scores)[:, None], a[0], b[0])
    b_below = stats.beta.cdf(nodes[..., None], a[1], b[1]) @ weights[1]
    summary = agent.summary()
    assert agent.inference.method == "quadrature"
    np.testing.assert_allclose(summary["mean"], (weights * a / (a + b)).sum(axis=1), rtol=1e-6)
    assert summary["prob_best"]["A"] == pytest.approx(
        scipy.special.softmax(-(scores**2) / 2) @ b_below @ weights[0], abs=1e-5
    )


@pytest.mark.quick_one_in(3)
@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize("name", zoo.names("quadrature"))
def test_any_such_model_matches_importance_sampling(name):
    bandit = zoo.make(name)[1]
    problem, rng = bandit._problem, np.random.default_rng(0)
    z = problem.density.draw_base(20_000, rng)
    theta, context = problem.density.constrain(z), problem.traits.probe_contexts[:1]
    arms = np.array([0, 1, 2, 0])
    rows = Rows.once(arms, problem.draw_outcomes(theta[:1], context, rng, 4)[np.arange(4), arms], context)
    weights = scipy.special.softmax(problem.total_log_likelihood(theta, rows) + problem.density.log_rest(z))
    agent = bb.Agent(bandit, seed=0)
    at = {"context": problem.contexts.layout.named(context[0])} if context.size else {}
    for arm, value in zip(arms, rows.values[:, 0], strict=True):
        agent.update(bandit.arms[arm], value, **at)
    means, summary = problem.means(theta, context), agent.summary(**at)
    is_best = means == means.max(axis=1, keepdims=True)
    for column, values in (("mean", means), ("prob_best", is_best / is_best.sum(axis=1, keepdims=True))):
        expected = weights @ values
        error = np.sqrt(weights**2 @ (values - expected) ** 2)
        np.testing.assert_array_less(abs(summary[column] - expected), 4 * error + 1e-4)
    drawn = problem.means(agent._state.posterior.draw(2000, Stream(0)), context)
    assert_mean(drawn, summary["mean"].to_numpy())


def one_for_each():
    pm.Bernoulli("a", pm.Kumaraswamy("p", 2, 2))
    pm.Bernoulli("b", logit_p=pm.Laplace("logit", 0, 1))
    return {"outcome": {"A": "a", "B": "b"}}


def shuffled():
    pm.Bernoulli("y", logit_p=pm.Laplace("x", [0, 1], 1)[::-1], dims="arm")


def by_a_density_alone():
    x = pm.CustomDist("x", 0.5, logp=lambda x, centre: -abs(x - centre), dims="arm")
    pm.Bernoulli("y", logit_p=x, dims="arm")


def shared_twice():
    pm.Bernoulli("y", logit_p=pm.Laplace("x", 0, 1, dims="arm")[[0, 0]], dims="arm")


def tied_by_a_potential():
    x = pm.Laplace("x", 0, 1, dims="arm")
    pm.Potential("alike", -((x[0] - x[1]) ** 2))
    pm.Bernoulli("y", logit_p=x, dims="arm")


def tied_by_the_reward():
    x = pm.Laplace("x", 0, 1, dims="arm")
    pm.Deterministic("lead", x - x.mean(), dims="arm")
    pm.Bernoulli("y", logit_p=x, dims="arm")
    return {"outcome": "y", "reward": "lead"}


def tied_through_the_prior():
    x = pm.Laplace("x", pm.Bernoulli("kind", 0.5, dims="arm")[::-1].cumsum(), 1, dims="arm")
    pm.Bernoulli("y", logit_p=x, dims="arm")


def tied_only_far_out():
    x = pm.Laplace("x", 0, 1, dims="arm")
    pm.Bernoulli("y", logit_p=pm.math.switch(x > 50, x[::-1], x), dims="arm")


def picked_by_a_context():
    pm.Bernoulli("y", logit_p=pm.Laplace("x", 0, 1, dims="arm")[pm.Data("order", [0, 1])], dims="arm")
    return {"context": "order"}


@pytest.mark.parametrize(
    ("declare", "centres"),
    [(one_for_each, [0, 0]), (shuffled, [1, 0]), in_ci(by_a_density_alone, [0.5, 0.5])],
)
def test_independence_is_found_however_it_is_written(declare, centres):
    means = [stats.laplace(centre).expect(scipy.special.expit) for centre in centres]
    if declare is one_for_each:
        means[0] = 8 / 15
    agent = bb.Agent(declared(declare, "AB"))
    assert agent.inference.method == "quadrature"
    np.testing.assert_allclose(agent.summary()["mean"], means, rtol=2e-5)


@pytest.mark.parametrize(
    "declare",
    [
        shared_twice,
        tied_by_a_potential,
        tied_by_the_reward,
        tied_through_the_prior,
        tied_only_far_out,
        picked_by_a_context,
    ],
)
def test_arms_that_may_be_tied_are_refused(declare):
    with pytest.raises(bb.ModelError, match="quadrature needs independent arms"):
        bb.Agent(declared(declare, "AB"), inference="quadrature")


def on_a_line(log_prior, log_likelihoods, low, high):
    """Each arm's weights on 400,001 points."""
    x = np.linspace(low, high, 400_001)
    return x, scipy.special.softmax([log_prior(x) + each(x) for each in log_likelihoods], axis=1)


def chance_that_the_first_is_best(means, weights):
    order = means.argsort()
    first, second = weights[:, order]
    return first @ (second.cumsum() - second / 2)


@pytest.mark.slow
def test_a_mean_that_rises_and_falls():
    agent = bb.Agent(
        declared(lambda: pm.Normal("y", pm.math.sin(pm.Normal("x", 0, 2, dims="arm")), 0.5), "AB")
    )
    agent.update(["A", "B"], [0.9, 0.6])
    scores = [functools.partial(lambda y, x: stats.norm.logpdf(y, np.sin(x), 0.5), y) for y in (0.9, 0.6)]
    x, weights = on_a_line(stats.norm(0, 2).logpdf, scores, -16.1, 16)
    summary = agent.summary()
    np.testing.assert_allclose(summary["mean"], weights @ np.sin(x), rtol=1e-6)
    assert summary["prob_best"]["A"] == pytest.approx(
        chance_that_the_first_is_best(np.sin(x), weights), abs=2e-5
    )


def test_arms_that_tie_at_a_spike_share_the_chance():
    def declare():
        pm.Normal("y", pm.Bernoulli("acts", [0.3, 0.6], dims="arm") * pm.Normal("effect", dims="arm"), 1)

    agent = bb.Agent(declared(declare, "AB"))
    both_act, tie = 0.3 * 0.6, 0.7 * 0.4
    assert agent.summary()["prob_best"]["A"] == pytest.approx(0.5, abs=1e-5)
    assert agent.compare("A")["prob_better"]["B"] == pytest.approx((1 - tie) / 2, abs=1e-5)
    highest = both_act / np.sqrt(np.pi) + (1 - tie - both_act) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(agent.summary()["arm_regret"], highest, atol=1e-5)


def test_a_spike_that_few_draws_meet():
    def declare():
        pm.Normal("y", pm.NormalMixture("mu", [5e-4, 1 - 5e-4], [3.0, 0.0], [1e-7, 10.0], dims="arm"), 1)

    agent = bb.Agent(declared(declare, "AB"))
    agent.update("A", 3.01 * 10_000, trials=10_000)
    odds = 5e-4 * stats.norm.pdf(3.01, 3, 0.01) / ((1 - 5e-4) * stats.norm.pdf(3.01, 0, np.hypot(10, 0.01)))
    assert agent.summary()["mean"]["A"] == pytest.approx(
        (3 * odds + 3.01 / (1 + 1e-6)) / (1 + odds), abs=1e-6
    )


def test_outcomes_that_may_all_be_outliers():
    agent = bb.Agent(
        declared(lambda: pm.StudentT("y", nu=4, mu=pm.Normal("mu", 0, 10, dims="arm"), sigma=1), "AB")
    )
    outcomes = np.array([[102.0, 103.0, 104.0], [104.0, 105.0, 106.0]])
    agent.update(np.repeat(["A", "B"], 3), outcomes.ravel())
    scores = [
        functools.partial(lambda y, x: stats.t.logpdf(y - x[:, None], 4).sum(axis=1), y) for y in outcomes
    ]
    x, weights = on_a_line(stats.norm(0, 10).logpdf, scores, -90, 140)
    assert ((weights[:, x > 75].sum(axis=1) - 0.5) ** 2 < 0.4**2).all()
    np.testing.assert_allclose(agent.summary()["mean"], weights @ x, rtol=1e-6)


def test_a_likelihood_with_an_edge():
    def declare():
        pm.Uniform("y", 0, pm.Pareto("top", 3, 1, dims="arm"), dims="arm")

    agent = bb.Agent(declared(declare, "AB"))
    agent.update(["A", "A"], [2.5, 0.3])
    np.testing.assert_allclose(agent.summary()["mean"], [2.5 * 5 / 4 / 2, 3 / 2 / 2], rtol=1e-6)


def test_a_mean_that_lies_far_out_in_the_tail():
    agent = bb.Agent(
        declared(lambda: pm.Poisson("y", pm.LogNormal("rate", 0, 6, dims="arm"), dims="arm"), "AB")
    )
    np.testing.assert_allclose(agent.summary()["mean"], np.exp(36 / 2), rtol=1e-5)


def test_a_mean_that_is_infinite_is_never_given():
    def declare():
        pm.Poisson("y", pm.math.exp(pm.StudentT("x", nu=3, dims="arm")), dims="arm")

    agent = bb.Agent(declared(declare, "AB"), seed=0)
    assert agent._state.posterior.grids(np.empty((1, 0))) is None


def test_a_bounded_mean_is_exact_under_a_prior_with_long_tails():
    agent = bb.Agent(declared(lambda: pm.Bernoulli("y", 0.9 * pm.Beta("p", 0.1, 0.1, dims="arm")), "AB"))
    np.testing.assert_allclose(agent.summary()[["mean", "prob_best"]], [[0.45, 0.5]] * 2, rtol=1e-5)


def test_a_prior_beyond_floating_point_gets_no_verdict():
    def declare():
        pm.Bernoulli("y", 0.5 * pm.Beta("p", 0.001, 0.001, dims="arm"), dims="arm")

    agent = bb.Agent(declared(declare, "AB"), seed=0)
    assert "inference" in agent.should_stop(bb.StoppingRule(prob_best=0.4)).held_by


def test_an_impossible_outcome_changes_nothing():
    def declare():
        centre = pm.Normal("centre", dims="arm")
        pm.Uniform("y", centre - 0.01, centre + 0.01, dims="arm")

    agent = bb.Agent(declared(declare, "AB"))
    agent.update("A", 0.3456)
    before = agent.summary()
    assert before["mean"]["A"] == pytest.approx(0.3456, abs=1e-4)
    with pytest.raises(bb.DataError, match='5 of arm "A" is impossible'):
        agent.update(["B", "A"], [0.1, 0.5])
    pd.testing.assert_frame_equal(agent.summary(), before)


def test_contexts_change_the_means():
    def declare():
        pm.Poisson("y", pm.Gamma("rate", 2, 1, dims="arm") * pm.Data("hours", np.ones(3)), dims="arm")
        return {"context": "hours"}

    exact, agent = both_engines(declared(declare), [], [])
    for each in (exact, agent):
        each.update("A", 9, context={"hours": [3.0, 1, 1]})
        each.update("B", 1, context={"hours": [1.0, 0.5, 1]})
    context = {"hours": [1.0, 1.5, 1.2]}
    assert_same_summary(agent.summary(context=context), exact.summary(context=context))


def test_forgetting_and_corrections_agree_with_the_closed_form():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=2), observed=[[1, 0], [1, 1], [0, 0]])
    agents = both_engines(bb.Bandit(model), [], [], half_life=30)
    rng = np.random.default_rng(0)
    for number in range(300):
        outcome = int(rng.random() < (0.9 if number < 150 else 0.1))
        for agent in agents:
            agent.update(number % 2, outcome, id=number)
    for agent in agents:
        agent.update(1, 1, id=290)
    assert_same_summary(agents[1].summary(), agents[0].summary())


def test_an_outlier_can_be_taken_back():
    agents = both_engines(normal_arms([0, 0]), [], [])
    for agent in agents:
        agent.update([0, 1, 0], [0.3, 0.1, 1e9], id=[1, 2, 3])
        agent.update(0, 0.5, id=3)
    assert_same_summary(agents[1].summary(), agents[0].summary())


def test_choices_and_draws_for_arviz_follow_the_posterior():
    exact, agent = both_engines(beta_arms(3), [3, 50, 0], [10, 140, 1])
    chosen = [agent.choose() for _ in range(6000)]
    assert_mean(np.eye(3)[chosen], exact.allocation().to_numpy())
    draws = flat(agent.to_inference_data(5000, 2), "p")
    assert stats.kstest(stats.beta.cdf(draws, [4, 51, 1], [8, 91, 2]).ravel(), "uniform").pvalue > 1e-3


def test_equal_arms_share_a_greedy_choice():
    agent = bb.Agent(bb.gallery.heavy_tailed.bandit(["A", "B", "C"]), "greedy")
    agent.update(["A", "C"], [300, 1], trials=[500, 9])
    for outcome in [1] * 300 + [0] * 200:
        agent.update("B", outcome)
    np.testing.assert_allclose(agent.allocation(), [0.5, 0.5, 0])


@pytest.mark.parametrize(("factor", "step"), [(1, 0.1), (0.9, 0.001), in_ci(-0.5, 3.0), in_ci(0, 1.0)])
def test_the_filter_matches_kalman_s(factor, step):
    bandit = normal_arms(np.zeros(3), drift={"mu": lambda m: pm.Normal.dist(factor * m + 0.05, step)})
    exact, agent = both_engines(bandit, [], [])
    rng, time = np.random.default_rng(0), 0
    for number in range(150):
        time += int(rng.choice([0, 1, 1, 2, 40]))
        arm, trials = int(rng.integers(3)), int(rng.choice([1, 1, 2000]))
        for each in (exact, agent):
            each.update(arm, trials * np.sin(number / 20) / 5, trials=trials, time=time)
        if number % 25 == 24:
            found, expected = agent.summary(time=time + 3), exact.summary(time=time + 3)
            width = expected["upper"] - expected["lower"]
            for column in ("mean", "lower", "upper"):
                np.testing.assert_array_less(abs(found[column] - expected[column]), 1e-3 * width)
            np.testing.assert_allclose(found["prob_best"], expected["prob_best"], atol=3e-4)
    assert max(len(each.mass) for each in agent._state.posterior._grids) < 600


def test_the_filter_s_draws_take_their_steps():
    agent = bb.Agent(random_walk(2), inference="quadrature", seed=0)
    agent.update(0, 200.0, trials=100, time=0)
    agent.update(1, 0.0, time=9)
    mean, variance = [200 / 101, 0], [1 / 101 + 0.09, 1.09 / 2.09]
    draws = agent._state.posterior.draw(20_000, Stream(0))
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, variance)
