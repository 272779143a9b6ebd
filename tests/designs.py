"""Trial designs that tests and benchmarks share, and a plain NumPy trial that uses nothing of the package."""

import functools

import numpy as np
import pymc as pm

import bayesband as bb

SUPERIORITY = 0.9814318
ADAPTR_RULE = {
    "prob_best": SUPERIORITY,
    "drop": 1 - SUPERIORITY,
    "equivalence": 0.9,
    "margin": 0.05,
    "looks": range(300, 2001, 100),
}
# The rates. Then, from the README of adaptr 1.4.0, for 1,000 trials: size, its error, superiority and equivalence.
ADAPTR = {
    "null": ([0.25, 0.25, 0.25], 1749.6, 11.4, 0.048, 0.381),
    "different": ([0.25, 0.20, 0.30], 1242.3, 16.6, 0.731, 0.146),
}
DOSES = np.array([0, 10, 25, 50, 100])
TOXICITY = [0.03, 0.05, 0.08, 0.18, 0.5]
DOSE_SCENARIOS = {
    "null": {"p_cured": 0.2, "p_toxic": TOXICITY},
    "umbrella": {"p_cured": [0.2, 0.35, 0.55, 0.6, 0.4], "p_toxic": TOXICITY},
}


def adaptr_design():
    """The bandit, the rule and the options."""
    bandit = bb.gallery.bernoulli.bandit(["A", "B", "C"], goal="min")
    return bandit, bb.StoppingRule(**ADAPTR_RULE), {"policy": bb.Floor(0.2), "delay": 100}


@functools.cache
def dose_bandit():
    """The tutorial's."""
    with pm.Model(coords={"arm": DOSES}) as model:
        placebo = pm.Normal("placebo", -1, 1)
        emax = pm.Normal("emax", 0, 2)
        ed50 = pm.LogNormal("ed50", np.log(25), 1)
        p_cured = pm.Deterministic(
            "p_cured", pm.math.invlogit(placebo + emax * DOSES / (ed50 + DOSES)), dims="arm"
        )
        base = pm.Normal("base", -3, 1)
        slope = pm.HalfNormal("slope", 4)
        p_toxic = pm.Deterministic("p_toxic", pm.math.invlogit(base + slope * DOSES / 100), dims="arm")
        pm.Bernoulli("cured", p_cured, dims="arm")
        pm.Bernoulli("toxic", p_toxic, dims="arm")
    return bb.Bandit(model, ["cured", "toxic"], reward="cured")


def dose_design():
    rule = bb.StoppingRule(control=0, prob_better=0.95, futility=0.1, looks=[40, 80, 120])
    options = {
        "policy": bb.Floor(0.1, bb.Soften(0.5), fixed={0: 0.3}),
        "constraints": [bb.Constraint("toxic", below=0.3, prob=0.5)],
        "delay": {"cured": 20},
    }
    return dose_bandit(), rule, options


def with_floors(weights, floor):
    """Shares in proportion to the weights, but none under the floor."""
    is_raised = np.zeros(len(weights), bool)
    while True:
        rest = np.where(is_raised, 0, weights + 1e-12)
        shares = np.where(is_raised, floor, rest / rest.sum() * (1 - floor * is_raised.sum()))
        if (shares >= floor - 1e-12).all():
            return shares
        is_raised |= shares < floor


def numpy_trial(rng, rates, rule, *, sign=1, delay=0, floor=0.0, power=1.0, toxicity=None, draws=5000):
    """One trial of Beta(1, 1) arms. `rule` has a `StoppingRule`'s arguments, and any control is the first arm.

    `toxicity` is the true rates, a limit and a chance. It is seen at once, and its prior is Beta(1, 3).
    """
    rates, count, horizon = np.array(rates), len(rates), max(rule["looks"])
    arms, cured, toxic = np.zeros((3, horizon), int)
    is_kept, given = np.ones(count, bool), 0
    conclusion, winner = "", -1

    def drawn(outcomes, seen, beta=1):
        pulls = np.bincount(arms[:seen], minlength=count)
        events = np.bincount(arms[:seen], outcomes[:seen], count)
        return rng.beta(1 + events, beta + pulls - events, (draws, count))

    def prob_best(means, is_open):
        return np.bincount(np.where(is_open, means, -np.inf).argmax(axis=1), minlength=count) / draws

    for seen, following in zip([0, *rule["looks"]], [*rule["looks"], None], strict=True):
        means = sign * drawn(cured, seen)
        is_open = is_kept.copy()
        if toxicity:
            is_open &= (drawn(toxic, given, 3) <= toxicity[1]).mean(axis=0) >= toxicity[2]
        if not is_open.any():
            conclusion = "no arm open"
            break
        if seen:
            is_rival = np.arange(count) >= ("control" in rule)
            better = (means - means[:, :1] > rule.get("min_effect", 0)).mean(axis=0)
            is_kept &= ~(is_open & is_rival & (better < rule.get("futility", 0)))
            is_kept &= ~(is_open & is_rival & (prob_best(means, is_open & is_kept) < rule.get("drop", 0)))
            is_open &= is_kept
            chances = (
                np.where(is_open & is_rival, better, 0) if "control" in rule else prob_best(means, is_open)
            )
            if not (is_open & is_rival).any():
                conclusion = "futility"
            elif chances.max() >= rule.get("prob_better", rule.get("prob_best")):
                conclusion, winner = "success", np.lexsort([means.mean(axis=0), chances])[-1]
            elif is_open.sum() > 1 and "margin" in rule:
                is_near = np.ptp(means[:, is_open], axis=1) <= rule["margin"]
                conclusion = "equivalence" * bool(is_near.mean() >= rule["equivalence"])
        if conclusion or following is None:
            break
        shares = with_floors(prob_best(means, is_open)[is_open] ** power, floor)
        new = slice(given, given := min(following + delay, horizon))
        arms[new] = rng.choice(np.flatnonzero(is_open), new.stop - new.start, p=shares)
        cured[new] = rng.random(len(arms[new])) < rates[arms[new]]
        if toxicity:
            toxic[new] = rng.random(len(arms[new])) < np.array(toxicity[0])[arms[new]]
    return {
        "conclusion": conclusion,
        "winner": winner,
        "pulls": np.bincount(arms[:given], minlength=count),
        "events": np.bincount(arms[:given], cured[:given], count),
    }
