"""What a prior costs: the regret under each of several, against the same truths."""

import contextlib
import inspect
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from bayesband.agent.agent import Agent
from bayesband.bounds.runs import totals
from bayesband.bounds.self_check import self_check
from bayesband.core.labels import shown
from bayesband.errors import BayesbandError
from bayesband.limits import whole_number
from bayesband.model.bandit import Bandit, problem_of
from bayesband.numerics.estimate import mean_and_error
from bayesband.numerics.stream import root_seed
from bayesband.simulation.plan import Plan
from bayesband.simulation.request import Simulation
from bayesband.simulation.simulate import simulate
from bayesband.simulation.truths import Scenario
from bayesband.trials.options import OF_THE_WORK

_LEVEL = 0.95
_RUNS_FOR_A_PERCENTILE = 20  # With fewer, it is little more than the largest regret.


def compare_priors(
    priors: Mapping[Any, Bandit | Agent],
    truth: Bandit | str | Mapping[str, Any],
    horizon: int,
    runs: int,
    **options: Any,
) -> pd.DataFrame:
    """Play each prior against the same truths, and compare their regrets run by run.

    Parameters
    ----------
    priors
        Bandits by name, with the same arms, actions and goal. Their likelihoods may differ too, if each allows the
        truth's outcomes. An agent's posterior may serve as a prior. The others are compared with the first.
    truth
        The bandit that each run's true parameters are drawn from, or its name in `priors`; or fixed values of the
        first model's variables, as in ``{"p": [0.1, 0.2]}``. The answer depends on this, so try more than one.
    horizon, runs, **options
        As for `simulate`. ``information=False`` is quicker, and leaves ``calibrated`` blank.

    Returns
    -------
    pandas.DataFrame
        A row for each prior: the mean total ``regret``; ``regret_q95``, its 95th percentile over the runs (NaN with
        under 20); and the ``difference`` of its mean from the first prior's. Each has its standard error, as in
        ``regret_se``. That of the difference is paired, and that of the percentile is Maritz and Jarrett's (1978).
        ``calibrated`` is the posterior's self-check, as in `check_bound`, and ``inference`` the engine that ran:
        an approximate one adds its own cost to its prior's.

    Examples
    --------
    >>> fitted = bb.gallery.bernoulli.bandit(list("ABCDE"), alpha=2, beta=18)
    >>> flat = bb.gallery.bernoulli.bandit(list("ABCDE"))
    >>> table = bb.compare_priors({"fitted": fitted, "flat": flat}, fitted, horizon=500, runs=400, seed=0)
    >>> bool(table.loc["flat", "difference"] > 4 * table.loc["flat", "difference_se"])
    True
    """
    _require_a_comparison(priors, options)
    shared = _shared_truth(priors, truth)
    runs = whole_number("runs", runs, 2)
    work: dict[str, Any] = {name: options.pop(name, usual) for name, usual in OF_THE_WORK.items()}
    options = {"record": 2} | options | {"seed": root_seed(options.get("seed"))}
    simulations = {}
    for name, start in priors.items():
        with _naming(name):
            simulations[name] = Simulation(start, horizon, runs, truth=shared, **options)
    _require_all_else_equal(simulations)

    rows = []
    regrets = []
    for name, simulation in simulations.items():
        with _naming(name):
            simulation.warn_of_the_start(priors[name])
            played = simulation.play_and_warn(runs, whose=f" under the prior {shown(name)}", **work)
        regrets.append(totals(played, "regret"))
        rows.append(
            (
                *mean_and_error(regrets[-1]),
                *_percentile(regrets[-1]),
                self_check(played).passed,
                played["inference"].values[0],
                *mean_and_error(regrets[-1] - regrets[0]),
            )
        )
    # A narrow window shows only the first and the last columns.
    columns = [
        "regret",
        "regret_se",
        "regret_q95",
        "regret_q95_se",
        "calibrated",
        "inference",
        "difference",
        "difference_se",
    ]
    index = pd.Index(list(priors), name="prior", tupleize_cols=False)
    return pd.DataFrame(rows, index, columns).astype({"calibrated": "boolean"})


def _percentile(regrets: np.ndarray) -> tuple[float, float]:
    if len(regrets) < _RUNS_FOR_A_PERCENTILE:
        return np.nan, np.nan
    # The error is a difference of two moments, so centring keeps its digits.
    percentile = float(np.quantile(regrets, _LEVEL))
    return percentile, float(scipy.stats.mstats.mjci(regrets - percentile, [_LEVEL])[0])


def _require_a_comparison(priors: Any, options: Mapping[str, Any]) -> None:
    if not (isinstance(priors, Mapping) and priors):
        raise BayesbandError('compare_priors takes bandits by name, as in {"flat": flat, "fitted": fitted}')
    if others := [name for name, start in priors.items() if not isinstance(start, Bandit | Agent)]:
        raise BayesbandError(
            f"the prior {shown(others[0])} is no Bandit or Agent; wrap a model as bb.Bandit(model)"
        )
    parameters = inspect.signature(simulate).parameters.values()
    known = [
        each.name
        for each in parameters
        if each.kind is each.KEYWORD_ONLY and each.name not in ("truth", "reference")
    ]
    if unknown := [name for name in options if name not in known]:
        raise BayesbandError(f"compare_priors takes no {unknown[0]}=; its options are {', '.join(known)}")


def _shared_truth(priors: Mapping[Any, Bandit | Agent], truth: Any) -> Bandit | Scenario:
    if isinstance(truth, Mapping):
        first = next(iter(priors.values()))
        return Scenario(first.bandit if isinstance(first, Agent) else first, truth)
    if isinstance(truth, str):
        truth = priors.get(truth)
    if isinstance(truth, Agent):
        raise BayesbandError(
            "an agent cannot be the truth. To draw truths from its posterior, pass a Bandit whose model has all "
            "its data as observed= values"
        )
    if not isinstance(truth, Bandit):
        raise BayesbandError(
            "the priors must face the same truths, so truth must be a Bandit to draw them from, the name of one of "
            'these bandits, or values such as {"p": [0.1, 0.2]}'
        )
    return truth


def _beside_the_prior(plan: Plan) -> dict[str, Any]:
    problem = problem_of(plan.bandit)
    actions = problem.actions
    return {
        "goal": problem.sign,
        "feedback or actions": (actions.name, actions.size, actions.largest, actions.facts()),
        "policy": plan.policy.settings() or plan.policy.describe(),
        "half-life": plan.pace.half_life,
        "constraints": plan.constraints,
    }


def _require_all_else_equal(simulations: Mapping[Hashable, Simulation]) -> None:
    (first, usual), *others = ((name, _beside_the_prior(each.plan)) for name, each in simulations.items())
    for name, own in others:
        if unlike := [what for what in usual if own[what] != usual[what]]:
            raise BayesbandError(
                f"{shown(name)} and {shown(first)} differ in their {unlike[0]}, whose cost would be charged to the "
                "prior. Make them alike, or compare them in a study"
            )


@contextlib.contextmanager
def _naming(name: Hashable) -> Iterator[None]:
    try:
        yield
    except BayesbandError as error:
        raise type(error)(f"under the prior {shown(name)}: {error}") from None
