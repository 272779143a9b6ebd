"""Totals over unequal exposures rank the arms by their traffic, and not by their rates.

An exposure is a known number for each arm to which its mean is proportional, whether it was written as a factor,
as a log offset or as a number of trials. So it is found by changing each constant, and watching the means.
"""

import contextlib
import math

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable

from bayesband.errors import ModelError
from bayesband.graph.graphs import (
    MIXTURES,
    Rebuilder,
    arguments,
    constant,
    depends,
    family,
    is_noisy,
    shape_of,
    sources,
    untruncated,
)
from bayesband.graph.program import Program
from bayesband.model.expectation.distributions import NoClosedFormError, distribution_mean
from bayesband.model.problem import Problem
from bayesband.model.questions.deterministics import outcome_as_reward
from bayesband.model.reading.outcomes import UNREADABLE


def unequal_exposures(problem: Problem) -> str | None:
    if problem.reward.is_named or len(problem.arms) < 2:
        return None
    [(name, channel)] = problem.outcomes.channels.items()
    name = problem.outcomes.variables[name][0].name
    probe = _Probe(problem)
    try:
        mean = Rebuilder()(channel.gather([_uncut_mean(part, problem) for part in channel.parts]))
    except (NoClosedFormError, ModelError):
        mean = None
    exposures = np.ones(len(problem.arms)) if mean is None else probe.exposures(mean)
    if np.ptp(exposures) > 1e-9 * exposures.max():
        cause = f"exposures differ ({_shown(exposures)}), so they would be ranked by their totals, not by their rates"
    elif (limits := probe.unequal_limits()) is not None:
        cause = f"exposures differ: it is censored or truncated at {_shown(limits)}, and so is the reward"
    else:
        return None
    rate = None if mean is None else probe.named_rate(mean, exposures)
    rewrite = f'pass reward="{rate}"'
    if rate is None:
        rewrite = 'add pm.Deterministic("per_unit", <each arm\'s mean at one exposure for all>), and pass '
        rewrite += 'reward="per_unit"'
    return (
        f'the reward is outcome "{name}", in which the arms\' {cause}. To compare rates, {rewrite}. If the outcome '
        f"as it stands is meant, pass reward={outcome_as_reward(problem)}"
    )


def _shown(values: np.ndarray) -> str:
    return ", ".join(f"{value:g}" for value in values[:4]) + ", ..." * (len(values) > 4)


def _uncut_mean(distribution: Variable, problem: Problem) -> Variable:
    """The mean with no censoring or truncation. A mixture's is the sum over its components."""
    name = family(distribution)
    if name == "Censored":
        return _uncut_mean(distribution.owner.inputs[0], problem)
    if name == "Truncated":
        return _uncut_mean(untruncated(distribution)[0], problem)
    if name == "TruncatedNormal":
        return pt.broadcast_to(arguments(distribution)[0], shape_of(distribution))
    if name == "LogNormal":  # Its noise multiplies the mean, but is no exposure.
        return pt.broadcast_to(pt.exp(arguments(distribution)[0]), shape_of(distribution))
    if name == "WeibullBeta":  # Nor is its shape.
        return pt.broadcast_to(arguments(distribution)[1], shape_of(distribution))
    if name in MIXTURES and len(distribution.owner.inputs) > 3:
        weights, *components = distribution.owner.inputs[1:]
        return pt.add(*(weights[..., k] * _uncut_mean(each, problem) for k, each in enumerate(components)))
    return distribution_mean(distribution, problem.outcomes.intervals)


