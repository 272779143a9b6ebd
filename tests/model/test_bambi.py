"""Bambi's models as bandits."""

import pickle
import tomllib
from pathlib import Path

import arviz as az
import bambi
import numpy as np
import pandas as pd
import pytest
import scipy.special
import xarray as xr
from support import in_ci

import bayesband as bb
from bayesband.model.given_draws import read_draws

pytestmark = pytest.mark.filterwarnings("error::bayesband.ModelWarning")


def visits(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "variant": rng.choice(["old", "new", "bold"], count),
            "device": rng.choice(["phone", "desk"], count),
            "country": rng.choice(["DE", "FR", "UK", "US"], count),
            "store": rng.choice([3, 10, 20], count),
            "age": rng.uniform(20, 70, count),
            "days": rng.integers(1, 9, count),
        }
    )
    effect = 0.6 * (rows.variant == "new") * (rows.device == "phone") + 0.4 * (rows.country == "US") - 0.7
    return rows.assign(
        y=rng.binomial(1, scipy.special.expit(effect)),
        spend=rng.normal(5 + effect + 0.03 * rows.age * (rows.variant == "bold")),
        orders=rng.poisson(rows.days * np.exp(effect)),
        wins=rng.binomial(rows.days, 0.3),
        wait=rng.gamma(2, 1, count),
        share=rng.beta(2, 3, count),
        said=rng.choice(["no", "yes"], count),
    )


ROWS, NEW = visits(400), visits(4, seed=1)


def predicted(model, draws, name):
    """With the axes (chain, draw, row, arm)."""
    by_arm = [
        model.predict(draws, data=NEW.assign(variant=arm), inplace=False)["posterior"][name].to_numpy()
        for arm in ("bold", "new", "old")
    ]
    return np.stack(by_arm, axis=-1)


def halve(x):
    return x / 2


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    ("formula", "family", "mean"),
    [
        ("y ~ variant * device + (1|country)", "bernoulli", "p"),
        in_ci("said['yes'] ~ 0 + variant + C(store)", "bernoulli", "p"),
        ("spend ~ variant * scale(age) + np.log(age - 10) + halve(days)", "gaussian", "mu"),
        in_ci("spend ~ bs(age, df=4) + (variant|country) + (0 + age|store)", "t", "mu"),
        (bambi.Formula("spend ~ variant", "sigma ~ device"), "gaussian", "mu"),
        ("orders ~ variant + offset(np.log(days))", "poisson", "mu"),
        in_ci("orders ~ (1|variant) + device", "negativebinomial", "mu"),
        ("p(wins, days) ~ variant + device", "binomial", "p"),
        in_ci("share ~ variant + age", "beta", "mu"),
        in_ci("wait ~ variant + device", "gamma", "mu"),
    ],
    ids=str,
)
def test_the_means_at_new_rows_are_bambi_s_at_the_same_draws(formula, family, mean):
    model = bambi.Model(formula, ROWS[:60], family=family, extra_namespace={"halve": halve})
    bandit = pickle.loads(pickle.dumps(bb.Bandit.from_bambi(model)))
    assert bandit.arms == ("bold", "new", "old") and model.backend is None
    agent = bb.Agent(bandit, inference=bb.SMC(particles=200), seed=0)
    draws = agent.to_inference_data(draws=50, chains=1)
    expected = predicted(model, draws, mean)[0]
    for position in range(len(NEW)):
        found = bb.estimate_information(draws, bandit, context=NEW[position : position + 1], seed=0)
        own = expected[:, position]
        np.testing.assert_allclose(
            found["arm_regret"][0], own.max(axis=1).mean() - own.mean(axis=0), atol=1e-9
        )
    assert agent.summary(average=True)["pulls"].sum() == (
        ROWS.days[:60].sum() if family == "binomial" else 60
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "mean"),
    [("y ~ variant * device + (1|country)", "bernoulli", "p"), ("spend ~ variant * age", "gaussian", "mu")],
)
def test_the_posterior_means_are_those_of_bambi_s_own_fit(formula, family, mean, record_property):
    model = bambi.Model(formula, ROWS, family=family)
    bandit = bb.Bandit.from_bambi(model)
    ours = np.array([bb.Agent(bandit, seed=seed).summary(context=NEW)["mean"] for seed in range(8)])
    fit = model.fit(draws=2000, chains=2, cores=1, target_accept=0.95, random_seed=0, progressbar=False)
    theirs = xr.Dataset(
        {"mean": (("chain", "draw", "cell"), predicted(model, fit, mean).reshape(2, 2000, -1))}
    )
    error = np.hypot(az.mcse(theirs)["mean"], ours.std(axis=0, ddof=1) / 8**0.5)
    scores = (ours.mean(axis=0) - theirs["mean"].mean(("chain", "draw"))) / error
    record_property("largest score", float(abs(scores).max()))
    assert abs(scores).max() < 4


