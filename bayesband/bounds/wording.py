"""What the runs were, in words."""

import math
import re
from typing import NamedTuple

import pandas as pd
import xarray as xr

from bayesband.bounds.runs import is_kept
from bayesband.formatting import counted, one_line

_POLICIES = {
    "thompson": "Thompson sampling",
    "ids": "information-directed sampling",
    "variance_ids": "variance-based information-directed sampling",
    "top_two": "top-two Thompson sampling",
    "bayes_ucb": "Bayes-UCB",
    "greedy": "greedy play",
    "uniform": "random play",
    "ucb1": "UCB1",
    "kl_ucb": "KL-UCB",
    "epsilon_greedy": "ε-greedy play",
    "custom": "your own policy",
}
_APPROXIMATIONS = {
    "smc": "sequential Monte Carlo (SMC)",
    "nuts": "NUTS",
    "advi": "variational inference (ADVI)",
    "laplace": "Laplace's approximation",
}
_TRUTHS = {
    "prior": "each against true values drawn from the prior",
    "fixed": "against fixed true values",
    "another bandit": "each against true values drawn from another model",
}


def policy_name(stored: str) -> str:
    """From its name in results, such as ``thompson with a floor of 0.1``."""
    return one_line(re.sub(r"^\w+", lambda word: _POLICIES.get(word[0], word[0]), stored))


def engine_name(method: str, is_exact: bool) -> str:
    """An exact engine is not, where a mean reward is simulated or a noise is shrunk by empirical Bayes."""
    return "exact inference" if is_exact else _APPROXIMATIONS.get(method, f"approximate {method} inference")


def is_plural(name: str) -> bool:
    """Whether it can follow a number, as "clicks" can."""
    return bool(re.fullmatch(r"[^\W\d_]{2,}(?<![sui])s", name))


def units_of(metric: str, counts_successes: bool) -> str:
    if is_plural(metric):
        return metric
    return "successes" if counts_successes else f'units of "{one_line(metric)}"'


class Wording(NamedTuple):
    """Phrases for a report. `reference` is empty if there is none, and `shortcut` is what the policy does that the
    reference does not. The best choice `changes` under contexts or drift.
    """

    policy: str = "a policy"
    inference: str = "some inference"
    reference: str = ""
    truths: str = "against some true values"
    lag: str = ""
    has_arms: bool = False
    changes: bool = False
    units: str = "units of reward"
    rounds: str = "rounds"
    horizons_differ: bool = False
    shortcut: str = "the approximation"

    @property
    def best(self) -> str:
        """What regret is measured against."""
        return ("each round's" if self.changes else "the") + (
            " best arm" if self.has_arms else " best action"
        )

    @classmethod
    def of(cls, runs: xr.Dataset) -> "Wording":
        """Runs that were joined may be of several kinds."""

        def distinct(*names: str) -> list[tuple]:
            if not all(name in runs for name in names):
                return []
            table = pd.DataFrame({name: runs[name].to_numpy() for name in names})
            return list(table.mask(table == "").dropna().drop_duplicates().itertuples(index=False, name=None))

        def either(phrases: list[str]) -> str:
            return " or ".join(dict.fromkeys(phrases))

        # A rate that is a cost has rewards of at most 0.
        metrics = distinct("metric", "is_rate", "greatest_reward")
        units = {units_of(metric, is_rate and greatest > 0) for metric, is_rate, greatest in metrics}
        references = distinct("reference", "exact_reference")
        lags = [_lag(*each) for each in distinct("batch_size", "delay")]
        forgets = any(math.isfinite(half_life) for (half_life,) in distinct("half_life"))
        shortcuts = ["the approximation"] * (not runs["exact"].all()) + ["forgetting"] * forgets
        has_arms = set(runs["feedback"].to_numpy()) <= {"bandit", "full", "graph"}
        changes = (runs["contexts"] != "none").any() or any(each != ("none",) for each in distinct("drift"))
        truths = either([_TRUTHS[truth] for (truth,) in distinct("truth")])
        if distinct("starts_from_data") == [(True,)]:
            truths = truths.replace(_TRUTHS["prior"], "against true values drawn from the posterior")
        return cls(
            policy=either([policy_name(*each) for each in distinct("policy")]),
            inference=either([engine_name(*each) for each in distinct("inference", "exact")]),
            reference=either([engine_name(*each) for each in references])
            if is_kept(runs, "reference_regret")
            else "",
            truths=truths,
            lag=either([each or "no lag" for each in lags]) if any(lags) else "",
            has_arms=has_arms,
            changes=bool(changes),
            units=units.pop() if len(units) == 1 else "units of reward",
            horizons_differ=bool(runs["horizon"].min() < runs["round"][-1]),
            shortcut=" and ".join(shortcuts),
        )


def _lag(batch_size: int, delay: int) -> str:
    parts = [f"batches of {batch_size:,.0f}"] * (batch_size > 1) + [
        f"a delay of {counted(int(delay), 'round')}"
    ] * (delay > 0)
    return " and ".join(parts)
