"""A model that probably means something else is refused, and one that says what it means is not."""

import ast
import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.stats
from support import beta_arms, declared

import bayesband as bb

pytestmark = pytest.mark.filterwarnings("error::bayesband.ModelWarning")
SAVED = Path(__file__).with_name("saved-by-0.2.0")
TRAFFIC = np.array([10_000, 2000])
TOTALS = {"observed": [300, 100], "dims": "arm"}


def rate():
    return pm.Gamma("rate", 1, 10, dims="arm")


def share():
    return pm.Beta("share", 1, 1, dims="arm")


def by_variable():
    pm.Poisson("y", pm.Gamma("a", 1, 10) * 10_000, observed=300)
    pm.Poisson("z", pm.Gamma("b", 1, 10) * 2000, observed=100)
    return {"outcome": {"A": "y", "B": "z"}}


def by_row():
    arm = pm.Data("idx", [0, 1, 0])
    pm.Poisson("y", rate()[arm] * pt.as_tensor(TRAFFIC)[arm], observed=[300, 100, 290])
    return {"index": "idx"}


def shared_effects():
    return pm.Normal("base", -3, 1) + pm.Normal("lift") * np.array([0, 1])


EXPOSED = {
    "a factor": lambda: pm.Poisson("y", rate() * TRAFFIC, **TOTALS),
    "a factor, with no data yet": lambda: pm.Poisson("y", rate() * pm.Data("n", TRAFFIC), dims="arm"),
    "a log offset": lambda: pm.Poisson("y", pt.exp(shared_effects() + np.log(TRAFFIC)), **TOTALS),
    "overdispersed": lambda: pm.NegativeBinomial("y", rate() * TRAFFIC, pm.Exponential("a", 1), **TOTALS),
    "beta-binomial": lambda: pm.BetaBinomial("y", n=TRAFFIC, alpha=50 * share(), beta=50, **TOTALS),
    "zero-inflated": lambda: pm.ZeroInflatedBinomial("y", 0.9, TRAFFIC, share(), **TOTALS),
    "hurdle": lambda: pm.HurdlePoisson("y", 0.9, rate() * TRAFFIC, **TOTALS),
    "gamma totals": lambda: pm.Gamma("y", TRAFFIC, rate(), **TOTALS),
    "normal totals": lambda: pm.Normal("y", pm.Normal("m", dims="arm") * TRAFFIC, TRAFFIC**0.5, **TOTALS),
    "censoring times": lambda: pm.Censored("y", pm.Exponential.dist(rate()), None, TRAFFIC, **TOTALS),
    "a variable for each arm": by_variable,
    "a row for each event": by_row,
}


def written(declare):
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        arguments = declare()
    return model, arguments if isinstance(arguments, dict) else {}


def offered_rewards(said, model, **arguments):
    """Each value of reward= that the refusal offers."""
    with pytest.raises(bb.ModelError, match=said) as caught:
        bb.Bandit(model, **arguments)
    return list(map(ast.literal_eval, re.findall(r'pass reward=("\w+"|{.*?})', str(caught.value))))


def means_at(bandit, value=0.5):
    """The expected rewards where every parameter has this value."""
    problem = bandit._problem
    return problem.expected_rewards(np.full((1, problem.parameters.size), value), problem.contexts.nothing)[0]


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize("name", EXPOSED)
def test_unequal_exposures_are_refused_until_the_reward_is_named(name):
    model, arguments = written(EXPOSED[name])
    rates, totals = offered_rewards("exposures differ.*10000, 2000", model, **arguments)
    assert bb.Bandit(model, reward=totals, **arguments)._problem.reward.is_outcome
    if rates == "per_unit":
        pm.Deterministic(rates, model.free_RVs[0] * pt.ones(2), model=model)
    first, second = means_at(bb.Bandit(model, reward=rates, **arguments))
    assert first == second


def test_each_reading_of_exposures_has_its_own_winner():
    model, _ = written(EXPOSED["a factor"])
    assert offered_rewards("To compare rates", model) == ["rate", "y"]
    totals = bb.Agent(bb.Bandit(model, reward="y"), seed=0).summary()
    assert totals["mean"].tolist() == pytest.approx(TRAFFIC * [301, 101] / (TRAFFIC + 10))
    right = scipy.stats.beta.sf(2010 / 12_020, 101, 301)
    assert right == pytest.approx(0.99999, abs=1e-5)
    assert bb.Agent(bb.Bandit(model, reward="rate"), seed=0).summary()["prob_best"]["B"] >= 1 - 2 / 4000