@pytest.mark.slow
def test_it_learns_from_rows_and_logs_in_the_original_columns(tmp_path):
    bandit = bb.Bandit.from_bambi(bambi.Model("y ~ variant * device + age", ROWS[:50], family="bernoulli"))
    agent = bb.Agent(bandit, seed=0)
    agent.update(agent.choose(context=NEW), NEW["y"], context=NEW)
    ROWS[50:].to_csv(tmp_path / "log.csv", index=False)
    agent.update_from_log(tmp_path / "log.csv", trials=False)
    assert agent.history[["device", "y"]][4:].values.tolist() == ROWS[["device", "y"]][50:].values.tolist()
    assert agent.summary(context={"device": "phone", "age": 40})["mean"].idxmax() == "new"
    agent.save(tmp_path / "agent.nc")
    assert bb.Agent.load(tmp_path / "agent.nc", bandit).choose(9, context=NEW.iloc[0]) == agent.choose(
        9, context=NEW.iloc[0]
    )
    assert bb.simulate(agent, 5, 2, contexts=ROWS[:9], seed=0)["regret"].shape == (2, 5)
    with pytest.raises(bb.DataError, match="tablet"):
        agent.choose(context={"device": "tablet", "age": 40})


def test_rows_that_bambi_drops_are_no_history():
    rows = ROWS[:40].assign(age=ROWS["age"][:40].mask(ROWS.index[:40] < 5))
    bandit = bb.Bandit.from_bambi(bambi.Model("spend ~ variant + age", rows, dropna=True), goal="min")
    assert bb.Agent(bandit, seed=0).summary(average=True)["pulls"].sum() == 35


def test_the_level_of_success_must_be_named():
    with pytest.raises(bb.ModelError, match=r"count \"no\". Write said\['no'\] or said\['yes'\]"):
        bb.Bandit.from_bambi(bambi.Model("said ~ variant", ROWS, family="bernoulli"))
    rows = ROWS.assign(flag=ROWS["said"] == "yes")
    for response, level in [("said['no']", "no"), ("said['yes']", "yes"), ("flag", "yes")]:
        bandit = bb.Bandit.from_bambi(bambi.Model(f"{response} ~ variant", rows, family="bernoulli"))
        seen = bandit._problem.observed
        assert seen.values[:, 0] @ seen.weights == (ROWS["said"] == level).sum()


@pytest.mark.parametrize(
    ("formula", "family", "said"),
    [
        ("y ~ device", "bernoulli", 'predictors, which are "device"'),
        ("country ~ variant", "categorical", "labels as its response"),
        ("truncated(wait, 0) ~ variant", "gaussian", "truncated"),
        ("spend ~ variant + np.cumsum(age)", "gaussian", "whole column"),
    ],
)
def test_what_is_no_bandit_is_named(formula, family, said):
    with pytest.raises(bb.ModelError, match=said):
        bb.Bandit.from_bambi(bambi.Model(formula, ROWS, family=family))


