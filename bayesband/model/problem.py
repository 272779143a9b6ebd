"""A PyMC model, read as a bandit problem."""

import copy
import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.actions.reading import read_actions
from bayesband.core import sums
from bayesband.core.density import possible
from bayesband.core.labels import aligned, listed
from bayesband.core.model import Model, Traits
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.graph.graphs import constant, depends, family, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Program
from bayesband.graph.scoring import Guards, log_density
from bayesband.model.conjugacy.blocks import Block, Conjugacy, Term, read_conjugacy
from bayesband.model.density.independent import IndependentArms, NotIndependentError
from bayesband.model.density.posterior import CELLS, GraphDensity
from bayesband.model.drift.chain import GraphDrift
from bayesband.model.drift.kalman import under_drift
from bayesband.model.metric import Metric
from bayesband.model.observations.reader import Reader, check_possible
from bayesband.model.observations.sufficiency import NotSufficientError, sufficient
from bayesband.model.reading.action import Action, implied_action, read_action
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.forms import find_variable, outcome_variables
from bayesband.model.reading.observed import ObservedData
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters
from bayesband.model.reading.rowwise import RowInputs
from bayesband.model.reading.unsupported import require_supported, require_unscaled
from bayesband.model.rewards import Reward
from bayesband.model.tables.finite import Tabulator
from bayesband.model.variance import RewardVariance

_MOST_OUTCOMES = 1 << 18  # Rows times arms, in one evaluation of the reward.
_MOST_CONTEXTS = 4096  # In one evaluation of its mean.