PRICES = np.array([10, 20])


def sales(function, outcome=lambda: pm.Binomial("y", 100, share(), dims="arm")):
    return lambda: pm.Deterministic("revenue", function(outcome()), dims="arm")


def measured(sigma=1, noise=1):
    return lambda: pm.Normal("y", pm.Normal("m", 0, sigma, dims="arm"), noise, dims="arm")


def counted():
    return pm.Binomial("y", TRAFFIC, share(), **TOTALS)


def revenue_by_variable():
    for name, price in zip("yz", PRICES, strict=True):
        pm.Deterministic(f"paid_{name}", price * pm.Bernoulli(name, pm.Beta(f"p_{name}", 1, 1)))
    return {"outcome": {"A": "y", "B": "z"}}


def revenue_by_row():
    arm = pm.Data("idx", [0, 1, 0])
    pm.Deterministic("paid", pt.as_tensor(PRICES)[arm] * pm.Bernoulli("y", share()[arm], observed=[1, 0, 1]))
    return {"index": "idx"}


@pytest.mark.parametrize(
    ("declare", "named", "as_written"),
    [
        (sales(lambda y: PRICES * y), [500, 1000], [50, 50]),
        (sales(lambda y: 100 - y), [50, 50], [50, 50]),
        (sales(lambda y: y - np.array([0, 1]), measured(sigma=1e6)), [0.5, -0.5], [0.5, 0.5]),
        (sales(lambda y: y > 1, measured(noise=[1, 5])), scipy.stats.norm.sf([0.5, 0.1]), [0.5, 0.5]),
        (revenue_by_variable, [5, 10], [0.5, 0.5]),
        (revenue_by_row, [5, 10], [0.5, 0.5]),
    ],
    ids=["prices", "failures", "a small cost", "a threshold", "by variable", "by row"],
)
def test_a_deterministic_that_ranks_the_arms_otherwise_needs_reward(declare, named, as_written):
    model, arguments = written(declare)
    rewards = offered_rewards("no reward=.*Deterministic", model, **arguments)
    found = [means_at(bb.Bandit(model, reward=each, **arguments)) for each in rewards]
    np.testing.assert_allclose(found, [named, as_written], rtol=2e-4)


def test_revenue_from_observed_counts_is_rewritten_for_one_trial():
    model, _ = written(sales(lambda y: PRICES * y, counted))
    assert offered_rewards("for one trial", model) == ["revenue", "y"]
    rates = np.array([301, 101]) / (TRAFFIC + 2)
    assert bb.Agent(bb.Bandit(model, reward="y")).summary()["mean"].tolist() == pytest.approx(rates)
    pm.Deterministic("per_visitor", PRICES * model["share"], model=model)
    summary = bb.Agent(bb.Bandit(model, reward="per_visitor"), seed=0).summary()
    assert summary["mean"].tolist() == pytest.approx(PRICES * rates, rel=0.01)


def test_a_ball_s_profit_needs_reward():
    with pm.Model() as model:
        action = pm.Data("a", np.zeros(2))
        pm.Deterministic("profit", pm.Normal("y", action @ pm.Normal("theta", shape=2)) - action.sum())
    for reward, slope in zip(offered_rewards("profit", model, actions=bb.Ball("a")), [-1, 0], strict=True):
        problem = bb.Bandit(model, reward=reward, actions=bb.Ball("a"))._problem
        assert problem.means(np.zeros((1, 2)), np.empty((1, 0))).tolist() == [[0, slope, slope]]


def residuals():
    mean = pm.Normal("slope") * PRICES
    pm.Deterministic("residual", pm.Normal("y", mean, dims="arm") - mean)


