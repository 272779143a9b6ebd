"""The public description of a bandit problem."""

import datetime
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NoReturn

import cloudpickle
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from bayesband.actions.ball import Ball
from bayesband.actions.paths import Paths
from bayesband.core.labels import listed
from bayesband.errors import BayesbandError, ModelError
from bayesband.extras import require_before, require_extra
from bayesband.formatting import html_table
from bayesband.graph.custom import custom_rules, restore_rules
from bayesband.model import questions
from bayesband.model.continuum import BallProblem
from bayesband.model.description import understood, usual_method
from bayesband.model.drift.chain import written_steps
from bayesband.model.drift.steps import Redraw
from bayesband.model.problem import Problem
from bayesband.model.reading.plain import as_plain

_UNTESTED_BAMBI = (
    "0.22"  # The bridge reads Bambi's back end, which is being rewritten. pyproject.toml has the same.
)


class Bandit:
    """An immutable description of a bandit problem, read from a PyMC model of one round.

    It never changes `model`, and later changes to `model` do not reach it.

    Parameters
    ----------
    model
        The prior, and what each arm would show if it were pulled. ``observed=`` values count as history, but for any
        NaN. It may use ``pymc.dims``.
    outcome
        The variable that a pull reveals, with an entry for each arm; a list of several that are revealed
        together; or ``{arm: name}``, with a scalar variable for each arm. Optional if there is one candidate.
    reward
        A Deterministic over the arms, or ``{arm: name}``: a function of the outcomes, or each arm's expected
        reward as a function of the parameters. By default, the outcome itself. Name the outcome to say that it
        is meant, where exposures differ or a Deterministic of it ranks the arms otherwise.
    goal
        Whether more or less reward is better.
    feedback
        See the pulled arm (``"bandit"``), or every arm (``"full"``). Choose a set of arms, see each member and earn
        their sum (``"semi"``). Choose a list, see it up to its first success, and earn 1 if it has one
        (``"cascade"``). Or a 0/1 matrix: playing arm i also shows each arm j where entry (i, j) is 1.
    actions
        For ``"semi"``: a 0/1 matrix with a row for each set; an integer m for every set of m; `Paths`; or a function
        that takes the items' means, signed so that more is better, and returns the best set as a 0/1 vector. For
        ``"cascade"``: the length of a list. Or a `Ball`, for a continuum of actions.
    action
        For a model with a row for each observation: the ``pm.Data`` that the experimenter sets, and the values to
        choose among, as in ``{"dose": [0, 10, 25]}``. The values are the arms' labels, unless a mapping from label to
        value gives others. A DataFrame with a row for each arm sets several. Rows and updates may hold other values.
        Every other ``pm.Data`` over the rows is a context.
    index
        The same for a ``pm.Data`` that selects each row's effect, as in ``p[idx]``. Each entry of ``p`` is an arm. It
        is not needed if the index is the only array over the rows.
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

    Raises
    ------
    ModelError
        If the model cannot be read, or probably means something else than it says. The message gives the argument or
        the rewrite for each reading.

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
        feedback: Literal["bandit", "full", "semi", "cascade"] | ArrayLike = "bandit",
        actions: int | ArrayLike | Callable | Paths | Ball | None = None,
        action: Mapping[str, Any] | pd.DataFrame | None = None,
        index: str | None = None,
        context: str | Sequence[str | Mapping[str, str]] | Mapping[str, str | None] | None = None,
        arms: Iterable[Hashable] | None = None,
        drift: Mapping[str, Callable[[Any], Any] | Redraw] | None = None,
        drift_every: str | datetime.timedelta | float | None = None,
    ) -> None:
        if not isinstance(model, pm.Model):
            raise ModelError(f"Bandit takes a pm.Model, not a {type(model).__name__}")
        model, as_plain_step = as_plain(model, outcome)
        arms = list(arms) if isinstance(arms, Iterator) else arms
        given = outcome, reward, goal, feedback, actions, index, context, arms
        steps = written_steps(model, drift, drift_every, as_plain_step)
        # Unlike model.copy(), a round trip takes initval= and shares no array with the user.
        source = cloudpickle.dumps((custom_rules(model), model, *given, steps, drift_every, action))
        object.__setattr__(self, "_source", source)
        try:
            object.__setattr__(self, "_problem", _read(source))
            questions.ask(self._problem)
        except BayesbandError:
            raise
        except (AssertionError, TypeError, ValueError) as error:  # How PyTensor reports a mismatch.
            raise ModelError(f"the model's shapes or types do not fit together: {error}") from error

    @classmethod
    def from_bambi(
        cls, model: Any, arm: str | Mapping[str, Any] = "variant", *, goal: Literal["max", "min"] = "max"
    ) -> "Bandit":
        """A Bambi model as a bandit, with Bambi's own priors and its own encoding of new rows.

        Its rows are history. The predictors other than `arm` are the context, under their own names, so a DataFrame
        with the original columns will do. A pull shows one response; for ``p(y, n)``, one trial. Under a response such
        as ``np.log(spend)``, a log's column ``spend``, or ``{"spend": ...}`` in `update`, goes through that term.

        Parameters
        ----------
        model
            A ``bambi.Model``. It need not be built or fitted, and is left as it was.
        arm
            The column whose values are the arms. Or a numeric one, with the values to choose among, as in
            ``{"price": [8, 9, 10]}``; rows and updates may then hold any other.
        goal
            Whether a higher or a lower response is better.

        Examples
        --------
        >>> import bambi
        >>> rows = pd.DataFrame({"variant": list("AABB"), "age": [30, 50, 30, 50], "y": [1.0, 2.0, 1.5, 1.0]})
        >>> bb.Bandit.from_bambi(bambi.Model("y ~ variant * age", rows))
        <Bandit: arms "A", "B"; outcome "y"; context "age"; goal max; bandit feedback>
        """
        require_extra("Bandit.from_bambi", "bambi", "bambi")
        require_before("Bandit.from_bambi", "bambi", _UNTESTED_BAMBI)
        from bayesband.model.bambi.translation import translated

        written, arguments = translated(model, arm)
        return cls(written, goal=goal, **arguments)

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
        """``"bandit"``, ``"full"``, ``"graph"``, ``"semi"``, ``"cascade"`` or ``"ball"``."""
        return self._problem.actions.name

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Bandit cannot be changed; make a new one")

    def __reduce__(self) -> tuple:
        return _from_source, (self._source,)

    def __deepcopy__(self, memo: dict) -> "Bandit":
        return self

    def __repr__(self) -> str:
        problem = self._problem
        outcomes = [rv.name for rv in problem.outcomes.as_written]
        context = f"; context {listed(problem.round_contexts.data)}" if problem.round_contexts.data else ""
        drift = f"; drift in {listed(problem.drift.moving)}" if problem.drift else ""
        return (
            f"<Bandit: {'arms' if problem.actions.has_arms else 'action'} {listed(self.arms)}; outcome "
            f"{listed(outcomes)}{context}{drift}; goal {self.goal}; {self.feedback} feedback>"
        )

    def _repr_html_(self) -> str:
        method, reason = usual_method(self._problem)
        return html_table("Bandit", [*understood(self._problem), ("Inference", f"{method}, since {reason}")])


def _read(source: bytes) -> Problem:
    rules, *given = cloudpickle.loads(source)
    restore_rules(rules)
    actions = given[5]
    return (BallProblem if isinstance(actions, Ball) else Problem)(*given)


def with_fixed(bandit: Bandit, values: Mapping[str, Any]) -> Bandit:
    """The same bandit, with these values for one round of some Deterministics. It serves only as a truth."""
    if not problem_of(bandit).actions.has_arms:
        raise ModelError(f"with a Ball, truth= takes parameters, and not the Deterministic {listed(values)}")
    return _from_source(cloudpickle.dumps((*cloudpickle.loads(bandit._source), values)))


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
