"""Expected rewards as averages over simulated pulls.

Each value of θ gets pulls of its own. The error is then noise that differs from draw to draw, so it favours no arm,
and it widens the posterior of the means: it reaches P(A*), the regrets and the stopping rule with no further step.
"""

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.graph.graphs import Rebuilder
from bayesband.graph.program import Program
from bayesband.model.contexts import Contexts
from bayesband.model.expectation.linearity import Channels, involved
from bayesband.model.parameters import Parameters, draw

SIMULATED_PULLS = 2000
SIMULATED = f"expected rewards are approximate, from {SIMULATED_PULLS:,} simulated pulls"


class Simulator:
    """E[graph | θ, context] for each arm, from `SIMULATED_PULLS` draws of the outcomes."""

    def __init__(
        self, graph: Variable, channels: Channels, parameters: Parameters, contexts: Contexts
    ) -> None:
        drawn = Rebuilder()
        for symbol in sorted(channels, key=lambda each: len(involved(each, channels))):
            channel = channels[symbol]
            drawn.made[symbol] = drawn(channel.gather(channel.parts)).astype("float64")
        self._pulls = Program([parameters.layout, contexts.layout], [drawn(graph)])

    def __call__(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = []
        for point, context in zip(theta, contexts, strict=True):
            [rewards] = draw(self._pulls, point[None], context[None], rng=rng, size=SIMULATED_PULLS)
            means.append(rewards.mean(axis=0))
        return np.array(means)
