"""The commands' figures, drawn without pyplot so that no display is needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from bayesband import plots
from bayesband.bounds.report import BoundReport
from bayesband.cli.output import tell
from bayesband.formatting import one_line
from bayesband.plots.axes import AS_TEXT
from bayesband.storage.paths import atomic

if TYPE_CHECKING:
    from bayesband.cli.analysis import Analysis

_MOST_CONTEXTS = 12


def save_check(report: BoundReport, path: Path) -> None:
    informed = "ratio" in report.curves
    panels = [plots.plot_regret, plots.plot_ladder, *[plots.plot_ratio, plots.plot_entropy] * informed]
    figure = Figure((12, 2 * len(panels)), layout="constrained")
    for draw, ax in zip(panels, figure.subplots(len(panels) // 2, 2).flat, strict=True):
        draw(report, ax=ax)
    _save(figure, path)


def save_analyses(analyses: Sequence["Analysis"], path: Path) -> None:
    if len(analyses) > _MOST_CONTEXTS:
        tell(f"the figure shows the first {_MOST_CONTEXTS} contexts; choose another with --context")
    shown = analyses[:_MOST_CONTEXTS]
    figure = Figure((12, 4.5 * len(shown)), layout="constrained")
    for analysis, (left, right) in zip(shown, figure.subplots(len(shown), 2, squeeze=False), strict=True):
        left.set_title(one_line(analysis.title), **AS_TEXT)
        plots.plot_summary(analysis.summary, ax=left)
        if analysis.information is not None:
            plots.plot_arms(analysis.information, ax=right)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=120)
