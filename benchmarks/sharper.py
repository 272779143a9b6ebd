"""Thompson sampling's regret on rare clicks, beside the lower bound, three upper bounds and random play."""

from timing import ROOT, table

import bayesband as bb

ARMS = list("ABCD")
ROUNDS_IN_ALL = 10_000_000


def rows():
    headlines = bb.Agent(bb.gallery.bernoulli.bandit(ARMS), seed=0)
    headlines.update_from_log(ROOT / "examples" / "upworthy.csv")
    problems = [
        ("The README's four headlines", headlines, (1000, 10_000, 100_000)),
        ("Four of Beta(2, 130)", bb.gallery.bernoulli.bandit(ARMS, alpha=2, beta=130), (1000, 10_000)),
    ]
    for name, start, horizons in problems:
        for horizon in horizons:
            runs = bb.simulate(start, horizon, ROUNDS_IN_ALL // horizon, information=False, record=2, seed=0)
            report = bb.check_bound(runs)
            sharper = [report.theorems["bound"].filter(regex=f"^{code}").min() for code in ("B2", "A1")]
            regret = f"{report.regret:.3g} ± {report.regret_se:.1g}"
            yield (
                name,
                f"{horizon:,}",
                report.lower_bound,
                regret,
                *sharper,
                report.bound,
                report.uniform_regret,
            )


def main():
    table(["Arms", "T", "Lower bound", "Thompson", "B2", "A1", "Classical", "Choosing at random"], rows())
