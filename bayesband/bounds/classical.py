"""The least proved Γ for each run, and why no smaller one applies."""

from bayesband.bounds.conditions import Statement, usual_obstacles
from bayesband.bounds.ratios import CLASSICAL, RatioTheorem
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


LEAST_GAMMA = Statement("√(T·Γ·H)", "classical", (), (), _least_bound)
"""The row of `ratios.CLASSICAL` that suits each run. `obstacles` says where it does not apply."""


def obstacles(facts: Facts) -> list[str]:
    if facts.drift != "none":
        found = ["The proof needs parameters that do not drift."]
    elif theorem := least_gamma(facts):
        found = theorem.play_obstacles(facts)
    else:
        found = usual_obstacles(facts, (facts.policy,))
    if facts.batch_size > 1:
        found.append("The proof needs an update after every round; these runs have batches.")
    if facts.delay > 0:
        found.append("The proof needs each outcome at once; these runs have a delay.")
    return found


def notes(facts: Facts, in_full: bool) -> list[str]:
    if theorem := least_gamma(facts):
        return [_sigma2_in_words(facts), *_passed_over(facts, theorem)] if in_full else []
    return why_no_gamma(facts)


def why_no_gamma(facts: Facts) -> list[str]:
    if facts.drift != "none":
        return obstacles(facts)[:1]
    return [] if least_gamma(facts) else [f"The classical bound has no constant here: {facts.sigma2_source}."]


def _sigma2_in_words(facts: Facts) -> str:
    of_sets = f" A sum of {facts.set_size} items that may be dependent takes {facts.set_size**2}σ²."
    sentence = f"A reward's sub-Gaussian constant σ² is {facts.sigma2:.4g}: {facts.sigma2_source}."
    return sentence + of_sets * (facts.set_size > 1)


def _passed_over(facts: Facts, used: RatioTheorem) -> list[str]:
    return [
        f"The smaller Γ of {theorem.gamma(facts):.4g}, for {theorem.setting}, does not apply: "
        f"{theorem.gamma_obstacle(facts)}."
        for theorem in CLASSICAL
        if theorem.gamma(facts) < used.gamma(facts)
    ]
