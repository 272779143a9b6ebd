"""Models as analysts already have them."""

import numpy as np
import pymc as pm
import pytest
from support import flat, long_nuts

import bayesband as bb

ARMS = {"variant": ["A", "B", "C"]}
INDEX = np.array([0, 1, 0, 0, 1, 1, 0, 1])
EVENTS = np.array([1, 0, 1, 0, 1, 1, 0, 1])


def counts():
    p = pm.Beta("p", 1, 1, dims="variant")
    pm.Binomial("y", n=[3000, 100, 100], p=p, observed=[300, 16, 12], dims="variant")
    return {}, "conjugate", lambda d: flat(d, "p")


def counts_by_shape():
    pm.Binomial(
        "y", n=pm.Data("n", [30, 10, 10]), p=pm.Beta("p", 2, 5, shape=3), observed=pm.Data("k", [3, 2, 1])
    )
    return {}, "conjugate", lambda d: flat(d, "p")


def scalars():
    pm.Bernoulli("y_a", pm.Uniform("p_a"), observed=EVENTS[:5])
    pm.Bernoulli("y_b", pm.Beta("p_b", 2, 2), observed=EVENTS)
    return {"outcome": {"A": "y_a", "B": "y_b"}}, "conjugate", lambda d: np.c_[flat(d, "p_a"), flat(d, "p_b")]


def baseline_and_lift():
    base, lift = pm.Beta("base", 2, 8), pm.Normal("lift", 0, 0.3)
    pm.Binomial("y_a", 200, base, observed=30)
    pm.Binomial("y_b", 100, pm.Deterministic("p_b", base * (1 + lift)), observed=19)
    return {"outcome": {"A": "y_a", "B": "y_b"}}, "smc", lambda d: np.c_[flat(d, "base"), flat(d, "p_b")]


def normal_lift():
    base, lift = pm.Normal("base", 0, 3), pm.Normal("lift", 0, 1)
    pm.Normal("y_a", base, 1, observed=[0.1, 0.5]), pm.Normal("y_b", base + lift, 2, observed=[1.0, 0.2, 0.9])
    return (
        {"outcome": {"A": "y_a", "B": "y_b"}},
        "conjugate",
        lambda d: np.c_[0 * flat(d, "lift"), flat(d, "lift")],
    )


def events():
    pm.Bernoulli("y", pm.Beta("p", 1, 2, dims="variant")[pm.Data("idx", INDEX)], observed=EVENTS)
    return {"index": "idx"}, "conjugate", lambda d: flat(d, "p")


def censored_events():
    mu = pm.Normal("mu", 0, 1, dims="variant")
    pm.Censored("y", pm.Normal.dist(mu[pm.Data("idx", INDEX)], 1), 0, None, observed=EVENTS * 0.8)
    return {"index": "idx"}, "quadrature", lambda d: flat(d, "mu")


def revenue():
    theta, rate = pm.Beta("theta", 2, 20, dims="variant"), pm.Gamma("rate", 0.1, 0.1, dims="variant")
    bought = np.array([10, 14, 9])
    pm.Binomial("bought", n=[100, 100, 100], p=theta, observed=bought, dims="variant")
    pm.Gamma("total", alpha=bought, beta=rate, observed=[100, 120, 130], dims="variant")
    pm.Deterministic("per_visitor", theta / rate, dims="variant")
    return {"reward": "per_visitor"}, "conjugate", lambda d: flat(d, "per_visitor")


def estimates():
    effect = pm.Normal("centre", 0, 5) + pm.HalfNormal("spread", 5) * pm.Normal("offset", dims="variant")
    pm.Normal(
        "y",
        pm.Deterministic("effect", effect, dims="variant"),
        [5, 3, 4],
        observed=[9, 1, -2],
        dims="variant",
    )
    return {}, "smc", lambda d: flat(d, "effect")


FORMS = [
    counts,
    counts_by_shape,
    scalars,
    baseline_and_lift,
    normal_lift,
    events,
    censored_events,
    revenue,
    estimates,
]


