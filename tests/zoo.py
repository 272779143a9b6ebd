"""Small models of many shapes, each as a function that returns a model and Bandit's other arguments."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesband as bb

ARMS = {"arm": ["A", "B", "C"]}
FEATURES = np.array([[1.0, 0.2], [0.1, 1.0], [-0.5, 0.7]])
MODELS = {}


def entry(method):
    """Register a model with the inference method that "auto" must choose for it."""

    def register(build):
        MODELS[build.__name__] = build, method
        return build

    return register


def make(name, **changes):
    with pm.Model(coords={**ARMS, "zip": ["north", "south"]}) as model:
        arguments = MODELS[name][0]() or {}
    return model, bb.Bandit(model, **{**arguments, **changes})


def names(method):
    return [name for name, (_, wanted) in MODELS.items() if wanted == method]


def normal(name="mu", mu=0.0, sigma=1.0):
    return pm.Normal(name, mu, sigma, dims="arm")


def beta(name="p"):
    return pm.Beta(name, [1, 2, 3], 2, dims="arm")


@entry("conjugate")
def bernoulli():
    pm.Bernoulli("y", beta(), dims="arm")


@entry("conjugate")
def binomial_through_deterministics():
    p = pm.Beta("p", pm.Data("a", [1.0, 2.0, 0.5]), 3, dims="arm")
    pm.Binomial("y", 3, pm.Deterministic("q", p[::-1], dims="arm"), dims="arm")


@entry("conjugate")
def uniform_shared_whole():
    pm.Bernoulli("y", pm.Uniform("p", shape=2)[[0, 0, 1]], dims="arm")


@entry("conjugate")
def gaussian():
    pm.Normal("y", pm.Normal("mu", [0.5, 0, -1], tau=[4, 1, 0.3], dims="arm"), [1, 2, 0.7], dims="arm")


@entry("conjugate")
def linear():
    theta = pm.MvNormal("theta", [0.3, -0.1], tau=[[2, 0.5], [0.5, 1]])
    pm.Normal("y", 1 + FEATURES @ theta / 2 - pm.Normal("shift", 1, 3), 0.8, dims="arm")


@entry("conjugate")
def poisson():
    pm.Poisson("y", pm.Gamma("rate", [2, 9, 30], [1, 3, 12], dims="arm") * np.array([1, 2, 0.5]), dims="arm")
    return {"reward": "y"}


@entry("conjugate")
def exponential():
    pm.Exponential("y", pm.Gamma("rate", [4, 9, 6], [3, 7, 6], dims="arm"), dims="arm")


@entry("conjugate")
def dirichlet():
    y = pm.Categorical("y", pm.Dirichlet("p", [[1, 2, 3, 1], [2, 2, 1, 2], [3, 1, 1, 3]]), dims="arm")
    pm.Deterministic("stars", pt.as_tensor([1.0, 2, 4, 5])[y], dims="arm")
    return {"reward": "stars"}


@entry("conjugate")
def unknown_variance():
    variance = pm.InverseGamma("variance", [3, 4, 5], 3, dims="arm")
    pm.Normal("y", normal(mu=[0, 0.5, 1], sigma=pt.sqrt(variance / 2)), pt.sqrt(variance), dims="arm")


@entry("conjugate")
def shared_precision():
    tau = pm.Gamma("tau", 3, 2)
    pm.Normal("y", pm.Normal("mu", 1, tau=3 * tau, dims="arm"), tau=tau, dims="arm")


@entry("conjugate")
def two_outcomes():
    bought = pm.Bernoulli("bought", beta(), dims="arm")
    spend = pm.Exponential("spend", pm.Gamma("rate", 5, 4, dims="arm"), dims="arm")
    pm.Deterministic("revenue", bought * spend, dims="arm")
    return {"outcome": ["bought", "spend"], "reward": "revenue"}


@entry("conjugate")
def per_arm_features():
    x = pm.Data("x", np.zeros(2))
    pm.Normal("y", pm.Normal("w", 0, 1, shape=(3, 2)) @ x, 1, dims="arm")
    return {"context": "x"}


@entry("conjugate")
def arm_features():
    pm.Normal("y", pt.dot(pm.Data("x", np.zeros((3, 2))), pm.Normal("w", 0, 1, shape=2)), 1, dims="arm")
    return {"context": "x"}


@entry("conjugate")
def segments():
    pm.Bernoulli("y", pm.Beta("p", 1, 2, dims=("zip", "arm"))[pm.Data("z", np.int32(0))], dims="arm")
    return {"context": {"z": "zip"}}


@entry("conjugate")
def segments_last():
    pm.Normal("y", pm.Normal("mu", 0, 2, dims=("arm", "zip"))[:, pm.Data("z", np.int32(0))], 1, dims="arm")
    return {"context": {"z": "zip"}}


@entry("quadrature")
def potential():
    p = beta()
    pm.Potential("tilt", -4 * p.sum())
    pm.Bernoulli("y", p, dims="arm")


@entry("quadrature")
def truncated_prior():
    pm.Bernoulli("y", pm.Truncated("p", pm.Beta.dist(2, 2), upper=0.6, dims="arm"), dims="arm")


@entry("quadrature")
def narrow_uniform():
    pm.Bernoulli("y", pm.Uniform("p", 0, 0.5, dims="arm"), dims="arm")


@entry("quadrature")
def rescaled():
    pm.Bernoulli("y", 0.5 * beta(), dims="arm")


@entry("smc")
def hyperparameter():
    pm.Bernoulli("y", pm.Beta("p", 1 + pm.Exponential("a", 1), 2, dims="arm"), dims="arm")


@entry("smc")
def hierarchical_normal():
    pm.Normal("y", normal(mu=pm.Normal("centre")), 1, dims="arm")


@entry("quadrature")
def nonlinear_mean():
    mu = normal()
    pm.Normal("y", mu + 0.1 * mu**3, 1, dims="arm")


@entry("smc")
def shared_in_part():
    p = beta()
    pm.Bernoulli("y", pt.stack([p[0], p[0] * p[1], p[2]]), dims="arm")


@entry("smc")
def ordered_prior():
    mu = pm.Normal("mu", 0, 1, dims="arm", transform=pm.distributions.transforms.ordered, initval=[-1, 0, 1])
    pm.Normal("y", mu, 1, dims="arm")


@entry("smc")
def independent_variance():
    pm.Normal("y", normal(), pt.sqrt(pm.InverseGamma("variance", 3, 3, dims="arm")), dims="arm")


@entry("smc")
def swapped_variance():
    variance = pm.InverseGamma("variance", 3, 3, dims="arm")
    pm.Normal("y", normal(sigma=pt.sqrt(variance)), pt.sqrt(variance[::-1]), dims="arm")


@entry("quadrature")
def hidden_by_zeros():
    w, x = normal("w"), pm.Data("x", 0.0)
    pm.Normal("y", w + x * pt.tanh(w), 1, dims="arm")
    return {"context": "x"}


@entry("smc")
def hierarchical_logit():
    logit = pm.Normal("centre", -1, 1) + pm.HalfNormal("spread", 1) * normal("offset")
    pm.Bernoulli("y", logit_p=logit, dims="arm")


@entry("smc")
def logistic():
    pm.Bernoulli("y", logit_p=pm.Normal("w", 0, 1, shape=(3, 2)) @ pm.Data("x", np.zeros(2)), dims="arm")
    return {"context": "x"}


@entry("smc")
def poisson_by_segment():
    rate = pt.exp(
        normal(sigma=0.5) + pm.Normal("lift", 0, 0.5, dims="zip")[pm.Data("z", np.int32(0))] * pm.Data("x", 0)
    )
    pm.Poisson("y", rate, dims="arm")
    return {"context": ["x", {"z": "zip"}]}


@entry("smc")
def hurdle():
    pm.HurdleLogNormal("y", beta(), normal(sigma=0.5), 0.6, dims="arm")


@entry("smc")
def hurdle_counts():
    pm.HurdlePoisson("y", beta(), pm.Gamma("rate", 6, 2, dims="arm"), dims="arm")


@entry("smc")
def zero_inflated():
    pm.ZeroInflatedPoisson("y", beta(), pm.Gamma("rate", 3, 1, dims="arm"), dims="arm")


@entry("quadrature")
def censored():
    pm.Censored("y", pm.Normal.dist(normal(), 1), lower=0, upper=2, dims="arm")


@entry("quadrature")
def truncated():
    pm.Truncated("y", pm.Gamma.dist(2, pm.Gamma("rate", 8, 8, dims="arm")), lower=0.5, upper=4, dims="arm")


@entry("quadrature")
def truncated_normal():
    pm.TruncatedNormal("y", normal(), 1, lower=0, dims="arm")


@entry("quadrature")
def ordered():
    y = pm.OrderedLogistic("y", normal(), cutpoints=[-1.0, 0.0, 1.5], compute_p=False, dims="arm")
    pm.Deterministic("score", y**2, dims="arm")
    return {"reward": "score"}


@entry("smc")
def softmax():
    y = pm.Categorical("y", logit_p=pm.Normal("logits", shape=(3, 4)), dims="arm")
    pm.Deterministic("top", pt.eq(y, 3), dims="arm")
    return {"reward": "top"}


@entry("quadrature")
def custom():
    pm.CustomDist("y", normal(), dist=lambda mu, size: pt.exp(pm.Normal.dist(mu, 0.5, size=size)), dims="arm")


@entry("quadrature")
def custom_by_functions():
    pm.CustomDist(
        "y",
        normal(mu=100),
        logp=lambda y, mu: pm.logp(pm.Logistic.dist(mu, 0.3), y),
        random=lambda mu, rng, size: rng.logistic(mu, 0.3, size),
        dims="arm",
    )


@entry("quadrature")
def threshold_reward():
    y = pm.StudentT("y", nu=4, mu=normal(), sigma=1, dims="arm")
    pm.Deterministic("passed", pt.switch(y > 0.5, 1.0, 0.0), dims="arm")
    return {"reward": "passed"}


@entry("smc")
def mixture():
    pm.NormalMixture("y", [0.3, 0.7], mu=pt.stack([normal(), normal("nu", 2)], axis=-1), sigma=1, dims="arm")


@entry("smc")
def vector_outcome():
    y = pm.MvNormal("y", pm.Normal("mu", shape=(3, 2)), [[1, 0.5], [0.5, 1]], dims=("arm", "zip"))
    pm.Deterministic("total", y.sum(axis=1), dims="arm")
    return {"reward": "total"}


@entry("smc")
def dependent_outcomes():
    visits = pm.Poisson("visits", pm.Gamma("rate", 4, 1, dims="arm"), dims="arm")
    pm.Binomial("sales", visits, beta(), dims="arm")
    return {"outcome": ["visits", "sales"], "reward": "sales"}


@entry("smc")
def gaussian_process():
    covariance = pm.gp.cov.ExpQuad(1, pm.Gamma("length", 4, 4))
    pm.Bernoulli("y", logit_p=pm.gp.Latent(cov_func=covariance).prior("f", FEATURES[:, :1]), dims="arm")


@entry("smc")
def correlated():
    chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Gamma.dist(4, 4))
    pm.Normal("y", pm.MvNormal("mu", np.zeros(3), chol=chol, dims="arm"), 1, dims="arm")


@entry("smc")
def zero_sum():
    pm.Bernoulli("y", logit_p=pm.Normal("centre") + pm.ZeroSumNormal("effect", dims="arm"), dims="arm")


@entry("quadrature")
def spike_and_slab():
    pm.Normal("y", pm.Bernoulli("active", 0.5, dims="arm") * normal(sigma=2), 1, dims="arm")


@entry("enumeration")
def revealing():
    theta = pm.DiscreteUniform("theta", 1, 2)
    pm.DiracDelta(
        "y", pt.switch(pt.eq(np.arange(3), 0), 1 / (2 * theta), pt.eq(np.arange(3), theta)), dims="arm"
    )


@entry("enumeration")
def scenarios():
    table = pt.as_tensor([[0.2, 0.5, 0.4], [0.7, 0.3, 0.4], [0.1, 0.2, 0.6]])
    pm.Bernoulli("y", table[pm.Categorical("world", [0.5, 0.3, 0.2])], dims="arm")
