"""What the figures share: their axes, and legends whose labels stay text."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from bayesband.formatting import one_line

NEUTRAL = "0.25"
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_OURS = "bayesband"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # pyplot picks a backend and keeps its figures alive, so callers with their own axes are spared it.
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def line(ax: Axes, x: Any, y: Any, label: str, in_view: bool = True, **style: Any) -> Line2D:
    """Draw a line that `legend` lists, whatever its label. Unless it is to be `in_view`, it leaves the limits alone."""
    if len(x) == 1:
        style.setdefault("marker", "o")
    if in_view:
        [drawn] = ax.plot(x, y, gid=_OURS, **style)
    else:
        ax.add_artist(drawn := Line2D(x, y, gid=_OURS, **style))
    drawn.set_label(label)
    return drawn


def legend(ax: Axes) -> None:
    """List each label once. One that several colours share is shown in none of them."""
    handles, labels = ax.get_legend_handles_labels()
    ours = [each for each in ax.get_lines() if each.get_gid() == _OURS]
    entries: dict[str, Any] = {}
    for each in sorted(ours, key=lambda each: each.get_linestyle() != "-"):
        first = entries.setdefault(str(each.get_label()), each)
        if first.get_color() != each.get_color():
            entries[str(each.get_label())] = Line2D(
                [], [], color=NEUTRAL, linestyle=each.get_linestyle(), marker=each.get_marker()
            )
    entries |= {label: each for label, each in zip(labels, handles, strict=True) if label not in entries}
    for text in ax.legend(entries.values(), entries, fontsize="small").get_texts():
        text.set(text=one_line(text.get_text()), **AS_TEXT)


def title(ax: Axes, text: str) -> None:
    """Unless the axes have one of their own."""
    if not ax.get_title():
        ax.set_title(one_line(text), fontsize="medium", **AS_TEXT)


def shortened(label: object) -> str:
    """A whole headline would leave no room for the figure."""
    text = one_line(", ".join(map(str, label)) if isinstance(label, tuple) else str(label))
    return text if len(text) <= 40 else f"{text[:26]}…{text[-13:]}"


def metric_axis(axis: Axis, attrs: Mapping, text: str) -> None:
    """Label an axis of mean rewards. `text` has a {} for the metric's name, and a rate is shown as a percentage."""
    axis.set_label_text(text.format(metric_name(attrs)), **AS_TEXT)
    if attrs.get("is_rate"):
        axis.set_major_formatter(percentages())


def metric_name(attrs: Mapping) -> str:
    name = shortened(attrs.get("metric", "reward"))
    return f"rate of {name}" if attrs.get("is_rate") else f"mean {name}"


def percentages(sign: str = "") -> FuncFormatter:
    return FuncFormatter(
        lambda value, _: f"{round(100 * value, 10):{sign * bool(round(value, 12))}g}%".replace("-", "−")
    )


def interval_name(attrs: Mapping) -> str:
    return f"{100 * attrs['prob']:g}% interval" if "prob" in attrs else "interval"