def read(form):
    with pm.Model(coords=ARMS) as model:
        arguments, method, means = form()
    agent = bb.Agent(bb.Bandit(model, **arguments), seed=0)
    assert agent.inference.method == method
    return model, agent, means


def assert_same_chances(agent, means, effective):
    found, expected = agent.information(), np.eye(means.shape[1])[means.argmax(axis=1)].mean(axis=0)
    error = np.hypot(found.prob_best_mcse, np.sqrt((expected * (1 - expected) + 1e-3) / effective))
    np.testing.assert_array_less(abs(found.prob_best - expected), 4 * error)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_forms_agree_with_pymc(form):
    model, agent, means = read(form)
    assert_same_chances(agent, means(long_nuts(model, 4000)), 3000)


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize("form", FORMS)
def test_forms_export_their_own_model(form):
    model, agent, means = read(form)
    idata = agent.to_inference_data(1000, 2, log_likelihood=True)
    observed = {rv.name for rv in model.observed_RVs}
    assert set(idata["observed_data"].data_vars) == observed <= set(idata["log_likelihood"].variables)
    assert_same_chances(agent, means(idata), 700)


def test_observed_values_are_history():
    summary = read(counts)[1].summary()
    assert summary["pulls"].tolist() == [3000, 100, 100]
    assert summary["mean"].tolist() == pytest.approx([301 / 3002, 17 / 102, 13 / 102])
    assert summary["prob_best"].idxmax() == "B"
    summary = read(events)[1].summary()
    assert summary["mean"].to_dict() == pytest.approx({"A": 3 / 7, "B": 4 / 7, "C": 1 / 3})
    agent = read(scalars)[1]
    agent.update("A", 1)
    assert agent.summary()["mean"].tolist() == pytest.approx([5 / 8, 7 / 12])


def test_rounds_by_arms():
    with pm.Model(coords=ARMS) as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 1, dims="variant"), observed=[[1, 2, 3], [3, 2, 7]])
    assert bb.Agent(bb.Bandit(model)).summary()["mean"].to_dict() == pytest.approx(
        {"A": 5 / 3, "B": 5 / 3, "C": 11 / 3}
    )


def test_an_undefined_pull_still_has_regrets():
    agent = read(revenue)[1]
    expected = np.array([12, 16, 11]) / 122 * np.array([100.1, 120.1, 130.1]) / np.array([9.1, 13.1, 8.1])
    np.testing.assert_allclose(agent.summary()["mean"], expected, rtol=4 * 0.5 / np.sqrt(4000))
    found = agent.information()
    assert np.isnan(found.gain) and not found.reliable and found.expected_regret > 0
    for call in (lambda: agent.update("A", {"bought": 1, "total": 3.0}), lambda: bb.simulate(agent, 2, 2)):
        with pytest.raises(bb.ModelError, match="pull is undefined"):
            call()


def test_labels_are_not_borrowed_through_a_reordering():
    with pm.Model(coords={"arm": ["A", "B", "C"]}) as model:
        chances = pm.Beta("p", 1, 1, dims="arm")
        (
            pm.Bernoulli("plain", chances),
            pm.Bernoulli("turned", chances[::-1]),
            pm.Bernoulli("picked", chances[[2, 0, 1]]),
        )
    assert [bb.Bandit(model, name).arms for name in ("plain", "turned", "picked")] == [
        ("A", "B", "C"),
        (0, 1, 2),
        (0, 1, 2),
    ]


def test_arms_of_different_families_have_exact_means():
    with pm.Model() as model:
        rate = pm.Beta("rate", 1, 1)
        pm.Deterministic("u", 2 * pm.Bernoulli("a", rate)), pm.Deterministic("v", 3 * pm.Poisson("b", rate))
    problem = bb.Bandit(model, {"A": "a", "B": "b"}, reward={"A": "u", "B": "v"})._problem
    np.testing.assert_allclose(problem.means(np.array([[0.001]]), problem.contexts.nothing), [[0.002, 0.003]])


