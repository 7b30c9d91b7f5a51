"""One statistic across windows and dimensions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from bayes_w2v.common.display import ShownAsTable, Table
from bayes_w2v.data.corpus import Corpus
from bayes_w2v.inference.fit import finished_fit
from bayes_w2v.models.model import Model
from bayes_w2v.models.pair_models import SkipGram
from bayes_w2v.posterior.estimate import Estimate, flagged
from bayes_w2v.results.drawing import forest
from bayes_w2v.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(ShownAsTable):
    """The result of ``sensitivity``.

    Attributes:
        table: A row for each window and dimension, with the statistic and its interval.
        level: The probability of those intervals.

    >>> found = sensitivity(len, corpus, windows=[2], dims=[3], method="map", steps=5)
    >>> list(found.table)
    ['value', 'sd', 'low', 'high']
    """

    table: pd.DataFrame
    level: float

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw a forest plot of the statistic, with a line at its median.

        Args:
            ax: Matplotlib axes to draw on; by default new ones.

        Returns:
            The axes.

        >>> found = sensitivity(len, corpus, windows=[2], dims=[3], method="map", steps=5)
        >>> found.plot().get_xlabel()
        'Statistic'
        """
        table = self.table
        labels = [f"window {window}, {dim} dimensions" for window, dim in table.index]
        ax = forest(ax, labels, table["value"], table["low"], table["high"])
        ax.axvline(table["value"].median(), color="gray", linestyle=":")
        interval = f", with {self.level:.0%} interval" if table["sd"].notna().any() else ""
        ax.set_xlabel(f"Statistic{interval}")
        return ax


def sensitivity(
    statistic: Callable[[Fit], Estimate | float],
    corpus: Corpus,
    *,
    windows: Iterable[int] = (2, 5, 10),
    dims: Iterable[int] = (50, 100),
    model: Model | None = None,
    **options: Any,
) -> Sensitivity:
    """See how much one statistic depends on the window and the dimension.

    An interval leaves these choices out. The text is tokenized once, and one fit is held at a time.

    Args:
        statistic: A function from a ``Fit`` to one number, or to the ``Estimate`` of one.
        corpus: The text to fit.
        windows, dims: The window sizes and the dimensions. Every combination is fitted.
        model: The model to fit; by default ``SkipGram()``.
        **options: Further arguments for ``fit``.

    Returns:
        A ``Sensitivity``, whose ``table`` has the statistic from each fit.

    >>> found = sensitivity(
    ...     lambda fit: fit.similarity("cat", "dog"), corpus, windows=[1, 3], dims=[3], method="map"
    ... )
    >>> found.table.index.tolist()
    [(1, 3), (3, 3)]
    """
    if not (isinstance(corpus, Corpus) and callable(statistic)):
        raise TypeError("sensitivity takes a function of a fit, and then a Corpus")
    models = [replace(model or SkipGram(), dim=dim) for dim in dims]
    corpora = {size: corpus.with_window(size) for size in windows}
    if not (models and corpora):
        raise ValueError("windows and dims must each hold at least one number")
    rows, absent, level = {}, {}, 0.9
    for window, text in corpora.items():
        for sized in models:
            found = statistic(finished_fit(sized, text, **options))
            if not isinstance(found, Estimate):
                found = Estimate(np.asarray(found, float)[()], np.nan, np.nan, np.nan, level)
            if np.ndim(found.value):
                raise ValueError("statistic must give one number, or the Estimate of one")
            rows[window, sized.dim] = found.value, found.sd, found.low, found.high
            absent[window, sized.dim], level = found.prior_only, found.level
    index = pd.MultiIndex.from_tuples(rows, names=["window", "dim"])
    table = Table(list(rows.values()), index, ["value", "sd", "low", "high"])
    return Sensitivity(flagged(table, np.array(list(absent.values()))), level)
