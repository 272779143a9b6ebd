"""From a fit that a user has: the time to the first choice, beside the fit's; and which draws are refused."""

import json
import sys
import time

import numpy as np
import pandas as pd
import pymc as pm
import scipy.special
import xarray as xr
from timing import python, table

import bayesband as bb

SAMPLING = {"chains": 4, "cores": 2, "random_seed": 0, "progressbar": False}


def visits(count):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"treat": rng.integers(2, size=count), "site": rng.integers(20, size=count)})
    rows["age"] = rng.normal(size=count)
    logit = 0.3 * rows["treat"] + rng.normal(0, 0.5, 20)[rows["site"]] + 0.2 * rows["age"]
    return rows.assign(y=rng.binomial(1, scipy.special.expit(logit)), spend=rng.normal(logit))


def regression():
    rows = visits(200)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * pm.Data("treat", rows["treat"])
        pm.Normal("spend", mean, pm.HalfNormal("sigma", 2), observed=rows["spend"])
    return (
        lambda: pm.sample(model=model, **SAMPLING),
        lambda: bb.Bandit(model, action={"treat": [0, 1]}),
        None,
    )


def hierarchy():
    rows = visits(2000)
    with pm.Model() as model:
        treat, site, age = (pm.Data(name, rows[name]) for name in ("treat", "site", "age"))
        effects, b = pm.HalfNormal("spread") * pm.Normal("offset", shape=20), pm.Normal("b", 0, 2, shape=3)
        pm.Bernoulli("y", logit_p=b[0] + b[1] * treat + b[2] * age + effects[site], observed=rows["y"])
    context = {"site": 3, "age": 0.0}
    return (
        lambda: pm.sample(model=model, **SAMPLING),
        lambda: bb.Bandit(model, action={"treat": [0, 1]}),
        context,
    )


def formula():
    import bambi

    model = bambi.Model("y ~ treat + age + (1|site)", visits(2000), family="bernoulli")
    return (
        lambda: model.fit(**SAMPLING),
        lambda: bb.Bandit.from_bambi(model, "treat"),
        {"site": 3, "age": 0.0},
    )


MODELS = {
    "Regression, 200 rows": regression,
    "Varying intercepts, 2,000 rows": hierarchy,
    "The same in Bambi": formula,
}


def times(name):
    """In a new process, so that nothing is warm but what the fit has loaded."""
    fit, declare, context = MODELS[name]()
    marks = [time.perf_counter()]
    draws = fit()
    marks.append(time.perf_counter())
    bandit = declare()
    marks.append(time.perf_counter())
    bb.Agent(bandit, draws=draws, seed=0).choose(context=context)
    return np.diff([*marks, time.perf_counter()]).tolist()


def share_refused(shift, factor, trials):
    """Of 2,000 independent draws of ten Student-t effects, with one shifted in standard deviations, or stretched."""
    with pm.Model() as model:
        pm.Normal("y", pm.StudentT("effect", nu=5, shape=10), 1)
    bandit, rng, refused = bb.Bandit(model), np.random.default_rng(0), 0
    for _ in range(trials):
        draws = rng.standard_t(5, (2000, 10))
        draws[:, 0] = factor * draws[:, 0] + shift * (5 / 3) ** 0.5
        try:
            bb.Agent(bandit, inference="smc", draws=xr.Dataset({"effect": (("draw", "arm"), draws)}))
        except bb.DataError:
            refused += 1
    return f"{refused} of {trials:,}"


def main():
    changes = [(0, 1, 2000), (0.1, 1, 100), (0.2, 1, 100), (0, 1.1, 100), (0, 1.25, 100), (0, 0.8, 100)]
    table(["Shift", "Factor", "Refused"], [[*each[:2], share_refused(*each)] for each in changes])
    rows = []
    for name in MODELS:
        python(__file__, name)  # It fills PyTensor's cache, which makes the fit the faster.
        fit, declaring, choosing = json.loads(python(__file__, name).stdout.splitlines()[-1])
        rows.append([name, fit, declaring, choosing, choosing / fit])
    table(["Model", "The fit (s)", "`Bandit` (s)", "`Agent` and `choose` (s)", "The last over the fit"], rows)


if __name__ == "__main__":
    print(json.dumps(times(sys.argv[1])))
