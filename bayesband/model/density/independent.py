"""Arms that are independent under the prior, each with one continuous parameter and perhaps a few discrete ones.

The posterior is then a product over the arms, under any density and any likelihood. An arm reads at most one entry of
each of the model's parameters, so its own values form a matrix with the axes (point, parameter).
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
import scipy.sparse.csgraph
from pytensor.graph.basic import Constant, Variable

from bayesband.core.density import every_value, possible
from bayesband.core.rows import Rows
from bayesband.errors import BayesbandError
from bayesband.graph.dependence import Reads, entries_read
from bayesband.graph.graphs import Rebuilder, constant, family, op_name, unwrap
from bayesband.graph.program import Layout, Program
from bayesband.model.density.posterior import CELLS, GraphDensity
from bayesband.model.reading.observed import ObservedData
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters
from bayesband.model.reading.rowwise import RowInputs, pick_arm
from bayesband.model.rewards import Reward

MOST_BRANCHES = 16
"""Joint values of one arm's discrete parameters."""


class NotIndependentError(Exception):
    """Why the arms are not of this kind."""


class IndependentArms:
    """Each arm's prior, likelihood and mean, as functions of its own values on the unconstrained scale.

    Attributes
    ----------
    entries
        Positions in θ, with the axes (arm, parameter). It is -1 where an arm has no entry of that parameter.
    continuous
        For each arm, the column of its continuous parameter.
    expected
        How the mean rewards are found.
    is_normalised
        Whether each arm's prior is known to integrate to 1.
    """

    def __init__(
        self,
        parameters: Parameters,
        outcomes: Outcomes,
        observed_data: ObservedData,
        reward: Reward,
        contexts: Layout,
        rows: RowInputs,
        density: GraphDensity,
    ) -> None:
        _require_plain(parameters, observed_data, density)
        self._parameters = parameters
        self._outcomes = outcomes
        self.expected = reward.expected
        self._contexts = contexts
        self._rows = rows
        self._density = density
        self._own = Layout(dict.fromkeys(parameters.symbols, ()))
        potentials = [term for each in observed_data.potentials.values() for term in _summands(each)]
        self._terms = density.pointwise_prior(potentials)

        # An outcome that a reward reads is the arm's own, so only the parameters in it can tie arms together.
        of_arms = [density.in_z(outcomes.log_likelihood), density.in_z(reward.graph)]
        others = [*outcomes.layout.symbols.values(), *contexts.symbols.values()]
        try:
            reads = entries_read([*of_arms, *self._terms], list(density.layout.symbols.values()), others)
        except BayesbandError as error:
            raise NotIndependentError("its graph could not be traced") from error
        sizes = [math.prod(shape) for shape in parameters.layout.shapes.values()]
        own = _entries_of_arms(reads[:2], reads[2:], sizes)
        self._entry_of_term = np.column_stack([_entry_of_each_arm(term, own) for term in reads[2:]])
        self.entries = np.where(own < 0, -1, own + np.cumsum(sizes) - sizes)

        is_continuous = (self.entries >= 0) & ~density.discrete[self.entries]
        if (is_continuous.sum(axis=1) != 1).any():
            raise NotIndependentError("an arm does not have just one continuous parameter")
        self.continuous = is_continuous.argmax(axis=1)
        low, high = self._ranges()
        if not ((high - low + 1).prod(axis=1) <= MOST_BRANCHES).all():
            raise NotIndependentError(f"an arm's discrete parameters take over {MOST_BRANCHES} joint values")
        self.is_normalised = not (
            density.has_rest or any(family(prior) == "CustomDist" for prior in parameters.priors.values())
        )

    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each arm's discrete values, with 0 for any other."""
        is_discrete = (self.entries >= 0) & self._density.discrete[self.entries]
        low, high = (np.where(is_discrete, end[self.entries], 0.0) for end in self._parameters.limits)
        return low, high

    @cached_property
    def branches(self) -> list[np.ndarray]:
        """For each arm, every joint value of its discrete parameters, with the axes (branch, parameter)."""
        return [every_value(low, high) for low, high in zip(*self._ranges(), strict=True)]

    def is_transformed(self, arm: int) -> bool:
        name = list(self._parameters.symbols)[self.continuous[arm]]
        return self._parameters.transforms[name] is not None

    def values(self, arm: int, branch: np.ndarray, z: np.ndarray) -> np.ndarray:
        """An arm's values at these branches, and at these values of its continuous parameter."""
        values = np.asfortranarray(self.branches[arm][branch])
        values[:, self.continuous[arm]] = z
        return values

    def values_of_many(self, arms: np.ndarray, branch: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The same for some arms' grids, one after another. `z` has the axes (grid, cell, node)."""
        if self.entries.shape[1] == 1:
            return z.reshape(-1, 1)
        grids = zip(arms, branch.repeat(z.shape[2], axis=1), z, strict=True)
        return np.vstack([self.values(arm, own, nodes.ravel()) for arm, own, nodes in grids])

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The continuous parameters, with the axes (draw, arm). A wide stand-in serves a prior with no sampler."""
        return self._density.draw_base(count, rng)[
            :, self.entries[np.arange(len(self.entries)), self.continuous]
        ]

    def log_prior(self, arm: int, values: np.ndarray) -> np.ndarray:
        entries = self._entry_of_term[arm]
        terms = self._log_prior(values, *np.maximum(entries, 0)[:, None])
        return possible(np.array(terms)[entries >= 0].sum(axis=0))

    def expected_reward(self, arm: int, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        if self.expected.formula is None:
            return self.expected.unless_simulated(self.theta(values[:, None]), context)[:, arm]
        return self._expected_reward(values, context, np.array([arm]))[0]

    def log_likelihood(self, values: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
        """With the axes (point, row), for `Rows.columns`. A row scores the values as those of its own arm."""
        return possible(self._log_likelihood(values, *columns)[0])

    def total_log_likelihood(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        total = np.zeros(len(values))
        for piece in rows.pieces(CELLS // len(values)):
            total += (self.log_likelihood(values, piece.columns()) * piece.weights).sum(axis=1)
        return total

    def theta(self, values: np.ndarray) -> np.ndarray:
        """θ from every arm's values, which have the axes (point, arm, parameter). One arm's may stand for all."""
        z = np.empty((len(values), self._density.size), order="F")
        arms, columns = np.nonzero(self.entries >= 0)
        z[:, self.entries[arms, columns]] = values[:, arms % values.shape[1], columns]
        return self._density.constrain(z)

    @cached_property
    def _as_own(self) -> dict[Variable, Variable]:
        """Each parameter's symbol, and that of one arm's entry of it."""
        return dict(zip(self._density.layout.symbols.values(), self._own.symbols.values(), strict=True))

    def _entry(self, graph: Variable, position: Variable) -> Variable:
        if not graph.ndim:
            graph = graph[None]
        return pick_arm(graph, position, self._as_own, self._contexts.symbols.values())

    @cached_property
    def _log_prior(self) -> Program:
        positions = [pt.lscalar() for _ in self._terms]
        return Program([self._own, *positions], list(map(self._entry, self._terms, positions)))

    @cached_property
    def _expected_reward(self) -> Program:
        arm = pt.lscalar("arm")
        return Program(
            [self._own, self._contexts, arm], [self._entry(self._density.in_z(self.expected.formula), arm)]
        )

    @cached_property
    def _log_likelihood(self) -> Program:
        graph = self._rows.graph(self._density.log_likelihood_in_z, own=self._as_own)
        return Program([self._own, *self._rows.symbols], [graph])


def _require_plain(parameters: Parameters, observed_data: ObservedData, density: GraphDensity) -> None:
    if observed_data.no_pull or observed_data.terms:
        raise NotIndependentError("it has observed= values that are not pulls")
    if density.improper:
        raise NotIndependentError("it has a flat prior")
    if (
        density.layout.shapes != parameters.layout.shapes
        or max(map(len, parameters.layout.shapes.values())) > 1
    ):
        raise NotIndependentError("an arm has several continuous parameters, or shares one")


def _summands(potential: Variable) -> list[Variable]:
    """Graphs whose entries add up to a Potential's, so that a sum over the arms does not seem to tie them."""
    potential = unwrap(potential)
    operands = potential.owner.inputs if potential.owner else []
    varying = [each for each in operands if not isinstance(each, Constant)]
    if op_name(potential) == "Sum" or (op_name(potential) == "Add" and not potential.ndim):
        return [term for each in varying for term in _summands(each)]
    if op_name(potential) in ("Mul", "Neg") and not potential.ndim and len(varying) == 1:
        factor = Rebuilder({varying[0]: constant(1.0)})(potential)
        return [factor * term for term in _summands(varying[0])]
    return [potential.ravel() if potential.ndim > 1 else potential]


def _entries_of_arms(of_arms: Sequence[Reads], of_terms: Sequence[Reads], sizes: Sequence[int]) -> np.ndarray:
    """The entry of each parameter that each arm depends on, or -1: directly, or through a term of the prior."""
    tied = NotIndependentError("the arms share a parameter, or one has several of a kind")
    if any((reads.first != reads.last).any() for reads in (*of_arms, *of_terms)):
        raise tied
    # Arms and entries are the nodes of a graph, in which each arm must have a component to itself.
    count = len(of_arms[0].first)
    starts = count + np.cumsum([0, *sizes])
    direct = np.vstack([reads.first for reads in of_arms])
    terms = np.vstack([reads.first for reads in of_terms])
    hubs = np.append(
        np.tile(np.arange(count), len(of_arms)), np.where(terms < 0, 0, terms + starts[:-1]).max(axis=1)
    )
    read = np.vstack([direct, terms])
    readers, columns = np.nonzero(read >= 0)
    edges = hubs[readers], read[readers, columns] + starts[columns]
    links = scipy.sparse.coo_array((np.ones(len(readers)), edges), shape=(starts[-1], starts[-1]))
    components, component_of = scipy.sparse.csgraph.connected_components(links, directed=False)
    if not components == count == len(set(component_of[:count])):
        raise tied
    arm_of = np.argsort(component_of[:count])[component_of]
    own = np.full((count, len(sizes)), -1)
    for column, size in enumerate(sizes):
        own[arm_of[starts[column] : starts[column + 1]], column] = np.arange(size)
    if (own >= 0).sum() < sum(sizes):
        raise tied
    return own


def _entry_of_each_arm(term: Reads, own: np.ndarray) -> np.ndarray:
    """The entry of a term of the prior that belongs to each arm, or -1."""
    found = np.full(len(own), -1)
    for column, entries in enumerate(term.first.T):
        reading = np.flatnonzero(entries >= 0)
        owner = np.argsort(own[:, column])[(own[:, column] < 0).sum() :]
        found[owner[entries[reading]]] = reading
    if (found >= 0).sum() < (term.first >= 0).any(axis=1).sum():
        raise NotIndependentError("a Potential has several entries for one arm")
    return found