NAMES = {"order": ["US", "UK", "FR", "DE"], "cost": lambda code: np.array([1.0, 5, 2])[code]}
WIDE = ROWS.assign(
    arm=ROWS["device"],
    new=1 * (ROWS["days"] > 4),
    code=ROWS["days"] % 3,
    size=pd.Categorical(ROWS["country"], NAMES["order"], ordered=True),
    churned=ROWS["said"],
)


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize(
    ("formula", "arm"),
    [
        ("spend ~ variant * B(new)", "variant"),
        ("spend ~ variant * B(device, 'phone')", "variant"),
        ("spend ~ variant * arm", "variant"),
        ("spend ~ arm * age", "arm"),
        ("spend ~ variant * C(country, levels=order)", "variant"),
        ("spend ~ variant * size", "variant"),
        ("spend ~ size * age", "size"),
        ("spend ~ variant * cost(code)", "variant"),
    ],
)
def test_a_row_on_its_own_is_encoded_as_it_was_in_the_fit(formula, arm):
    model = bambi.Model(formula, WIDE[:80], extra_namespace=NAMES)
    agent = bb.Agent(bb.Bandit.from_bambi(model, arm), inference="laplace", seed=0)
    problem = agent.bandit._problem
    draws = agent.to_inference_data(draws=2, chains=1)
    model.build()
    expected = model.predict(draws, inplace=False)["posterior"]["mu"].values[0]
    theta = read_draws(problem, draws)
    for row in range(8):
        means = problem.expected_rewards(theta, problem.contexts.one(WIDE.iloc[row]))
        np.testing.assert_allclose(means[:, problem.arms.position(WIDE[arm][row])], expected[:, row])


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("term", ["I(age > np.median(age))", "I(age - np.max(age))", "I(new - np.mean(new))"])
def test_a_function_of_a_whole_column_is_refused_in_any_order_of_the_rows(term):
    rows = WIDE[:41].sort_values("age")
    # The first, middle and last rows are then all below the median.
    for order in (np.r_[0, 22:41, 1, 3:22, 2], np.arange(41)):
        with pytest.raises(bb.ModelError, match="whole column"):
            bb.Bandit.from_bambi(bambi.Model(f"spend ~ variant * {term}", rows.iloc[order]))