@pytest.mark.parametrize(
    "declare",
    [
        sales(lambda y: 100 * y),
        sales(lambda y: y > 1, measured()),
        sales(lambda y: y - y.mean()),
        sales(lambda y: pt.as_tensor([0, 5])[y], lambda: pm.Bernoulli("y", share(), dims="arm")),
        sales(lambda y: 2 * y, lambda: pm.Poisson("y", pt.exp(pm.Normal("x", 0, 1000, dims="arm")))),
        sales(lambda y: 100 * y, counted),
        sales(lambda y: y / TRAFFIC, counted),
        lambda: pm.Deterministic("total", (PRICES * measured()()).sum()),
        lambda: pm.Deterministic("expected", PRICES * measured()().owner.inputs[2]),
        residuals,
    ],
)
def test_other_deterministics_leave_the_outcome_as_the_reward(declare):
    assert declared(declare, "AB")._problem.reward.is_outcome


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Poisson("y", rate() * np.array([500, 500]), **TOTALS),
        lambda: pm.Binomial("y", TRAFFIC, share(), **TOTALS),
        lambda: pm.Normal("y", pm.Normal("m", dims="arm"), TRAFFIC, **TOTALS),
        lambda: pm.Normal("y", pm.Normal("slope") * TRAFFIC, 1, **TOTALS),
        lambda: pm.Normal("y", pm.Normal("m", dims="arm") * np.array([1, 3]), 1, dims="arm"),
        lambda: pm.Poisson(
            "y", pt.exp(pm.Normal("m", dims="arm") + pm.Normal("b") * np.array([1, 3])), **TOTALS
        ),
        lambda: pm.Censored("y", pm.Exponential.dist(rate()), None, 500, **TOTALS),
    ],
)
def test_other_known_numbers_are_no_exposures(declare):
    assert declared(declare, "AB").arms == ("A", "B")


def regression(rows, dim=None, outcome=lambda line, **data: pm.Bernoulli("y", logit_p=line, **data)):
    with pm.Model(coords={dim: range(rows)} if dim else {}) as model:
        line = pm.Normal("a") + pm.Normal("b") * np.linspace(-1, 1, rows)
        outcome(line, observed=np.arange(rows) % 2, dims=dim)
    return model


@pytest.mark.parametrize(
    "model",
    [
        lambda: regression(400),
        lambda: regression(6),
        lambda: regression(400, "customer"),
        lambda: regression(5, "__obs__", lambda line, **data: pm.Normal("y", line, **data)),
        lambda: regression(30, None, lambda line, **data: pm.Poisson("y", pt.exp(line), **data)),
    ],
)
def test_rows_that_would_be_taken_for_arms_are_refused(model):
    model = model()
    count = len(model.rvs_to_values[model["y"]].data)
    with pytest.raises(bb.ModelError, match=rf"look like rows.*action=.*arms=range\({count}\)"):
        bb.Bandit(model)
    assert bb.Bandit(model, arms=range(count)).arms == tuple(range(count))


def test_named_rows_may_be_arms_and_rows_may_have_an_index():
    with pm.Model(coords={"obs": ["u", "v"]}) as model:
        pm.Normal("y", pm.Normal("b") * np.array([1, 2]), observed=[1, 2], dims="obs")
    with pytest.raises(bb.ModelError, match=r'arms=model.coords\["obs"\]'):
        bb.Bandit(model)
    assert bb.Bandit(model, arms=model.coords["obs"]).arms == ("u", "v")
    with pm.Model() as model:
        line = pm.Normal("effect", shape=2)[pm.Data("idx", [0, 1, 0])] + pm.Data("x", [1.0, 2, 3])
        pm.Normal("y", line, observed=[4, 4, 6])
    summary = bb.Agent(bb.Bandit(model, index="idx", context=["x"])).summary(context={"x": 0})
    assert summary["mean"].tolist() == pytest.approx([6 / 3, 2 / 2])


def test_counts_at_a_few_doses_and_groups_with_their_own_parameters_are_arms():
    assert (
        len(bb.Bandit(regression(6, None, lambda x, **data: pm.Binomial("y", 9, logit_p=x, **data))).arms)
        == 6
    )
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=100), 1, observed=np.zeros(100))
    assert len(bb.Bandit(model).arms) == 100


def test_arms_vouches_for_an_axis_and_must_fit_it():
    with pm.Model(coords={"variant": ["A", "B"]}) as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=[3, 4], dims="variant")
    with pytest.raises(bb.ModelError, match=r"look like events.*arms="):
        bb.Bandit(model)
    assert bb.Agent(bb.Bandit(model, arms=iter("AB"))).summary()["pulls"].to_dict() == {"A": 10, "B": 10}
    for arms, cause in [
        (["B", "A"], "calls them"),
        (["A"], "1 labels"),
        ("AB", "must list"),
        (["A"] * 2, "twice"),
    ]:
        with pytest.raises(bb.ModelError, match=cause):
            bb.Bandit(model, arms=arms)


