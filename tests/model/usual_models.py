"""Models in the styles of PyMC's and Bambi's examples, each with the arguments that make it a bandit."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import scipy.interpolate
from scipy.special import expit

ROWS = 120


class Case(NamedTuple):
    """`data` sets the model's rows to the arms, at `context`. `mean` names the variable with each row's mean."""

    model: pm.Model
    arguments: dict
    data: dict
    context: Any = None
    mean: str = "mu"


def treatment(rng):
    given = rng.integers(2, size=ROWS)
    with pm.Model() as model:
        treat = pm.Data("treat", given)
        a, b = pm.Normal("a", 0, 5), pm.Normal("b", 0, 5)
        mu = pm.Deterministic("mu", a + b * treat)
        pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=rng.normal(1 + 0.3 * given))
    return Case(model, {"action": {"treat": [0, 1]}}, {"treat": [0, 1]})


def dose(rng):
    given = rng.choice([0.0, 5, 20, 40], ROWS)
    with pm.Model(coords={"obs_id": range(ROWS)}) as model:
        dose = pm.Data("dose", given, dims="obs_id")
        seen = pm.Data("seen", rng.normal(2 * given / (8 + given)), dims="obs_id")
        e0, emax, ed50 = pm.Normal("e0", 0, 1), pm.Normal("emax", 0, 3), pm.LogNormal("ed50", 2, 0.5)
        mu = pm.Deterministic("mu", e0 + emax * dose / (ed50 + dose), dims="obs_id")
        pm.Normal("y", mu, 1, observed=seen, dims="obs_id")
    return Case(model, {"action": {"dose": [0, 10, 25]}}, {"dose": [0.0, 10, 25]})


def design_matrix(rng):
    given = np.column_stack([np.ones(ROWS), rng.normal(size=(ROWS, 2))])
    rows = {"plain": [1.0, 0, 0], "long": [1, 1, 0], "both": [1, 1, 1]}
    with pm.Model(coords={"feature": ["one", "length", "colour"]}) as model:
        X = pm.Data("X", given)
        mu = pm.Deterministic("mu", X @ pm.Normal("beta", 0, 2, dims="feature"))
        pm.Normal("y", mu, 1, observed=rng.normal(given @ [1, 0.2, -0.1]), shape=X.shape[0])
    return Case(model, {"action": {"X": rows}}, {"X": list(rows.values())})


def interaction(rng):
    treated, ages = rng.integers(2, size=ROWS), rng.normal(40, 10, ROWS)
    with pm.Model() as model:
        treat, age = pm.Data("treat", treated), pm.Data("age", ages)
        b = pm.Normal("b", 0, 2, shape=4)
        x = (age - 40) / 10
        mu = pm.Deterministic("mu", b[0] + b[1] * treat + b[2] * x + b[3] * treat * x)
        pm.StudentT(
            "y", nu=5, mu=mu, sigma=pm.Exponential("sigma", 1), observed=rng.normal(treated * ages / 80)
        )
    return Case(model, {"action": {"treat": [0, 1]}}, {"treat": [0, 1], "age": [55.0] * 2}, {"age": 55})


def varying_intercepts(rng):
    floors, counties = rng.integers(2, size=ROWS), rng.integers(6, size=ROWS)
    with pm.Model(coords={"county": list("uvwxyz")}) as model:
        floor, county = pm.Data("floor", floors), pm.Data("county_idx", counties)
        alpha = pm.Normal("alpha", pm.Normal("mu_a", 0, 3), pm.Exponential("sigma_a", 1), dims="county")
        mu = pm.Deterministic("mu", alpha[county] + pm.Normal("beta", 0, 3) * floor)
        pm.Normal("y", mu, pm.Exponential("sigma", 1), observed=rng.normal(counties * 0.7 - 0.3 * floors))
    data = {"floor": [0, 1], "county_idx": [4, 4]}
    return Case(model, {"action": {"floor": {"basement": 0, "ground": 1}}}, data, {"county_idx": 4})


def varying_slopes(rng):
    doses, sites = rng.uniform(0, 2, ROWS), rng.integers(5, size=ROWS)
    with pm.Model(coords={"site": list("vwxyz"), "term": ["intercept", "slope"]}) as model:
        dose, site = pm.Data("dose", doses), pm.Data("site_idx", sites)
        chol, *_ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(2, shape=2))
        own = pm.math.dot(chol, pm.Normal("z", dims=("term", "site"))).T
        ab = pm.Normal("centre", 0, 2, dims="term") + own
        mu = pm.Deterministic("mu", ab[site, 0] + ab[site, 1] * dose)
        pm.Normal("y", mu, 1, observed=rng.normal(0.2 * sites * doses))
    arguments = {"action": {"dose": [0.5, 1.5]}, "context": {"site_idx": "site"}}
    return Case(model, arguments, {"dose": [0.5, 1.5], "site_idx": [3, 3]}, {"site_idx": "y"})


def offset(rng):
    groups, lengths = rng.integers(3, size=ROWS), rng.uniform(1, 9, ROWS)
    with pm.Model(coords={"variant": ["A", "B", "C"]}) as model:
        idx, days = pm.Data("idx", groups), pm.Data("days", lengths)
        mu = pm.Deterministic(
            "mu", pm.math.exp(pm.Normal("rate", 0, 1, dims="variant")[idx] + pm.math.log(days))
        )
        pm.Poisson("y", mu, observed=rng.poisson(lengths * (1 + groups / 20)))
    return Case(model, {"index": "idx"}, {"idx": [0, 1, 2], "days": [7.0] * 3}, {"days": 7})


def logistic(rng):
    doses, trials = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([15, 20, 20, 15])
    with pm.Model() as model:
        x = pm.Data("log_dose", doses)
        p = pm.Deterministic("mu", pm.math.invlogit(pm.Normal("a", 0, 3) + pm.Normal("b", 0, 3) * x))
        pm.Binomial("y", n=trials, p=p, observed=rng.binomial(trials, expit(2 * doses)))
    return Case(model, {"action": {"log_dose": [-0.5, 0.0, 0.5]}}, {"log_dose": [-0.5, 0, 0.5]})


def negative_binomial(rng):
    drinks, pills = rng.integers(2, size=(2, ROWS))
    arms = pd.DataFrame({"alcohol": [0, 0, 1], "meds": [0, 1, 1]}, index=["none", "meds", "both"])
    with pm.Model() as model:
        alcohol, meds = pm.Data("alcohol", drinks), pm.Data("meds", pills)
        b = pm.Normal("b", 0, 2, shape=4)
        mu = pm.Deterministic("mu", pm.math.exp(b[0] + b[1] * alcohol + b[2] * meds + b[3] * alcohol * meds))
        seen = rng.negative_binomial(5, 5 / (5 + np.exp(1 + drinks - 0.5 * pills)))
        pm.NegativeBinomial("y", mu=mu, alpha=pm.Exponential("alpha", 0.5), observed=seen)
    return Case(model, {"action": arms}, arms.to_dict("list"))


def censored(rng):
    given = rng.uniform(-2, 2, ROWS)
    with pm.Model() as model:
        x = pm.Data("x", given)
        centre = pm.Normal("a", 0, 1) + pm.Normal("b", 0, 1) * x
        sigma = pm.HalfNormal("sigma", 1)
        pm.Censored(
            "y", pm.Normal.dist(centre, sigma), lower=0, upper=None, observed=rng.normal(given).clip(0)
        )
        z = centre / sigma
        pm.Deterministic(
            "mu", centre * pm.math.invprobit(z) + sigma * pm.math.exp(-z * z / 2) / (2 * np.pi) ** 0.5
        )
    return Case(model, {"action": {"x": [-1, 0, 1]}}, {"x": [-1.0, 0, 1]})


def spline(rng):
    def basis(x):
        return scipy.interpolate.BSpline.design_matrix(x, [0] * 4 + [0.33, 0.67] + [1] * 4, 3).toarray()

    given, grid = rng.random(ROWS), np.array([0.2, 0.4, 0.6, 0.8])
    with pm.Model(coords={"splines": range(6)}) as model:
        B = pm.Data("B", basis(given))
        w = pm.Normal("w", 0, 2, dims="splines")
        mu = pm.Deterministic("mu", pm.Normal("a", 0, 2) + pm.math.dot(B, w.T))
        pm.Normal("y", mu, pm.Exponential("sigma", 1), observed=rng.normal(np.sin(3 * given), 0.5))
    return Case(model, {"action": {"B": dict(zip(grid, basis(grid), strict=True))}}, {"B": basis(grid)})


def groups(rng):
    idx = rng.integers(3, size=ROWS)
    with pm.Model(coords={"group": ["A", "B", "C"]}) as model:
        theta, sigma = pm.Normal("theta", 0, 2, dims="group"), pm.HalfNormal("sigma", 2, dims="group")
        pm.Normal("y", theta[idx], sigma[idx], observed=rng.normal(idx / 5))
    return Case(model, {}, {}, mean="theta")


MODELS = [
    treatment,
    dose,
    design_matrix,
    interaction,
    varying_intercepts,
    varying_slopes,
    offset,
    logistic,
    negative_binomial,
    censored,
    spline,
    groups,
]
