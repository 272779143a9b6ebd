"""Which theorem gives each run's Γ, and whether the runs meet its conditions."""

import numpy as np
import pandas as pd

from bayesband.bounds.theorems import Facts, passed_over, smallest


def theory(facts: pd.DataFrame) -> tuple[np.ndarray, str, list[str], list[str]]:
    """Each run's proved Γ, the theorems' names, why they do not cover the runs, and other remarks."""
    gammas, names, obstacles, notes = np.full(len(facts), np.nan), [], [], []
    kinds = facts.groupby([name for name in facts if name != "warning"], dropna=False, sort=False)
    rows = facts.to_dict("records")
    for positions in kinds.indices.values():
        row = rows[positions[0]]
        problem = Facts(*(row[name] for name in Facts._fields))
        if (theorem := smallest(problem)) is None:
            notes.append(f"No constant is proved: {row['sigma2_source']}.")
        else:
            gammas[positions] = theorem.gamma(problem)
            names.append(theorem.name)
            if kinds.ngroups == 1:
                notes += [
                    f"σ² = {problem.sigma2:.4g}: {row['sigma2_source']}.",
                    *passed_over(problem, theorem),
                ]
            if row["policy"] not in theorem.policies:
                obstacles.append(
                    f"The theorem covers {', '.join(theorem.policies)}; the policy is {row['policy']}."
                )
        obstacles += _obstacles(row)
        notes += _remarks(row)
    if troubles := [text for text in facts["warning"] if isinstance(text, str) and text]:
        notes.append(f"In {len(troubles)} runs, {troubles[0]}.")
    return gammas, " or ".join(dict.fromkeys(names)), obstacles, notes


def _obstacles(row: dict) -> list[str]:
    source = "are fixed" if row["truth"] == "fixed" else "come from another bandit"
    failures = {
        f"The theorem needs truths drawn from the agent's own prior; these {source}.": row["truth"]
        != "prior",
        "The theorem needs an update after every round; these runs have batches.": row["batch_size"] > 1,
        "The theorem needs each outcome at once; these runs have a delay.": row["delay"] > 0,
    }
    return [text for text, fails in failures.items() if fails]


def _remarks(row: dict) -> list[str]:
    remarks = {
        f"The posterior is approximate ({row['inference']}), and the theorem assumes an exact one.": not row[
            "exact"
        ],
        f"{row['budget']} is {row['entropy_source']}.": row["entropy_source"] != "exact",
        "Means over the contexts are estimates from a sample of them, and so is the bound.": row["contexts"]
        == "function",
        "No budget is known: the contexts are not finitely many, and the model is not linear-Gaussian.": row[
            "budget"
        ]
        == "none",
    }
    return [text for text, holds in remarks.items() if holds]
