"""The least proved Γ for each run, and why no smaller one applies."""

from bayesband.bounds.conditions import Statement, usual_obstacles
from bayesband.bounds.ratios import CLASSICAL, K_ACTIONS, RatioTheorem
from bayesband.bounds.theorem import Facts
from bayesband.numerics.estimate import UNKNOWN, Estimate


def least_gamma(facts: Facts) -> RatioTheorem | None:
    """On a tie, the first."""
    proved = [theorem for theorem in CLASSICAL if facts.drift == "none" and not theorem.gamma_obstacle(facts)]
    return min(proved, key=lambda theorem: theorem.gamma(facts), default=None)


def _least_bound(facts: Facts) -> Estimate:
    theorem = least_gamma(facts)
    return theorem.bound(facts) if theorem else UNKNOWN


def gamma(facts: Facts) -> Estimate:
    theorem = least_gamma(facts)
    return Estimate(theorem.gamma(facts)) if theorem else UNKNOWN


LEAST_GAMMA = Statement("√(T·Γ·H)", (), (), _least_bound)
"""The row of `ratios.CLASSICAL` that suits each run. `obstacles` says where it does not apply."""


def obstacles(facts: Facts) -> list[str]:
    if facts.drift != "none":
        found = ["The classical theorem needs parameters that do not drift."]
    elif theorem := least_gamma(facts):
        found = theorem.play_obstacles(facts)
    else:
        found = usual_obstacles(facts, (facts.policy,))
    if facts.batch_size > 1:
        found.append("The theorem needs an update after every round; these runs have batches.")
    if facts.delay > 0:
        found.append("The theorem needs each outcome at once; these runs have a delay.")
    return found


def notes(facts: Facts, in_full: bool) -> list[str]:
    if theorem := least_gamma(facts):
        return [_sigma2_in_words(facts), *_passed_over(facts, theorem)] if in_full else []
    return [f"No constant is proved: {facts.sigma2_source}."] if facts.drift == "none" else []


def _sigma2_in_words(facts: Facts) -> str:
    of_sets = f" A sum of {facts.set_size} items that may be dependent takes {facts.set_size**2}σ²."
    return f"σ² = {facts.sigma2:.4g}: {facts.sigma2_source}.{of_sets if facts.set_size > 1 else ''}"


def _passed_over(facts: Facts, used: RatioTheorem) -> list[str]:
    notes = [
        f"Γ = {theorem.gamma(facts):.4g} ({theorem.setting}) does not apply: {theorem.gamma_obstacle(facts)}."
        for theorem in CLASSICAL
        if theorem.gamma(facts) < used.gamma(facts)
    ]
    if used is K_ACTIONS and facts.n_actions > 1:
        notes.append(
            "The constant for affine means is no smaller: the means are not known to have a rank below K."
        )
    return notes
