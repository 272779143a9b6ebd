"""Whether what an arm shows at one context says anything of its mean at another."""

import numpy as np
import scipy  # It loads scipy.stats, which is slow, only when that is used.

from bayesband.core.model import Model

_DRAWS = 2000
_MOST_CONTEXTS = 32
_LEAST_CORRELATION = 5 / _DRAWS**0.5  # Five standard errors.


def shares_across_contexts(model: Model, arm: int, context: np.ndarray, others: np.ndarray) -> bool:
    """Whether the prior clearly correlates an arm's mean at `context` with its mean at any of the `others`."""
    rng = np.random.default_rng(0)
    theta = model.draw_prior(_DRAWS, rng)

    def ranks(at: np.ndarray) -> np.ndarray:
        means = model.expected_rewards(theta, at[None], rng)[:, arm]
        found = scipy.stats.rankdata(np.nan_to_num(means))
        return (found - found.mean()) / max(found.std(), 1.0)

    here = ranks(context[0])
    if not here.any():  # The mean is known here, so it needs no pulls.
        return True
    others = rng.permutation(np.unique(others, axis=0))[:_MOST_CONTEXTS]
    return any(abs(here @ ranks(other)) / _DRAWS > _LEAST_CORRELATION for other in others)
