"""Sample-ratio mismatch: whether each arm has the pulls that its logged probabilities call for.

A round logs only the probability p of the arm A that it played. Whatever the policy, X = 1{A = a}/p has a mean of at
most 1 given the past. So has the average of that over the other arms, which rises if arm a loses rows. Then for each
bet λ from 0 to 1,

    E = Π (1 + λ·(X - 1))

is a supermartingale from 1, and so is any average of them. By Ville's inequality, it ever reaches 100 with a chance of
at most 1%. That holds however the probabilities adapt, however small they get, and however often it is checked.
"""

import numpy as np
import pandas as pd
import scipy.special

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.labels import Labels, shown
from bayesband.core.rows import Rows, earlier_equals

_BETS = 0.75 * 0.5 ** np.arange(13)
_ALARM = 100.0
_ROUNDING = 0.021
_MOST = 0.9


def logged_rows(events: Events) -> Rows | None:
    """The pulls with their probabilities as the values. None unless every arm that was pulled has some logged."""
    pulls = events.take(events.chosen & (events.pulls > 0))
    if pulls.probabilities is None:
        return None
    is_logged = ~np.isnan(pulls.probabilities)
    if not is_logged.any() or not np.isin(pulls.arms, pulls.arms[is_logged]).all():
        return None
    pulls = pulls.take(is_logged)
    assert pulls.probabilities is not None
    if (is_total := pulls.trials > 1).any() and not _are_whole_splits(pulls.take(is_total)):
        return None
    rows = Rows(pulls.arms, pulls.probabilities[:, None], pulls.contexts[:, :0], pulls.pulls).distinct()
    if rows.size == len(set(rows.arms)) and abs(rows.values.sum() - 1) <= _ROUNDING:  # As three times 0.33.
        return rows._replace(values=rows.values / rows.values.sum())
    return rows


def _are_whole_splits(totals: Events) -> bool:
    """Whether totals come in batches that have every arm. Otherwise each may be of one choice, made for all its trials.

    A batch is the rows of one time. Undated rows must take the arms in turn, or one arm after another.
    """
    assert totals.probabilities is not None
    if totals.when:
        batches = pd.factorize(totals.when.values, use_na_sentinel=False)[0]
    else:
        batches = earlier_equals(totals.arms)
        is_by_arm = np.count_nonzero(np.diff(totals.arms)) < len(set(totals.arms))
        if not (is_by_arm or (np.diff(batches) >= 0).all()):
            return False
    has_several_arms = pd.Series(totals.arms).groupby(batches).nunique().to_numpy() > 1
    is_whole = has_several_arms & (np.bincount(batches, totals.probabilities) >= _MOST)
    return bool(np.average(is_whole[batches], weights=totals.trials) >= _MOST)


def log_evidence(rows: Rows, arms: int) -> np.ndarray:
    """log E, averaged over the bets: that each arm has too many pulls, and that it has too few."""
    pulls = np.bincount(rows.arms, rows.weights, arms)
    inverse = 1 / rows.values[:, 0]
    found = []
    for bet in _BETS:
        lost = np.log1p(-bet)
        own = np.bincount(rows.arms, rows.weights * np.log1p(bet * (inverse - 1)), arms)
        as_another = np.bincount(rows.arms, rows.weights * np.log1p(bet * (inverse / (arms - 1) - 1)), arms)
        found.append([own + (pulls.sum() - pulls) * lost, as_another.sum() - as_another + pulls * lost])
    return scipy.special.logsumexp(found, axis=0) - np.log(len(_BETS))


def sample_ratio_mismatch(rows: Rows, arms: Labels) -> list[Finding]:
    if len(arms) < 2:
        return []
    evidence = log_evidence(rows, len(arms))
    if scipy.special.logsumexp(evidence) - np.log(evidence.size) < np.log(_ALARM):
        return []
    stand_for = np.bincount(rows.arms, rows.weights / rows.values[:, 0], len(arms))
    fewest, most = (
        f"{shown(arms.values[arm])} stands for {stand_for[arm]:,.0f}"
        for arm in (evidence[1].argmax(), evidence[0].argmax())
    )
    message = (
        "the arms' pulls do not match their logged probabilities (a sample-ratio mismatch). Each pull weighted by "
        f"1/probability, an arm should stand for all {rows.weights.sum():,.0f} rounds, but {most} and {fewest}. Rows "
        "may have been lost or repeated, or the probabilities logged wrongly; check how arms are assigned and logged"
    )
    return [Finding("sample_ratio", "mismatch", message)]
