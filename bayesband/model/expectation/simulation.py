"""Expected rewards as averages over simulated pulls, and a test of whether their error can decide a comparison.

Each value of θ gets pulls of its own. The error is then noise that differs from draw to draw, so it favours no arm.
But it widens the posterior of the means, and so it must be small beside that posterior or beside the arms' gaps.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.graph.graphs import MIXTURES, Rebuilder, depends, family, is_whole, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Program
from bayesband.graph.scoring import Guards
from bayesband.model.expectation.linearity import Channels, involved
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.outcomes import Channel
from bayesband.model.reading.parameters import Parameters, draw

PULLS = 1000
"""In one average. An expected reward takes at least two, whose difference shows the error."""
SIMULATED = f"expected rewards are approximate, from {2 * PULLS:,} or more simulated pulls"
_IN_A_TAIL = 5  # Of the pulls, at each end.
_MOST_STRETCHED = 4  # Importance weights degenerate in more dimensions.
_CELLS = 1 << 16  # Pulls times arms, at one time.


class Simulator:
    """E[graph | θ, context] for each arm, from `PULLS` draws of the outcomes.

    A plain average would miss a rare outcome. So R = clip(R) + (R - clip(R)), where the clip is at the pulls' outer
    quantiles, and the second term is found by importance sampling, from the same pulls stretched outwards.
    """

    def __init__(
        self, graph: Variable, channels: Channels, parameters: Parameters, contexts: Contexts
    ) -> None:
        read = involved(graph, channels)
        channels = {symbol: each for symbol, each in channels.items() if symbol in read}
        drawn = Rebuilder()
        for symbol in sorted(channels, key=lambda each: len(involved(each, channels))):
            channel = channels[symbol]
            drawn.made[symbol] = drawn(channel.gather(channel.parts)).astype("float64")
        inputs = [parameters.layout, contexts.layout]
        smooth = [each for each in channels.values() if _can_be_stretched(each, channels)]
        smooth = smooth if len(smooth) <= _MOST_STRETCHED else []
        log_density = pt.add(0.0, 0.0, *(each.log_likelihood() for each in smooth))
        [log_density] = simplified(Guards(Intervals(parameters.supports))(log_density))
        self._arms = graph.type.shape[0] or next(iter(channels)).type.shape[0]
        self._is_stretched = [any(each is other for other in smooth) for each in channels.values()]
        self._pulls = Program(inputs, [drawn.made[symbol] for symbol in channels])
        self._scores = Program([*inputs, *channels], [graph, log_density])

    def __call__(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        step = max(_CELLS // (PULLS * self._arms), 1)
        starts = range(0, len(theta), step)
        return np.concatenate([self._mean(theta[i : i + step], contexts[i : i + step], rng) for i in starts])

    @np.errstate(all="ignore")
    def _mean(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Outcomes have the axes (arm, ..., draw, pull), and rewards (arm, draw, pull)."""
        shape = len(theta), PULLS
        inputs = [np.asfortranarray(each.repeat(PULLS, axis=0)) for each in (theta, contexts)]

        def by_pull(arrays: list[np.ndarray]) -> list[np.ndarray]:
            return [np.moveaxis(each, 0, -1).reshape(*each.shape[1:], *shape) for each in arrays]

        def scores(outcomes: list[np.ndarray]) -> list[np.ndarray]:
            return by_pull(self._scores(*inputs, *(each.reshape(*each.shape[:-2], -1) for each in outcomes)))

        outcomes = by_pull(draw(self._pulls, *inputs, rng=rng, size=len(inputs[0])))
        rewards, log_density = scores(outcomes)
        if not any(self._is_stretched):
            return rewards.mean(axis=-1).T
        jacobian = 1.0
        for position in np.flatnonzero(self._is_stretched):
            outcomes[position], slope = _stretched(outcomes[position])
            jacobian = jacobian * slope
        far_rewards, far_log_density = scores(outcomes)
        weights = jacobian * np.exp(far_log_density - log_density)
        ordered = np.sort(rewards * 1.0, axis=-1)
        low, high = ordered[..., [_IN_A_TAIL]], ordered[..., [-1 - _IN_A_TAIL]]
        tails = np.where(weights > 0, weights * (far_rewards - np.clip(far_rewards, low, high)), 0.0)
        return (np.clip(rewards, low, high) + tails).mean(axis=-1).T


def _can_be_stretched(channel: Channel, channels: Channels) -> bool:
    """Whether it is a scalar with a density and no point mass, on which no other outcome depends."""
    has_density = all(
        not is_whole(part) and family(part) not in ("CustomDist", "Censored", "DiracDelta", *MIXTURES)
        for part in channel.parts
    )
    is_parent = any(depends(part, [channel.value]) for each in channels.values() for part in each.parts)
    return channel.value.ndim == 1 and has_density and not is_parent


def _stretched(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A standard score z becomes sinh(2·arcsinh z) = 2z·√(1 + z²), which takes 1 to 2.8 and 2 to 9. Also the slope."""
    centre = values.mean(axis=-1, keepdims=True)
    offsets = values - centre
    squares = offsets**2
    factor = np.sqrt(1 + squares / (squares.mean(axis=-1, keepdims=True) + 1e-300))
    return centre + 2 * offsets * factor, 4 * factor - 2 / factor


@np.errstate(all="ignore")
def error_can_decide(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the error in the average of two independent simulations can change how some two arms compare.

    Each has the axes (draw, arm). An error of a third of the posterior's standard deviation is allowed, since it moves
    the chance that one arm is better by 0.013 at most. It is measured twice: in the variance of a difference, which
    shows rare large errors; and in the variance of its sign, which a few extreme draws of θ cannot hide.
    """
    for arm in range(1, first.shape[1]):
        one, other = (each[:, :arm] - each[:, [arm]] for each in (first, second))
        gap = (one + other) / 2
        variance = gap.var(axis=0)
        is_uncertain = gap.mean(axis=0) ** 2 < 9 * variance
        is_blurred = is_uncertain & (((one - other) ** 2).mean(axis=0) / 4 > 0.1 * variance)
        disagreement = 1 - (np.sign(one) * np.sign(other)).mean(axis=0)
        allowed = 0.4 * (1 - np.sign(gap).mean(axis=0) ** 2) + 0.01 + 4 / len(gap)
        if (is_blurred | (disagreement > allowed)).any():
            return True
    return False
