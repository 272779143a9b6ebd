"""What the parts of `Agent` share."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesband.agent.experiment import Experiment
from bayesband.core.finding import Finding, warn
from bayesband.core.policy import Policy
from bayesband.core.times import duration_text
from bayesband.errors import BayesbandError
from bayesband.history.frame import as_frame
from bayesband.model.bandit import Bandit
from bayesband.posteriors.engines import Inference


class Handle:
    """An `Experiment`, with the warnings that have been raised about it."""

    def _adopt(self, experiment: Experiment, warned: set[tuple[str, str]]) -> None:
        self._experiment = experiment
        self._learner = experiment.learner
        self._problem = problem = experiment.problem
        self._current = experiment.current
        self._warned = warned
        # What the common case, one arm and one number, needs at hand.
        self._no_context = None if problem.round_contexts.data else problem.round_contexts.nothing
        is_plain = experiment.track.is_timeless and not problem.observed_data.no_pull
        self._limits = problem.reader.scalar_limits() if is_plain else {}

    @property
    def bandit(self) -> Bandit:
        """The problem."""
        return self._experiment.bandit

    @property
    def policy(self) -> Policy:
        """The policy, as an object that `Agent` and `simulate` take."""
        return self._experiment.policy

    @property
    def inference(self) -> Inference:
        """How the posterior is computed: ``.method``, ``.exact`` and ``.reason``."""
        found = self._experiment.inference.with_reward(self._problem)
        if (half_life := self._experiment.half_life) is None:
            return found
        unit = "" if isinstance(half_life, np.timedelta64) else " rounds or units of time"
        forgetting = f"events are discounted with a half-life of {duration_text(half_life)}{unit}, which is a heuristic"
        return dataclasses.replace(found, reason=f"{found.reason}; {forgetting}")

    @property
    def history(self) -> pd.DataFrame:
        """Every observation given to `update`, with a row for each arm that was seen in each round.

        ``time``, ``stratum``, ``id`` and ``probability`` are columns once they have been used.
        """
        with self._current:
            return as_frame(self._problem, self._experiment.history.everything())

    def _warn(self, findings: Iterable[Finding] | None = None, depth: int = 3) -> None:
        """Warn of each kind of finding the first time that it holds. By default, of the engine's."""
        for finding in self._experiment.posterior.findings if findings is None else findings:
            if finding.kind not in self._warned:
                self._warned.add(finding.kind)
                warn([finding], depth)


def require_chance(prob: Any) -> None:
    if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
        raise BayesbandError(f"prob={prob!r} must be between 0 and 1")
