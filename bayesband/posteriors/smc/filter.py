"""A particle filter for parameters that drift (Gordon, Salmond and Smith, 1993).

A step of drift moves each particle by a draw from the step, and an event multiplies its weight by the likelihood. When
half the effective size is lost, the latest move is drawn again from resampled ancestors, as many times over as it takes
to find enough particles that explain this time's events. Nothing older is kept, so a round's work never grows.

Arms that are provably independent each have their own weights, as separate filters would. Most such arms are filtered
exactly instead, by `quadrature`.
"""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.core.finding import distinct
from bayesband.core.model import Model
from bayesband.core.posterior import Points, Population, Posterior
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.numerics.blas import one_blas_thread
from bayesband.numerics.samplers import pick
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size, normalised, systematic
from bayesband.posteriors.particles import RENEW_BELOW
from bayesband.posteriors.smc.posterior import SequentialMonteCarlo

_PARTICLES = 4000
_MORE_EFFORT = 4
_MOST_PARTICLES = 64_000  # That it takes unasked.
_MOST_IN_A_RERUN = 1e9  # Particles times entries times steps.
_MANY_JUMPS = 20
_TRIED_JUMPS = 256
_MOST_CELLS = 4_000_000  # Proposals times entries, in one renewal.
_MOST_DRAWS = 40_000_000  # The same, times steps.
_VARIED = 0.1  # Distinct values, as a share of the particles.
_FEW_VALUES = 8
_MOST_LEAN = 3.3
_STORED = ("theta", "weights", "anchors", "parents")  # What files call the fields of `_Particles`.


class _Particles(NamedTuple):
    """θ with the axes (particle, entry), and `weights` with the axes (group, particle).

    An entry's `anchors` are its values when it last moved far, so that near copies can be told from distinct values.
    Its `parents` are its values at the time before.
    """

    theta: np.ndarray
    weights: np.ndarray
    anchors: np.ndarray
    parents: np.ndarray


