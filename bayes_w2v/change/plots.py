"""The plot that only a fit of several slices has."""

from collections.abc import Callable

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from bayes_w2v.common.isolation import isolated_methods
from bayes_w2v.data.axes import Axis
from bayes_w2v.posterior.belief import Belief
from bayes_w2v.results.drawing import PRIOR_ONLY, axes, forest, legend, style
from bayes_w2v.results.plots import Plots


@isolated_methods
class SlicedPlots(Plots):
    """What ``SlicedFit.plot`` gives: every plot of a ``Fit``, and ``trajectory``.

    >>> changing.plot.trajectory("cat", "dog").get_title()
    '“cat” and “dog”'
    """

    def __init__(
        self, fit: Belief, axis: Axis, trajectory: Callable[[str, str, float], pd.DataFrame]
    ) -> None:
        self._fit, self._axis, self._trajectory = fit, axis, trajectory

    def trajectory(
        self, first: str, second: str, level: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Plot two words' similarity over time, with a band for each group, or else by group.

        A point's size grows with the rarer word's count, and it is hollow if that is zero.

        Args:
            first, second: The two words.
            level: The probability of each interval.
            ax: Matplotlib axes to draw on; by default new ones.

        Returns:
            The axes.

        >>> changing.plot.trajectory("cat", "dog").get_ylabel()
        'Cosine, with 90% interval'
        """
        table, label = self._trajectory(first, second, level), self._label("Cosine", level)
        table["count"] = table[["count_first", "count_second"]].min(axis=1)
        if self._axis.name == "time":
            _draw_curves(ax := axes(ax), table, self._axis)
            ax.set_ylabel(label)
        else:
            rows = table[["count", "prior_only"]].itertuples()
            names = [f"{group} ({count:,}){PRIOR_ONLY * flag}" for group, count, flag in rows]
            ax = forest(ax, names, table["similarity"], table["low"], table["high"])
            ax.set(xlabel=label, ylabel="Group (occurrences)")
        ax.set_title(f"“{first}” and “{second}”", parse_math=False)
        return ax


def _draw_curves(ax: Axes, table: pd.DataFrame, time: Axis) -> None:
    x, most, has_groups = np.array(time.positions), table["count"].max(), table.index.nlevels > 1
    if time.kind == "date":
        x = (x * 86400).astype("datetime64[s]")
    elif time.kind == "name":
        ax.set_xticks(x, time.labels, parse_math=False)
    for series, (group, rows) in enumerate(
        table.groupby("group") if has_groups else [(None, table)]
    ):
        color, marker = style(series).values()
        ax.fill_between(x, rows["low"], rows["high"], color=color, alpha=0.15, lw=0)
        ax.plot(x, rows["similarity"], color=color, label=group)
        sizes = 14 + 70 * np.sqrt(rows["count"] / max(most, 1))
        fills = np.where(rows["prior_only"], "white", color)
        ax.scatter(x, rows["similarity"], sizes, fills, marker=marker, edgecolors=color, zorder=3)
    ax.set_xlabel(f"Time (points grow to {most:,} occurrences; hollow: none)")
    if has_groups:
        legend(ax)
