"""The engines' settings, and the choice among them. An engine is one class here, and one entry in `ENGINES`."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesband.core.labels import listed
from bayesband.core.model import Model
from bayesband.core.posterior import Posterior
from bayesband.errors import BayesbandError, LimitError, ModelError
from bayesband.limits import require_memory, whole_number
from bayesband.model.description import conjugacy_in_words, obstacle_to_quadrature, usual_method
from bayesband.model.drift.chain import MOST_STATES
from bayesband.model.expectation.simulation import SIMULATED
from bayesband.model.problem import Problem
from bayesband.numerics.blas import one_blas_thread
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate.kalman import KalmanFilter
from bayesband.posteriors.conjugate.posterior import Conjugate
from bayesband.posteriors.enumeration import MOST_POINTS, Enumeration, ForwardFilter
from bayesband.posteriors.gaussian.advi import VariationalFit
from bayesband.posteriors.gaussian.laplace import LaplaceFit
from bayesband.posteriors.improper import require_proper
from bayesband.posteriors.nuts import NoUTurn
from bayesband.posteriors.quadrature.filter import QuadratureFilter
from bayesband.posteriors.quadrature.posterior import Quadrature
from bayesband.posteriors.smc.changepoints import ChangepointFilter
from bayesband.posteriors.smc.filter import ParticleFilter
from bayesband.posteriors.smc.posterior import PARTICLES, SequentialMonteCarlo

_WITHOUT_A_FILTER = (
    "Give it a step in drift= too, or put a known value in its place; or make the model linear-Gaussian, with any "
    "hierarchy written as a sum of independent Normals. A baseline that the arms share needs no drift: see periodic"
)


@dataclass(frozen=True)
class Inference:
    """How an agent's posterior is computed.

    Attributes
    ----------
    method
        ``"conjugate"``, ``"enumeration"``, ``"quadrature"``, ``"smc"``, ``"nuts"``, ``"advi"`` or ``"laplace"``.
    exact
        Whether the posterior is exact, and no expected reward is simulated.
    reason
        Why this method was chosen.
    """

    method: str
    exact: bool
    reason: str

    def with_reward(self, problem: Problem) -> "Inference":
        """The same, with what the problem's expected rewards add."""
        if not problem.reward.expected.is_approximate:
            return self
        return Inference(self.method, False, f"{self.reason}; {SIMULATED}")


@dataclass(frozen=True, kw_only=True)
class Engine:
    """The settings of one way to keep a posterior. `least` holds the least value of each whole setting.

    `posterior` is the class that it makes, and `filter` the one for a model that drifts, if it has one.
    """

    method: ClassVar[str]
    posterior: ClassVar[Any]
    filter: ClassVar[Any] = None
    least: ClassVar[dict[str, int]] = {}
    is_exact: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name, least in self.least.items():
            if (value := getattr(self, name)) is not None or getattr(type(self), name) is not None:
                object.__setattr__(self, name, whole_number(name, value, least))

    def _require_suitable(self, problem: Problem) -> None:
        """Refuse a model that this engine cannot take."""

    def _make(self, model: Model, stream: Stream, state: dict | None) -> Posterior:
        posterior = (self.filter if model.drift else self.posterior)(model)
        if state is not None:
            posterior.restore(state)
        return posterior


@dataclass(frozen=True, kw_only=True)
class _Conjugate(Engine):
    method = "conjugate"
    posterior = Conjugate
    filter = KalmanFilter

    def _require_suitable(self, problem: Problem) -> None:
        if not problem.conjugacy.blocks:
            raise ModelError(f'{conjugacy_in_words(problem)}; use inference="auto"')


@dataclass(frozen=True, kw_only=True)
class _Enumeration(Engine):
    method = "enumeration"
    posterior = Enumeration
    filter = ForwardFilter

    def _require_suitable(self, problem: Problem) -> None:
        if problem.drift and not problem.drift.chain:
            raise ModelError(
                f"under drift, enumeration needs at most {MOST_STATES:,} values and steps that are plain "
                'distributions; use inference="auto"'
            )
        if problem.parameters.support_size == np.inf:
            raise ModelError(
                'enumeration needs every parameter to be discrete and bounded; use inference="auto"'
            )
        if problem.parameters.support_size > MOST_POINTS:
            raise LimitError(
                f'enumeration lists at most {MOST_POINTS:,} points, and this model has more; use "smc"'
            )


