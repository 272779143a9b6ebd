"""A model's meaning in numbers: its densities and rewards at a few points.

Nothing here depends on how PyMC writes the graph, so a fingerprint survives an upgrade.
"""

import contextlib
import json
import math
import weakref

import numpy as np

from bayesband.errors import ModelError
from bayesband.graph.graphs import constant
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import flatten
from bayesband.graph.scoring import Guards, log_density
from bayesband.model.problem import Problem
from bayesband.model.reading.action import OpenAction

_POINTS = 9
_VARIATIONS = 64
_KNOWN: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def label_key(label: object) -> str:
    """A label as text that tells 1 from "1"."""
    return json.dumps(label, default=str, ensure_ascii=False)


def outline(problem: Problem) -> dict:
    """The parts of a problem that are names and shapes, as JSON would give them back."""
    actions = problem.actions
    found = {
        "arms": [label_key(label) for label in problem.arms.values],
        "outcomes": list(problem.outcomes.entry.shapes.items()),
        "contexts": list(problem.contexts.layout.shapes.items()),
        "context labels": {
            n: list(map(label_key, found.values)) for n, found in problem.contexts.labels.items()
        },
        "feedback": actions.name,
        "actions": actions.outline(),
        "goal": problem.sign,
        "parameters": list(problem.parameters.layout.shapes.items()),
        "transformed priors": sorted(problem.parameters.reshaped),
        "drift": problem.drift and problem.drift.outline(),
        "coords": {n: list(map(label_key, each)) for n, each in problem.contexts.coords_by_position.items()},
    }
    if isinstance(action := problem.action, OpenAction):
        found["action"] = {"names": list(action.data.data), "candidates": action.candidates.tolist()}
    return json.loads(json.dumps(found))


def reordered(stored: dict, problem: Problem) -> str | None:
    """A coordinate in which a label has moved, so that a context's stored positions would mean something else."""
    for name, labels in problem.contexts.coords_by_position.items():
        before = {label: position for position, label in enumerate(stored.get("coords", {}).get(name, ()))}
        if any(before.get(label_key(label), position) != position for position, label in enumerate(labels)):
            return name
    return None


def of(problem: Problem) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Its `probe_points`, and its `probe_values` there."""
    if problem not in _KNOWN:
        points = probe_points(problem)
        _KNOWN[problem] = points, probe_values(problem, points)
    return _KNOWN[problem]


def probe_points(problem: Problem) -> dict[str, np.ndarray]:
    """Parameters, contexts and outcomes at which to look at a model."""
    rng = np.random.default_rng(0)
    theta = problem.draw_prior(_POINTS, rng)
    contexts = problem.contexts.probes().repeat(_POINTS // 3, axis=0)
    low, high, _ = problem.outcomes.limits
    values = np.clip(np.arange(_POINTS)[:, None, None] % 3, low, high)
    with contextlib.suppress(ModelError):  # A density alone cannot be drawn from.
        values = problem.outcomes.draw(theta, contexts, rng)
    return {"parameters": theta, "contexts": contexts, "outcomes": problem.outcomes.spread(values)}


def probe_values(problem: Problem, points: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    theta = points["parameters"]
    contexts = points["contexts"]
    observed_data = problem.observed_data
    guards = Guards(Intervals({}))

    def at_points(graphs: list) -> np.ndarray:
        program = problem.program([guards(graph) for graph in graphs])
        return flatten(program(theta, contexts, points["outcomes"]), len(theta)).ravel()

    terms = [
        log_density(rv, constant(values)).sum() for _, (rv, values) in sorted(observed_data.terms.items())
    ]
    supports = [end.ravel() for ends in problem.parameters.supports.values() for end in ends]
    found = {
        "prior": np.concatenate(
            [at_points([*problem.prior_graphs.values(), *observed_data.potentials.values()]), *supports]
        ),
        "likelihood": at_points([problem.outcomes.log_likelihood]),
        "reward": _rewards(problem, points).ravel(),
        "observed": np.concatenate([at_points(terms), *observed_sums(problem)]),
    }
    if not problem.actions.has_even_choice:  # Only what it picks tells one function from another.
        found["actions"] = problem.actions.best_rewards(problem.means(theta, contexts))
    return found | ({"drift": problem.drift.fingerprint(theta)} if problem.drift else {})


def observed_sums(problem: Problem) -> np.ndarray:
    """A column for each arm's ``observed=`` rows: their number, and their sums of outcomes, squares and contexts."""
    rows = problem.observed_data.rows
    table = np.column_stack([np.ones(rows.size), rows.values, rows.values**2, rows.contexts])
    return np.array([np.bincount(rows.arms, each * rows.weights, len(problem.arms)) for each in table.T])


def stored_observed_sums(stored: dict, values: dict[str, np.ndarray]) -> np.ndarray:
    """The `observed_sums` that end a fingerprint's `values`."""
    outcomes, contexts = (
        sum(math.prod(shape) for _, shape in stored[part]) for part in ("outcomes", "contexts")
    )
    arms = len(stored["arms"])
    return values["observed"][-(1 + 2 * outcomes + contexts) * arms :].reshape(-1, arms)


def _rewards(problem: Problem, points: dict[str, np.ndarray]) -> np.ndarray:
    """The expected rewards; or, where finding them takes a numerical method, the rewards of fixed outcomes."""
    theta = points["parameters"]
    contexts = points["contexts"]
    if problem.reward.expected.is_linear:
        return problem.reward.expected(theta, contexts)
    low, high, whole = problem.outcomes.limits
    drawn = problem.outcomes.by_arm_and_entry(points["outcomes"])
    found = []
    for step in range(_VARIATIONS):
        # Each entry moves by its own amount, so that a changed threshold or a swapped outcome shows.
        shift = np.sinh(4 * np.sin(step * np.arange(1, drawn.shape[2] + 1) * 2.4))
        moved = drawn * np.exp(np.sin(step * 1.7)) + shift
        found.append(
            problem.reward.realised(
                theta, contexts, np.clip(np.where(whole, moved.round(), moved), low, high)
            )
        )
    return np.array(found)


def agree(found: np.ndarray, stored: np.ndarray, tolerance: float = 1e-6) -> bool:
    # PyMC 5 computes some constants in single precision.
    return found.shape == stored.shape and np.allclose(found, stored, tolerance, 2e-5, equal_nan=True)


def difference(problem: Problem, stored: dict, points: dict, values: dict, ignored: str = "") -> str | None:
    """The first part in which a problem differs from a stored fingerprint."""
    for part, present in outline(problem).items():
        if part != "coords" and present != stored.get(part):  # Their labels may be renamed.
            return part
    if coord := reordered(stored, problem):
        return f'order of "{coord}"'
    for part, found in probe_values(problem, points).items():
        if part != ignored and not agree(found, values[part]):
            return "observed= values" if part == "observed" else part
    return None


def changed_shapes(stored: dict, problem: Problem) -> str:
    """Sentences on each parameter whose shape differs from that in a `stored` outline of the same arms."""
    present = outline(problem)
    before, now = dict(stored["parameters"]), dict(present["parameters"])
    changed = [name for name in before if now.get(name, before[name]) != before[name]]
    if stored["arms"] != present["arms"]:
        return ""
    text = "".join(
        f' "{name}" was stored with the shape {tuple(before[name])}, and now has {tuple(now[name])}.'
        for name in changed
    )
    if changed == ["spread"] and set(before) == {"conversion", "log_spend", "spread"}:
        spread = "arm" if before["spread"] else "shared"
        text += f' To open it with the gallery\'s revenue model, pass spread="{spread}".'
    return text
