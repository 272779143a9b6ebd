"""Exact assessments of independent arms, and that of conjugate ones, whose integrals are in `independent`."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesband.core.actions import Listed
from bayesband.core.finding import Finding
from bayesband.core.posterior import ConjugateArms
from bayesband.information.assessment import Assessment, Gains
from bayesband.information.entropy import entropy
from bayesband.information.exact import independent
from bayesband.information.exact.grid import Grid, Rule
from bayesband.information.losses import drawn_losses
from bayesband.information.parameters import parameter_gain
from bayesband.information.sampled.assessment import Sampled
from bayesband.numerics.estimate import Estimate
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.shapes import quantiles

_MOST_WORK = 2e10  # Multiplications for all the arms' gains.
_MOST_JOINT_TRIALS = 16
_MOST_JOINT_TRIALS_IN_A_RUN = 12


class Exact(Assessment):
    """From `figures` that are filled in. Where a gain has no exact method, `sampled` makes what takes over."""

    def __init__(
        self, actions: Listed, figures: independent.Figures, stream: Stream, sampled: Callable[[], Sampled]
    ) -> None:
        self.actions = self.candidates = actions
        self.is_estimated = False
        self.mean = figures.mean
        self.prob_best = figures.prob_best
        self.regret = figures.regret
        self._figures = figures
        self._stream = stream
        self._make_sampled = sampled
        self._gains = np.full(actions.count, np.nan)

    def mean_variance(self) -> np.ndarray:
        found = np.empty(len(self))
        independent.mean_variance(self._figures.covariance, self.prob_best, found)
        return found

    def entropy(self) -> float:
        return entropy(self.prob_best)

    def replicated_own_covariance(self) -> np.ndarray:
        return self._figures.covariance.diagonal()[None].copy()

    def findings(self) -> list[Finding]:
        return self._sampled.findings() if self.is_estimated else []

    def _known_gains(self, wanted: np.ndarray) -> Gains:
        """Those that have been worked out; or, if one that is wanted is missing, all of them from draws."""
        if np.isnan(self._gains[wanted]).any():
            self.is_estimated = True
            return self._sampled.gains(wanted)
        return Gains(np.where(np.isnan(self._gains), 0.0, self._gains)[None], variance=np.zeros(len(self)))

    @cached_property
    def _sampled(self) -> Sampled:
        return self._make_sampled()


class OfConjugateArms(Exact):
    """`arms` has a row for each arm."""

    def __init__(
        self,
        actions: Listed,
        arms: ConjugateArms,
        grid: Grid,
        rule: Rule,
        figures: independent.Figures,
        stream: Stream,
        sampled: Callable[[], Sampled],
    ) -> None:
        independent.integrate(grid, rule, figures)
        super().__init__(actions, figures, stream, sampled)
        self._design_of_every_arm = arms.design
        self._arms = arms._replace(design=arms.design[actions.lone_arms])
        self._grid = grid
        self._rule = rule

    def quantile(self, level: float) -> np.ndarray:
        return quantiles(self._figures.shapes, self.mean, level)

    def draws(self, count: int) -> np.ndarray:
        return families.drawn_means(self._arms, self._stream.state, count)

    def lead_variance(self, leader: int) -> np.ndarray:
        found = np.empty(len(self))
        independent.lead_variance(self._figures, leader, found)
        return found

    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        return drawn_losses(self._arms, stream.state, action, count)

    def gains(self, wanted: np.ndarray) -> Gains:
        known = self._gains
        if np.count_nonzero(self.prob_best) == 1:
            known[:] = 0.0
        elif self.actions.hides_unplayed and self._one_pull_is_quick:
            for action in np.flatnonzero(wanted & np.isnan(known)):
                known[action] = independent.arm_gain(
                    self._arms, action, self._grid, self._rule, self._figures
                )
        elif self._each_shows_every_arm and self._all_pulls_are_quick and np.isnan(known[0]):
            known[:] = independent.all_trials_gain(self._arms, self._grid, self._rule, self._figures)
        return self._known_gains(wanted)

    def parameter_gain(self, shares: np.ndarray) -> Estimate:
        arms = self._arms._replace(design=self._design_of_every_arm)
        return parameter_gain(
            self.candidates, shares, arms, lambda action: self._sampled.parameter_gain_of(action)
        )

    @property
    def _each_shows_every_arm(self) -> bool:
        """An action always shows its own arm, so they all do if they all show the same."""
        return len(self.candidates.sightings.arms) == 1

    @property
    def _pulls_are_trials(self) -> bool:
        return independent.is_single_trial(self._figures.shapes[0])

    @cached_property
    def _one_pull_is_quick(self) -> bool:
        if self._pulls_are_trials:
            return True
        contenders = np.count_nonzero(self.prob_best)
        sharpest = self._grid.made_for[:, 3].argmax()
        _, chances = independent.futures(self._arms, sharpest, self._rule)
        return len(chances) * contenders * self._grid.nodes.shape[1] * (contenders + 60) <= _MOST_WORK

    @property
    def _all_pulls_are_quick(self) -> bool:
        most = _MOST_JOINT_TRIALS if self._rule.precise else _MOST_JOINT_TRIALS_IN_A_RUN
        return self._pulls_are_trials and int(np.count_nonzero(self.prob_best)) <= most