@dataclass(frozen=True, kw_only=True)
class _Quadrature(Engine):
    method = "quadrature"
    posterior = Quadrature
    filter = QuadratureFilter

    def _require_suitable(self, problem: Problem) -> None:
        if obstacle := obstacle_to_quadrature(problem):
            raise ModelError(
                f"quadrature needs independent arms with one continuous parameter each, but here {obstacle}; "
                'use inference="auto"'
            )


@dataclass(frozen=True, kw_only=True)
class _Approximate(Engine):
    """An engine that keeps weighted draws, as many as its setting named `_size` says."""

    is_exact = False
    _size: ClassVar[str] = "draws"
    _moves_whole_numbers: ClassVar[bool] = False

    def _require_suitable(self, problem: Problem) -> None:
        if problem.parameters.discrete and not self._moves_whole_numbers:
            raise ModelError(
                f'"{self.method}" cannot move the discrete {listed(problem.parameters.discrete)}; use "smc"'
            )
        width = max(problem.parameters.size, len(problem.arms))
        require_memory(80 * (getattr(self, self._size) or PARTICLES) * width, "the draws", "use fewer")

    def _make(self, model: Model, stream: Stream, state: dict | None) -> Posterior:
        posterior = (self.filter if model.drift else self.posterior)(model, self)
        if state is not None:
            posterior.restore(state)
            return posterior
        with one_blas_thread():
            posterior.start(stream)
            if not model.drift:
                require_proper(model.density, posterior.z, posterior.history())
        return posterior


def _particle_filter(model: Model, settings: "SMC") -> Posterior:
    if isinstance(model, Problem) and ChangepointFilter.suits(model):
        return ChangepointFilter(model, settings)
    return ParticleFilter(model, settings)


@dataclass(frozen=True, kw_only=True)
class SMC(_Approximate):
    """Sequential Monte Carlo, the default for models that are not conjugate. Under drift it is a particle filter.

    Parameters
    ----------
    particles
        The number of particles. By default it suits the job: 1,000 for a live agent, 4,000 for a particle filter, and
        from 256 up, by the size of the model, for each run of a simulation.
    moves
        The most MCMC moves in a chain. After each resampling, chains make as many as the particles need to
        decorrelate, and start again while they drift.
    refit_every
        Resample and move after this many observations, even if the effective size has not halved.

    Examples
    --------
    >>> bandit = bb.gallery.hierarchical_logit.bandit(["A", "B"])
    >>> bb.Agent(bandit, inference=bb.SMC(particles=4000)).inference.method
    'smc'
    """

    method = "smc"
    posterior = SequentialMonteCarlo
    filter = staticmethod(_particle_filter)
    least: ClassVar = {"particles": 4, "moves": 0, "refit_every": 1}
    _size = "particles"
    _moves_whole_numbers = True

    particles: int | None = None
    moves: int = 50
    refit_every: int | None = None

    def _require_suitable(self, problem: Problem) -> None:
        super()._require_suitable(problem)
        if problem.drift and problem.drift.fixed:
            advice = f"The Kalman filter can, but {problem.conjugacy.reason}. {_WITHOUT_A_FILTER}"
            if problem.conjugacy.blocks or problem.drift.chain:
                advice = 'Use inference="auto", which is exact here'
            raise ModelError(
                f"a particle filter cannot keep learning {listed(problem.drift.fixed)}, which does not drift. {advice}"
            )


