"""What is in doubt is said, and travels with the decision; and little is said where nothing is wrong."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.special
import scipy.stats
from support import declared

import bayesband as bb
from bayesband.gallery import bernoulli, contextual_linear, counts, gaussian, segmented
from bayesband.posteriors.smc.posterior import SequentialMonteCarlo

pytestmark = pytest.mark.filterwarnings("error::bayesband.ModelWarning", "error::bayesband.InferenceWarning")
RULE = bb.StoppingRule(prob_best=0.95)
AB = ["A", "B"]


def doubts(agent, category=bb.InferenceWarning, **context):
    """The warnings of a decision whose rule is met, as one text. They must also have been raised."""
    with pytest.warns(category):
        return " ".join(agent.should_stop(bb.StoppingRule(prob_best=0.01), **context).warnings)


def spending(sigma):
    return lambda: pm.LogNormal("y", pm.Normal("mu", 3, 1, dims="arm"), sigma(), dims="arm")


def pooled_counts(spread, is_centred):
    def declare():
        centre, scale = pm.Normal("centre"), spread("spread")
        if is_centred:
            log_rate = pm.Normal("log_rate", centre, scale, dims="arm")
        else:
            log_rate = centre + scale * pm.Normal("offset", dims="arm")
        pm.Poisson("y", pt.exp(log_rate), dims="arm")

    return declare


def capped_below():
    y = pm.LogNormal("y", pm.StudentT("mu", nu=5, sigma=2, dims="arm"), 0.5, dims="arm")
    pm.Deterministic("paid", pt.maximum(y, 1), dims="arm")
    return {"reward": "paid"}


def inverse_rate():
    rate = pm.Gamma("rate", 0.5, 1, dims="arm")
    pm.Poisson("y", rate, dims="arm")
    pm.Deterministic("gap", 1 / rate, dims="arm")
    return {"reward": "gap"}


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    "declare", [spending(lambda: pm.HalfNormal("sigma", 1.5, dims="arm")), inverse_rate, capped_below]
)
def test_an_infinite_mean_that_data_can_mend(declare):
    agent = bb.Agent(declared(declare, "AB"), seed=0)
    agent.update("A", [3, 1, 2, 4, 2, 3] * 4)
    assert "may be infinite" in doubts(agent, bb.ModelWarning)
    assert agent.summary()["mean"].isna().tolist() == [False, True]  # It has been said once.
    agent.update("B", [3, 1, 2, 4, 2, 3] * 4)
    assert agent.should_stop(RULE).warnings == ()


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize(
    "declare",
    [
        spending(lambda: pm.HalfNormal("sigma", 0.5)),
        spending(lambda: pm.Uniform("sigma", 0.1, 2)),
        pooled_counts(lambda name: pm.HalfNormal(name, 0.5), False),
        pooled_counts(lambda name: pm.HalfNormal(name, 0.5), True),
        lambda: pm.Normal("y", pm.StudentT("mu", nu=3, dims="arm"), pm.HalfCauchy("s", 5), dims="arm"),
        lambda: pm.Normal("y", pm.Normal("mu", 0, 1e6, dims="arm"), pm.HalfCauchy("s", 5), dims="arm"),
        lambda: pm.NegativeBinomial(
            "y", pt.exp(pm.Normal("x", dims="arm")), pm.Exponential("a", 1), dims="arm"
        ),
        lambda: pm.Gamma("y", mu=pm.LogNormal("m", dims="arm"), sigma=pm.HalfNormal("s"), dims="arm"),
    ],
)
def test_a_finite_mean_is_left_alone(declare):
    assert bb.Agent(declared(declare), seed=0).should_stop(RULE).warnings == ()


def test_a_simulation_says_that_its_means_are_infinite():
    with pytest.warns(bb.ModelWarning, match="infinite"):
        bb.simulate(declared(spending(lambda: pm.HalfNormal("sigma", 1.2))), 1, 1, information=False, seed=0)


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize("name", sorted(set(bb.gallery.__all__) - {"ball"}))
def test_no_gallery_prior_is_in_doubt(name):
    agent = bb.Agent(getattr(bb.gallery, name).bandit(["A", "B", "C"]), seed=0)
    labelled = {"segmented": {"segment": "mobile"}, "periodic": {"period": "Monday"}}
    context = {"x": [1, 0, 1]} if "contextual" in name else labelled.get(name)
    assert agent.should_stop(RULE, context=context).warnings == ()


RNG = np.random.default_rng(0)
MISFITS = {
    "too little noise": (lambda: gaussian.bandit(AB), [10, 90, 30, 70], "too much spread"),
    "somewhat too little noise": (lambda: gaussian.bandit(AB), RNG.normal(0, 3, 60), "too much spread"),
    "too much noise": (lambda: gaussian.bandit(AB), RNG.normal(0, 0.01, 60), "too little spread"),
    "a prior far off": (lambda: gaussian.bandit(AB), RNG.normal(100, 1, 20), "showed a mean of"),
    "a prior far off, on a rate": (
        lambda: bernoulli.bandit(AB, 50, 50),
        np.arange(500) < 10,
        "a rate of 0.02",
    ),
    "overdispersed counts": (
        lambda: counts.bandit(AB),
        RNG.negative_binomial(1, 0.05, 200),
        "NegativeBinomial",
    ),
}


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("inference", ["conjugate", "smc"])
@pytest.mark.parametrize("name", MISFITS)
def test_a_posterior_that_cannot_have_produced_an_arm_s_outcomes(name, inference):
    bandit, outcomes, said = MISFITS[name]
    agent = bb.Agent(bandit(), inference=inference, seed=0)
    agent.update("B", outcomes)
    assert said in doubts(agent)


def test_a_misfit_is_seen_under_enumeration_within_a_context_and_in_a_forecast():
    listed = declared(
        lambda: pm.Bernoulli("y", 0.4 + 0.2 * pm.Bernoulli("high", 0.5, dims="arm"), dims="arm")
    )
    agent = bb.Agent(listed, seed=0)
    agent.update("A", 10, trials=200)
    with pytest.warns(bb.InferenceWarning, match="a rate of 0.05, where it predicts 0.4"):
        bb.simulate(agent, 2, 1, information=False, seed=0)

    x = RNG.normal(size=(300, 1))
    agent = bb.Agent(contextual_linear.bandit(AB, features=1, noise=0.1), seed=0)
    agent.update("A", x[:, 0] ** 2, context={"x": x})
    assert "too much spread" in doubts(agent, context={"x": [0.0]})


def far_data():
    pm.Normal("y", pm.Normal("mu", 0, 10, dims="arm"), pm.HalfCauchy("s", 5), dims="arm")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_nuts_between_two_modes_is_right_or_says_so(seed):
    agent = bb.Agent(declared(far_data, "AB"), inference="nuts", seed=seed)
    values = np.random.default_rng(0).normal([100, 102], 2, (20, 2))
    with warnings.catch_warnings(action="ignore"):
        agent.update(AB * 20, values.ravel())
        said, means = " ".join(agent.checks()["message"]), agent.summary()["mean"]
    assert (
        np.allclose(means, values.mean(axis=0), atol=0.5)
        or "chains disagree" in said
        or "spread" in said
        or "contradict" in said
    )


@pytest.mark.slow
def test_nuts_checks_the_chains_that_a_report_rests_on():
    def two_modes():
        pm.Normal("y", pm.Normal("x", 0, 3, dims="arm") ** 2, 0.1, dims="arm")

    agent = bb.Agent(declared(two_modes), inference=bb.NUTS(chains=1), seed=0)
    agent.update(["A", "B", "C"], [9.0, 9.1, 8.9])
    agent._state.posterior.z[::3] *= -1  # One chain stays in one mode, so the report's are started in two.
    assert "chains disagree" in doubts(agent)


def test_smc_s_trouble_in_a_report_is_not_lost(monkeypatch):
    agent = bb.Agent(bb.gallery.heavy_tailed.bandit(AB), inference="smc", seed=0)
    refined = SequentialMonteCarlo.refined
    monkeypatch.setattr(
        SequentialMonteCarlo, "refined", lambda self, *a: self.note("mixing", "stuck") or refined(self, *a)
    )
    assert doubts(agent) == "stuck"


def vague_logits():
    pm.Bernoulli("y", logit_p=pm.Normal("logit", 0, 5, dims="arm"), dims="arm")


def test_an_approximation_that_is_too_wide_says_so():
    logit = np.linspace(-40, 0, 4001)
    weights = scipy.stats.norm.pdf(logit, 0, 5) * scipy.special.expit(-logit) ** 300
    assert scipy.special.expit(logit) @ weights / weights.sum() == pytest.approx(0.0011, abs=5e-5)
    said = []
    for seed in range(6):
        agent = bb.Agent(declared(vague_logits), inference="laplace", seed=seed)
        with warnings.catch_warnings(action="ignore"):
            agent.update(["A", "B", "C"], [0, 1, 3], trials=[300, 1000, 1000])
            [text] = agent.should_stop(RULE).warnings
        said += [] if "Pareto k" in text else [text]
    assert said
    for text in said:
        assert 'too wide or off centre: it gives arm "A" a mean of 0.00' in text
        assert float(text.split("has about ")[1].split()[0]) == pytest.approx(
            0.0011, abs=4 * 0.0018 / np.sqrt(1000)
        )


@pytest.mark.parametrize("inference", ["laplace", "advi"])
def test_a_good_approximation_is_left_alone(inference):
    agent = bb.Agent(declared(vague_logits), inference=inference, seed=0)
    agent.update(["A", "B", "C"], [30, 41, 52], trials=1000)
    assert agent.should_stop(RULE).warnings == ()


def by_segment(rates):
    def declare():
        pm.Bernoulli("y", rates()[pm.Data("segment", np.int32(0))], dims="arm")
        return {"context": {"segment": "group"}}

    return declared(declare, "AB", group=["desktop", "mobile"])


@pytest.mark.parametrize(
    ("bandit", "stops"),
    [
        (lambda: segmented.bandit(AB), False),
        (lambda: by_segment(lambda: pt.sigmoid(pm.Normal("x", 0, 1.5, dims=("group", "arm")))), False),
        (
            lambda: by_segment(
                lambda: pt.sigmoid(pm.Normal("x", -3, dims="arm") + pm.Normal("g", 0, 0.1, shape=(2, 1)))
            ),
            True,
        ),
    ],
    ids=["conjugate", "separate logits", "shared logits"],
)
def test_a_rule_stops_on_an_arm_with_no_pulls_in_the_context_only_if_contexts_share(bandit, stops):
    agent = bb.Agent(bandit(), seed=0)
    agent.update(list("ABA"), [20, 80, 14], trials=800, context={"segment": ["mobile", "mobile", "desktop"]})
    decision = agent.should_stop(RULE, context={"segment": "desktop"})
    assert (decision.arm, decision.stop, decision.prob_best > 0.95) == ("B", stops, True)
    assert ("no pulls in this context" in decision.reason) != stops
    assert agent.should_stop(RULE, context={"segment": "mobile"}).stop
