"""Which sums of an outcome are sufficient, judged from its distribution alone.

In an exponential family, log p(y | θ) = η(θ)·T(y) - A(θ) + h(y), so Σ T(y) holds all that pulls say of θ. That is so
under any prior, and however θ enters. It is not so once a parameter that is usually fixed, such as a Gamma's shape,
depends on θ.
"""

from collections.abc import Callable
from typing import NamedTuple

from pytensor.graph.basic import Constant, Variable

from bayesband.core import sums
from bayesband.graph.graphs import MIXTURES, arguments, family, unwrap


class Sufficient(NamedTuple):
    """The form of an outcome's sums, as in `core.sums`, and whether they must come with their squares."""

    form: int
    needs_squares: bool = False


class _Rule(NamedTuple):
    """`fixed` names a first argument that must be known. `scale` is the position of one that calls for squares."""

    form: int
    fixed: str = ""
    scale: int | None = None


_RULES = {
    "Bernoulli": _Rule(sums.WHOLE),
    "Binomial": _Rule(sums.WHOLE, fixed="n"),
    "Poisson": _Rule(sums.WHOLE),
    "Geometric": _Rule(sums.WHOLE),
    "NegBinomial": _Rule(sums.WHOLE, fixed="alpha"),
    "Exponential": _Rule(sums.MEAN),
    "Gamma": _Rule(sums.MEAN, fixed="alpha"),
    "Normal": _Rule(sums.SPREAD, scale=1),
    "LogNormal": _Rule(sums.LOGS, scale=1),
}


class NotSufficientError(Exception):
    """Why sums will not do, to follow the outcome's name."""


def sufficient(part: Variable, is_known: Callable[[Variable], bool]) -> Sufficient:
    """For one outcome's distribution. `is_known` says whether a graph is free of the parameters."""
    if (amount := _behind_a_hurdle(part)) is not None:
        found = sufficient(amount, is_known)
        if found.form in (sums.WHOLE, sums.MEAN, sums.LOGS):
            return found._replace(form=found.form + sums.HURDLE)
    name = family(part)
    if (
        name == "Truncated"
        and part.owner.op.base_rv_op.name == "poisson"
        and all(map(is_known, part.owner.inputs[-2:]))
    ):
        return Sufficient(sums.WHOLE)
    if name not in _RULES:
        raise NotSufficientError(f"is {name}")
    rule = _RULES[name]
    given = arguments(part)
    if rule.fixed and not is_known(given[0]):
        raise NotSufficientError(f"is {name} with an unknown {rule.fixed}")
    return Sufficient(rule.form, rule.scale is not None and not is_known(given[rule.scale]))


def _behind_a_hurdle(part: Variable) -> Variable | None:
    """The other component of a mixture with the constant 0."""
    if family(part) not in MIXTURES or len(components := part.owner.inputs[2:]) != 2:
        return None
    point, amount = sorted(components, key=lambda each: family(each) != "DiracDelta")
    if family(point) != "DiracDelta" or not isinstance(at := unwrap(arguments(point)[0]), Constant):
        return None
    return None if at.data.any() else amount