class Problem(Model):
    """The `Model` that a PyMC graph describes, with its `actions`. Code that needs no graph takes it as a `Model`."""

    drift: GraphDrift | None = None
    _action_data: str | None = None

    def __init__(
        self,
        model: Any,
        outcome: Any,
        reward: Any,
        goal: str,
        feedback: Any,
        actions: Any,
        index: Any,
        context: Any,
        arms: Any = None,
        drift: Any = None,
        drift_every: Any = None,
        action: Any = None,
        fixed: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        if goal not in ("max", "min"):
            raise ModelError(f'goal={goal!r} must be "max" or "min"')
        self.pymc_model = model.root
        self.sign = 1.0 if goal == "max" else -1.0
        require_supported(self.pymc_model)
        variables, by_arm = self._outcome_variables(model, outcome, reward is not None)
        seen = [rv for group in variables.values() for rv in group]
        require_unscaled(seen)
        free = [rv for rv in self.pymc_model.free_RVs if rv not in seen]
        self._refuse_dependence(free, seen, "is drawn once for a run, but depends on an outcome")
        self.parameters = Parameters(self.pymc_model, free)
        if not self.parameters.size:
            raise ModelError(
                "the model has no parameters, so there is nothing to learn; give the arms a prior"
            )
        self.action: Action | None = None
        """What the experimenter sets, if the model has a row for each observation."""
        if action is not None or index is not None:
            if by_arm is not None:
                raise ModelError("with a variable for each arm, leave action= and index= out")
            self.action = read_action(model, action, index, seen, self.parameters)
        elif by_arm is None and arms is None and context is None:
            self.action = implied_action(model, seen, self.parameters)
        self.contexts = self._read_contexts(model, context, seen, reward)
        self.round_contexts = self.contexts
        """What a user gives with a round. It is all of `contexts`, unless the action is among those."""
        self._refuse_dependence(free, list(self.contexts.data.values()), "cannot depend on a round's context")
        self.outcomes = Outcomes(
            model, variables, by_arm, self.action, self.parameters, self.contexts, arms, fixed or {}
        )
        self.arms_are_named = arms is not None
        self.arms = self.outcomes.arms
        labels = self.arms.values
        self.actions = read_actions(aligned(feedback, labels, labels), aligned(actions, labels), len(labels))
        self.observed_data = ObservedData(
            self.pymc_model, self.action, self.parameters, self.contexts, self.outcomes
        )
        check_possible(self.outcomes, self.observed_data.rows, "entry {} of observed=".format, ModelError)
        self.reward = Reward(model, reward, self.parameters, self.contexts, self.outcomes)
        self._scope = model
        self._by_reward: dict[str, Problem] = {}
        self.rows = RowInputs(self.outcomes.layout, self.contexts.layout)
        self.reader = Reader(self.outcomes, self.contexts, self.actions, self.action, self.parameters)
        if self.actions.is_ordered and not (
            self.outcomes.is_trial and self.reward.is_outcome and self.sign > 0
        ):
            raise ModelError(
                'a cascade needs items that succeed or fail, as pm.Bernoulli does, with goal="max" and no reward='
            )
        self.observed = self.observed_data.rows
        if self.action and self.observed_data.rows.size and not fixed:
            self._require_faithful_rows()
        if drift:
            forbidden = [*seen, *self.contexts.data.values()]
            self.drift = GraphDrift(
                drift, drift_every, self.parameters, forbidden, lambda: self.density.by_arm
            )
            redrawn = [
                name for name, span in self.parameters.layout.spans.items() if self.drift.chances[span].any()
            ]
            tilted = self.parameters.used_by(*self.observed_data.potentials.values())
            if both := [name for name in redrawn if name in tilted]:
                raise ModelError(
                    f"Redraw would draw {listed(both)} afresh without the Potential that reads it; write the whole "
                    "prior as one distribution, such as a pm.Truncated or a pm.Mixture"
                )

    def _outcome_variables(
        self, model: Any, outcome: Any, has_reward: bool
    ) -> tuple[dict[str, list[Variable]], list | None]:
        """Each outcome's variables; and the arms, if each has a variable of its own."""
        variables = outcome_variables(model, outcome, has_reward)
        return variables, list(outcome) if isinstance(outcome, Mapping) else None

    def _read_contexts(self, model: Any, context: Any, seen: list[Variable], reward: Any) -> Contexts:
        users = seen + self.pymc_model.deterministics
        if not (action := self.action):
            return Contexts(model, context, self.parameters, users, None, self._action_data)
        # With a row for each entry of an index, what the reward alone reads may as well run over the arms.
        is_by_row = isinstance(reward, str) and (action.columns or action.rows != len(action.arms))
        rewards = [find_variable(model, reward, "reward")] if is_by_row else []
        named = action.contexts_beside(model, context, seen + rewards)
        return Contexts(model, named, self.parameters, users, action.rows, last=action.columns)

    def at_rest(self, contexts: np.ndarray) -> np.ndarray:
        """Rounds' contexts as the likelihood takes them, for no action in particular."""
        return contexts

    def design_of_means(self, term: Term, context: np.ndarray) -> np.ndarray:
        """A conjugate design with a row for each of the `means`."""
        return term.design(context)

    def has_design_of_means(self, block: Block) -> bool:
        return True

    def program(self, graphs: list[Variable]) -> Program:
        """These graphs as a function of θ, the context and every arm's outcomes."""
        return Program([self.parameters.layout, self.contexts.layout, self.outcomes.layout], graphs)

    def _refuse_dependence(self, free: list[Variable], on: list[Variable], why: str) -> None:
        others = [
            rv
            for rv in self.pymc_model.observed_RVs
            if rv not in on and not depends(rv, self.pymc_model.data_vars)
        ]
        unobserved = [each for each in on if each not in self.pymc_model.observed_RVs]
        tied = [rv.name for rv in free if depends(rv, on)]
        tied += [each.name for each in self.pymc_model.potentials + others if depends(each, unobserved)]
        if tied:
            raise ModelError(
                f"{listed(tied)} {why}; if it is new at each pull, make it an outcome, as in outcome=[...]"
            )

    def _require_faithful_rows(self) -> None:
        """Taken one by one, the rows must have the likelihood that the model gives them together."""
        density = self.density
        rng = np.random.default_rng(0)
        rows = self.observed_data.rows.distinct()
        theta = density.constrain(
            np.where(density.discrete, density.draw_base(4, rng), rng.normal(0, 0.5, (4, density.size)))
        )
        as_written = self.parameters.as_written
        values = self.observed_data.values
        guards = Guards(Intervals({}))
        seen = self.outcomes.as_written
        together = 0
        for rv in seen:
            each = guards(log_density(as_written.distribution(rv), constant(values[rv.name])))
            is_missing = np.isnan(values[rv.name]).any(axis=tuple(range(each.ndim, rv.ndim)))
            together += pt.switch(is_missing, 0.0, each).sum()
        program = Program(
            [self.parameters.layout, *self.rows.symbols],
            [self.rows.graph(self.outcomes.log_likelihood), together],
        )
        one_by_one, whole = program(theta, *rows.columns())
        one_by_one = one_by_one @ rows.weights
        usable = np.isfinite(whole) & np.isfinite(one_by_one)
        # Counts differ from their single trials by a constant.
        if usable.any() and np.ptp(whole[usable] - one_by_one[usable]) > 1e-6 * (
            1 + np.abs(whole[usable]).max()
        ):
            raise ModelError(
                "a row's likelihood depends on more than its own action and context. Wrap each array over the rows "
                "in a pm.Data, and work out beforehand any function of several rows, such as a lag"
            )

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A wide stand-in takes the place of a prior that cannot be drawn from."""
        return self.density.constrain(self.density.draw_base(count, rng))

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        """It includes what the model has observed besides pulls."""
        return self._log_prior(theta)[0]

    @cached_property
    def prior_graphs(self) -> dict[str, Variable]:
        """Each parameter's log prior density."""
        priors = self.parameters.priors
        return {name: log_density(priors[name], symbol) for name, symbol in self.parameters.symbols.items()}

    @cached_property
    def log_prior_graph(self) -> Variable:
        terms = [*self.prior_graphs.values(), *self.observed_data.potentials.values()]
        terms += [log_density(rv, constant(values)) for rv, values in self.observed_data.terms.values()]
        return simplified(Guards(Intervals({}))(sum(term.sum() for term in terms)))[0]

    @cached_property
    def _log_prior(self) -> Program:
        return Program([self.parameters.layout], [self.log_prior_graph])

    def expected_rewards(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        return self.reward.expected(theta, contexts, rng)

    def means(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The data keep a distribution's arguments valid only at their own rows, and a formula would not notice."""
        for name, is_valid in self._validity.items():
            if not is_valid(theta, contexts)[0].all():
                raise ModelError(
                    f'outcome "{name}" has no distribution for some arm here: under some draws an argument leaves its '
                    "range, as a negative mean does. Keep nearer to the data, or use a link such as the log"
                )
        return super().means(theta, contexts, rng)

    @cached_property
    def _validity(self) -> dict[str, Program]:
        graphs = self.outcomes.validity if self.contexts.size and self.outcomes.can_draw else {}
        layouts = [self.parameters.layout, self.contexts.layout]
        return {name: Program(layouts, [graph]) for name, graph in graphs.items()}

    def mean_rewards(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The expected rewards at many contexts, averaged over a few draws. The axes are (context, arm)."""
        total = np.zeros((len(contexts), len(self.arms)))
        for point in theta[:, None]:
            for start in range(0, len(contexts), _MOST_CONTEXTS):
                some = slice(start, start + _MOST_CONTEXTS)
                total[some] += self.expected_rewards(point, contexts[some], rng)
        return total / len(theta)

    def draw_outcomes(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator, size: int = 1
    ) -> np.ndarray:
        return self.outcomes.draw(theta, contexts, rng, size)

    def realised_rewards(self, rows: Rows) -> np.ndarray:
        if self.reward.is_outcome or not rows.size:
            return rows.values[:, 0]
        if not self.reward.is_observable:
            return np.full(rows.size, np.nan)
        pieces = rows.pieces(_MOST_OUTCOMES // len(self.arms))
        return np.concatenate([self._realised_rewards(piece) for piece in pieces])

    def are_pulls(self, rows: Rows) -> np.ndarray:
        return self.contexts.are_pulls(rows.contexts)

    def _realised_rewards(self, rows: Rows) -> np.ndarray:
        # An arm's reward reads its own outcomes alone, so the other arms may show the same.
        values = rows.values[:, None].repeat(len(self.arms), axis=1)
        rewards = self.reward.realised(np.zeros((1, self.parameters.size)), rows.contexts, values)
        return rewards[np.arange(rows.size), rows.arms]

    @cached_property
    def amounts_of_successes(self) -> list[tuple[int, int]]:
        """The entries of an amount and of a trial, where the reward reads the amount only if the trial succeeds."""
        low, high, whole = (each[0] for each in self.outcomes.limits)
        is_trial = whole & (low == 0) & (high == 1)
        found = []
        for amount, trial in itertools.product(np.flatnonzero(~is_trial), np.flatnonzero(is_trial)):
            values = np.ones((2, len(low)))
            values[:, [amount, trial]] = [[np.nan, 0], [np.nan, 1]]
            rows = Rows.once(np.zeros(2, int), values, self.contexts.probes()[:1])
            if np.isnan(self.realised_rewards(rows)).tolist() == [False, True]:
                found.append((int(amount), int(trial)))
        return found

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            is_trial=self.outcomes.is_trial,
            has_whole_outcomes=bool(self.outcomes.limits.whole.all()),
            has_simulated_means=self.reward.expected.is_simulated,
            has_mean_formula=self.reward.expected.formula is not None,
            reward_is_outcome=self.reward.is_outcome,
            shows_its_reward=self.reward.is_observable,
            has_unit_rewards=self.reward.is_observable and self._has_rewards_from_0_to_1,
            can_draw=self.outcomes.can_draw,
            no_pull=self.observed_data.no_pull,
            least_counts=self._least_counts,
            has_contexts=bool(self.round_contexts.data),
            probe_contexts=self.contexts.probes(),
        )

    @property
    def _least_counts(self) -> np.ndarray | None:
        """For one count that is in an exponential family, with no context."""
        low, high, _ = self.outcomes.limits
        if self.contexts.size or low.shape[1] > 1 or not (low < high).all():
            return None
        try:
            forms = {
                sufficient(part, lambda graph: not self.parameters.used_by(graph)).form
                for part in self.outcomes.parts
            }
        except NotSufficientError:
            return None
        return low[:, 0] * 1.0 if forms == {sums.WHOLE} else None

    @cached_property
    def metric(self) -> Metric:
        graph = self.reward.graph
        is_chance = self.outcomes.is_trial or np.dtype(graph.dtype).kind in "biu"
        return Metric(self.reward.name, is_chance and self._has_rewards_from_0_to_1)

    @property
    def _has_rewards_from_0_to_1(self) -> bool:
        low, high = self.reward_range
        return low >= 0 and high <= 1

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward of any arm, as far as the graph shows."""
        low, high = self.outcomes.intervals(self.reward.graph)
        return float(low.min()), float(high.max())

    def with_reward(self, reward: Any) -> "Problem":
        """The same model, with another value of ``reward=``."""
        other = copy.copy(self)
        for cached in ("traits", "metric", "reward_variance", "independent", "amounts_of_successes"):
            vars(other).pop(cached, None)
        other.reward = Reward(self._scope, reward, self.parameters, self.contexts, self.outcomes)
        return other

    def judged_by(self, name: str) -> "Problem":
        """The same model, with another outcome or Deterministic as its reward. More of that counts as better."""
        if name not in self._by_reward:
            find_variable(self._scope, name, "the quantity")
            channel = self.outcomes.channels.get(name)
            if channel and (channel.value.ndim > 1 or family(channel.parts[0]) == "Categorical"):
                raise ModelError(f'outcome "{name}" has no one mean; compare a Deterministic that scores it')
            try:
                other = self.with_reward(name)
            except ModelError as error:
                raise ModelError(f'cannot compare the arms on "{name}": {error}') from error
            other.sign = 1.0
            self._by_reward[name] = other
        return self._by_reward[name]

    @cached_property
    def reward_variance(self) -> RewardVariance:
        return RewardVariance(self.reward, self.parameters, self.contexts, self.outcomes)

    @cached_property
    def tables(self) -> Tabulator:
        return Tabulator(self.outcomes, [self.parameters.layout, self.contexts.layout], self.log_likelihood)

    @cached_property
    def conjugacy(self) -> Conjugacy:
        if not self.drift:
            return self.fixed_conjugacy
        parts = self.parameters, self.contexts, self.outcomes, self.observed_data
        return under_drift(self.fixed_conjugacy, self.drift, lambda: read_conjugacy(*parts, as_one=True))

    @cached_property
    def fixed_conjugacy(self) -> Conjugacy:
        """As if nothing drifted."""
        return read_conjugacy(self.parameters, self.contexts, self.outcomes, self.observed_data)

    @cached_property
    def density(self) -> GraphDensity:
        return GraphDensity(self.parameters, self.outcomes, self.observed_data, self.rows)

    @cached_property
    def independent(self) -> IndependentArms | str:
        """The arms as quadrature takes them, or why it cannot."""
        if not self.actions.has_arms:
            return "its actions are not arms"
        try:
            return IndependentArms(
                self.parameters,
                self.outcomes,
                self.observed_data,
                self.reward,
                self.contexts.layout,
                self.rows,
                self.density,
            )
        except NotIndependentError as error:
            return str(error)

    @cached_property
    def _likelihoods(self) -> list[Program]:
        """One program for many rows, and one for rows that touch few of the arms."""
        graph = self.outcomes.stable_log_likelihood
        layout = self.parameters.layout
        graphs = [self.rows.graph(graph), self.rows.graph(graph, layout.symbols.values())]
        return [Program([layout, *self.rows.symbols], [each]) for each in graphs]

    def log_likelihood(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        """Each row's log likelihood, without its weight, with the axes (batch, row)."""
        theta, found = np.asfortranarray(theta), np.empty((rows.size, len(theta)))
        step = max(CELLS // len(theta), 32)
        program = self._likelihoods[min(rows.size, step) < len(self.arms)]
        for start, piece in zip(range(0, rows.size, step), rows.pieces(step), strict=True):
            found[start : start + step] = program(theta, *piece.columns())[0].T
        found[~(found < np.inf)] = -np.inf
        return found.T

    def log_likelihood_of_columns(self, theta: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
        """The same for a few rows, given as `Rows.columns`, which may differ from draw to draw."""
        return possible(self._likelihoods[1](theta, *columns)[0])