@dataclass(frozen=True, kw_only=True)
class NUTS(_Approximate):
    """The No-U-Turn sampler, through nutpie. Between refits its draws are reweighted.

    Parameters
    ----------
    draws, tune, chains, target_accept
        As in ``pm.sample``.
    refit_every
        Refit after this many observations, even if the effective size has not halved.

    Examples
    --------
    >>> bandit = bb.gallery.hierarchical_logit.bandit(["A", "B"])
    >>> bb.Agent(bandit, inference=bb.NUTS(target_accept=0.95)).inference.method
    'nuts'
    """

    method = "nuts"
    posterior = NoUTurn
    least: ClassVar = {"draws": 4, "tune": 1, "chains": 1, "refit_every": 1}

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
class ADVI(_Approximate):
    """A variational Gaussian approximation. Between refits its draws are reweighted.

    Parameters
    ----------
    full_rank
        Keep the correlations. The default, mean-field, drops them, and so tends to be too narrow.
    draws
        The number of draws that decisions rest on.
    refit_every
        Refit after this many observations, even if the effective size has not halved.

    Examples
    --------
    >>> bandit = bb.gallery.heavy_tailed.bandit(["A", "B"])
    >>> bb.Agent(bandit, inference=bb.ADVI(full_rank=True)).inference.exact
    False
    """

    method = "advi"
    posterior = VariationalFit
    least: ClassVar = {"draws": 4, "refit_every": 1}

    full_rank: bool = False
    draws: int = 2000
    refit_every: int | None = None


@dataclass(frozen=True, kw_only=True)
class Laplace(_Approximate):
    """A Gaussian at the posterior's mode: the fastest approximation. Between refits its draws are reweighted.

    Parameters
    ----------
    draws
        The number of draws that decisions rest on.
    refit_every
        Refit after this many observations, even if the effective size has not halved.

    Examples
    --------
    >>> bandit = bb.gallery.heavy_tailed.bandit(["A", "B"])
    >>> bb.Agent(bandit, inference=bb.Laplace(refit_every=100)).inference.method
    'laplace'
    """

    method = "laplace"
    posterior = LaplaceFit
    least: ClassVar = {"draws": 4, "refit_every": 1}

    draws: int = 2000
    refit_every: int | None = None


ENGINES: dict[str, type[Engine]] = {
    kind.method: kind for kind in (_Conjugate, _Enumeration, _Quadrature, SMC, NUTS, ADVI, Laplace)
}


def make_engine(name: str, settings: dict[str, Any]) -> Engine:
    if name == "fullrank_advi":
        return make_engine("advi", {"full_rank": True, **settings})
    if not isinstance(name, str) or name not in ENGINES:
        raise BayesbandError(
            f"unknown inference {name!r}; use {listed(['auto', *ENGINES, 'fullrank_advi'], 20)}"
        )
    known = [field.name for field in dataclasses.fields(ENGINES[name])]
    if unknown := [key for key in settings if key not in known]:
        raise BayesbandError(
            f'inference "{name}" has no setting {listed(unknown)}; it has {listed(known) or "none"}'
        )
    return ENGINES[name](**settings)


def choose_engine(problem: Problem, request: str | Engine) -> tuple[Engine, Inference]:
    """The engine for a request, checked against the model. "auto" takes an exact one if it can, and SMC otherwise."""
    if not isinstance(request, str | Engine):
        raise BayesbandError(
            f'inference= takes the name of an engine, such as "smc", or its settings, such as bb.SMC(); it cannot '
            f"take a {type(request).__name__}. To start from a fit, pass it as draws="
        )
    if request == "auto":
        method, reason = usual_method(problem)
        engine = ENGINES[method]()
    else:
        engine = request if isinstance(request, Engine) else make_engine(request, {})
        reason = f'"{engine.method}" was asked for; {conjugacy_in_words(problem)}'
    if problem.drift and not engine.filter:
        raise ModelError(f'"{engine.method}" cannot follow parameters that drift; use inference="auto"')
    if problem.drift and not engine.is_exact:
        reason += "; a particle filter follows the drift"
    engine._require_suitable(problem)
    if engine.method == "conjugate" and problem.conjugacy.borrows_noise:
        reason += (
            "; the noise is shrunk towards the other arms' by empirical Bayes, which is an approximation"
        )
        return engine, Inference(engine.method, False, reason)
    return engine, Inference(engine.method, engine.is_exact, reason)


def make_posterior(model: Model, engine: Engine, stream: Stream, state: dict | None = None) -> Posterior:
    """The prior conditioned on the model's own observations, or a stored posterior."""
    return engine._make(model, stream, state)
