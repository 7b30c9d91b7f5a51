"""The plots under ``Fit.plot``. Each takes ``ax=`` and returns the axes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from torch.nn.functional import normalize

from bayes_w2v.checks import check_share
from bayes_w2v.results.queries import vector_stretch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayes_w2v.results.fit import Fit

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")  # Okabe and Ito's, safe for color blindness
_LABEL_SPOTS = [(x * far, y * far) for far in (1, 2.5, 4) for y in (3, -3) for x in (4, -4)]


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(6, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


class Plots:
    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def neighbors(
        self, word: str, topn: int = 10, level: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """A forest plot of a word's nearest neighbors.

        >>> post.plot.neighbors("cat", topn=3).get_title()
        'Nearest to “cat”'
        """
        table = self._fit.most_similar(word, topn=topn, level=level)
        ax = axes(ax, 1.2 + 0.28 * len(table))
        ax.hlines(table.index, table["low"], table["high"], color=COLORS[0])
        ax.plot(table["similarity"], table.index, "o", color=COLORS[0])
        labels = [f"{w} ({n:,.0f})" for w, n in zip(table["word"], table["count"], strict=True)]
        ax.set_yticks(table.index, labels, parse_math=False)
        ax.set_ylim(len(table) - 0.5, -0.5)
        interval = f", with {level:.0%} interval" if self._fit.posterior else ""
        ax.set(xlabel=f"Cosine{interval}", ylabel="Word (occurrences)")
        ax.set_title(f"Nearest to “{word}”", parse_math=False)
        return ax

    def map(self, words: Iterable[str], level: float = 0.9, ax: Axes | None = None) -> Axes:
        """The words' unit vectors on their two principal axes, with credible ellipses.

        >>> len(post.plot.map(["cat", "dog", "bread"]).patches)
        3
        """
        from matplotlib.patches import Ellipse

        fit = self._fit
        places = fit.parameters.words.find(words).ravel()
        if len(places) < 2 or fit.dim < 2:
            raise ValueError("A map needs at least two words and two dimensions")
        centered = fit.unit_vectors[places] - fit.unit_vectors[places].mean(axis=0)
        _, spreads, directions = np.linalg.svd(centered, full_matrices=False)
        points, shares = centered @ directions[:2].T, spreads**2 / (spreads**2).sum()
        ax = axes(ax, 5)
        ax.scatter(points[:, 0], points[:, 1], s=14, color=COLORS[0], zorder=3)
        radius = np.sqrt(-2 * np.log1p(-check_share("level", level)))
        for place, point in zip(places[:, None], points, strict=True):
            if fit.posterior is not None:
                draws = normalize(fit.posterior.vector_draws(place)[0]).numpy() @ directions[:2].T
                variances, turn = np.linalg.eigh(np.cov(draws.T))
                width, height = 2 * radius * np.sqrt(variances.clip(0)) * vector_stretch(fit, place)
                angle = np.degrees(np.arctan2(turn[1, 0], turn[0, 0]))
                ax.add_patch(
                    Ellipse(point, width, height, angle=angle, color=COLORS[0], alpha=0.15)
                )
        ax.set_aspect("equal", adjustable="datalim")
        ax.margins(0.12)
        ax.set(
            xlabel=f"First axis ({shares[0]:.0%} of variance)",
            ylabel=f"Second axis ({shares[1]:.0%} of variance)",
            title=f"Unit vectors, with {level:.0%} ellipses" if fit.posterior else "Unit vectors",
        )
        _label(ax, points, [fit.words[place] for place in places])
        return ax

    def history(self, ax: Axes | None = None) -> Axes:
        """The objective per pair, step by step.

        >>> post.plot.history().get_ylabel()
        'ELBO per pair'
        """
        objective = self._fit.history.iloc[:, 0]
        ax = axes(ax)
        ax.plot(objective / self._fit.parameters.words.totals.sum(), color=COLORS[0])
        name = "ELBO" if objective.name == "elbo" else "Log joint"
        ax.set(xlabel="Step", ylabel=f"{name} per pair")
        return ax

    def calibration(self, ax: Axes | None = None) -> Axes:
        """How much intervals are widened, by word frequency.

        >>> len(post.plot.calibration().lines)
        4
        """
        if self._fit.calibration is None:
            raise ValueError(f"This fit has no calibration: {self._fit.settings['intervals']}")
        ax = axes(ax)
        curves = self._fit.calibration.table.items()
        for (name, curve), color, marker in zip(curves, COLORS, "os^", strict=False):
            ax.semilogx(curve, marker=marker, color=color, label=name)
        ax.axhline(1, color="gray", linestyle=":", label="model posterior")
        ax.set(xlabel="Occurrences", ylabel="Interval width over the model posterior's")
        ax.legend(frameon=False)
        return ax


def _label(ax: Axes, points: np.ndarray, names: list[str]) -> None:
    """Put each name at the nearest spot beside its point that no earlier name covers."""
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    taken: list[Any] = []
    for point, name in zip(points, names, strict=True):
        text = ax.annotate(name, point, (0, 0), textcoords="offset points", parse_math=False)
        for x, y in _LABEL_SPOTS:
            text.set(
                position=(x, y), ha="left" if x > 0 else "right", va="bottom" if y > 0 else "top"
            )
            if not text.get_window_extent().count_overlaps(taken):
                break
        taken.append(text.get_window_extent())
