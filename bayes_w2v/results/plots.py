"""The plots under ``Fit.plot``."""

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import Ellipse

from bayes_w2v.common.checks import check_share
from bayes_w2v.common.isolation import isolated_methods
from bayes_w2v.data.counts import PairData
from bayes_w2v.posterior.belief import Belief, Words, aligning_map
from bayes_w2v.results.drawing import COLORS, PRIOR_ONLY, axes, forest, label_points, legend, style
from bayes_w2v.results.questions.directions import Directions, Terms
from bayes_w2v.results.questions.neighbors import Target
from bayes_w2v.results.questions.new_words import guessing_unknown_words, with_guesses
from bayes_w2v.results.questions.pairs import spectrum
from bayes_w2v.results.questions.queries import vector_draws
from bayes_w2v.results.questions.uncertainty import uncertainty_table

_MOST_MAPPED_WORDS = 300  # beyond this, labels overlap and take long to lay out


@isolated_methods
@guessing_unknown_words
class Plots:
    """The plots of a fit, which you reach as ``fit.plot``.

    Each method draws with Matplotlib and returns the axes, so that you can go on to edit them.

    >>> post.plot.neighbors("cat").get_ylabel()
    'Word (occurrences)'
    """

    def __init__(self, fit: Belief) -> None:
        self._fit = fit

    def _widened(self, words: list[str]) -> Plots | None:
        wider = with_guesses(self._fit, words)
        return None if wider is None else Plots(wider)

    def neighbors(
        self, word: Terms, topn: int = 10, level: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Plot the nearest neighbors of a word, with an interval for each cosine.

        Args:
            word: A word or a vector. A list of them is summed.
            topn: How many neighbors to show.
            level: The probability that an interval covers.
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        >>> post.plot.neighbors("cat", topn=3).get_title()
        'Nearest to “cat”'
        """
        terms = Directions(self._fit).terms(word)[0]
        target = Target(self._fit, terms)
        table = target.table(target.nearest(topn), level)
        labels = [f"{w} ({n:,.0f})" for w, n in zip(table["word"], table["count"], strict=True)]
        ax = forest(ax, labels, table["similarity"], table["low"], table["high"])
        ax.set(xlabel=self._label("Cosine", level), ylabel="Word (occurrences)")
        asked = " + ".join(f"“{term}”" if isinstance(term, str) else "a vector" for term in terms)
        ax.set_title(f"Nearest to {asked}{PRIOR_ONLY * ('prior_only' in table)}", parse_math=False)
        return ax

    def map(
        self,
        words: Words,
        level: float = 0.9,
        ax: Axes | None = None,
        *,
        reference: Belief | None = None,
    ) -> Axes:
        """Plot words on the two principal axes of their unit vectors, with ellipses of uncertainty.

        Args:
            words: From 2 to 300 words.
            level: The probability that an ellipse covers.
            ax: The Matplotlib axes to draw on. By default a new figure is made.
            reference: Another fit, such as the MAP. It is rotated to match, and drawn on top.

        Returns:
            The axes.

        >>> len(post.plot.map(["cat", "dog", "bread"], reference=point).patches)
        3
        """
        fit = self._fit
        indices = fit.parameters.words.find(words).ravel()
        if not 2 <= len(indices) <= _MOST_MAPPED_WORDS or fit.dim < 2:
            raise ValueError(f"A map needs 2 to {_MOST_MAPPED_WORDS} words, and two dimensions")
        names = [fit.words[index] for index in indices]
        center = fit.unit_vectors[indices].mean(axis=0)
        _, spreads, directions = np.linalg.svd(fit.unit_vectors[indices] - center, False)
        plane, shares = directions[:2].T, spreads**2 / (spreads**2).sum()
        points, others = (fit.unit_vectors[indices] - center) @ plane, np.zeros((0, 2))
        ax = axes(ax, 5)
        ax.scatter(points[:, 0], points[:, 1], s=14, color=COLORS[0], zorder=3, label=_method(fit))
        if reference is not None:
            units = reference.unit_vectors[reference.parameters.words.find(names)]
            others = (units @ aligning_map(reference, fit) - center) @ plane
            x, y = others.T
            ax.scatter(x, y, 26, COLORS[1], marker="x", zorder=4, label=_method(reference))
            tight = {"columnspacing": 0.5, "handletextpad": 0, "borderaxespad": 0}
            legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, **tight)
        radius = np.sqrt(-2 * np.log1p(-check_share("level", level)))
        for index, point in zip(indices[:, None], points, strict=True):
            if fit.sampling is not None:
                draws = vector_draws(fit, fit.sampling, index)[0]
                draws = draws / np.linalg.norm(draws, axis=1, keepdims=True).clip(1e-12) @ plane
                variances, rotation = np.linalg.eigh(np.cov(draws.T))
                width, height = 2 * radius * np.sqrt(variances.clip(0))
                angle = np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0]))
                ellipse = Ellipse(point, width, height, angle=angle, color=COLORS[0], alpha=0.15)
                ax.add_patch(ellipse)
        ax.set_aspect("equal", adjustable="datalim")
        ax.margins(0.12)
        ax.set_xlabel(f"First axis ({shares[0]:.0%} of variance)")
        ax.set_ylabel(f"Second axis ({shares[1]:.0%} of variance)")
        ax.set_title(self._label("Unit vectors", level, "ellipses"), loc="left")
        absent = fit.parameters.words.lacks(indices).tolist()
        labels = [name + PRIOR_ONLY * flag for name, flag in zip(names, absent, strict=True)]
        label_points(ax, points, labels, others)
        return ax

    def uncertainty(self, words: Words = (), ax: Axes | None = None) -> Axes:
        """Plot the uncertainty of every word's direction against its count.

        Args:
            words: The words to label.
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        >>> post.plot.uncertainty(["cat"]).get_xscale()
        'log'
        """
        fit = self._fit
        if fit.distribution is None:
            raise ValueError("A MAP fit has no uncertainty to plot; use method='vi'")
        indices = fit.parameters.words.find(words).ravel()
        if not fit.word_counts.any():
            raise ValueError("This slice has no documents, so no counts to plot against")
        if absent := [fit.words[index] for index in indices if not fit.word_counts[index]]:
            raise ValueError(
                f"{absent} do not occur here, so a log scale of counts cannot show them"
            )
        points = uncertainty_table(fit, None)[["count", "degrees"]].to_numpy(float)
        counts, degrees = points[points[:, 0] > 0].T
        ax, opacity = axes(ax), float(np.clip(30 / np.sqrt(len(counts)), 0.05, 0.8))
        ax.scatter(counts, degrees, s=6, color=COLORS[0], alpha=opacity, lw=0, rasterized=True)
        ax.scatter(points[indices, 0], points[indices, 1], s=18, color=COLORS[1])
        ax.set(xscale="log", xlabel="Occurrences", ylabel="Uncertainty of the direction, degrees")
        ax.set_ylim(bottom=0)
        if counts.max() < 10 * counts.min():  # or the minor ticks get labels, and collide
            ax.set_xlim(counts.min() / 10, counts.max() * 10)
        if len(indices):
            label_points(ax, points[indices], [fit.words[index] for index in indices])
        return ax

    def spectrum(self, data: PairData, level: float = 0.9, ax: Axes | None = None) -> Axes:
        """Plot the energies of seen, unseen and predicted pairs, as given by ``Fit.spectrum``.

        Args:
            data: A ``Corpus`` or ``PairCounts``.
            level: The probability that the band covers.
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        >>> post.plot.spectrum(corpus).get_xlabel()
        'Energy'
        """
        table = spectrum(self._fit, data, 60, level)
        energies = table.index.to_numpy()
        half = (energies[1] - energies[0]) / 2
        edges = np.append(energies - half, energies[-1] + half)
        ax = axes(ax)
        ax.stairs(table["seen"], edges, fill=True, color=COLORS[0], alpha=0.5, label="seen pairs")
        if table["unseen"].any():
            ax.stairs(table["unseen"], edges, color="gray", hatch="///", label="unseen pairs")
        ax.fill_between(energies, table["low"], table["high"], color=COLORS[1], alpha=0.3, lw=0)
        ax.plot(table["predicted"], color=COLORS[1], label=f"predicted, with {level:.0%} band")
        ax.set(xlabel="Energy", ylabel="Density")
        ax.set_ylim(0, 1.3 * ax.get_ylim()[1])
        legend(ax, loc="upper left")
        return ax

    def trajectory(
        self, first: str, second: str, level: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Plot two words' similarity in each slice. Only a ``SlicedFit`` has this plot.

        Args:
            first: A word.
            second: Another word.
            level: The probability that an interval covers.
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        >>> changing.plot.trajectory("cat", "dog").get_title()
        '“cat” and “dog”'
        """
        raise ValueError("A trajectory needs a fit under priors.RandomWalk or Hierarchical")

    def history(self, ax: Axes | None = None) -> Axes:
        """Plot the objective per pair at each step, to check that the fit has converged.

        Args:
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        >>> post.plot.history().get_ylabel()
        'ELBO per pair'
        """
        fit = self._fit.whole
        objective = fit.history.iloc[:, 0] / fit.parameters.words.totals.sum()
        ax = axes(ax)
        ax.plot(objective, color=COLORS[0])
        # A sampled cell can sink one estimate so far that the rest would look flat.
        floor = objective.rolling(3, center=True, min_periods=1).median().min()
        if objective.min() < (bottom := floor - 0.5 * (objective.max() - floor)):
            ax.set_ylim(bottom, objective.max() + 0.1 * (objective.max() - floor))
        name = "ELBO" if objective.name == "elbo" else "Log joint"
        ax.set(xlabel="Step", ylabel=f"{name} per pair")
        return ax

    def calibration(self, ax: Axes | None = None) -> Axes:
        """Plot how much wider the intervals are than the model's own, by the words' count.

        Args:
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        >>> len(post.plot.calibration().lines)
        3
        """
        if (calibration := self._fit.whole.calibration) is None:
            raise ValueError(f"This fit has no calibration: {self._fit.settings['intervals']}")
        ax = axes(ax)
        for series, (name, curve) in enumerate(calibration.table.items()):
            ax.semilogx(curve, label=name, **style(series))
        ax.axhline(1, color="gray", linestyle=":", label="model posterior")
        ax.set(xlabel="Occurrences", ylabel="Interval width over the model posterior's")
        legend(ax)
        return ax

    def _label(self, name: str, level: float, shape: str = "interval") -> str:
        return f"{name}, with {level:.0%} {shape}" if self._fit.distribution else name


def _method(fit: Belief) -> str:
    method = fit.settings["method"]
    return method.upper() if method in ("map", "vi", "nuts") else method.capitalize()