def spending():
    p = share()
    spend = pm.LogNormal("v", 4, 1, dims="arm")
    bought = pm.Bernoulli("b", p, dims="arm")
    pm.Deterministic("paid", bought * spend, dims="arm")
    pm.Deterministic("on_average", bought * np.exp(4.5), dims="arm")
    pm.Deterministic("expected", p * spend, dims="arm")


def test_a_reward_that_reads_an_uninformed_parameter_is_refused():
    model, _ = written(spending)
    with pytest.raises(bb.ModelError, match=r'"v".*no outcome informs it.*outcome=\["b", "v"\]'):
        bb.Bandit(model, "b", reward="paid")
    assert means_at(bb.Bandit(model, ["b", "v"], reward="paid")) == pytest.approx(0.5 * np.exp(4.5))
    assert means_at(bb.Bandit(model, "b", reward="on_average")) == pytest.approx(0.5 * np.exp(4.5))
    assert means_at(bb.Bandit(model, "b", reward="expected")) == pytest.approx(0.5 * 0.5)


def made_of(recipe):
    return lambda: pm.CustomDist("mu", dist=lambda size: recipe(pm.Normal.dist(size=size)), dims="arm")


@pytest.mark.parametrize(
    "prior",
    [
        made_of(lambda x: pt.clip(x, 0, np.inf)),
        made_of(lambda x: pt.exp(pt.clip(x, -1, 1))),
        lambda: pm.Mixture("mu", [0.5, 0.5], pm.Censored.dist(pm.Normal.dist([0, 0]), 0, None), dims="arm"),
    ],
)
def test_a_point_mass_in_a_prior_is_refused(prior):
    with pytest.raises(bb.ModelError, match=r"point mass.*clip that in a Deterministic.*Bernoulli"):
        declared(lambda: pm.Normal("y", prior(), 1, dims="arm"))


@pytest.mark.parametrize("recipe", [pt.exp, abs, lambda x: pt.switch(x > 0, x, 0.1 * x)])
def test_a_transformed_prior_has_no_point_mass(recipe):
    assert declared(lambda: pm.Normal("y", made_of(recipe)(), 1, dims="arm")).arms


def clipped():
    return pm.Deterministic("x", pm.math.maximum(pm.Normal("raw", dims="arm"), 0))


def switched():
    return pm.Bernoulli("on", 0.5, dims="arm") * pm.HalfNormal("raw", dims="arm")


@pytest.mark.parametrize("prior", [clipped, switched])
def test_both_rewrites_of_a_point_mass_keep_it(prior):
    problem = declared(lambda: pm.Normal("y", prior(), 1, dims="arm"))._problem
    means = problem.means(problem.draw_prior(4000, np.random.default_rng(0)), problem.contexts.nothing)
    assert [(means == 0).mean(), means.mean()] == pytest.approx([0.5, (2 * np.pi) ** -0.5], abs=0.02)


def test_the_noise_of_a_log_normal_is_no_exposure():
    bandit = declared(lambda: pm.LogNormal("y", pm.Normal("mu", dims="arm"), [0.5, 1], dims="arm"), "AB")
    assert bb.Agent(bandit).summary()["mean"].tolist() == pytest.approx(np.exp([0.625, 1]))


def test_the_shape_of_a_weibull_is_no_exposure():
    bandit = declared(lambda: pm.Weibull("y", [0.5, 2], pm.LogNormal("scale", dims="arm"), dims="arm"), "AB")
    assert list(bandit.arms) == ["A", "B"]


def pooled(errors):
    with pm.Model(coords={"arm": list("ABC")}) as model:
        effect = pm.Normal("effect", pm.Normal("centre"), pm.HalfNormal("spread"), dims="arm")
        pm.Normal("y", effect, errors, dims="arm")
    return model


