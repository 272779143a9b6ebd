"""Policies that score each arm, and play the action that would be best if the scores were the means."""

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.policy import Choice
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import uniform
from bayesband.numerics.stream import Stream
from bayesband.policies.base import Knowledge, Plays, Strategy

_CANDIDATES = 16
_TIE_BREAKS = 4000


class Scored(Strategy):
    """Ties are broken at random; and with the chance `explores`, any action is played."""

    @property
    def explores(self) -> float:
        return 0.0

    def scores(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> np.ndarray | None:
        """None where it has to go by its `allocation`."""
        raise NotImplementedError

    def choose_by(self, scores: np.ndarray, actions: Actions, stream: Stream) -> Choice:
        if self.explores and _uniform(stream.state) <= self.explores:
            return Choice(actions.one_at_random(stream))
        return Choice(actions.best(scores, stream))

    def choose_many(
        self, knowledge: Knowledge, actions: Actions, contexts: np.ndarray, count: int
    ) -> np.ndarray:
        scores = self.scores(knowledge, actions, contexts) if len(contexts) == 1 else None
        if scores is None:
            return super().choose_many(knowledge, actions, contexts, count)
        rng = knowledge.stream.rng
        chosen = _best(scores, actions, count, rng)
        if (explores := rng.random(count) < self.explores).any():
            chosen[explores] = actions.at_random(int(explores.sum()), rng)
        return chosen

    def plays(
        self, knowledge: Knowledge, actions: Actions, context: np.ndarray, stream: Stream
    ) -> Plays | None:
        scores = None if isinstance(actions, Listed) else self.scores(knowledge, actions, context)
        if scores is None:
            return None
        drawn = [_best(scores, actions, _CANDIDATES, stream.rng)]
        shares = [1 - self.explores]
        if self.explores:
            drawn.append(actions.at_random(_CANDIDATES, stream.rng))
            shares.append(self.explores)
        return Plays.of(actions, np.concatenate(drawn), np.repeat(shares, _CANDIDATES))

    def inclusion(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> np.ndarray:
        """For actions that are not listed, the shares of a tie are estimated."""
        scores = None if isinstance(actions, Listed) else self.scores(knowledge, actions, context)
        if scores is None:
            return super().inclusion(knowledge, actions, context)
        best = _best(scores, actions, _TIE_BREAKS, np.random.default_rng(0))
        greedy = actions.listing(best).inclusion(np.ones(_TIE_BREAKS)) / _TIE_BREAKS
        return greedy + self.explores * (actions.even_inclusion() - greedy) if self.explores else greedy


def _best(scores: np.ndarray, actions: Actions, count: int, rng: np.random.Generator) -> np.ndarray:
    return actions.best_of_each(np.broadcast_to(scores, (count, len(scores))), rng)


@kernel(allocates=False, entry=True)
def _uniform(random: np.ndarray) -> float:
    return uniform(random)
