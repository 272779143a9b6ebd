"""Whether the rewards moved further than a model's drift allows, while the arms' shares moved too.

A filter pools the steps that its drift treats as alike. So the last 1, 4, 16, ... steps are each checked for
confounding. A bias of pooling that is larger than all but one in a thousand of the model's changes over as many steps
is one that the filter has not followed.
"""

from collections.abc import Callable

import numpy as np

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.posterior import Posterior
from bayesband.diagnostics.confounding import by_known_strata
from bayesband.diagnostics.rewards import Rewards
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream

_WINDOWS = 4 ** np.arange(6)
_DRAWS = 10_000
_QUANTILE = 0.999
_STANDARD_ERRORS = 2


def of_a_slow_drift(
    problem: Problem,
    posterior: Posterior,
    ahead: Callable[[float], Posterior],
    events: Events,
    ages: np.ndarray,
    stream: Stream,
) -> list[Finding]:
    """`ages` are the rows' steps before the present, and `ahead` predicts the posterior so many steps on."""
    for steps in np.unique(np.minimum(_WINDOWS, ages.max())):
        found = by_known_strata(Rewards(problem, posterior, events.take(ages <= steps), None, stream))
        if not (steps and (adjustment := found.adjustment)):
            continue
        context = events.contexts[-1:]
        now, again, later = (
            adjustment.link.function(problem.expected_rewards(each.draw(_DRAWS, stream), context, stream.rng))
            for each in (posterior, posterior, ahead(steps))
        )
        # Two draws differ even with no step between them, which is taken off.
        moved, unmoved = np.quantile([(later - now) ** 2, (again - now) ** 2], _QUANTILE, axis=1)
        allowed = np.sqrt((moved - unmoved).max().clip(0))
        errors = _STANDARD_ERRORS * np.linalg.norm(adjustment.factor, axis=-1)
        bias = (adjustment.bias - errors).max(axis=1) - (adjustment.bias + errors).min(axis=1)
        if bias.max() > allowed:
            message = (
                f"the arms' shares of the traffic differ between {found.strata}, and the rewards differ by more than "
                "the model's drift allows, so the comparison is confounded. Give the model a drifting term that the "
                f"arms share; or drop drift= for half_life=, which compares the arms within {found.strata}"
            )
            return [Finding("time", "slow drift", message)]
    return []
