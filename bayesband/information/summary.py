"""An assessment as a table with a row for each arm."""

import numpy as np
import pandas as pd

from bayesband.core.model import Model
from bayesband.information.assessment import Assessment


def summary_frame(
    model: Model, assessment: Assessment, pulls: np.ndarray, allocation: np.ndarray, prob: float
) -> pd.DataFrame:
    """A row for each open arm. Under semi-bandit feedback, an item's regret is against the best single item."""
    items = assessment.of_single_arms()
    arms = assessment.actions.open
    ends = [model.sign * items.quantile(level) for level in ((1 - prob) / 2, (1 + prob) / 2)]
    is_unsettled = assessment.unsettled_means()
    columns = {
        "pulls": np.rint(pulls[arms]).astype(np.int64),
        "mean": np.where(is_unsettled, np.nan, model.sign * items.mean),
        "lower": np.minimum(*ends),
        "upper": np.maximum(*ends),
        "prob_best": assessment.replicated_inclusion()[0, arms],
        "arm_regret": items.regret * (np.nan if is_unsettled.any() else 1),
        "allocation": allocation[arms],
    }
    return pd.DataFrame(columns, model.arms.index("arm")[arms])
