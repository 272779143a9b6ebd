"""What a new agent starts from: its settings, and any draws that the user has."""

from typing import Any

from bayesband.core.times import read_duration
from bayesband.diagnostics.draws import check_draws
from bayesband.errors import ModelError
from bayesband.information.constraints import read_constraints
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.given_draws import read_chains
from bayesband.model.problem import Problem
from bayesband.numerics.blas import one_blas_thread
from bayesband.numerics.stream import Seed, root_seed
from bayesband.posteriors.engines import choose_engine
from bayesband.storage.saved import Snapshot


def new_start(
    bandit: Bandit,
    policy: Any,
    inference: Any,
    seed: Seed,
    draws: Any,
    half_life: Any,
    pool: bool,
    constraints: Any,
) -> Snapshot:
    length = None if half_life is None else read_duration("half_life", half_life)
    start = Snapshot(
        policy, inference, root_seed(seed), seed is not None, length, pool, read_constraints(constraints)
    )
    return start if draws is None else _with_draws(start, problem_of(bandit), draws)


@one_blas_thread()
def _with_draws(start: Snapshot, problem: Problem, idata: Any) -> Snapshot:
    """An exact engine needs no draws, but they are checked all the same: the user may have meant another model."""
    engine, inference = choose_engine(problem, start.engine)
    if problem.drift and not engine.is_exact:
        raise ModelError("a particle filter cannot start from draws=; leave it out")
    theta = read_chains(problem, idata)
    z = problem.density.unconstrain(theta.reshape(-1, theta.shape[2]))
    findings = check_draws(problem, idata, z.reshape(*theta.shape[:2], -1))
    if engine.is_exact:
        return start._replace(reason=f"{inference.reason}; that is exact, and takes the place of the draws")
    posterior = engine.posterior(problem, engine)
    posterior.start_from(z)
    reason = f"{inference.reason}; it started from the {len(z):,} draws that were given"
    return start._replace(origin=posterior.state(), engine_findings=findings, reason=reason)
