"""The interim analyses that a live trial has had. They are stored with its history, so that each is made once."""

import json
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from bayesband.agent.state import State
from bayesband.history.history import Revision
from bayesband.information.decision import Decision
from bayesband.information.stopping import StoppingRule
from bayesband.model.fingerprint import label_key

_FIGURES = "expected_loss", "prob_best", "value_remaining", "prob_better", "prob_equivalent"


class Looks:
    """Those of one rule, at one context. A look is known by the thresholds and by the looks up to it.

    So the later looks may be moved, as when some patients are lost to follow-up.
    """

    def __init__(self, state: State, rule: StoppingRule, context: np.ndarray) -> None:
        self._state = state
        self._looks = list(rule.looks or ())
        self._thresholds = {
            name: label_key(value) for name, value in rule.settings().items() if name != "looks"
        }
        self._context = context.ravel().tolist()

    def _key(self, look: int) -> str:
        so_far = self._looks[: self._looks.index(look) + 1]
        return json.dumps([self._thresholds, so_far, so_far == self._looks, self._context], sort_keys=True)

    def before(self, outcomes: int) -> list[Decision]:
        """The decisions that were made on fewer outcomes than these, in order."""
        latest = {each["key"]: each for each in self._state.looks_taken}
        taken = (latest.get(self._key(look)) for look in self._looks)
        return [self._decision(each) for each in taken if each and each["outcomes"] < outcomes]

    def keep(self, decision: Decision, outcomes: int) -> None:
        assert decision.look is not None
        figures = {name: getattr(decision, name) for name in _FIGURES}
        is_a_set = isinstance(decision.arm, tuple) and self._state.problem.arms.find(decision.arm) is None
        stored = {
            "key": self._key(decision.look),
            "outcomes": outcomes,
            "stop": decision.stop,
            "conclusion": decision.conclusion,
            "reason": decision.reason,
            "look": decision.look,
            "warnings": list(decision.warnings),
            "figures": {name: value for name, value in figures.items() if np.isfinite(value)},
            "arm": None
            if decision.arm is None
            else self._positions(decision.arm if is_a_set else [decision.arm]),  # type: ignore[arg-type]
            "is_a_set": is_a_set,
            "closed": self._positions(decision.closed),
        }
        if stored not in self._state.looks_taken[-1:]:
            change = Revision.adding(self._state.history.nothing())._replace(looks=(stored,))
            self._state.journal.append(change, self._state)

    def _positions(self, labels: Iterable[Hashable]) -> list[int]:
        return [int(self._state.problem.arms.position(label)) for label in labels]

    def _decision(self, stored: dict[str, Any]) -> Decision:
        labels = self._state.problem.arms.values
        arms = tuple(labels[position] for position in stored["arm"] or ())
        return Decision(
            stop=stored["stop"],
            arm=None if stored["arm"] is None else arms if stored["is_a_set"] else arms[0],
            reason=stored["reason"],
            conclusion=stored["conclusion"],
            look=stored["look"],
            warnings=tuple(stored["warnings"]),
            closed=tuple(labels[position] for position in stored["closed"]),
            **stored["figures"],
        )