class _Probe:
    """A problem's graphs at a few parameters in general position."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        [self._channel] = problem.outcomes.channels.values()
        parameters = problem.parameters
        theta = np.random.default_rng(0).uniform(0.3, 0.9, (3, parameters.size))
        theta[:, parameters.positions(parameters.discrete)] = 1
        self._theta = np.clip(theta, *parameters.limits)

    def values(self, graph: Variable) -> np.ndarray:
        problem = self._problem
        program = Program([problem.parameters.layout, problem.contexts.layout], [graph])
        return program(self._theta, problem.contexts.probes())[0]

    def exposures(self, mean: Variable) -> np.ndarray:
        """The known factor of each arm's mean; all 1 if it cannot be an exposure."""
        problem = self._problem
        means = self.values(mean)
        ones = np.ones(len(problem.arms))
        is_amount = (problem.outcomes.limits[0] >= 0).all() or problem.observed_data.pulls.any()
        if not is_amount:  # A factor of a signed mean is as likely the scale of its prior.
            return ones
        found = ones.copy()
        for known in filter(self._may_differ_by_arm, sources([mean])):
            # It may be an index or a shape.
            with (
                contextlib.suppress(*UNREADABLE),
                np.errstate(all="ignore"),
            ):
                found *= self._factor(mean, known, means)
        with np.errstate(all="ignore"):
            rates = means[:, found > 0] / found[found > 0]
        # If nothing else tells the arms apart, the factor is a feature in a linear model.
        is_exposure = (found >= 0).all() and not np.allclose(rates, rates[:, :1], 1e-9, 0)
        return found if is_exposure else ones

    def _may_differ_by_arm(self, variable: Variable) -> bool:
        if not (isinstance(variable, Constant) and hasattr(variable, "dtype")):
            return False
        if np.isin(variable.data, (0, 1)).all():  # An indicator is no exposure.
            return False
        if variable.data.size == 1:
            return self._problem.outcomes.by_arm
        return variable.data.size == len(self._problem.arms) and np.ptp(variable.data * 1.0) > 0

    def _factor(self, mean: Variable, known: Constant, means: np.ndarray) -> np.ndarray:
        """A constant's part in each arm's exposure: itself, its reciprocal, its exponential, or none."""
        data = known.data * 1
        doubled, raised = (
            self.values(Rebuilder({known: constant(new)})(mean)) for new in (2 * data, data + 1)
        )
        cases = [
            (np.isclose(changed, ratio * means, 1e-9, 0) & (means != 0)).all(axis=0)
            for changed, ratio in ((doubled, 2), (doubled, 0.5), (raised, math.e), (raised, 1 / math.e))
        ]
        data = data.ravel() * 1.0
        return np.select(cases, [data, 1 / data, np.exp(data), np.exp(-data)], 1.0)

    def unequal_limits(self) -> np.ndarray | None:
        """Each arm's known point of censoring or truncation, if they differ."""
        limits = [self._limits(part) for part in self._channel.parts]
        for side in (1, 0):
            graph = self._channel.gather([ends[side] for ends in limits])
            if not depends(graph, self._problem.parameters.symbols.values()):
                values = self.values(graph)[0]
                if (values != values[0]).any():
                    return values
        return None

    @staticmethod
    def _limits(distribution: Variable) -> list[Variable]:
        is_cut = family(distribution) in ("Censored", "Truncated", "TruncatedNormal")
        ends = distribution.owner.inputs[-2:] if is_cut else [constant(-np.inf), constant(np.inf)]
        return [pt.broadcast_to(end * 1.0, shape_of(distribution)) for end in ends]

    def named_rate(self, mean: Variable, exposures: np.ndarray) -> str | None:
        """A variable of the model that is in proportion to the mean per unit of exposure."""
        problem = self._problem
        means = self.values(mean)
        for variable in [*problem.pymc_model.deterministics, *problem.pymc_model.free_RVs]:
            with contextlib.suppress(*UNREADABLE), np.errstate(all="ignore"):
                graph = problem.outcomes.one_round(variable)
                is_known = not (depends(graph, problem.outcomes.symbols) or is_noisy(graph))
                if is_known and shape_of(graph) == exposures.shape:
                    ratios = (self.values(graph) * exposures / means)[:, exposures > 0]
                    if ratios.flat[0] > 0 and np.allclose(ratios, ratios.flat[0], 1e-9, 0):
                        return variable.name
        return None
