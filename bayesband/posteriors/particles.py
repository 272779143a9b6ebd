"""Approximate posteriors that reweight their draws at each observation, and now and then renew them."""

import itertools
import math
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.core.events import Event
from bayesband.core.finding import distinct
from bayesband.core.model import Model
from bayesband.core.posterior import Points
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.numerics.blas import one_blas_thread
from bayesband.numerics.kernels import kernel
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size, log_total, normalised
from bayesband.posteriors.observed_rows import ObservedRows
from bayesband.posteriors.weighted import Weighted

RENEW_BELOW = 0.5
"""The share of the draws that the effective size may fall to."""
_FROM_DRAWS = 1000, 4000  # The least and the most that are kept.
_LEAST_SHARE = 1 / 16
_NEGLIGIBLE = 1e-6  # Of a pull.


@kernel(allocates=False, sums=True, entry=True)
def _reweight(weights: np.ndarray, likelihood: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Put the new weights in `out`, and return Σ weight·likelihood and their effective size.

    That size is 0 if too little weight is left to trust the rounding.
    """
    total = 0.0
    squares = 0.0
    for draw in range(len(out)):
        out[draw] = weights[draw] * likelihood[draw]
        total += out[draw]
        squares += out[draw] * out[draw]
    for draw in range(len(out)):
        out[draw] *= 1 / total
    return total, total * total / squares if total > 1e-100 else 0.0


class _Pull(NamedTuple):
    """One pull as a row. Its likelihood at each draw is `relative` times exp(`log_scale`)."""

    row: Rows
    relative: np.ndarray
    log_scale: float


class Particles(Weighted):
    """Weighted draws. An event multiplies each weight by its likelihood, and uneven weights call for `renew`.

    Attributes
    ----------
    z
        The draws on the unconstrained scale, with the axes (draw, entry).
    tuning
        What the engine adapts, and its statistics.
    log_evidence
        An estimate of log p(events), the sum of each one's log Σ weight·likelihood. NaN where the engine has none.
    """

    def __init__(self, model: Model, settings: Any) -> None:
        super().__init__(model)
        self.settings = settings
        self.density = model.density
        self.tuning: dict[str, Any] = {}
        self._seen = ObservedRows(model.observed.emptied())
        self._since_renewal = 0.0
        self.refits = 0
        self.log_evidence = math.nan

    @abstractmethod
    def start(self, stream: Stream) -> None:
        """Make the first draws, from the prior conditioned on the model's own observations."""

    def start_from(self, z: np.ndarray) -> None:
        """The same, from draws that the user has: evenly thinned if they are many, and repeated if they are few."""
        count = getattr(self.settings, "particles", None) or int(np.clip(len(z), *_FROM_DRAWS))
        self.place(z[np.arange(count) * len(z) // count])
        self.record(self.model.observed.distinct())

    @abstractmethod
    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        """Make draws that take in `rows`, whose log likelihood at the present ones is `scores`."""

    def needs_review(self, rows: Rows) -> bool:
        """Whether the draws should be reviewed once they have taken in `rows`, even if they need no renewal."""
        return False

    def review(self, stream: Stream) -> None:
        """Check the draws against the whole history, and mend them. It follows every renewal too."""

    def place(self, z: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.z = np.asfortranarray(z)
        self.points = Points(self.model, self.density.constrain(self.z))
        self.weights = np.full(len(z), 1 / len(z)) if weights is None else weights
        self._likelihoods: dict[tuple, _Pull] = {}

    def history(self) -> Rows:
        """The distinct observations so far."""
        rows = self._seen.rows()
        self._seen = ObservedRows(rows if rows.weights.all() else rows.take(rows.weights != 0))
        return self._seen.rows()

    def record(self, rows: Rows) -> None:
        self._seen = self._seen.plus(rows)

    def is_worn(self, weights: np.ndarray, size: float) -> bool:
        """Whether weights of this effective size are too uneven to keep."""
        return size < RENEW_BELOW * len(weights)

    def is_due(self, observations: float) -> bool:
        """Whether so many more observations call for a renewal, however even the weights."""
        every = self.settings.refit_every
        return every is not None and self._since_renewal + observations >= every

    def _scored(self, arm: int, value: float, context: np.ndarray) -> _Pull:
        key = arm, value, context.tobytes()
        if (known := self._likelihoods.get(key)) is not None:
            return known
        pulls = [(arm, value)]
        if self.model.traits.is_trial and not self.model.traits.has_contexts and len(self.model.arms) <= 32:
            # Scoring every possible trial in one pass costs little more than scoring one.
            pulls = list(itertools.product(range(len(self.model.arms)), (0.0, 1.0)))
        rows = Rows.once(np.array([a for a, _ in pulls]), np.array([[y] for _, y in pulls]), context)
        scores = self.model.log_likelihood(self.points.theta, rows).T
        for position, (pull, own) in enumerate(zip(pulls, scores, strict=True)):
            log_scale = max(float(own.max()), -1e300)
            row = rows if len(pulls) == 1 else rows.take(slice(position, position + 1))
            found = _Pull(row, np.exp(own - log_scale), log_scale)
            if len(self._likelihoods) < 256:
                self._likelihoods[*pull, key[2]] = found
            if pull == key[:2]:
                known = found
        assert known is not None
        return known

    def observe(self, event: Event, stream: Stream) -> None:
        if len(event.arms) > 1 or len(event.values[0]) > 1:
            return super().observe(event, stream)
        pull = self._scored(int(event.arms[0]), float(event.values[0][0]), event.row_context)
        weights = np.empty(len(pull.relative))
        total, size = _reweight(self.weights, pull.relative, weights)
        if self.is_worn(weights, size) or self.is_due(1) or self.needs_review(pull.row):
            # Scoring again is exact where the likelihood has underflowed, and explains an impossible pull.
            scores = np.log(pull.relative) + pull.log_scale if pull.relative.all() else self.score(pull.row)
            return self._take_in(pull.row, scores, stream)
        self.weights = weights
        self.log_evidence += math.log(total) + pull.log_scale
        self._since_renewal += 1
        self.record(pull.row)

    def condition(self, rows: Rows, stream: Stream) -> None:
        if rows.size:
            rows = rows.distinct()
            self._take_in(rows, self.score(rows), stream)

    def retract(self, rows: Rows, stream: Stream) -> bool:
        """The weights 1/L have a finite variance if at least as much of each row stays as goes."""
        left = Rows.joined([self.history(), rows.scaled(-2.0)]).distinct()
        if (left.weights < -1e-9).any():
            return False
        self._divide(rows, stream)
        return True

    def _divide(self, rows: Rows, stream: Stream) -> None:
        self._take_in(rows.scaled(-1.0), np.where(self.alive(), -self.score(rows), 0.0), stream)

    def forget(self, share: float, stream: Stream) -> None:
        """At most half goes at a time, as in `retract`. Where little is kept, it is quicker to begin again."""
        events = self.history().without(self.model.observed)
        if not events.size or share == 1:
            return
        if share < _LEAST_SHARE:
            fresh = type(self)(self.model, self.settings)
            with one_blas_thread():
                fresh.start(stream)
            kept = events.scaled(share)
            fresh.condition(kept.take(kept.weights > _NEGLIGIBLE), stream)
            return vars(self).update(vars(fresh), findings=distinct(self.findings + fresh.findings))
        self._divide(events.scaled(1 - max(share, 0.5)), stream)
        self._seen = ObservedRows(self.history().take(self.history().weights > _NEGLIGIBLE))
        self.forget(min(2 * share, 1.0), stream)

    def _take_in(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        log_weights = self.log_weights() + scores
        weights = normalised(log_weights)
        renews = self.is_worn(weights, effective_size(weights)) or self.is_due(rows.weights.clip(0).sum())
        if not (renews or self.needs_review(rows)):
            return self._reweigh(rows, log_weights)
        # The work is done on a copy, so that an interruption leaves this one whole.
        copied = self.copy()
        with one_blas_thread():
            if renews:
                copied.renew(rows, scores, stream)
                copied._since_renewal = 0.0
                copied.record(rows)
            else:
                copied._reweigh(rows, log_weights)
            copied.review(stream)
        vars(self).update(vars(copied), refits=self.refits + 1)

    def _reweigh(self, rows: Rows, log_weights: np.ndarray) -> None:
        self.weights = normalised(log_weights)
        self.log_evidence += log_total(log_weights)
        self._since_renewal += rows.weights.clip(0).sum()
        self.record(rows)

    def log_weights(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def copy(self) -> Self:
        copied = super().copy()
        copied.tuning = dict(self.tuning)
        copied._likelihoods = dict(self._likelihoods)
        return copied

    def state(self) -> dict[str, np.ndarray]:
        return {
            "z": self.z,
            "theta": self.points.theta,
            "weights": self.weights,
            "log_evidence": np.array(self.log_evidence),
            "since_renewal": np.array(self._since_renewal),
            **self.history().state(),
            **{f"tuning_{name}": np.asarray(value, float) for name, value in self.tuning.items()},
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.place(state["z"], state["weights"])
        if not np.allclose(self.points.theta, state["theta"], rtol=1e-6):
            raise DataError(
                "this PyMC transforms the parameters differently from the one that stored the draws"
            )
        self.log_evidence = float(state.get("log_evidence", math.nan))  # Release 0.1.0 kept none.
        self._since_renewal = float(state["since_renewal"])
        self._seen = ObservedRows(Rows.restored(state))
        tuning = {name: value for name, value in state.items() if name.startswith("tuning_")}
        self.tuning = {name.removeprefix("tuning_"): value[()] for name, value in tuning.items()}
