"""The quick checks, whose findings become warnings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesband.agent.checks import misfit
from bayesband.core.labels import listed, shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.core.stream import Stream
from bayesband.errors import InferenceWarning, ModelWarning
from bayesband.information.assessment import Assessment
from bayesband.model import properties, tails
from bayesband.model.expectation.simulation import SIMULATED
from bayesband.model.problem import Problem

_TYPICAL_DRAWS = 100
_PULLS_IN_TAILS = 32  # Of each arm at each context. More would only steepen a tail that already falls.
_ROWS_IN_TAILS = 4000


class Finding(NamedTuple):
    """One sentence. An agent warns once for each `check`, in this `category`; with None it does not warn."""

    check: str
    message: str
    category: type[Warning] | None = None


def of_the_model(problem: Problem) -> list[Finding]:
    """`Bandit` has warned of its questions, and `Agent.inference` tells of a simulated reward."""
    found = [Finding("question", question) for question in problem.questions]
    if problem.reward.expected.is_approximate:
        found.append(
            Finding("reward", f"{SIMULATED}; their error is included, but a very rare outcome may be missed")
        )
    return found


def of_the_engine(warning: str) -> list[Finding]:
    return [Finding("engine", warning, InferenceWarning)] if warning else []


def of_the_fit(posterior: Posterior, rows: Rows, is_exact: bool, stream: Stream) -> list[Finding]:
    if not rows.size:
        return []
    model = posterior.model
    misfits = misfit.misfits(model, rows, posterior.draw(misfit.DRAWS, stream), stream.rng)
    if not misfits:
        return []
    labels = [model.arms.values[each.arm] for each in misfits]
    message = (
        f"the data contradict the model: its posterior cannot have produced the outcomes of {listed(labels)}. Arm "
        f"{shown(labels[0])} showed {misfits[0].seen}, where it predicts {misfits[0].predicted}. Put the prior and "
        "the noise on the scale of the data, or choose another distribution for the outcome"
    )
    if not is_exact:
        message += ". If those are right, the engine has missed the posterior; compare another inference="
    return [Finding("fit", message, InferenceWarning)]


def of_the_mean(
    problem: Problem,
    posterior: Posterior,
    rows: Rows,
    context: np.ndarray,
    assessment: Assessment | None,
    stream: Stream,
) -> list[Finding]:
    """Whether each arm's expected reward is finite, and within the reach of draws."""
    if problem.reward.expected.infinite:
        return [Finding("mean", problem.reward.expected.infinite, ModelWarning)]
    if properties.means_are_bounded(problem) or posterior.marginals(context) is not None:
        return []
    consequence = "The means, regrets and expected losses then vary with the seed, and the leader may too"
    if name := tails.infinite_under(
        problem, posterior.draw(_TYPICAL_DRAWS, stream), _few(rows), problem.at_rest(context)
    ):
        message = (
            f'an arm\'s expected reward is infinite under the prior on "{name}", whatever finite mean the draws '
            f"give. {consequence}. Bound that prior, as pm.Uniform or pm.Truncated does, or give it a shorter tail"
        )
    elif assessment is not None and assessment.has_heavy_tail():
        message = (
            f"an arm's expected reward may be infinite: a few draws make up most of it. {consequence}. Bound the "
            "priors on scales and on logs, or give them shorter tails"
        )
    else:
        return []
    return [Finding("mean", message, ModelWarning)]


def _few(rows: Rows) -> Rows:
    cells = rows.cells()
    ranks = pd.Series(cells).groupby(cells).cumcount().to_numpy()
    return rows.take(np.argsort(ranks, kind="stable")[: min(np.sum(ranks < _PULLS_IN_TAILS), _ROWS_IN_TAILS)])
