"""Redraw the README's figure, and those of the studies: ``python docs/figures/build.py FOLDER``.

The studies are run into the folder, or resumed there. Their summaries have the tables of ``reference/results.md``.
"""

import re
import shutil
import sys
from pathlib import Path

import matplotlib.pyplot as plt

import bayesband as bb

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FIGURES = {  # By study: the name of each figure there, and here.
    "scaling": {"01-regret": "scaling-horizon", "*-sweep": "scaling-arms"},
    "feedback": {"01-regret": "feedback"},
    "graph": {"*-sweep": "graph"},
    "many_actions": {"*-sweep": "many-actions"},
    "shortest_path": {},
    "cascade": {},
    "published_bernoulli": {"01-regret": "published-bernoulli"},
    "published_linear": {"01-regret": "published-linear"},
    "wrong_prior": {"01-regret": "wrong-prior"},
    "engines": {"01-regret": "engines"},
}


def draw_the_readme() -> None:
    names: dict = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0], names)
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4), layout="constrained")
    bb.plots.plot_regret(names["runs"], ax=left)
    bb.plots.plot_ladder(names["runs"], ax=right)
    figure.savefig(HERE / "regret.png", dpi=100)


if __name__ == "__main__":
    draw_the_readme()
    for study, figures in FIGURES.items():
        out = Path(sys.argv[1], study)
        bb.run_study(ROOT / "studies" / f"{study}.toml", out, workers=2)
        for pattern, name in figures.items():
            shutil.copy(min((out / "figures").glob(f"{pattern}.png")), HERE / f"study-{name}.png")
