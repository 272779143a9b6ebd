"""One run, round by round. The faster loops are tested against this one."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from bayesband.agent.learner import Learner
from bayesband.core.events import Event
from bayesband.simulation.delay import Arrived, Delay
from bayesband.simulation.trial import Trial
from bayesband.simulation.world import World


class Recorder(Protocol):
    """Measures a run, and changes nothing in it."""

    def record(self, t: int, event: Event) -> None:
        """Round t, from 0, has been played. The learner has not heard of it yet."""

    def results(self) -> dict[str, Any]:
        """After the last round: variables by name, each a scalar or an array over the kept rounds."""


def play(
    world: World,
    learner: Learner,
    delay: Delay,
    recorders: Sequence[Recorder],
    rounds: Iterable[int],
    trial: Trial | None = None,
) -> None:
    """Play one run. A `trial` may close arms, or end it."""
    for t in rounds:
        context = world.next_context()
        if trial and not trial.goes_on(t):
            break
        choice = learner.choose(context)
        event = world.respond(choice, context)
        for recorder in recorders:
            recorder.record(t, event)
        learn(learner, delay.arrivals(event))


def learn(learner: Learner, arrived: Arrived) -> None:
    events, parts = arrived
    learner.learn(events)
    if parts and parts.now:
        learner.add_parts(*parts)
