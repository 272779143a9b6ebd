"""The exact assessment of independent conjugate arms, and the choice between it and draws."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayesband.inference import families
from bayesband.inference.families.shapes import quantiles
from bayesband.inference.posterior import Population, Posterior
from bayesband.inference.stream import Stream
from bayesband.information import independent
from bayesband.information.assessment import Assessment
from bayesband.information.grid import FAST, PRECISE, Grid, Rule
from bayesband.information.sampled import Sampled
from bayesband.information.stopping import drawn_losses
from bayesband.model.actions import Actions

REPORT_DRAWS = 4000
SIMULATION_DRAWS = 1000
MOST_EXACT_ARMS = 3000
_MOST_CELLS = 3e7  # Arms times nodes.
_MOST_WORK = 2e10  # Multiplications for all the arms' gains.
_MOST_JOINT_TRIALS = {True: 16, False: 12}


class Exact(Assessment):
    """`sampled` makes the assessment from draws that takes over where a gain has no exact method."""

    def __init__(
        self,
        arms: tuple[Any, np.ndarray, float],
        grid: Grid,
        rule: Rule,
        view: independent.View,
        feedback: str,
        stream: Stream,
        sampled: Callable[[], Sampled],
    ) -> None:
        self._arms, self._grid, self._rule, self._view = arms, grid, rule, view
        self._feedback, self._stream, self._make_sampled = feedback, stream, sampled
        self.actions = Actions(len(view.mean))
        self._known = np.full(len(view.mean), np.nan)
        self._sampled: Sampled | None = None
        self.is_estimated = False
        independent.survey(grid, rule, view)
        self.mean, self.prob_best, self.regret = view.mean, view.prob_best, view.regret

    @cached_property
    def mean_variance(self) -> np.ndarray:  # type: ignore[override]
        found = np.empty(len(self))
        independent.mean_variance(self._view.covariance, self.prob_best, found)
        return found

    def quantile(self, level: float) -> np.ndarray:
        return quantiles(self._view.shapes, self.mean, level)

    def draws(self, count: int) -> np.ndarray:
        return families.draw_many_means(*self._arms, self._stream.state, count)

    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        return drawn_losses(*self._arms, stream.state, action, count)

    @cached_property
    def _has_exact_gains(self) -> bool:
        (state, design, _), live = self._arms, int(np.count_nonzero(self.prob_best))
        trials = independent.is_single_trial(self._view.shapes[0])
        if live == 1 or self._feedback == "full":
            return live == 1 or (trials and live <= _MOST_JOINT_TRIALS[self._rule.precise])
        if trials:
            return True
        widest = design[self._grid.made_for[:, 3].argmax()]
        outcomes = len(independent.futures(state, widest, self._arms[2], self._rule)[1])
        return outcomes * live * self._grid.nodes.shape[1] * (live + 60) <= _MOST_WORK

    def gains(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._has_exact_gains:
            self._sampled = self._make_sampled() if self._sampled is None else self._sampled
            self.is_estimated = True
            return self._sampled.gains(wanted)
        (state, design, sign), known = self._arms, self._known
        if self._feedback == "full" and np.isnan(known[0]):
            known[:] = independent.all_trials_gain(state, design, sign, self._grid, self._rule, self._view)
        for arm in np.flatnonzero(wanted & np.isnan(known)):
            known[arm] = independent.arm_gain(
                state, design[arm], sign, self._grid, self._rule, self._view, arm
            )
        return np.where(np.isnan(known), 0.0, known)[None], np.zeros(len(known))

    def replicated(self, name: str) -> np.ndarray:
        return np.array(
            [self.entropy()] if name == "entropy" else [self.regret if name == "regret" else self.prob_best]
        )

    def entropy(self) -> float:
        return independent.entropy(self.prob_best)

    def doubts(self) -> tuple[list[str], float]:
        return ([], 1.0) if self._sampled is None else self._sampled.doubts()

    def resolution(self) -> float:
        return 0.0


def assess(
    posterior: Posterior,
    context: np.ndarray,
    stream: Stream,
    *,
    items: np.ndarray | None = None,
    precise: bool = True,
    population: Population | None = None,
    candidates: np.ndarray | None = None,
) -> Assessment:
    """The assessment of the arms in `items`, or about all. `population` replaces the usual draws."""
    problem = posterior.problem
    actions = problem.actions if items is None else problem.actions.among(items)
    posterior.require_finite_mean(context)

    def sampled() -> Sampled:
        size = max(REPORT_DRAWS, min(40 * actions.items, 20_000)) if precise else SIMULATION_DRAWS
        drawn = population or posterior.population(size, stream)
        return Sampled(
            drawn, context, items, actions, stream, precise, candidates, posterior.marginals(context)
        )

    found = actions.single and actions.items <= MOST_EXACT_ARMS and posterior.independent_arms(context)
    if not found:
        return sampled()
    arms = (found[0], found[1] if items is None else found[1][items], problem.sign)
    rule, view = PRECISE if precise else FAST, independent.blank_view(actions.items)
    grid = independent.new_grid(*arms, rule, int(min(_MOST_CELLS / actions.items, 2e5)), view)
    return Exact(arms, grid, rule, view, problem.feedback, stream, sampled) if grid.nodes.size else sampled()
