"""Expected rewards of several whole outcomes, as the sum Σ_y P(y | θ)·R(y) over their joint values."""

import math

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.graph.graphs import Rebuilder, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Layout, Program
from bayesband.graph.scoring import Guards
from bayesband.model.expectation.linearity import Channels, involved
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.parameters import Parameters
from bayesband.model.reading.rowwise import over_rows

_MOST_TERMS = 1 << 15
_MASS_LEFT_OUT = 1e-9
_CELLS = 1 << 20  # Terms times arms times draws, in one evaluation.


class JointSum:
    """E[graph | θ, context] for each arm. The box of values around 0 grows until it holds all the mass."""

    def __init__(
        self, graph: Variable, channels: Channels, parameters: Parameters, contexts: Contexts
    ) -> None:
        intervals = Intervals(parameters.supports)
        ordered = sorted(channels, key=lambda each: len(involved(each, channels)))
        for symbol in ordered:
            intervals.known[symbol] = intervals(channels[symbol].gather(channels[symbol].parts))
        self._low = np.concatenate([intervals(symbol)[0].min(axis=0).ravel() for symbol in ordered])
        self._high = np.concatenate([intervals(symbol)[1].max(axis=0).ravel() for symbol in ordered])
        self._arms = ordered[0].type.shape[0]

        # Every arm is scored at the same point of the box.
        entries = Layout({str(i): symbol.type.shape[1:] for i, symbol in enumerate(ordered)})
        point = pt.tensor(shape=(entries.size,), dtype="float64")
        at_point = Rebuilder()
        for symbol, span in zip(ordered, entries.spans.values(), strict=True):
            at_point.made[symbol] = pt.broadcast_to(
                point[span].reshape(symbol.type.shape[1:]), symbol.type.shape
            )
        log_chance = pt.add(*(each.log_likelihood() for each in channels.values()), 0.0)
        [log_chance] = simplified(Guards(Intervals(parameters.supports))(log_chance))
        box = pt.tensor(shape=(None, entries.size), dtype="float64")
        graphs = [over_rows(at_point(each), {point: box}) for each in (log_chance, graph)]
        self._terms = Program([parameters.layout, contexts.layout, box], graphs)

    def __call__(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = np.empty((len(theta), self._arms))
        waiting = np.arange(len(theta))
        reach = 15.0
        while len(waiting):
            low = np.maximum(self._low, -reach)
            high = np.minimum(self._high, reach)
            box = _points(low, high)
            pieces = np.array_split(
                waiting, min(len(waiting), len(waiting) * len(box) * self._arms // _CELLS + 1)
            )
            mass, total = np.hstack([self._sums(theta[each], contexts[each], box) for each in pieces])
            means[waiting] = total
            is_everything = (low == self._low).all() and (high == self._high).all()
            waiting = waiting[(mass < 1 - _MASS_LEFT_OUT).any(axis=1) & ~is_everything]
            reach = math.ceil(1.6 * reach)
        return means

    @np.errstate(all="ignore")
    def _sums(self, theta: np.ndarray, contexts: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The mass in the box and its part of the mean, each with the axes (draw, arm)."""
        log_chances, rewards = self._terms(theta, contexts, box[..., None])
        chances = np.nan_to_num(np.exp(log_chances))
        return np.array([chances.sum(axis=1), np.where(chances > 0, chances * rewards, 0.0).sum(axis=1)])


def _points(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A row for each whole point of a box."""
    sizes = np.maximum(high - low + 1, 1)
    if sizes.prod() > _MOST_TERMS:
        raise ModelError(f"the expected reward needs a sum of more than {_MOST_TERMS:,} terms")
    return np.indices(sizes.astype(int)).reshape(len(sizes), -1).T + low
