"""Each arm's outcome as a finite table of probabilities under a set of draws, where one is accurate."""

import itertools
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from bayesband.core.model import OutcomeTables
from bayesband.core.rows import Rows
from bayesband.graph import quadrature
from bayesband.graph.graphs import Rebuilder, arguments, family
from bayesband.graph.program import Layout, Program
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.rowwise import pick_arm
from bayesband.model.tables.normal import TRAPEZOID_NODES, normal_table

MOST_NODES = 1100


class Tabulator(OutcomeTables):
    """`inputs` are the layouts of the parameters and of the context."""

    def __init__(self, outcomes: Outcomes, inputs: list[Layout], log_likelihood: Callable) -> None:
        self._inputs = inputs
        self._log_likelihood = log_likelihood
        self._arms = len(outcomes.arms)
        self._low, self._high, self._whole = outcomes.limits
        sizes = np.prod(np.where(self._whole, self._high - self._low + 1, np.inf), axis=1)
        self.sizes = np.where(sizes <= MOST_NODES, sizes, np.inf)
        parts = next(iter(outcomes.channels.values())).parts
        self._parts = parts * self._arms if len(parts) == 1 else parts
        self._atoms: dict = {}

    def listed(self, theta: np.ndarray, arms: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Side by side, the tables of arms whose outcomes can be listed."""
        values = np.vstack([np.empty((0, self._low.shape[1])), *map(self.outcomes_of, arms)])
        rows = Rows.once(arms.repeat(self.sizes[arms].astype(int)), values, context[:1])
        if len(context) > 1:  # Each draw has its own.
            rows = rows._replace(contexts=np.broadcast_to(context.T, (rows.size, *context.T.shape)))
        return np.exp(self._log_likelihood(theta, rows))

    def outcomes_of(self, arm: int) -> np.ndarray:
        """With the axes (outcome, entry), if they can be listed."""
        return np.array(list(itertools.product(*map(np.arange, self._low[arm], self._high[arm] + 1))))

    def scalar(self, theta: np.ndarray, arm: int, context: np.ndarray, tolerance: float) -> np.ndarray | None:
        """One arm's table, by a sum or by quadrature. None if its rows miss more mass than `tolerance`."""
        if self._low.shape[1] > 1:
            return None

        if self._normal is not None and tolerance > 1e-5:
            means, noise = self._normal(theta, context, np.array([arm]))
            if (noise == noise[0]).all() and np.ptp(means) < (MOST_NODES - TRAPEZOID_NODES) * noise[0]:
                return normal_table(np.array(means), noise[0])

        def log_density(y: np.ndarray, at: np.ndarray = theta) -> np.ndarray:
            return self._log_likelihood(at, Rows.once(np.full(y.size, arm), y.reshape(-1, 1), context))

        low, high = self._low[arm, 0], self._high[arm, 0]
        whole = self._whole[arm, 0]
        if family(self._parts[arm]) == "DiracDelta":
            atoms = self._atom_values(theta, arm, context)
            return np.exp(log_density(atoms)) if len(atoms) <= MOST_NODES else None
        atoms = np.empty(0) if whole else self._atom_values(theta, arm, context)
        if len(atoms) > 8:
            return None
        some = theta[:: max(len(theta) // 200, 1)]
        if family(self._parts[arm]) == "CustomDist" and low == -np.inf:  # Only its density shows its support.
            negatives = -np.geomspace(1e-9, 1e9, 19).round(0 if whole else 12) - whole
            if (log_density(negatives, some) == -np.inf).all():
                low = 0.0
        ends = (np.array([low - 0.5 * whole]), np.array([high + 0.5 * whole]))

        def predictive(y: np.ndarray) -> np.ndarray:
            return np.logaddexp.reduce(log_density(np.rint(y) if whole else y, some), axis=0).reshape(y.shape)

        centre, scale = quadrature.locate(predictive, *ends)
        for attempt in range(8):
            if whole:
                middle = np.rint(quadrature.nodes(*ends, centre)[0][0])
                terms = 16 << attempt
                y = np.arange(max(low, middle - terms), min(high, middle + terms) + 1)
                weights = np.ones(len(y))
            else:
                step = 0.24 / 1.6**attempt
                reach = 2.6 + 0.6 * attempt
                y, weights = (
                    each[:, 0] for each in quadrature.trapezoid(*ends, centre, 2 * scale, step, reach)
                )
                y = np.append(y[weights > 0], atoms)
                weights = np.append(weights[weights > 0], np.ones(len(atoms)))
            if len(y) > MOST_NODES:
                break
            # A sample of the draws settles the grid before all of them are scored.
            for draws in (some, theta) if len(some) < len(theta) else (theta,):
                table = np.exp(log_density(y, draws)) * weights
                mass = table.sum(axis=1, keepdims=True)
                if not np.abs(mass - 1).mean() < tolerance:
                    break
            else:
                return table / np.maximum(mass, 1e-300)
        return None

    @cached_property
    def _normal(self) -> Program | None:
        """One arm's mean and noise, for a Normal outcome, from which its table follows directly."""
        part = self._parts[0]
        if family(part) != "Normal" or part.ndim != 1:
            return None
        arm = pt.lscalar("arm")
        varying = [symbol for layout in self._inputs for symbol in layout.symbols.values()]
        graphs = [
            pick_arm(each * pt.ones(self._arms, "float64"), arm, {}, varying) for each in arguments(part)
        ]
        return Program([*self._inputs, arm], graphs)

    def _atom_values(self, theta: np.ndarray, arm: int, context: np.ndarray) -> np.ndarray:
        part = self._parts[arm]
        if part not in self._atoms:
            graphs = [Rebuilder()(point.flatten() * pt.ones(self._arms)) for point in quadrature.atoms(part)]
            self._atoms[part] = Program(self._inputs, graphs)
        found = np.unique([points[:, arm] for points in self._atoms[part](theta, context)])
        return found[np.isfinite(found)]
