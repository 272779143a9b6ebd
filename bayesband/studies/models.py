"""A model with its arguments: its bandits, and all that identifies them."""

import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayesband import sources
from bayesband.addresses import path_of
from bayesband.errors import DataError
from bayesband.model import fingerprint
from bayesband.model.bandit import Bandit, problem_of


def located(model: str, folder: Path) -> str | Path:
    """A gallery name as it is, and a file's path from the study's folder."""
    return model if model.isidentifier() else folder / path_of(model)


@dataclass(frozen=True, eq=False)
class Source:
    model: str | Path
    text: bytes
    arms: list[str]
    arguments: dict[str, Any]
    run_argument: str | None

    def arguments_for(self, run: int) -> dict[str, Any]:
        return self.arguments | ({self.run_argument: run} if self.run_argument else {})

    def bandit(self, run: int = 0) -> Bandit:
        return _later(self, run) if self.run_argument and run else self._first

    @functools.cached_property
    def _first(self) -> Bandit:
        return self._load(0)

    def _load(self, run: int) -> Bandit:
        if sources.model_text(self.model) != self.text:
            raise DataError(f'"{self.model}" changed while the study ran; run it again')
        return sources.load_bandit(self.model, self.arms, self.arguments_for(run))

    @property
    def recipe(self) -> str:
        text = hashlib.sha256(self.text).hexdigest()
        return json.dumps([text, self.arms, self.arguments, self.run_argument], sort_keys=True)

    @functools.cached_property
    def identity(self) -> list:
        """The recipe and the model's values at some points, which notice a change in what the file reads."""
        problem = problem_of(self.bandit())
        with np.errstate(all="ignore"):
            points = fingerprint.probe_points(problem)
            values = [*points.values(), *fingerprint.probe_values(problem, points).values()]
            # Ten digits, since the last few differ between processors.
            numbers = " ".join(f"{number:.10g}" for each in values for number in np.ravel(each))
        return [self.recipe, fingerprint.outline(problem), hashlib.sha256(numbers.encode()).hexdigest()]


@functools.lru_cache(maxsize=32)
def _later(source: Source, run: int) -> Bandit:
    """Cached, since a model's cells advance together and ask for the same runs."""
    return source._load(run)
