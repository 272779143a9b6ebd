"""The `Interim` of one run that is played through its `Learner`."""

import functools
from typing import Any

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.events import Event
from bayesband.core.posterior import Points, Population
from bayesband.information.assess import assess
from bayesband.information.assessment import Assessment
from bayesband.information.look import Known, OneRun
from bayesband.information.means import DRAWS_AT_A_LOOK, Means, means_of
from bayesband.model.bandit import problem_of
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.simulation.interim import Interim, Truth
from bayesband.simulation.recorders import Run

_ONLY = np.zeros(1, np.int64)


class Trial:
    """`looking` serves a protocol's draws, so that asking for information changes nothing that it decides."""

    def __init__(self, run: Run, looking: Stream) -> None:
        self._run = run
        self._looking = looking
        self._problem = problem_of(run.plan.bandit)
        self.interim = Interim(run.plan, 1)

    def goes_on(self, time: int) -> bool:
        """Take any look that is due, and leave the learner only the arms that are open."""
        plan, _, learner, tally, _ = self._run
        is_due = self._problem.traits.has_contexts or plan.schedule.starts(time)
        if is_due and self.interim.awaits_a_look(_ONLY)[0]:
            known = self._known()
            seen = tally.seen[None] if known.actions.is_one_pull else None
            self.interim.look(_ONLY, time, lambda _: known, self._truth(), seen)
            if plan.closes_arms and not self.interim.has_ended[0]:
                learner.actions = known.among(self.interim.is_open[0])
        return not self.interim.has_ended[0]

    def record(self, t: int, event: Event) -> None:
        if self._run.plan.keeps_estimates:
            self.interim.pulls[0, event.action] += 1

    def results(self) -> dict[str, Any]:
        """If it `keeps_estimates`, the learner must by now have every outcome."""
        if self._run.plan.keeps_estimates:
            self.interim.estimate(_ONLY, self._known().means, self._truth())
        return {name: values[0] for name, values in self.interim.results().items()}

    def _truth(self) -> Truth:
        actions = self._problem.actions
        assert isinstance(actions, Listed)
        world = self._run.world
        admissible = np.broadcast_to(world.current.admissible, (1, actions.count))
        return Truth(actions.values(world.current.means)[None], admissible, world.tolerance)

    def _known(self) -> Known:
        plan, world, learner, _, measuring = self._run
        context = world.current.context
        posterior = learner.posterior
        draws = functools.cache(lambda: posterior.population(DRAWS_AT_A_LOOK, self._looking))

        def assessment(actions: Actions) -> Assessment:
            if not plan.has_a_protocol:  # The policy may need this very one.
                return learner.allocate(actions, context).assessment
            population = None if posterior.independent_arms(context) else draws()
            return assess(posterior, actions, context, self._looking, precise=False, population=population)

        def means(judged: Problem | None) -> Means:
            if judged is None:
                return means_of(posterior, context, draws, precise=False)

            def judged_draws() -> Population:
                return draws()._replace(points=Points(judged, draws().points.theta))

            return means_of(learner.posterior_of(judged), context, judged_draws, precise=False)

        return OneRun(
            self._problem.actions, assessment, means, self._looking if plan.has_a_protocol else measuring
        )