class ParticleFilter(Posterior):
    """A *group* is some entries of θ that are weighted together. Arrays are replaced, and never changed in place."""

    def __init__(self, model: Model, settings: Any) -> None:
        super().__init__(model)
        assert model.drift is not None
        self.settings = dataclasses.replace(settings, particles=settings.particles or _PARTICLES)
        self._drift = model.drift
        self._by_arm = model.drift.entries_by_arm
        self._rows = model.observed.emptied()  # Those seen at the present time.
        self._gap = 0  # The steps from `_before` to the present, or 0 at the first time.

    def start(self, stream: Stream) -> None:
        """At the first time θ has not moved, so SMC for a fixed θ serves."""
        fixed = SequentialMonteCarlo(self.model, self.settings)
        with one_blas_thread():
            fixed.start(stream)
        fixed.condition(self._rows, stream)
        self.findings = distinct(self.findings + fixed.findings)
        theta = fixed.points.theta
        self._now = self._before = _Particles(
            theta, np.tile(fixed.weights, (len(self._by_arm) if self._by_arm else 1, 1)), theta, theta
        )
        self._lean = np.zeros(theta.shape[1])
        self._missed = np.zeros(len(self._groups))

    @property
    def _groups(self) -> list[np.ndarray]:
        return self._by_arm or [np.arange(self._now.theta.shape[1])]

    def _of_group(self, rows: Rows, group: int) -> Rows:
        return rows.take(rows.arms == group) if self._by_arm else rows

    def advance(self, steps: int, stream: Stream) -> None:
        if steps:
            moved = self._drift.advance(self._now.theta, steps, stream.rng)
            vars(self).update(
                _before=self._now,
                _now=self._now._replace(theta=moved, parents=self._now.theta),
                _lean=self._leaning()[1],
                _gap=steps,
                _rows=self._rows.emptied(),
            )

    def condition(self, rows: Rows, stream: Stream) -> None:
        if not rows.size:
            return
        rows = rows.distinct()
        copied = self.copy()
        copied._rows = Rows.joined([self._rows, rows])
        if copied._rows.size % 256 < rows.size:
            copied._rows = copied._rows.distinct()
        weights = self._now.weights.copy()
        worn = []
        for group in np.unique(rows.arms).tolist() if self._by_arm else [0]:
            scores = self.model.total_log_likelihood(self._now.theta, self._of_group(rows, group))
            with np.errstate(divide="ignore", invalid="ignore"):
                weights[group] = normalised(np.log(weights[group]) + scores)
            if not effective_size(weights[group]) >= RENEW_BELOW * len(scores):
                worn.append(group)
        copied._now = self._now._replace(weights=weights)
        if worn and self._gap:
            copied._renew(worn.copy(), stream)
        elif worn:
            copied.start(stream)
        if worn and np.abs(copied._leaning()[0]).max() > _MOST_LEAN:
            copied.note(
                "lag",
                "the data keep pushing the particle filter one way, faster than the drift allows, so it lags and its "
                "intervals are too narrow; give the drift wider steps, or heavier tails",
            )
        if self._gap:
            copied._look_for_missed_jumps(rows, stream)
        vars(self).update(vars(copied))

    def _look_for_missed_jumps(self, rows: Rows, stream: Stream) -> None:
        """A jump may be too rare for any particle to have made it.

        For each group, a CUSUM (Page, 1954) adds up how much better the rows fit when one entry is redrawn. That is a
        missed jump once it outweighs the odds against a jump.
        """
        theta, weights = self._now.theta, self._now.weights
        chances = 1 - (1 - self._drift.chances) ** self._gap
        is_rare = (chances > 0) & (chances * len(theta) < _MANY_JUMPS)
        self._missed = self._missed.copy()
        for group in np.unique(rows.arms).tolist() if self._by_arm else [0]:
            if not len(entries := self._groups[group][is_rare[self._groups[group]]]):
                continue
            some = theta[systematic(weights[group], _TRIED_JUMPS, stream.rng)]
            jumped = some.copy()
            redrawn = np.arange(_TRIED_JUMPS), stream.rng.choice(entries, _TRIED_JUMPS)
            jumped[redrawn] = self.model.draw_prior(_TRIED_JUMPS, stream.rng)[redrawn]
            scores = self.model.total_log_likelihood(np.vstack([some, jumped]), self._of_group(rows, group))
            staying, jumping = np.logaddexp.reduce(scores.reshape(2, -1), axis=1)
            self._missed[group] = np.fmax(self._missed[group] + jumping - staying, 0.0)
            if self._missed[group] > -np.log(chances[entries].sum()):
                self.note(
                    "jump",
                    "the data point to a jump that the particle filter has not followed, since it is too rare for "
                    "its particles; use more of them, as in bb.SMC(particles=200_000), or a larger chance in Redraw",
                )

    def with_more_effort(self, steps: int, stream: Stream) -> "ParticleFilter | None":
        size, width = self._now.theta.shape
        more = _MORE_EFFORT * size
        has_failed = any(each.code in ("collapse", "lag", "jump") for each in self.findings)
        if (
            not (has_failed and self.settings.moves)
            or more > _MOST_PARTICLES
            or more * width * steps > _MOST_IN_A_RERUN
        ):
            return None
        fresh = ParticleFilter(self.model, dataclasses.replace(self.settings, particles=more))
        fresh.start(stream)
        return fresh

    def _leaning(self) -> tuple[np.ndarray, np.ndarray]:
        """How far the data have moved each entry's past, in standard deviations; and how much of that carries on.

        Particles cannot follow a past that has moved beyond their own tails. Under the model it is at most like a
        standard Normal.
        """
        owners = np.empty(len(self._lean), int)
        for group, entries in enumerate(self._groups):
            owners[entries] = group
        old_mean, old_spread = _moments(self._before.theta, self._before.weights[owners].T)
        weights = self._now.weights[owners].T
        mean, spread = _moments(self._now.theta, weights)
        parents_mean, parents_spread = _moments(self._now.parents, weights)
        covariance = np.einsum(
            "ij,ij,ij->j", weights, self._now.theta - mean, self._now.parents - parents_mean
        )
        lean = self._lean + (parents_mean - old_mean) / old_spread
        carried = covariance / (spread * parents_spread) * np.minimum(spread / old_spread, 1)
        return lean, lean * carried

    def _renew(self, worn: list[int], stream: Stream) -> None:
        """A group takes four times the proposals until its particles are varied, or more would not make them so."""
        size, width = self._now.theta.shape
        most = max(min(_MOST_CELLS // width, _MOST_DRAWS // self._drift.draws_over(self._gap) // width), size)
        rows = self._rows.distinct()
        theta, weights, anchors, parents = (array.copy(order="K") for array in self._now)
        variety = dict.fromkeys(worn, 0.0)
        count = size
        while worn:
            proposed = self._proposals(worn, count, stream)
            for group in worn.copy():
                scores = self.model.total_log_likelihood(proposed.theta, self._of_group(rows, group))
                if scores.max() == -np.inf:
                    if count < most:
                        continue
                    raise DataError(
                        "an outcome is impossible at every particle; correct it, or widen the drift"
                    )
                entries = self._groups[group]
                kept = np.ix_(systematic(normalised(scores), size, stream.rng), entries)
                theta[:, entries] = proposed.theta[kept]
                anchors[:, entries] = _moved_anchors(proposed.theta[kept], proposed.anchors[kept])
                parents[:, entries] = proposed.parents[kept]
                weights[group] = 1 / size
                before, variety[group] = variety[group], _variety(anchors[:, entries])
                is_varied = (
                    variety[group] >= _VARIED * size or _FEW_VALUES * 4 < variety[group] < 1.2 * before
                )
                if count == most or (is_varied and effective_size(normalised(scores)) >= RENEW_BELOW * size):
                    worn.remove(group)
            count = min(4 * count, most)
        self._now = _Particles(theta, weights, anchors, parents)
        if (fewest := min(variety.values())) < _FEW_VALUES:
            self.note(
                "collapse",
                f"the particle filter was down to about {fewest:.0f} distinct values of a parameter, so its posterior "
                "may be too narrow or misplaced. The data are sharp beside the drift, or moved further than it allows; "
                "use more particles, as in bb.SMC(particles=50_000), a wider drift, or under Redraw a tighter prior",
            )

    def _proposals(self, groups: list[int], count: int, stream: Stream) -> _Particles:
        """Draws from the prediction for the present time. Only these groups' entries are to be used."""
        before = self._before
        theta = np.asfortranarray(before.theta[np.arange(count) % len(before.theta)])
        anchors = np.empty_like(theta)
        for group in groups:
            entries = self._groups[group]
            ancestors = np.ix_(systematic(before.weights[group], count, stream.rng), entries)
            theta[:, entries] = before.theta[ancestors]
            anchors[:, entries] = before.anchors[ancestors]
        return _Particles(self._drift.advance(theta, self._gap, stream.rng), np.empty(0), anchors, theta)

    def can_explain(self, parts: Iterable[Rows]) -> bool:
        rows = Rows.joined(list(parts))
        return self.model.total_log_likelihood(self._now.theta, rows).max() > -np.inf

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        if not (self._gap or self._rows.size or self.model.observed.size or self.model.density.has_rest):
            return self.model.draw_prior(count, stream.rng)
        if count == 1:
            return self._assembled([np.array([pick(stream.state, weights)]) for weights in self._now.weights])
        size = len(self._now.theta)
        return self._assembled([stream.rng.choice(size, count, p=weights) for weights in self._now.weights])

    def _assembled(self, positions: list[np.ndarray]) -> np.ndarray:
        theta = np.empty((len(positions[0]), self._now.theta.shape[1]), order="F")
        for entries, own in zip(self._groups, positions, strict=True):
            theta[:, entries] = self._now.theta[own[:, None], entries]
        return theta

    def population(self, size: int, stream: Stream) -> Population:
        if self.model.traits.has_simulated_means:
            return super().population(size, stream)
        if not self._by_arm:
            return Population(Points(self.model, self._now.theta), self._now.weights[0])
        # More points than particles would claim an accuracy that the filter lacks.
        size = min(size, len(self._now.theta))
        positions = [stream.rng.permutation(systematic(each, size, stream.rng)) for each in self._now.weights]
        return Population.of(self.model, self._assembled(positions))

    def copy(self) -> Self:
        return copy.copy(self)

    def state(self) -> dict[str, np.ndarray]:
        now = zip((f"now_{name}" for name in _STORED), self._now, strict=True)
        before = zip((f"before_{name}" for name in _STORED), self._before, strict=True)
        return (
            dict([*now, *before])
            | self._rows.state()
            | {"gap": np.array(self._gap), "lean": self._lean, "missed": self._missed}
        )

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._now, self._before = (
            _Particles(*(state[f"{part}_{name}"] for name in _STORED)) for part in ("now", "before")
        )
        self._rows = Rows.restored(state)
        self._gap = int(state["gap"])
        self._lean = state["lean"]
        self._missed = state.get("missed", np.zeros(len(self._groups)))  # Release 0.2.0 kept none.


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and its standard deviation, which is never quite 0."""
    mean = np.einsum("ij,ij->j", weights, values)
    return mean, np.sqrt(np.einsum("ij,ij->j", weights, (values - mean) ** 2)) + 1e-9 * np.abs(mean) + 1e-100


def _moved_anchors(theta: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """A value counts as new once it is a quarter of the posterior's standard deviation from its anchor."""
    return np.where(np.abs(theta - anchors) > theta.std(axis=0) / 4, theta, anchors)


def _variety(anchors: np.ndarray) -> float:
    """The least effective number of distinct values, of any entry that is continuous."""
    continuous = anchors.T[(anchors % 1).any(axis=0)]
    sizes = (effective_size(np.unique(each, return_counts=True)[1] * 1.0) for each in continuous)
    return min(sizes, default=np.inf)
