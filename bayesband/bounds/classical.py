"""The least proved Γ for each run, and why no smaller one applies."""

from typing import NamedTuple

import numpy as np

from bayesband.bounds.conditions import usual_obstacles
from bayesband.bounds.ratios import CLASSICAL, K_ACTIONS, RatioTheorem
from bayesband.bounds.runs import Kind
from bayesband.bounds.theorem import Facts


class Classical(NamedTuple):
    """Each run's Γ, or NaN; the theorems' names; why they do not cover the runs; and other remarks."""

    gammas: np.ndarray
    theorem: str
    obstacles: list[str]
    notes: list[str]


def least_gamma(facts: Facts) -> RatioTheorem | None:
    """On a tie, the first."""
    proved = [theorem for theorem in CLASSICAL if not theorem.gamma_obstacle(facts)]
    return min(proved, key=lambda theorem: theorem.gamma(facts), default=None)


def classical(kinds: list[Kind], runs: int) -> Classical:
    gammas = np.full(runs, np.nan)
    names = []
    obstacles = []
    notes = []
    for facts, positions, remarks in kinds:
        theorem = least_gamma(facts)
        if facts.drift != "none":
            obstacles.append("The classical theorem needs parameters that do not drift.")
        elif theorem is None:
            notes.append(f"No constant is proved: {facts.sigma2_source}.")
            obstacles += usual_obstacles(facts, (facts.policy,))
        else:
            gammas[positions] = theorem.gamma(facts)
            names.append(theorem.name)
            obstacles += theorem.play_obstacles(facts)
            if len(kinds) == 1:
                notes += [_sigma2_in_words(facts), *_passed_over(facts, theorem)]
        if facts.batch_size > 1:
            obstacles.append("The theorem needs an update after every round; these runs have batches.")
        if facts.delay > 0:
            obstacles.append("The theorem needs each outcome at once; these runs have a delay.")
        notes += remarks
    return Classical(gammas, " or ".join(dict.fromkeys(names)), obstacles, notes)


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