def lagged():
    x = pm.Data("x", np.arange(8.0))
    pm.Normal("y", pm.Normal("slope", shape=2)[pm.Data("i", INDEX)] * x.cumsum(), observed=EVENTS)


def p():
    return pm.Beta("p", 1, 1, shape=3)


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (p, {}, "has no outcome"),
        (lambda: [pm.Bernoulli(n, c) for c in [p()] for n in "uv"], {}, 'any of "u", "v"'),
        (lambda: [pm.Bernoulli(n, c) for c in [p()] for n in "uv"], {"outcome": ["u", "v"]}, "need reward="),
        (lambda: pm.Bernoulli("y", p()), {"outcome": "z"}, '"z" is not in the model'),
        (
            lambda: pm.Deterministic("r", pm.Bernoulli("y", p()) * 2),
            {"outcome": "r"},
            "no likelihood.*Hurdle",
        ),
        (lambda: pm.Bernoulli("y", p()[0]), {}, "is a scalar"),
        (lambda: pm.Normal("y", p()[INDEX] + np.arange(8), observed=EVENTS), {}, "look like events.*index="),
        (lambda: pm.Bernoulli("y", p()[0], observed=EVENTS), {}, "look like events"),
        (lambda: pm.MvNormal("y", p(), np.eye(3)), {}, "dependent given the parameters"),
        (lambda: pm.Categorical("y", pm.Dirichlet("p", np.ones((2, 3)))), {}, "needs reward="),
        (lambda: pm.Deterministic("r", pm.Bernoulli("y", p())[::-1]), {"reward": "r"}, "mixes the arms"),
        (lambda: pm.Deterministic("r", pm.Bernoulli("y", p()).sum()), {"reward": "r"}, "each of the 3 arms"),
        (lambda: pm.Normal("z", pm.Bernoulli("y", p())), {"outcome": "y"}, "depends on an outcome"),
        (lambda: pm.Binomial("y", 2, p(), observed=[1, 3, 0]), {}, "3 successes in 2 trials"),
        (lambda: pm.Poisson("y", p(), observed=[1, -3, 0]), {}, "-3 is impossible"),
        (
            lambda: pm.Normal("y", p()[pm.Data("i", INDEX)] + np.arange(8), observed=EVENTS),
            {"index": "i"},
            "values for each row",
        ),
        (lagged, {"index": "i"}, "function of several rows"),
        (
            lambda: pm.Poisson("y", p()[pm.Data("i", [2, 0, 1])] * np.array([9, 1, 5]), observed=[9, 1, 5]),
            {"index": "i"},
            "Wrap each array over the rows",
        ),
        (lambda: pm.Bernoulli("y", p(), shape=2), {}, "do not fit"),
        (
            lambda: pm.Normal("b", pm.Normal("a", p()[0])),
            {"outcome": {0: "a", 1: "b"}},
            "another arm's outcome",
        ),
        (
            lambda: pm.Deterministic("r", (y := pm.Poisson("y", p())) * (y.sum() < 10)),
            {"reward": "r"},
            "mixes the arms",
        ),
        (lambda: pm.Bernoulli("y", p()), {"goal": "maximise"}, "goal="),
        (lambda: pm.Bernoulli("y", p()), {"feedback": "semi"}, "go together"),
        (lambda: pm.Bernoulli("y", p()), {"feedback": "semi", "actions": [[1, 0]]}, "3 columns"),
        (lambda: pm.Bernoulli("y", p()), {"context": "x"}, "not a pm.Data"),
        (lambda: pm.Normal("y", pm.Normal("mu", 0, [1, 0, 1])), {}, "positive, finite"),
        (
            lambda: pm.Normal("y", pm.MvNormal("mu", np.zeros(2), np.ones((2, 2)))),
            {},
            "not positive definite",
        ),
    ],
)
def test_what_cannot_be_read_is_refused(build, arguments, message):
    with pm.Model() as model:
        build()
    with pytest.raises(bb.ModelError, match=message):
        bb.Agent(bb.Bandit(model, **arguments))
