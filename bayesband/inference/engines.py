"""The engines' settings, and the choice among them."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesband.blas import one_blas_thread
from bayesband.errors import BayesbandError, LimitError, ModelError
from bayesband.inference.conjugate import Conjugate
from bayesband.inference.enumeration import MOST_POINTS, Enumeration, support_size
from bayesband.inference.gaussian import LaplaceFit, VariationalFit
from bayesband.inference.improper import require_proper
from bayesband.inference.nuts import NoUTurn
from bayesband.inference.posterior import Inference, Posterior
from bayesband.inference.smc import SequentialMonteCarlo
from bayesband.inference.stream import Stream
from bayesband.limits import require_memory, whole_number
from bayesband.model.labels import listed
from bayesband.model.problem import Problem

_ENUMERATE_UP_TO = 100_000


@dataclass(frozen=True, kw_only=True)
class Engine:
    method: ClassVar[str]
    posterior: ClassVar[Any]
    least: ClassVar[dict[str, int]] = {}
    is_exact: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, least in {"refit_every": 1, **self.least}.items():
            if (value := getattr(self, name, None)) is not None or name != "refit_every":
                object.__setattr__(self, name, whole_number(name, value, least))


@dataclass(frozen=True, kw_only=True)
class _Conjugate(Engine):
    method, posterior = "conjugate", Conjugate
    is_exact = True


@dataclass(frozen=True, kw_only=True)
class _Enumeration(Engine):
    method, posterior = "enumeration", Enumeration
    is_exact = True


@dataclass(frozen=True, kw_only=True)
class SMC(Engine):
    """Sequential Monte Carlo, the default for models that are not conjugate.

    Parameters
    ----------
    particles
        The number of particles.
    moves
        The most MCMC sweeps in a pass, which ends once the particles have decorrelated. A pass follows each
        resampling, and repeats while the particles drift.
    refit_every
        Resample and move after this many observations, even if the effective size has not halved.
    """

    method, posterior, least = "smc", SequentialMonteCarlo, {"particles": 4, "moves": 0}
    particles: int = 1000
    moves: int = 50
    refit_every: int | None = None


@dataclass(frozen=True, kw_only=True)
class NUTS(Engine):
    """The No-U-Turn sampler, through nutpie. Between refits its draws are reweighted.

    Parameters
    ----------
    draws, tune, chains, target_accept
        As in ``pm.sample``.
    refit_every
        Refit after this many observations, even if the effective size has not halved.
    """

    method, posterior, least = "nuts", NoUTurn, {"draws": 4, "tune": 1, "chains": 1}
    draws: int = 1000
    tune: int = 400
    chains: int = 2
    target_accept: float = 0.85
    refit_every: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.target_accept, float | np.floating) and 0 < self.target_accept < 1):
            raise BayesbandError(f"target_accept={self.target_accept!r} must be between 0 and 1")


@dataclass(frozen=True, kw_only=True)
class ADVI(Engine):
    """A variational Gaussian approximation. Between refits its draws are reweighted.

    Parameters
    ----------
    full_rank
        Keep the correlations. The default, mean-field, drops them, and so tends to be too narrow.
    draws
        The number of draws that decisions rest on.
    refit_every
        Refit after this many observations, even if the effective size has not halved.
    """

    method, posterior, least = "advi", VariationalFit, {"draws": 4}
    full_rank: bool = False
    draws: int = 2000
    refit_every: int | None = None


@dataclass(frozen=True, kw_only=True)
class Laplace(Engine):
    """A Gaussian at the posterior's mode: the fastest approximation. Between refits its draws are reweighted.

    Parameters
    ----------
    draws
        The number of draws that decisions rest on.
    refit_every
        Refit after this many observations, even if the effective size has not halved.
    """

    method, posterior, least = "laplace", LaplaceFit, {"draws": 4}
    draws: int = 2000
    refit_every: int | None = None


ENGINES: dict[str, type[Engine]] = {
    kind.method: kind for kind in (_Conjugate, _Enumeration, SMC, NUTS, ADVI, Laplace)
}


def make_engine(name: str, settings: dict[str, Any]) -> Engine:
    if name == "fullrank_advi":
        name, settings = "advi", {"full_rank": True, **settings}
    if not isinstance(name, str) or name not in ENGINES:
        raise BayesbandError(f"unknown inference {name!r}; use {listed(['auto', *ENGINES, 'fullrank_advi'])}")
    known = [field.name for field in dataclasses.fields(ENGINES[name])]
    if unknown := [key for key in settings if key not in known]:
        raise BayesbandError(
            f'inference "{name}" has no setting {listed(unknown)}; it has {listed(known) or "none"}'
        )
    return ENGINES[name](**settings)


def choose_engine(problem: Problem, request: str | Engine) -> tuple[Engine, Inference]:
    """The engine for a request, checked against the model."""
    conjugacy, points = problem.conjugacy, support_size(problem)
    verdict = f"the model is {'conjugate' if conjugacy.blocks else 'not conjugate'}: {conjugacy.reason}"
    if request != "auto":
        engine = request if isinstance(request, Engine) else make_engine(request, {})
        reason = f'"{engine.method}" was asked for; {verdict}'
    elif conjugacy.blocks:
        engine, reason = _Conjugate(), verdict
    elif points <= _ENUMERATE_UP_TO:
        engine, reason = _Enumeration(), f"the parameters take only {points:,} values"
    else:
        engine, reason = SMC(), verdict
    if engine.method == "conjugate" and not conjugacy.blocks:
        raise ModelError(f'{verdict}; use inference="auto"')
    if engine.method == "enumeration" and points == np.inf:
        raise ModelError('enumeration needs every parameter to be discrete and bounded; use inference="auto"')
    if engine.method == "enumeration" and points > MOST_POINTS:
        raise LimitError(
            f'enumeration lists at most {MOST_POINTS:,} points, and this model has more; use "smc"'
        )
    if engine.method in ("nuts", "advi", "laplace") and problem.parameters.discrete:
        raise ModelError(
            f'"{engine.method}" cannot move the discrete {listed(problem.parameters.discrete)}; use "smc"'
        )
    size = getattr(engine, "particles", None) or getattr(engine, "draws", 0)
    require_memory(80 * size * max(problem.parameters.size, len(problem.arms)), "the draws", "use fewer")
    return engine, Inference(engine.method, engine.is_exact, reason)


def make_posterior(problem: Problem, engine: Engine, stream: Stream, state: dict | None = None) -> Posterior:
    """The prior conditioned on the model's own observations, or a stored posterior."""
    posterior = engine.posterior(problem) if engine.is_exact else engine.posterior(problem, engine)
    if state is not None:
        posterior.restore(state)
    elif not engine.is_exact:
        with one_blas_thread():
            posterior.start(stream)
            require_proper(problem.density, posterior.z, posterior.history())
    return posterior
