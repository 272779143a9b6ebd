"""The one loop."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from bayesband.agent.learner import Learner
from bayesband.core.events import Event
from bayesband.simulation.delay import Delay
from bayesband.simulation.world import World


class Recorder(Protocol):
    """Measures a run, and changes nothing in it."""

    def record(self, t: int, event: Event) -> None:
        """Round t, from 0, has been played. The learner has not heard of it yet."""

    def results(self) -> dict[str, Any]:
        """After the last round: variables by name, each a scalar or an array over the kept rounds."""


def play(
    world: World, learner: Learner, delay: Delay, recorders: Sequence[Recorder], rounds: Iterable[int]
) -> dict[str, Any]:
    """Play one run, and return what the recorders found."""
    for t in rounds:
        context = world.next_context()
        choice = learner.choose(context)
        event = world.respond(choice, context)
        for recorder in recorders:
            recorder.record(t, event)
        arrived, parts = delay.arrivals(event)
        learner.learn(arrived)
        if parts and parts.now:
            learner.add_parts(*parts)
    return {name: value for recorder in recorders for name, value in recorder.results().items()}
