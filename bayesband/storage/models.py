"""A model as a database holds it: enough to tell whether another is the same."""

import json

import numpy as np

from bayesband.core.times import Duration, duration_text
from bayesband.errors import ModelError
from bayesband.model import fingerprint
from bayesband.model.problem import Problem


def described(problem: Problem, half_life: Duration | None) -> str:
    points, values = (
        {name: array.tolist() for name, array in part.items()} for part in fingerprint.of(problem)
    )
    return json.dumps(
        {
            "outline": fingerprint.outline(problem),
            "probe": points,
            "fingerprint": values,
            "half_life": half_life and duration_text(half_life),
        }
    )


def stored_arms(stored: str) -> list:
    return [json.loads(label) for label in json.loads(stored)["outline"]["arms"]]


def require_same_model(problem: Problem, stored: str, name: str) -> None:
    model = json.loads(stored)
    points, values = (
        {key: np.array(each, float) for key, each in model[part].items()} for part in ("probe", "fingerprint")
    )
    if part := fingerprint.difference(problem, model["outline"], points, values):
        shapes = fingerprint.changed_shapes(model["outline"], problem)
        raise ModelError(
            f'the agent "{name}" was opened with a different model: its {part} changed.{shapes} Use the same model '
            "and arguments; or open another name=, and give that update_from_log(old.history)"
        )


def require_same_half_life(half_life: Duration | None, stored: str, name: str) -> None:
    if (first := json.loads(stored).get("half_life")) != (half_life and duration_text(half_life)):
        raise ModelError(
            f'the agent "{name}" was opened with half_life={first}; use the same, or another name='
        )
