"""The public description of a bandit problem."""

import datetime
import functools
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NoReturn

import cloudpickle
import pymc as pm
from numpy.typing import ArrayLike

from bayesband.core.labels import listed
from bayesband.errors import BayesbandError, ModelError, ModelWarning
from bayesband.graph.custom import custom_rules, restore_rules
from bayesband.model import questions
from bayesband.model.drift import written_steps
from bayesband.model.problem import Problem
from bayesband.model.steps import Redraw


class Bandit:
    """An immutable description of a bandit problem, read from a PyMC model of one round.

    It never changes `model`, and later changes to `model` do not reach it.

    Parameters
    ----------
    model
        The prior, and what each arm would show if it were pulled. ``observed=`` values count as history.
    outcome
        The variable that a pull reveals, with an entry for each arm; a list of several that are revealed
        together; or ``{arm: name}``, with a scalar variable for each arm. Optional if there is one candidate.
    reward
        A Deterministic over the arms, or ``{arm: name}``: a function of the outcomes, or each arm's expected
        reward as a function of the parameters. By default, the outcome itself.
    goal
        Whether more or less reward is better.
    feedback
        See the pulled arm (``"bandit"``), see every arm (``"full"``), or choose a set of arms, see each
        member and earn their sum (``"semi"``).
    actions
        For ``"semi"``: a 0/1 matrix with a row for each set, or an integer m for every set of m.
    index
        For a model with a row for each event: the ``pm.Data`` that holds each row's arm.
    context
        The name or names of the ``pm.Data`` that hold one round's context. ``{"z": "zip"}`` says that ``z``
        indexes the coordinate ``zip``, so that calls pass its labels.
    arms
        The arms' labels, for a model with no coordinate for them. It also says that the outcome's entries
        really are arms, and not rows of data.
    drift
        How parameters move in time, by name. A step is a function from the present value to the distribution of the
        next, such as ``lambda m: pm.Normal.dist(m, 0.1)``; or a `Redraw`. The model's prior is for the first time.
    drift_every
        How long a step is where events have times, such as ``"1D"``. Without times, a step is a round.

    Warns
    -----
    ModelWarning
        If the model probably means something else than it says. The message shows the rewrite.

    Examples
    --------
    >>> with pm.Model(coords={"arm": ["A", "B"]}) as model:
    ...     p = pm.Beta("p", 2, 50, dims="arm")
    ...     y = pm.Bernoulli("y", p, dims="arm")
    >>> bb.Bandit(model)
    <Bandit: arms "A", "B"; outcome "y"; goal max; bandit feedback>
    """

    __slots__ = ("_problem", "_source")
    _problem: Problem
    _source: bytes

    def __init__(
        self,
        model: pm.Model,
        outcome: str | Sequence[str] | Mapping[Any, str] | None = None,
        *,
        reward: str | Mapping[Any, str] | None = None,
        goal: Literal["max", "min"] = "max",
        feedback: Literal["bandit", "full", "semi"] = "bandit",
        actions: int | ArrayLike | None = None,
        index: str | None = None,
        context: str | Sequence[str | Mapping[str, str]] | Mapping[str, str | None] | None = None,
        arms: Iterable[Hashable] | None = None,
        drift: Mapping[str, Callable[[Any], Any] | Redraw] | None = None,
        drift_every: str | datetime.timedelta | float | None = None,
    ) -> None:
        if not isinstance(model, pm.Model):
            raise ModelError(f"Bandit takes a pm.Model, not a {type(model).__name__}")
        arms = list(arms) if isinstance(arms, Iterator) else arms
        given = outcome, reward, goal, feedback, actions, index, context, arms
        steps = written_steps(model, drift, drift_every)
        # Unlike model.copy(), a round trip takes initval= and shares no array with the user.
        source = cloudpickle.dumps((custom_rules(model), model, *given, steps, drift_every))
        object.__setattr__(self, "_source", source)
        try:
            object.__setattr__(self, "_problem", _read(source))
        except BayesbandError:
            raise
        except (AssertionError, TypeError, ValueError) as error:  # How PyTensor reports a mismatch.
            raise ModelError(f"the model's shapes or types do not fit together: {error}") from error
        for question in self._problem.questions:
            warnings.warn(question, ModelWarning, stacklevel=2)

    @property
    def arms(self) -> tuple[Hashable, ...]:
        """The labels of the things to choose among; positions where the model has no coords."""
        return self._problem.arms.values

    @property
    def goal(self) -> str:
        """``"max"`` or ``"min"``."""
        return "max" if self._problem.sign > 0 else "min"

    @property
    def feedback(self) -> str:
        """``"bandit"``, ``"full"`` or ``"semi"``."""
        return self._problem.actions.name

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Bandit cannot be changed; make a new one")

    def __reduce__(self) -> tuple:
        return _from_source, (self._source,)

    def __deepcopy__(self, memo: dict) -> "Bandit":
        return self

    def __repr__(self) -> str:
        problem = self._problem
        outcomes = [rv.name for group in problem.outcomes.variables.values() for rv in group]
        context = f"; context {listed(problem.contexts.data)}" if problem.contexts.data else ""
        drift = f"; drift in {listed(problem.drift.moving)}" if problem.drift else ""
        return (
            f"<Bandit: arms {listed(self.arms)}; outcome {listed(outcomes)}{context}{drift}; "
            f"goal {self.goal}; {self.feedback} feedback>"
        )


def _read(source: bytes) -> Problem:
    rules, *given = cloudpickle.loads(source)
    restore_rules(rules)
    problem = Problem(*given)
    problem.questions = questions.ask(problem)
    return problem


@functools.lru_cache(maxsize=32)
def _from_source(source: bytes) -> Bandit:
    """Cached, so that a worker which is sent a bandit many times reads and compiles it once."""
    bandit = object.__new__(Bandit)
    object.__setattr__(bandit, "_source", source)
    object.__setattr__(bandit, "_problem", _read(source))
    return bandit


def problem_of(bandit: Bandit) -> Problem:
    if not isinstance(bandit, Bandit):
        advice = "; wrap the model, as in bb.Bandit(model)" if isinstance(bandit, pm.Model) else ""
        raise ModelError(f"expected a Bandit, not a {type(bandit).__name__}{advice}")
    return bandit._problem