def test_a_missing_standard_error_is_named_unless_the_model_fills_it_in():
    errors = pt.as_tensor([1, np.nan, 1])
    with pytest.raises(bb.ModelError, match='outcome "y" is built on an array that holds NaN'):
        bb.Bandit(pooled(errors))
    agent = bb.Agent(bb.Bandit(pooled(pt.switch(pt.isnan(errors), 1, errors))), seed=0)
    agent.update("B", 5.0)
    assert agent.summary()["mean"].idxmax() == "B"


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Normal("y", pm.Normal("m", dims="arm"), pm.Data("errors", np.ones(2)) * [1, np.nan]),
        lambda: pm.Normal("y", pt.switch((m := pm.Normal("m", dims="arm")) > 0, m, 0), [1, np.nan]),
        lambda: pm.Normal("y", pm.Normal("m", [0, np.nan], dims="arm")),
    ],
    ids=["data", "beside a switch", "a prior"],
)
def test_a_nan_is_refused_wherever_it_is_read(declare):
    with pytest.raises(bb.ModelError, match="holds NaN"):
        declared(declare, "AB")


def test_a_nan_whose_arm_is_left_out_does_no_harm():
    errors = pt.as_tensor([1, np.nan, 2])[[0, 2]]
    agent = bb.Agent(declared(measured(noise=errors), "AC"))
    agent.update(["A", "C"], [1.0, 1.0])
    assert agent.summary()["mean"].tolist() == pytest.approx([1 / 2, 1 / 5])


def highest_two(means):
    return means >= np.sort(means)[-2]


def greedy_with_no_neighbours(means):
    picked = np.zeros(len(means), bool)
    for item in np.argsort(-means):
        picked[item] = not picked[max(item - 1, 0) : item + 2].any()
    return picked


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("alpha", [np.ones(5), 1e4 * np.arange(1, 6)], ids=["wide", "narrow"])
def test_a_function_with_the_wrong_sign_is_refused(goal, alpha):
    with pytest.raises(bb.ModelError, match=r"picks poor sets.*highest sum"):
        beta_arms(alpha, alpha[0], feedback="semi", actions=lambda means: highest_two(-means), goal=goal)
    agent = bb.Agent(beta_arms(alpha, alpha[0], feedback="semi", actions=highest_two, goal=goal), seed=0)
    assert alpha[0] == 1 or agent.choose() == {"max": (3, 4), "min": (0, 1)}[goal]


def test_an_approximate_function_is_played_as_it_is():
    with pytest.warns(bb.ModelWarning, match="is approximate") as caught:
        bandit = beta_arms([4e3, 6e3, 4e3], 5e3, feedback="semi", actions=greedy_with_no_neighbours)
    assert caught[0].filename.endswith("support.py")
    assert bb.Agent(bandit, seed=0).choose() == (1,)


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize(
    ("name", "model", "arguments", "means"),
    [
        (
            "exposures",
            lambda: written(EXPOSED["a factor"])[0],
            {"reward": "y"},
            [1e4 * 302 / 20_010, 2e3 * 101 / 2010],
        ),
        ("prices", lambda: written(sales(lambda y: PRICES * y))[0], {"reward": "y"}, [200 / 102, 50]),
        ("rows", lambda: regression(6), {"arms": range(6)}, None),
        ("uninformed", lambda: written(spending)[0], {"outcome": "b", "reward": "expected"}, None),
    ],
)
@pytest.mark.filterwarnings("ignore:the data contradict")
def test_an_agent_of_an_earlier_release_opens_with_the_model_as_written(name, model, arguments, means):
    """Release 0.2.0 saved each with no such argument, after an outcome of 1 from the first arm."""
    agent = bb.Agent.load(SAVED / f"{name}.nc", bb.Bandit(model(), **arguments))
    assert agent.history.iloc[:, 1].tolist() == [1]
    assert means is None or agent.summary()["mean"].tolist() == pytest.approx(means)


def test_an_agent_of_an_earlier_release_is_replayed_under_the_rewrite():
    """Release 0.2.0 saved it under a clipped CustomDist."""
    bandit = declared(lambda: pm.Normal("y", clipped(), 1, dims="arm"), "AB")
    with pytest.raises(bb.ModelError, match="replay=True"):
        bb.Agent.load(SAVED / "point-mass.nc", bandit)
    assert bb.Agent.load(SAVED / "point-mass.nc", bandit, replay=True).history["y"].tolist() == [1]
