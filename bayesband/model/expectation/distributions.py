"""The mean of one distribution, in closed form."""

import math

import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.graph.graphs import MIXTURES, arguments, family, shape_of
from bayesband.graph.intervals import Intervals

# The mean is finite only where the first argument, the tail's exponent, is above 1.
_POWER_TAILS = {
    "StudentT": "nu",
    "HalfStudentT": "nu",
    "MvStudentT": "nu",
    "Pareto": "alpha",
    "InvGamma": "alpha",
}

# PyMC's own formula is wrong for some others (Wald, Rice, ExGaussian and more), so the rest are integrated.
TESTED_MEANS = """
    AsymmetricLaplace Beta BetaBinomial DiracDelta Dirichlet DiscreteUniform Exponential Gamma Geometric
    Gumbel HalfNormal HalfStudentT HyperGeometric InvGamma Kumaraswamy Laplace LogNormal Logistic Multinomial
    MvNormal MvStudentT NegBinomial Pareto SkewNormal Triangular Uniform WeibullBeta
""".split()  # noqa: SIM905


class NoClosedFormError(Exception):
    """The expectation has to be found numerically."""


class InfiniteMeanError(ModelError):
    """The expectation does not exist."""


def infinite_mean(cause: str) -> InfiniteMeanError:
    return InfiniteMeanError(
        f"the expected reward is not finite: {cause}. Or name a bounded Deterministic in reward="
    )


def _scores(mu: Variable, sigma: Variable, *bounds: Variable) -> list[Variable]:
    return [pt.clip((bound - mu) / sigma, -1e8, 1e8) for bound in bounds]


def _truncated_score(low: Variable, high: Variable) -> Variable:
    """The mean of a standard Normal between two bounds, in a form that holds far into either tail."""
    side = pt.switch(low + high < 0, -1.0, 1.0)
    near = pt.maximum(pt.minimum(side * low, side * high), -35.0)
    far = pt.maximum(side * low, side * high)
    ratio = pt.exp((near - far) * (near + far) / 2)
    return (
        side
        * math.sqrt(2 / math.pi)
        * (1 - ratio)
        / (pt.erfcx(near / 2**0.5) - ratio * pt.erfcx(far / 2**0.5))
    )


def _censored_normal_mean(mu: Variable, sigma: Variable, lower: Variable, upper: Variable) -> Variable:
    def excess(score: Variable) -> Variable:
        """E max(Z - score, 0)."""
        return pt.exp(-(score**2) / 2) / math.sqrt(2 * math.pi) - score * pt.erfc(score / 2**0.5) / 2

    low, high = _scores(mu, sigma, lower, upper)
    return pt.clip(mu, lower, upper) + sigma * (excess(abs(low)) - excess(abs(high)))


def distribution_mean(distribution: Variable, intervals: Intervals) -> Variable:
    """E[Y | θ], in the distribution's shape."""
    name = family(distribution)
    given = arguments(distribution)
    if name in _POWER_TAILS:
        tail, (low, high) = _POWER_TAILS[name], intervals(given[0])
        if ((low < 1) | (high <= 1)).any():
            raise infinite_mean(
                f"a {name} needs {tail} > 1, so keep it there, as in {tail}=1 + pm.Exponential(...)"
            )
    if name in MIXTURES:
        weights, *parts = distribution.owner.inputs[1:]
        if distribution.owner.op.ndim_supp:
            raise NoClosedFormError
        means = [distribution_mean(part, intervals) for part in parts]
        result = (weights * (pt.stack(means, axis=-1) if len(means) > 1 else means[0])).sum(-1)
    elif name in ("Bernoulli", "Poisson", "Normal", "StudentT", "Binomial"):
        result = given[0] * given[1] if name == "Binomial" else given[name == "StudentT"]
    elif name == "TruncatedNormal":
        result = given[0] + given[1] * _truncated_score(*_scores(*given))
    elif name == "Censored" and family(given[0]) == "Normal":
        result = _censored_normal_mean(*arguments(given[0]), *given[1:])
    elif name in ("Cauchy", "HalfCauchy"):
        raise infinite_mean(f"a {name} has no mean, so use a StudentT with nu > 1")
    elif name in TESTED_MEANS:
        result = mean(distribution)
    else:
        raise NoClosedFormError
    shape = shape_of(distribution)
    return result if result.type.shape == shape else pt.broadcast_to(result, shape)
