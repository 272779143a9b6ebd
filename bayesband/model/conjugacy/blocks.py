"""A model's conjugate blocks: parameters that one family updates together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.core.labels import listed
from bayesband.core.rows import Rows
from bayesband.errors import DataError, ModelError
from bayesband.graph.graphs import Rebuilder, depends, family, shape_of
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Program
from bayesband.model.conjugacy import beta, dirichlet, gamma, linear, log_normal, normal, normal_variance
from bayesband.model.conjugacy.pattern import Pattern
from bayesband.model.conjugacy.structure import NotConjugateError, Structure
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.observed import ObservedData
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters
from bayesband.model.reading.rowwise import RowInputs

PATTERNS = [
    beta.PATTERN,
    normal.PATTERN,
    linear.PATTERN,
    gamma.PATTERN,
    dirichlet.PATTERN,
    normal_variance.PATTERN,
    log_normal.PATTERN,
    log_normal.LINEAR_PATTERN,
]


class Term:
    """One likelihood in a conjugate block: it gives the design of observations."""

    def __init__(
        self,
        pattern: Pattern,
        likelihood: Variable,
        probes: np.ndarray,
        structure: Structure,
        contexts: Contexts,
    ) -> None:
        shape = shape_of(likelihood)
        graphs = [Rebuilder()(graph) for graph in pattern.inputs(likelihood, structure)]
        self._graphs = [
            g if g.type.shape == shape else Rebuilder()(pt.broadcast_to(g, shape)) for g in graphs
        ]
        self._pattern = pattern
        self._probes = np.asfortranarray(probes)
        self._layout = structure.parameters.layout
        self._program = Program([self._layout, contexts.layout], self._graphs)
        self._by_row: Program | None = None
        self._latest: tuple[bytes | None, np.ndarray] = (None, np.empty(0))
        self.varies = any(depends(graph, contexts.symbols) for graph in graphs)
        self._greatest = pattern.greatest if self.varies and family(likelihood) != "Bernoulli" else None
        self.is_capped = self._greatest is not None or pattern.is_positive
        """Whether an outcome within the model's limits can still be impossible."""

    def design(self, context: np.ndarray) -> np.ndarray:
        """A row for each arm at one context. The latest is kept, since `update` follows `choose`."""
        key, design = self._latest
        if key != (wanted := context.tobytes() if self.varies else b""):
            values = self._program(self._probes, context)
            design = self._pattern.design(*(value.reshape(len(value), -1) for value in values))
            design = np.ascontiguousarray(design, float)  # A kernel takes it unchecked.
            self._latest = wanted, design
        return design

    def require_possible(self, design: np.ndarray, values: np.ndarray) -> None:
        """Refuse an outcome that its own context rules out."""
        if self._pattern.is_positive and not values.all():
            raise DataError(
                "outcome 0 is impossible for a log-normal variable; for amounts that may be 0, use a hurdle"
            )
        if self._greatest is not None and (over := values > self._greatest(design)).any():
            row = int(over.argmax())
            limit = self._greatest(design[row])
            raise DataError(
                f"outcome {values[row]:g} is impossible at its context, which allows at most {limit:g}"
            )

    def row_design(self, rows: Rows, inputs: RowInputs) -> np.ndarray:
        """A row for each observation."""
        if not self.varies or rows.size == 1:
            return self.design(rows.contexts[:1]).take(rows.arms, axis=0)
        if self._by_row is None:
            self._by_row = Program([self._layout, *inputs.symbols], [inputs.graph(g) for g in self._graphs])
        pieces = rows.pieces((1 << 18) // len(self._probes))
        return np.vstack([self._pattern.design(*self._by_row(self._probes, *p.columns())) for p in pieces])


@dataclass
class Block:
    """Parameters that one family updates together, independently of the others."""

    family: str
    names: list[str]
    positions: np.ndarray
    prior: np.ndarray
    outcomes: list[tuple[int, Term]] = field(default_factory=list)
    """Each outcome's column in a row's values, with its term."""
    observed: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    """The design and the values of each variable that is observed, but not as history."""


@dataclass
class Conjugacy:
    """The model's conjugate blocks, or none and the reason."""

    parameters: Parameters
    blocks: list[Block]
    reason: str

    @property
    def borrows_noise(self) -> bool:
        """Whether some prior on a noise has no scale, so that its family takes one from the data."""
        tables = (block.prior for block in self.blocks if block.family == normal_variance.NAME)
        return any((table[:, 2] == normal_variance.SCALE_FREE).any() for table in tables)

    @cached_property
    def complete(self) -> Any:
        """Draws the parameters that no likelihood reads from their prior; None if there are none."""
        names = [name for block in self.blocks for name in block.names]
        return self.parameters.completer(names) if len(names) < len(self.parameters.symbols) else None


def read_conjugacy(
    parameters: Parameters,
    contexts: Contexts,
    outcomes: Outcomes,
    observed_data: ObservedData,
    as_one: bool = False,
) -> Conjugacy:
    """`as_one` asks for a single linear-Gaussian block of all the parameters."""
    patterns = [linear.PATTERN, log_normal.LINEAR_PATTERN] if as_one else PATTERNS
    try:
        likelihoods = _likelihoods(parameters, outcomes, observed_data)
        groups = [(list(parameters.symbols), likelihoods)] if as_one else _groups(likelihoods, parameters)
        blocks = [
            _block(patterns, names, group, parameters, contexts, outcomes, observed_data)
            for names, group in groups
        ]
    except NotConjugateError as obstacle:
        return Conjugacy(parameters, [], str(obstacle))
    if not blocks:
        return Conjugacy(parameters, [], "no outcome depends on the parameters")
    return Conjugacy(parameters, blocks, "; ".join(f"{listed(b.names)} is {b.family}" for b in blocks))


def _likelihoods(
    parameters: Parameters, outcomes: Outcomes, observed_data: ObservedData
) -> dict[tuple, Variable]:
    """Each likelihood, keyed by its name and by whether it is a pull's."""
    if observed_data.potentials:
        raise NotConjugateError(f"the model has the Potential {listed(observed_data.potentials)}")
    if parameters.irregular:
        raise NotConjugateError(
            f'the prior of "{parameters.irregular[0]}" is improper, custom or transformed'
        )
    found = {(name, False): likelihood for name, (likelihood, _) in observed_data.terms.items()}
    for name, channel in {} if observed_data.no_pull else outcomes.channels.items():
        if channel.distribution is None or channel.value.ndim > 1:
            raise NotConjugateError(f'outcome "{name}" is not one scalar distribution over the arms')
        if depends(channel.distribution, outcomes.symbols):
            raise NotConjugateError(f'outcome "{name}" depends on another outcome')
        found[name, True] = channel.distribution
    return found


def _groups(likelihoods: dict[tuple, Variable], parameters: Parameters) -> list[tuple[list[str], dict]]:
    """The likelihoods, grouped so that no two groups share a parameter."""
    groups: list[tuple[set[str], dict]] = []
    for key, likelihood in likelihoods.items():
        names = set(parameters.used_by(likelihood))
        members = {key: likelihood}
        for other in [group for group in groups if group[0] & names]:
            groups = [group for group in groups if group is not other]
            names = names | other[0]
            members = {**other[1], **members}
        groups += [(names, members)] if names else []
    return sorted(((sorted(names), members) for names, members in groups), key=lambda group: group[0])


def _block(
    patterns: Sequence[Pattern],
    names: Sequence[str],
    likelihoods: dict[tuple, Variable],
    parameters: Parameters,
    contexts: Contexts,
    outcomes: Outcomes,
    observed_data: ObservedData,
) -> Block:
    structure = Structure(parameters)
    positions = parameters.positions(names)
    kinds = " with ".join(sorted({family(each) for each in likelihoods.values()}))
    obstacle = NotConjugateError(f"no conjugate family has a {kinds} likelihood")
    for pattern in patterns:
        if not all(pattern.accepts(each, structure) for each in likelihoods.values()):
            continue
        try:
            for likelihood in likelihoods.values():
                pattern.inputs(likelihood, structure)
            block = Block(pattern.name, list(names), positions, pattern.prior(names, structure))
            if not np.isfinite(block.prior).all():
                raise ModelError(f"the prior of {listed(names)} has an argument that is not finite")
            cells = pattern.probes(len(positions))
            probes = np.ones((len(cells), parameters.size))
            probes[:, positions] = cells
            for (name, is_pull), likelihood in likelihoods.items():
                term = Term(pattern, likelihood, probes, structure, contexts)
                design = None if term.varies else term.design(contexts.probes()[:1])
                pattern.confirm(block.prior, design)
                if is_pull:
                    block.outcomes.append((outcomes.entry.spans[name].start, term))
                else:
                    block.observed.append((np.asarray(design), _possible(name, observed_data, parameters)))
                    term.require_possible(*block.observed[-1])
            return block
        except NotConjugateError as error:
            obstacle = error
    raise obstacle


def _possible(name: str, observed_data: ObservedData, parameters: Parameters) -> np.ndarray:
    likelihood, values = observed_data.terms[name]
    low, high = Intervals(parameters.supports)(likelihood)
    if not ((low[..., 0] <= values) & (values <= high[..., 0])).all():
        raise ModelError(
            f'the observed= values of "{name}" are impossible for a {family(likelihood)} variable'
        )
    return np.broadcast_to(values, shape_of(likelihood)).ravel().astype(float)
