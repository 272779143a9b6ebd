"""Approximate posteriors that reweight their draws at each observation, and now and then renew them."""

import itertools
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from bayesband.blas import one_blas_thread
from bayesband.errors import DataError
from bayesband.inference.posterior import Points
from bayesband.inference.stream import Stream
from bayesband.inference.weighted import Weighted, effective_size, normalised
from bayesband.kernels import kernel
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows

RENEW_BELOW = 0.5
"""The share of the draws that the effective size may fall to."""


@kernel(allocates=False, sums=True, entry=True)
def _reweight(weights: np.ndarray, likelihood: np.ndarray, out: np.ndarray) -> float:
    """Put the new weights in `out`. Returns their effective size; 0 if too little is left to trust the rounding."""
    total, squares = 0.0, 0.0
    for draw in range(len(out)):
        out[draw] = weights[draw] * likelihood[draw]
        total += out[draw]
        squares += out[draw] * out[draw]
    for draw in range(len(out)):
        out[draw] *= 1 / total
    return total * total / squares if total > 1e-100 else 0.0


class Particles(Weighted):
    """Draws `z` on the unconstrained scale. `tuning` holds what the engine adapts, and its statistics."""

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem)
        self.settings, self.density = settings, problem.density
        self.tuning: dict[str, Any] = {}
        self._history, self._waiting = problem.no_rows, []  # type: ignore[var-annotated]
        self._since_renewal = 0.0

    @abstractmethod
    def start(self, stream: Stream) -> None:
        """Make the first draws, from the prior conditioned on the model's own observations."""

    @abstractmethod
    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        """Make draws that take in `rows`, whose log likelihood at the present ones is `scores` plus a constant."""

    def needs_review(self, rows: Rows) -> bool:
        """Whether the draws should be reviewed once they have taken in `rows`, even if they need no renewal."""
        return False

    def review(self, stream: Stream) -> None:
        """Check the draws against the whole history, and mend them. It follows every renewal too."""

    def place(self, z: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.z = np.asfortranarray(z)
        self.points = Points(self.problem, self.density.constrain(self.z))
        self.weights = np.full(len(z), 1 / len(z)) if weights is None else weights
        self._likelihoods: dict[tuple, tuple[Rows, np.ndarray]] = {}

    def history(self) -> Rows:
        """The distinct observations so far."""
        if self._waiting:
            self._history, self._waiting = Rows.joined([self._history, *self._waiting]).distinct(), []
        return self._history

    def record(self, rows: Rows) -> None:
        self._waiting.append(rows)
        if len(self._waiting) > max(256, self._history.size):
            self.history()

    def _due(self, observations: float) -> bool:
        every = self.settings.refit_every
        return every is not None and self._since_renewal + observations >= every

    def _likelihood(self, arm: int, value: float, context: np.ndarray) -> tuple[Rows, np.ndarray]:
        """One pull as a row, and its relative likelihood at each draw."""
        key, arms = (arm, value, context.tobytes()), len(self.problem.arms)
        if (known := self._likelihoods.get(key)) is not None:
            return known
        # Scoring every possible trial in one pass costs little more than scoring one.
        few = self.problem.outcomes.is_trial and not context.size and arms <= 32
        pulls = list(itertools.product(range(arms), (0.0, 1.0))) if few else [(arm, value)]
        rows = Rows.once(np.array([a for a, _ in pulls]), np.array([[y] for _, y in pulls]), context)
        scores = self.problem.log_likelihood(self.points.theta, rows).T
        table = np.exp(scores - np.maximum(scores.max(axis=1, keepdims=True), -1e300))
        found = {(*pull, key[2]): (rows.take(slice(i, i + 1)), table[i]) for i, pull in enumerate(pulls)}
        if len(self._likelihoods) < 256:
            self._likelihoods |= found
        return found[key]

    def observe(self, arm: int, value: float, context: np.ndarray, stream: Stream) -> None:
        row, likelihood = self._likelihood(arm, value, context)
        weights = np.empty(len(likelihood))
        size = _reweight(self.weights, likelihood, weights)
        if size < RENEW_BELOW * len(weights) or self._due(1) or self.needs_review(row):
            # Scoring again is exact where the likelihood has underflowed, and explains an impossible pull.
            return self._take_in(row, np.log(likelihood) if likelihood.all() else self.score(row), stream)
        self.weights, self._since_renewal = weights, self._since_renewal + 1
        self.record(row)

    def update(self, rows: Rows, stream: Stream) -> None:
        if rows.size:
            rows = rows.distinct()
            self._take_in(rows, self.score(rows), stream)

    def _take_in(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        weights = normalised(self.log_weights() + scores)
        renews = effective_size(weights) < RENEW_BELOW * len(weights) or self._due(rows.weights.sum())
        if not (renews or self.needs_review(rows)):
            return self._reweigh(rows, weights)
        # The work is done on a copy, so that an interruption leaves this one whole.
        twin = self.copy()
        with one_blas_thread():
            if renews:
                twin.renew(rows, scores, stream)
                twin._since_renewal = 0.0
                twin.record(rows)
            else:
                twin._reweigh(rows, weights)
            twin.review(stream)
        self.__dict__.update(twin.__dict__)

    def _reweigh(self, rows: Rows, weights: np.ndarray) -> None:
        self.weights = weights
        self._since_renewal += rows.weights.sum()
        self.record(rows)

    def log_weights(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def report(self, trouble: str) -> None:
        self.trouble = self.trouble or trouble

    def checkpoint(self) -> Any:
        return super().checkpoint(), len(self._waiting)

    def roll_back(self, checkpoint: Any) -> None:
        attributes, waiting = checkpoint
        super().roll_back(attributes)
        del self._waiting[waiting:]

    def copy(self) -> Self:
        twin = super().copy()
        twin.tuning = dict(self.tuning)
        twin._waiting = list(self._waiting)
        twin._likelihoods = dict(self._likelihoods)
        return twin

    def state(self) -> dict[str, np.ndarray]:
        return {
            "z": self.z,
            "theta": self.points.theta,
            "weights": self.weights,
            "since_renewal": np.array(self._since_renewal),
            **{f"seen_{name}": column for name, column in self.history()._asdict().items()},
            **{f"tuning_{name}": np.asarray(value, float) for name, value in self.tuning.items()},
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.place(state["z"], state["weights"])
        if not np.allclose(self.points.theta, state["theta"], rtol=1e-6):
            raise DataError(
                "this PyMC transforms the parameters differently from the one that stored the draws"
            )
        self._since_renewal = float(state["since_renewal"])
        self._history, self._waiting = Rows(*(state[f"seen_{name}"] for name in Rows._fields)), []
        tuning = {name: value for name, value in state.items() if name.startswith("tuning_")}
        self.tuning = {name.removeprefix("tuning_"): value[()] for name, value in tuning.items()}
