"""What a prior costs: the regret under each of several, against the same truths."""

import contextlib
import inspect
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from bayesband.agent.agent import Agent
from bayesband.bounds.self_check import self_check, totals
from bayesband.core.labels import listed, shown
from bayesband.errors import BayesbandError
from bayesband.limits import whole_number
from bayesband.model.bandit import Bandit
from bayesband.numerics.estimate import mean_and_error
from bayesband.numerics.stream import root_seed
from bayesband.simulation.simulate import Simulation, simulate

_LEVEL = 0.95
_RUNS_FOR_A_PERCENTILE = 20  # With fewer, it is little more than the largest regret.
_OF_THE_WORK = {"workers": None, "executor": None, "progressbar": True}


def compare_priors(
    priors: Mapping[Any, Bandit | Agent],
    truth: Bandit | Mapping[str, Any],
    horizon: int,
    runs: int,
    **options: Any,
) -> pd.DataFrame:
    """Play each prior against the same truths, and compare their regrets run by run.

    Parameters
    ----------
    priors
        Bandits by name, with the same arms and outcomes. An agent's posterior may serve as a prior. The others are
        compared with the first.
    truth
        The bandit that each run's true parameters are drawn from, or fixed values by name. The answer is only as
        realistic as this is, so try more than one.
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
    _require_a_comparison(priors, truth, options)
    runs = whole_number("runs", runs, 2)
    work: dict[str, Any] = {name: options.pop(name, usual) for name, usual in _OF_THE_WORK.items()}
    options = {"record": 2} | options | {"seed": root_seed(options.get("seed"))}
    simulations = {}
    for name, start in priors.items():
        with _naming(name):
            simulations[name] = Simulation(start, horizon, runs, truth=truth, **options)
    _require_the_same_truths(simulations)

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
                *mean_and_error(regrets[-1] - regrets[0]),
                self_check(played).passed,
                played["inference"].values[0],
            )
        )
    figures = [name + suffix for name in ("regret", "regret_q95", "difference") for suffix in ("", "_se")]
    index = pd.Index(list(priors), name="prior", tupleize_cols=False)
    return pd.DataFrame(rows, index, [*figures, "calibrated", "inference"]).astype({"calibrated": "boolean"})


def _percentile(regrets: np.ndarray) -> tuple[float, float]:
    if len(regrets) < _RUNS_FOR_A_PERCENTILE:
        return np.nan, np.nan
    # The error is a difference of two moments, so centring keeps its digits.
    percentile = float(np.quantile(regrets, _LEVEL))
    return percentile, float(scipy.stats.mstats.mjci(regrets - percentile, [_LEVEL])[0])


def _require_a_comparison(priors: Any, truth: Any, options: Mapping[str, Any]) -> None:
    if not (isinstance(priors, Mapping) and priors):
        raise BayesbandError('compare_priors takes bandits by name, as in {"flat": flat, "fitted": fitted}')
    if others := [name for name, start in priors.items() if not isinstance(start, Bandit | Agent)]:
        raise BayesbandError(
            f"the prior {shown(others[0])} is no Bandit or Agent; wrap a model as bb.Bandit(model)"
        )
    if not isinstance(truth, Bandit | Mapping):
        raise BayesbandError(
            "the priors must face the same truths, so truth must be a Bandit to draw them from, or values by name"
        )
    parameters = inspect.signature(simulate).parameters.values()
    known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY and each.name != "truth"]
    if unknown := [name for name in options if name not in known]:
        raise BayesbandError(f"compare_priors takes no {unknown[0]}=; its options are {', '.join(known)}")


def _require_the_same_truths(simulations: Mapping[Hashable, Simulation]) -> None:
    first, *others = simulations
    if unlike := [
        name for name in others if simulations[name].truth_digest != simulations[first].truth_digest
    ]:
        raise BayesbandError(
            f"the truth gives other mean rewards under {listed(unlike)} than under {shown(first)}, so their regrets "
            "cannot be compared. They need one goal, and values by name must mean the same in every model: name a "
            "Deterministic such as the rates, or pass a Bandit"
        )


@contextlib.contextmanager
def _naming(name: Hashable) -> Iterator[None]:
    try:
        yield
    except BayesbandError as error:
        raise type(error)(f"under the prior {shown(name)}: {error}") from None
