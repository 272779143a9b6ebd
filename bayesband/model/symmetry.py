"""Which arms a model treats alike, so that swapping their parameters and outcomes changes nothing."""

import weakref

import numpy as np

from bayesband.model import fingerprint
from bayesband.model.problem import Problem

_MOST_SWAPS = 1000
_KNOWN: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def exchangeable(problem: Problem, records: np.ndarray) -> np.ndarray:
    """A number for each arm, shared by exchangeable arms whose `records` of their data are equal."""
    by_data = np.unique(records, return_inverse=True)[1]
    if by_data.max() == len(by_data) - 1:
        return by_data
    return np.unique(by_data * len(by_data) + exchangeable_arms(problem), return_inverse=True)[1]


def exchangeable_arms(problem: Problem) -> np.ndarray:
    """For each arm, the first that is exchangeable with it before any pull. One in doubt stands alone."""
    if problem not in _KNOWN:
        firsts = np.arange(len(problem.arms))
        # A row between the candidates may tell of several arms, though it is filed under one.
        has_other_values = problem.action and problem.action.columns
        if not (problem.parameters.reshaped or problem.observed_data.no_pull or has_other_values):
            _merge(firsts, _Swaps(problem))
        _KNOWN[problem] = firsts
    return _KNOWN[problem]


def _merge(firsts: np.ndarray, swaps: "_Swaps") -> None:
    tried = 0
    for arm in range(len(firsts)):
        for other in np.unique(firsts[:arm]):
            if swaps.changes_nothing(other, arm):
                firsts[arm] = other
                break
            tried += 1
            if tried > _MOST_SWAPS:
                return


class _Swaps:
    """The prior, the likelihood and the reward at a few points, with two arms swapped."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._points = fingerprint.probe_points(problem)
        graphs = [problem.log_prior_graph, problem.outcomes.log_likelihood, problem.reward.graph]
        self._program = problem.program(graphs)
        self._as_they_are = self._evaluate(np.arange(len(problem.arms)))

    def changes_nothing(self, first: int, second: int) -> bool:
        order = np.arange(len(self._problem.arms))
        order[[first, second]] = second, first
        found = self._evaluate(order)
        is_telling = np.isfinite(found).all(axis=1).any()
        return bool(is_telling) and np.allclose(found, self._as_they_are, 1e-10, 1e-12, equal_nan=True)

    def _evaluate(self, order: np.ndarray) -> np.ndarray:
        problem = self._problem
        parts = problem.parameters.layout.named(self._points["parameters"])
        theta = np.hstack([self._reordered(name, part, order) for name, part in parts.items()])
        values = problem.outcomes.by_arm_and_entry(self._points["outcomes"])[:, order]
        prior, likelihood, reward = self._program(
            theta, self._points["contexts"], problem.outcomes.spread(values)
        )
        return np.column_stack([prior, likelihood[:, order], reward[:, order]])

    def _reordered(self, name: str, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """A parameter's values, with the points first, in another order along the axis that is the arms'."""
        dims = self._problem.pymc_model.named_vars_to_dims.get(name) or ()
        axes = [axis for axis in range(1, values.ndim) if values.shape[axis] == len(order)]
        if dims and all(dims) and self._problem.outcomes.dim:
            axes = [axis for axis in axes if dims[axis - 1] == self._problem.outcomes.dim]
        return (values.take(order, axes[0]) if axes else values).reshape(len(values), -1)
