"""The belief states of information.json as bandits. Its values come from an independent quadrature."""

import json
from pathlib import Path

import numpy as np
import pymc as pm

import bayesband as bb

CASES = {case["name"]: case for case in json.loads(Path(__file__).with_name("information.json").read_text())}
EXACT = [name for name, case in CASES.items() if case["family"] not in ("linear_gaussian", "logit_student_t")]


def model_of(name):
    family, given = CASES[name]["family"], CASES[name]["given"]
    with pm.Model() as model:
        if family.startswith("beta_bernoulli"):
            pm.Bernoulli("y", pm.Beta("p", given["alpha"], given["beta"]))
        elif family == "normal_normal":
            pm.Normal("y", pm.Normal("mu", given["mu"], given["sigma"]), given["noise"])
        elif family == "gamma_poisson":
            pm.Poisson("y", pm.Gamma("rate", given["alpha"], given["beta"]))
        elif family == "linear_gaussian":
            theta = pm.MvNormal("theta", np.array(given["mu"]), np.array(given["cov"]))
            pm.Normal("y", np.array(given["actions"]) @ theta, given["noise"])
        else:
            logit = pm.StudentT("logit", nu=given["nu"], mu=given["mu"], sigma=given["sigma"], shape=2)
            pm.Binomial("y", n=given["trials"], logit_p=logit, observed=given["successes"])
    return model


def bandit_of(name):
    return bb.Bandit(model_of(name), feedback="full" if CASES[name]["family"].endswith("full") else "bandit")
