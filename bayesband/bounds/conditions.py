"""The conditions that theorems share. Each gives what stands in the way, or nothing if it is met."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from bayesband.bounds.theorem import Facts
from bayesband.bounds.wording import engine_name, policy_name
from bayesband.numerics.estimate import Estimate

Condition = Callable[[Facts], str]
THOMPSON = ("thompson",)


def outcomes_at_once(facts: Facts) -> str:
    return "it needs each outcome before the next round" if facts.is_stale else ""


def fixed_parameters(facts: Facts) -> str:
    return "" if facts.drift == "none" else "it needs parameters that do not drift"


def modelled_drift(facts: Facts) -> str:
    return "" if facts.drift == "modelled" else "it needs an agent whose model has a drift"


def single_arms(facts: Facts) -> str:
    is_met = facts.is_one_pull or facts.shows_every_arm or facts.is_graph
    return "" if is_met else "it needs actions that are single arms"


def only_its_own_arm(facts: Facts) -> str:
    return "" if facts.is_one_pull else "it needs a pull to show its own arm alone"


def every_arm_is_seen(facts: Facts) -> str:
    return "" if facts.shows_every_arm else "it needs every arm's outcome to be seen"


def no_contexts(facts: Facts) -> str:
    return "it needs a problem with no contexts" if facts.has_contexts else ""


def sub_gaussian(facts: Facts) -> str:
    return "" if math.isfinite(facts.sigma2) else facts.sigma2_source


def first_obstacle(conditions: tuple[Condition, ...], facts: Facts) -> str:
    return next(filter(None, (condition(facts) for condition in conditions)), "")


def usual_obstacles(facts: Facts, policies: tuple[str, ...]) -> list[str]:
    """For a theorem about these policies, acting on the exact posterior."""
    obstacles = []
    if facts.policy not in policies:
        covered = " or ".join(policy_name(each) for each in policies if each != "variance_ids")
        obstacles.append(f"The proof needs {covered}; the policy is {policy_name(facts.policy)}.")
    if facts.policy in ("ids", "variance_ids") and facts.exact and not facts.exact_gains:
        obstacles.append(
            "The proof needs the policy to weigh every action exactly; here it may rest on draws, or on a sample of "
            "the actions."
        )
    if not facts.exact:
        obstacles.append(
            f"The proof needs the exact posterior; these runs used {engine_name(facts.inference, False)}."
        )
    if math.isfinite(facts.half_life):
        obstacles.append("The proof needs the exact posterior; this agent forgets, which is a heuristic.")
    return obstacles + obstacles_in_the_world(facts)


def obstacles_in_the_world(facts: Facts) -> list[str]:
    """Those that no policy can avoid."""
    obstacles = []
    if facts.truth != "prior":
        source = "are fixed" if facts.truth == "fixed" else "come from another model"
        obstacles.append(f"The proof needs truths drawn from the agent's own prior; these {source}.")
    if facts.samples_contexts:
        obstacles.append(
            "The proof needs means over all the contexts; these are estimates from a sample, which can miss a rare and "
            "extreme one. A table of contexts has exact means."
        )
    return obstacles


@dataclass(frozen=True)
class Statement:
    """A `Theorem` that gives `formula` for these `policies`, under these `conditions` and that on the `parameters`."""

    name: str
    title: str
    policies: tuple[str, ...]
    conditions: tuple[Condition, ...]
    formula: Callable[[Facts], Estimate]
    parameters: Condition = fixed_parameters

    def problem_obstacle(self, facts: Facts) -> str:
        return first_obstacle((self.parameters, *self.conditions), facts)

    def play_obstacles(self, facts: Facts) -> list[str]:
        return usual_obstacles(facts, self.policies)

    def bound(self, facts: Facts) -> Estimate:
        return self.formula(facts)


def theorem(
    name: str, title: str, policies: tuple[str, ...], *conditions: Condition
) -> Callable[..., Statement]:
    """Make a formula into a `Statement`."""
    return lambda formula: Statement(name, title, policies, conditions, formula)
