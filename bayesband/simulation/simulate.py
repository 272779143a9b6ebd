"""Many runs of one problem, as a dataset."""

from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr

from bayesband.agent.agent import Agent
from bayesband.core.policy import Policy
from bayesband.information.constraints import Constraint
from bayesband.information.stopping import StoppingRule
from bayesband.limits import whole_number
from bayesband.model.bandit import Bandit
from bayesband.numerics.stream import Seed
from bayesband.posteriors.engines import Engine
from bayesband.simulation.request import Simulation


def simulate(
    start: Bandit | Agent,
    horizon: int,
    runs: int,
    *,
    policy: str | Policy | None = None,
    inference: str | Engine | None = None,
    reference: str | Engine | None = None,
    truth: Bandit | dict[str, Any] | None = None,
    information: bool = True,
    contexts: Any = None,
    batch_size: int = 1,
    delay: int | Mapping[str, int] = 0,
    rounds_per_step: float | None = None,
    stop: StoppingRule | None = None,
    constraints: Iterable[Constraint] | None = None,
    record: int | None = None,
    seed: Seed = None,
    workers: int | None = None,
    executor: Any = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Play independent runs, each against its own true parameters.

    One seed gives one result whatever the workers. Under one seed, all policies, engines and kinds of
    feedback face the same truths.

    Parameters
    ----------
    start
        A bandit, or an agent whose posterior serves as the prior. The agent is left as it was.
    horizon, runs
        The rounds in a run, and the number of runs.
    policy, inference, constraints
        As for `Agent`. They default to the agent's own. Under constraints, regret is against the best arm that truly
        meets them. A run ends when no arm is open: its later actions are -1, and have no regret.
    reference
        An engine to measure under, while the policy acts on `inference`; ``"auto"`` is the best that the model has.
        The same truths are also played with the policy acting on it. `check_bound` then gives what the approximation
        costs, and a bound that covers any policy.
    truth
        By default each run draws its parameters from the prior. Or another bandit to draw them from, or
        fixed values by name: of parameters, or of Deterministics that fix the outcomes' distribution.
        Under its bandit's drift, the truth moves, and regret is against each round's best action.
    information
        Also record Δ_t, I_t, Γ_t and H_t. This usually takes most of the time.
    contexts
        A table whose rows are drawn at random, or a function from a NumPy generator to one context.
    batch_size, delay
        The agent learns only at the start of each batch, and only of pulls at least `delay` rounds old.
        ``{"cured": 20}`` delays each outcome by its name, and any other by 0.
        With `record` and without `information`, a long batch takes about the time of a short one.
    rounds_per_step
        The rounds in one step of drift, such as a day's visitors. It is required where the bandit or the truth has
        ``drift_every``, unless the agent's history has times: then it defaults to that history's average. Otherwise
        it defaults to 1. If nothing drifts, and the agent's half-life is a length of time, it is the rounds in that.
    stop
        A rule to look at before each batch, or at its own ``looks``. A run goes on after it is met, so its regret stays
        comparable. An arm that the rule closes stays closed.
    record
        Keep at most this many rounds, spaced geometrically. The regrets and the gain are then sums since the
        last kept round, and the ratio is a mean, so totals stay exact.
    seed
        An integer or a NumPy generator.
    workers
        Threads for a compiled loop (by default, one for each core), or processes for any other model, or for a
        policy of your own (by default, none).
    executor
        A ``concurrent.futures`` executor or a Dask ``Client``, in place of `workers`.
    progressbar
        Show progress in a terminal or a notebook.

    Returns
    -------
    xarray.Dataset
        ``action`` and ``regret`` over ``(run, round)``; with `information`, also ``expected_regret``,
        ``gain``, ``ratio`` and ``entropy``, and the ratio's ``ceiling`` where one is proved. Where draws cannot
        resolve the best action, the last three are NaN, and ``parameter_gain`` and ``parameter_ratio`` are about θ.
        With `stop` or constraints: ``stop_round`` (NaN if the run never stopped) and ``conclusion``, as in `Decision`;
        and for a winner, ``stop_action`` and ``stop_correct``. A tie is correct only under a threshold on the loss.
        Where arms can close, ``closed`` says which were in the end, and the information is about the best open arm.
        With `reference`: ``reference_regret``, that of the policy acting on it; and where there is information about
        single arms that do not drift, ``hellinger_term``, which the bound for any policy adds to the classical one.
        The other variables over ``run`` are for `check_bound`.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B", "C"]), horizon=100, runs=50, seed=0)
    >>> runs["gain"].dims, runs["gain"].shape
    (('run', 'round'), (50, 100))
    """
    runs = whole_number("runs", runs, 1)
    simulation = Simulation(
        start,
        horizon,
        runs,
        policy=policy,
        inference=inference,
        reference=reference,
        truth=truth,
        information=information,
        contexts=contexts,
        batch_size=batch_size,
        delay=delay,
        rounds_per_step=rounds_per_step,
        stop=stop,
        constraints=constraints,
        record=record,
        seed=seed,
    )
    simulation.warn_of_the_start(start)
    return simulation.play_and_warn(runs, workers, executor, progressbar)
