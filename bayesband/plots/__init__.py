"""Figures. Each function takes and returns Matplotlib axes."""

from bayesband.plots.arms import plot_arms, plot_comparison, plot_summary
from bayesband.plots.runs import plot_entropy, plot_ladder, plot_ratio, plot_regret
from bayesband.plots.timeline import plot_timeline
from bayesband.plots.trials import plot_characteristics

__all__ = [
    "plot_arms",
    "plot_characteristics",
    "plot_comparison",
    "plot_entropy",
    "plot_ladder",
    "plot_ratio",
    "plot_regret",
    "plot_summary",
    "plot_timeline",
]
