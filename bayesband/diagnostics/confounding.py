"""The `time` check: whether pooling over strata confounds a comparison of arms, and by how much.

Strata are periods, the user's own labels, or both. Pooling is confounded, as in Simpson's paradox, if both hold:

- The rewards differ between strata beyond what the model explains, by score tests in the model of `two_way`.
- The arms' shares of the traffic differ enough for that to matter: the bias in the difference of two arms, or that
  bias's standard error, is over a quarter of the difference's own standard error.

The tests cannot see a difference between strata in which the arms hardly met, as before and after a switch. So pooling
also counts as confounded where comparing within strata would more than double a difference's standard error.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from bayesband.core.finding import Finding
from bayesband.core.labels import shown
from bayesband.diagnostics import strata
from bayesband.diagnostics.adjustment import adjustment
from bayesband.diagnostics.division import Division
from bayesband.diagnostics.rewards import Rewards
from bayesband.limits import MOST_STRATA
from bayesband.model.problem import Problem
from bayesband.posteriors.adjusted import Adjustment

_MATERIAL = 0.25


class Confounding(NamedTuple):
    """What the check found.

    Attributes
    ----------
    strata
        What the strata are, if pooling over them is confounded or some arms ran apart.
    adjustment
        The bias, if pooling is confounded and the reward can be adjusted for it.
    linked
        For all the data, under no bytes, and for each context that has a bias of its own: a number for each arm, shared
        by arms that ran side by side, or that other arms link. -1 for too few pulls.
    hardly_met
        Whether that is why pooling is not trusted.
    """

    strata: str = ""
    is_confounded: bool = False
    adjustment: Adjustment | None = None
    linked: Mapping[bytes, np.ndarray] = {}
    hardly_met: bool = False

    @property
    def cause(self) -> str:
        if self.hardly_met:
            return f"some arms ran mostly in different {self.strata}"
        return f"the arms' shares of the traffic differ between {self.strata}, and so do the rewards"

    def findings(
        self, problem: Problem, arms: np.ndarray, contexts: Iterable[np.ndarray], is_pooled: bool
    ) -> list[Finding]:
        """What stays confounded in a comparison of these arms at these contexts."""
        found = []
        for key in [b"", *(each.tobytes() for each in contexts)]:
            if (linked := self.linked.get(key)) is None:
                continue
            ran = arms[linked[arms] >= 0]
            if len(others := ran[linked[ran] != linked[ran[:1]]]):
                first, second = (shown(problem.arms.values[arm]) for arm in (ran[0], others[0]))
                message = (
                    f"{'in one context, ' * bool(key)}arms {first} and {second} ran in different {self.strata}, with "
                    "no other arm to link them, so their comparison is confounded. Run them side by side, or leave "
                    "one out with among= (--among)"
                )
                found.append(Finding("time", "apart", message))
                break
        if self.is_confounded and (is_pooled or not self.adjustment):
            remedy = (
                f"Leave out pool=True (--pool), to compare the arms within {self.strata}"
                if self.adjustment
                else "This reward cannot be adjusted, since no pull shows it. Write it as a function of the outcomes, "
                "or give the model a term for the strata, as the gallery's periodic has"
            )
            found.append(Finding("time", "pooled", f"{self.cause}, so pooling is confounded. {remedy}"))
        return found


def by_known_strata(rewards: Rewards) -> Confounding:
    """It adjusts for the strata that show the most bias, or for finer ones that show about as much."""
    if not rewards.can_be_judged:
        return Confounding()
    divisions = [Division.by_periods(rewards, *each) for each in strata.calendar(rewards.events).items()]
    finest, coarsest = divisions[0], divisions[-1]
    if coarsest.have_hardly_met():
        return Confounding(finest.name, True, adjustment(finest), finest.linked(), hardly_met=True)
    sizes = np.array([each.size_of_the_bias() for each in divisions])
    is_material = sizes > max(_MATERIAL, sizes.max() - _MATERIAL)
    if not is_material.any():
        return Confounding(coarsest.name, linked=coarsest.linked())
    chosen = divisions[is_material.argmax()]
    return Confounding(chosen.name, True, adjustment(chosen), coarsest.linked())


def is_confounded_by(rewards: Rewards, numbers: np.ndarray) -> bool:
    """`numbers` are the strata of the rewards' rows, from 0."""
    if not (rewards.can_be_judged and numbers.max() < 2 * MOST_STRATA):
        return False
    return Division(rewards, numbers, numbers).size_of_the_bias() > _MATERIAL


def of_unnamed_strata(rewards: Rewards) -> list[Finding]:
    """Rows of counts that no time or label tells apart. Their order is only a guess at their strata."""
    events = rewards.events
    if not events.has_counts:
        return []
    known = strata.crossed(next(iter(strata.calendar(events).values())), strata.labels_of(events))
    turns = strata.turns(events, known)
    if turns.max() < 2 or not is_confounded_by(rewards, strata.crossed(turns, 0 * turns)):
        return []
    message = (
        "an arm has several rows of counts, and both the arms' shares of the traffic and the rewards differ from row "
        "to row, so pooling them is confounded. Say which rows ran side by side: with time= (--time), or with "
        "stratum= (in a log, strata= or --strata)"
    )
    return [Finding("time", "unnamed strata", message)]
