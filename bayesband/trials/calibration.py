"""The threshold of success that gives a chosen type I error.

Until a trial names a winner, nothing in it turns on that threshold: not its allocation, nor which arms close. So runs
that are never stopped by it, and that keep the figure of each look, give the type I error of every threshold at once.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from bayesband.agent.agent import Agent
from bayesband.errors import BayesbandError
from bayesband.information.stopping import CHANCES, StoppingRule
from bayesband.limits import is_number
from bayesband.model.bandit import Bandit
from bayesband.simulation.interim import most_evidence
from bayesband.trials.options import Design

_LEAST_FALSE = 10  # Expected false successes.
_SAME_FIGURE = 1e-9
_MOST_TRIES = 4


def calibrate(
    start: Bandit | Agent,
    rule: StoppingRule,
    null: Any,
    horizon: int,
    runs: int,
    *,
    alpha: float = 0.05,
    **options: Any,
) -> StoppingRule:
    """The rule, with its threshold of success moved so that ``false_success`` under `null` is `alpha`.

    It is the most lenient threshold at which at most that share of the runs end in a false success. On other runs the
    share differs by chance, with a standard error of √(alpha·(1 - alpha)/runs). It holds for this null only. With
    ``min_effect``, the rate is highest where the arms beat the control by just that much.

    With no control, the last arm that ``drop`` leaves wins whatever the threshold. Where that alone is false too
    often, ``drop`` is lowered as well.

    Parameters
    ----------
    rule
        It must have just one of ``prob_better``, ``prob_best``, ``expected_loss`` and ``value_remaining``.
    null
        A ``truth`` of `simulate`, such as ``{"p": [0.3, 0.3]}``.
    start, horizon, runs, **options
        As in `operating_characteristics`.

    Examples
    --------
    >>> bandit = bb.gallery.bernoulli.bandit(["placebo", "drug"])
    >>> rule = bb.StoppingRule(control="placebo", prob_better=0.95, looks=[100, 200, 300])
    >>> found = bb.calibrate(bandit, rule, {"p": [0.3, 0.3]}, 300, 10_000, policy="uniform", seed=0)
    >>> round(found.prob_better, 2)
    0.98
    """
    design = Design(start, horizon, runs, options)
    if not isinstance(rule, StoppingRule):
        raise BayesbandError("calibrate takes a rule, such as bb.StoppingRule(prob_best=0.95)")
    if len(rule.of_success) != 1:
        raise BayesbandError(
            "calibrate moves one threshold of success, so the rule must have just one of prob_better=, prob_best=, "
            f"expected_loss= and value_remaining=; it has {', '.join(rule.of_success) or 'none'}"
        )
    if not (is_number(alpha) and 0 < alpha < 1):
        raise BayesbandError(f"alpha={alpha!r} must be between 0 and 1")
    if design.runs * alpha < _LEAST_FALSE:
        raise BayesbandError(
            f"{design.runs:,} runs cannot show a type I error of {alpha:g}; use at least "
            f"{math.ceil(_LEAST_FALSE / alpha):,}, and ten times that for a threshold to rely on"
        )
    [name] = rule.of_success
    strictest, sign = most_evidence(name), 1 if name in CHANCES else -1

    boundary = (
        f"differ from the control by just min_effect={rule.min_effect:g}" if rule.min_effect else "only tie"
    )

    def moved(evidence: float) -> StoppingRule:
        threshold: Any = {name: sign * evidence}
        return dataclasses.replace(rule, **threshold)

    for _ in range(_MOST_TRIES):
        # Its threshold stops no run. It only tells an approximate engine how exact to be.
        guess = moved(max(1 - alpha / 2, (1 + (rule.futility or 0)) / 2)) if name in CHANCES else rule
        played = design.play(design.simulation(guess, null, "null", "evidence"))
        evidence = np.minimum(played["evidence"].to_numpy(), strictest)
        levels, rates = false_success_rates(evidence, played["is_false"].to_numpy())
        if not (rates > alpha).any():
            raise BayesbandError(
                f"no {name} gives a type I error of {alpha:g}: at most {rates.max(initial=0):.2%} of the runs ever end "
                f"in a false success. Under null, the best arm should {boundary}; and futility must not end them first"
            )
        too_lenient = int((rates > alpha).argmax())
        if levels[too_lenient] < strictest:
            threshold = _between(levels[too_lenient], levels[too_lenient - 1] if too_lenient else strictest)
            if name == "prob_better" and threshold <= 0.5:
                raise BayesbandError(
                    f"under this null the threshold would be {threshold:.2g}, which names winners that are probably "
                    f"no better. The best arm should {boundary}"
                )
            return moved(threshold)
        if not rule.drop or rule.control is not None:
            break
        rule = dataclasses.replace(rule, drop=float(f"{0.8 * rule.drop * alpha / rates[0]:.2g}"))
    raise BayesbandError(
        f"no {name} gives a type I error of {alpha:g}: {rates[0]:.1%} of the runs are all but sure of a false winner. "
        "That happens where the other arms close, where the model cannot fit null, or where the draws are too few to "
        "tell chances so near to 1 apart"
    )


def false_success_rates(evidence: np.ndarray, is_false: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thresholds from the strictest down, and the share of false successes at each. The axes are (run, look).

    A look names the winner for the thresholds that it is the first to reach: those above every earlier look's figure.
    """
    earlier = np.maximum.accumulate(evidence, axis=1)
    earlier = np.column_stack([np.full(len(evidence), -np.inf), earlier[:, :-1]])
    counts = is_false & (evidence > earlier)
    highs, lows = np.sort(evidence[counts]), np.sort(earlier[counts])
    levels = np.unique(np.concatenate([highs, lows[np.isfinite(lows)]]))
    levels = levels[np.diff(levels, prepend=-np.inf) > _SAME_FIGURE * np.abs(levels)][::-1]
    return levels, (np.searchsorted(lows, levels) - np.searchsorted(highs, levels)) / len(evidence)


def _between(low: float, high: float) -> float:
    """The number with the fewest digits near their middle, so that no figure equals it."""
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(each for each in rounded if abs(each - middle) <= (high - low) / 4)