@pytest.mark.parametrize(
    ("formula", "family", "column", "encoded"),
    [
        ("churned['no'] ~ variant", "bernoulli", "churned", 1 * (WIDE["churned"] == "no")),
        ("np.log(wait) ~ variant", "gaussian", "wait", np.log(WIDE["wait"])),
        in_ci("B(new) ~ variant", "bernoulli", "new", 1 - WIDE["new"]),
        in_ci("I(wait > 2) ~ variant", "bernoulli", "wait", 1 * (WIDE["wait"] > 2)),
        in_ci("center(wait) ~ variant", "gaussian", "wait", WIDE["wait"] - WIDE["wait"][:40].mean()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_new_rows_go_through_the_response_s_term(formula, family, column, encoded, tmp_path):
    bandit = bb.Bandit.from_bambi(bambi.Model(formula, WIDE[:40], family=family))
    agent = bb.Agent(bandit, inference="laplace", seed=0)
    WIDE[40:60][["variant", column]].to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    agent.update_from_log(tmp_path / "log.csv")
    agent.update(WIDE["variant"][60:70], WIDE[[column]][60:70])
    agent.update(WIDE["variant"][70], {column: WIDE[column][70]})
    name = agent.history.columns[-1]
    agent.update(WIDE["variant"][71], {name: encoded[71]})
    np.testing.assert_allclose(agent.history[name], encoded[40:72])
    again = bb.Agent(bandit, inference="laplace", seed=0)
    again.update_from_log(agent.history)
    pd.testing.assert_frame_equal(again.history, agent.history)
    for bare in (1, encoded[:3].rename(column)):
        with pytest.raises(bb.DataError, match="two readings"):
            agent.update("old", bare)
    with pytest.raises(bb.DataError, match="a total must be of that"):
        agent.update("old", {column: 3}, trials=9)
    with pytest.raises(bb.DataError, match=r"visitors|needs the column"):
        agent.update_from_log(pd.DataFrame({"variant": ["old", "new"], column: [3, 4], "visitors": 9}))


@pytest.mark.ci
def test_a_success_that_is_named_takes_its_label_or_a_bare_1():
    agent = bb.Agent(
        bb.Bandit.from_bambi(bambi.Model("said['yes'] ~ variant", ROWS[:40], family="bernoulli"))
    )
    for outcome in (1, "yes", "No", ["no", "yes"]):
        agent.update("old", outcome)
    assert agent.history["said == yes"].tolist() == [1, 1, 0, 0, 1]
    with pytest.raises(bb.DataError, match='unknown value of "said": "maybe"'):
        agent.update("old", "maybe")
    agent.update_from_log(ROWS[40:60][["variant", "y", "spend", "said"]])
    assert agent.history["said == yes"][5:].tolist() == (ROWS["said"][40:60] == "yes").tolist()
    other = bb.Bandit.from_bambi(bambi.Model("said['no'] ~ variant", ROWS[:40], family="bernoulli"))
    with pytest.raises(bb.ModelError, match="holds said == yes"):
        agent.with_bandit(other)


@pytest.mark.ci
def test_a_response_may_read_a_predictor():
    bandit = bb.Bandit.from_bambi(bambi.Model("I(spend - age) ~ variant + age", ROWS[:40]))
    agent = bb.Agent(bandit, inference="laplace")
    agent.update_from_log(ROWS[40:60][["variant", "spend", "age"]])
    np.testing.assert_allclose(agent.history["I(spend - age)"], (ROWS["spend"] - ROWS["age"])[40:60])


@pytest.mark.ci
def test_a_log_of_proportions_has_the_formula_s_trials():
    agent = bb.Agent(
        bb.Bandit.from_bambi(bambi.Model("p(wins, days) ~ variant", ROWS[:40], family="binomial"))
    )
    agent.update_from_log(ROWS[40:60][["variant", "wins", "days"]])
    assert agent.history["trials"].tolist() == ROWS["days"][40:60].tolist()


@pytest.mark.slow
def test_a_mean_below_zero_under_the_inverse_link_is_an_error():
    rows = ROWS.assign(wait=ROWS["wait"] / (2 - ROWS["age"] / 50))
    bandit = bb.Bandit.from_bambi(bambi.Model("wait ~ variant + age", rows[:100], family="gamma"))
    agent = bb.Agent(bandit, inference=bb.SMC(particles=200), seed=0)
    assert agent.summary(context={"age": 50})["mean"].tolist() == pytest.approx([2] * 3, rel=0.3)
    with pytest.raises(bb.ModelError, match="negative mean"):
        agent.summary(context={"age": 300})


@pytest.mark.ci
def test_a_numeric_arm_takes_candidates_and_any_other_value():
    model = bambi.Model("spend ~ poly(age, 2) + device", ROWS[:60])
    agent = bb.Agent(bb.Bandit.from_bambi(model, {"age": [30, 45]}), inference="laplace", seed=0)
    agent.update_from_log(ROWS[60:70][["age", "device", "spend"]])
    assert agent.history["arm"].tolist() == ROWS["age"][60:70].tolist()
    draws = agent.to_inference_data(draws=20, chains=1)
    model.build()
    new = pd.DataFrame({"age": [30, 45], "device": "desk"})
    own = model.predict(draws, data=new, inplace=False)["posterior"]["mu"].values[0]
    found = bb.estimate_information(draws, agent.bandit, context={"device": "desk"})
    np.testing.assert_allclose(found["arm_regret"], own.max(axis=1).mean() - own.mean(axis=0), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "mean"),
    [
        ("y ~ variant * device + (1|country)", "bernoulli", "p"),
        ("spend ~ variant + scale(age) + (variant|country)", "gaussian", "mu"),
    ],
)
def test_bambi_s_own_draws_serve(formula, family, mean):
    model = bambi.Model(formula, ROWS, family=family)
    fit = model.fit(draws=1000, chains=2, cores=1, target_accept=0.99, random_seed=0, progressbar=False)
    bandit = bb.Bandit.from_bambi(model)
    own = predicted(model, fit, mean).reshape(2000, len(NEW), 3)[:, 0]
    found = bb.estimate_information(fit, bandit, context=NEW.iloc[0], seed=0)
    np.testing.assert_allclose(found["arm_regret"], own.max(axis=1).mean() - own.mean(axis=0), atol=1e-9)
    shares = bb.Agent(bandit, draws=fit, seed=0).allocation(context=NEW.iloc[0])
    np.testing.assert_allclose(shares, np.bincount(own.argmax(axis=1), minlength=3) / 2000, atol=1e-9)
    with pytest.raises(bb.DataError, match="other data"):
        bb.Agent(bb.Bandit.from_bambi(bambi.Model(formula, ROWS[:300], family=family)), draws=fit)


def test_a_bambi_that_is_too_new_is_named(monkeypatch):
    needs = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    limit = needs["optional-dependencies"]["bambi"][0].partition("<")[2]
    monkeypatch.setattr(bambi, "__version__", f"{limit}.0.dev3")
    with pytest.raises(bb.BayesbandError, match=f'pip install "bambi<{limit}"'):
        bb.Bandit.from_bambi(None)


def test_a_level_with_no_rows_is_named():
    rows = WIDE.assign(size=WIDE["size"].cat.add_categories("JP"))
    with pytest.raises(bb.ModelError, match="a level with no rows"):
        bb.Bandit.from_bambi(bambi.Model("spend ~ variant + size", rows))
