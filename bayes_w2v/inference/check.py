"""Test a model's intervals on the user's own data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from bayes_w2v.common.checks import check_share
from bayes_w2v.common.display import ShownAsTable
from bayes_w2v.common.isolation import isolated, seeded
from bayes_w2v.data.corpus import corpus_of
from bayes_w2v.data.counts import PairData
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference import probes
from bayes_w2v.inference.fit import finished_fit
from bayes_w2v.inference.refits import FEWEST_WORDS
from bayes_w2v.models.model import Model
from bayes_w2v.models.pair_models import PairModel
from bayes_w2v.models.program import ModelFunction, as_model
from bayes_w2v.posterior.calibration import BANDS, band_of
from bayes_w2v.results.drawing import axes, legend, style
from bayes_w2v.results.fit import Fit
from bayes_w2v.results.questions import queries

_WORDS_PER_BAND = 100  # which gives a coverage to about 0.02
_DRAWS = 200  # fewer than a fit's, since the noise in the ends averages out
_ANY = "any"


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationCheck(ShownAsTable):
    """The result of ``check_calibration``.

    Attributes:
        table: A row for each test, statistic and frequency band; lists have the band "any".
            ``coverage`` should be at least about ``level``, and ``width`` is the median width.
        level: The probability of the intervals that were checked.

    >>> check = check_calibration(bw.SkipGram(3), corpus, simulate=False, calibrate=False, steps=20)
    >>> check.level
    0.9
    """

    table: pd.DataFrame
    level: float

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the coverage, as a row for each question with a mark for each frequency band.

        Args:
            ax: Matplotlib axes to draw on; by default new ones.

        Returns:
            The axes.

        >>> options = {"simulate": False, "calibrate": False, "steps": 20}
        >>> check_calibration(bw.SkipGram(3), corpus, **options).plot().get_xlabel()
        'Coverage of 90% intervals'
        """
        coverage = self.table["coverage"].unstack("band", sort=False)
        rows, ax = np.arange(len(coverage)), axes(ax, 1.6 + 0.3 * len(coverage))
        for series, band in enumerate([_ANY, *BANDS]):
            if band in coverage:
                ax.scatter(coverage[band], rows, label=band, **style(series))
        ax.axvline(self.level, color="gray", linestyle=":")
        ax.set_yticks(rows, [", ".join(name) for name in coverage.index])
        ax.set(xlabel=f"Coverage of {self.level:.0%} intervals", ylim=(len(rows) - 0.5, -0.5))
        ax.set_xlim(min(0.5, self.table["coverage"].min() - 0.05), 1.02)
        legend(ax, title="Occurrences", loc="upper left", bbox_to_anchor=(1, 1))
        return ax


@isolated
def check_calibration(
    model: Model | ModelFunction,
    data: object,
    *,
    level: float = 0.9,
    seed: int = 0,
    simulate: bool = True,
    **options: Any,
) -> CalibrationCheck:
    """How often the intervals of ``fit(model, data, **options)`` hold, by word frequency.

    The split-half test fits two halves that share no document or cluster, and counts how often
    their answers agree within their intervals. The twins test renames 20 uses of some words in one
    half, and counts how often ``closer`` and ``weat`` rightly find no difference; it needs a
    ``Corpus``. The simulation test draws as many pairs as ``data`` has from a model of pair counts,
    and counts how often the intervals cover the true log P(c | w).

    Args:
        model, data: As for ``fit``.
        level: The probability of the intervals to check.
        seed: Of the halves, the probes and the fits.
        simulate: Whether to run the simulation test too.
        **options: Further arguments for ``fit``.

    Returns:
        A ``CalibrationCheck``, whose ``table`` has the coverage in each test.

    >>> check = check_calibration(bw.SkipGram(dim=3), corpus, simulate=False, calibrate=False)
    >>> list(check.table)
    ['coverage', 'width', 'probes']
    """
    check_share("level", level)
    if (options.get("method") == "map" and not options.get("calibrate")) or "init" in options:
        raise ValueError(
            "check_calibration needs fresh fits with intervals: no plain 'map', and no init="
        )
    with seeded(0):
        model = as_model(model, data)
    rng, dataset = np.random.default_rng([seed, 3]), model.checked(data)
    if options.get("method", "vi") not in ("nuts", "bootstrap"):
        options = {"draws": _DRAWS} | options

    def fitted(model: Model, data: Dataset) -> Fit:
        return finished_fit(model, data, seed=int(rng.integers(2**31)), **options)

    halves = dataset.divisible().halves(rng)
    fits = [fitted(model, half) for half in halves]
    if (probes.shared_counts(fits) > 1).sum() < FEWEST_WORDS:
        raise ValueError("This data is too small to check: too few words occur in both halves")
    # Lists that both fits choose together leave their difference unbiased.
    topics = probes.Topics.of(fits, fits, rng)
    found = {"split-half": probes.split_half(fits, topics, _WORDS_PER_BAND, level)}
    is_informed, corpus = model.prior.static.is_informed, corpus_of(halves[0])
    if corpus is not None and corpus.contexts == corpus.words and not is_informed:
        renamed, twins = probes.with_twins(corpus, rng)
        if twins:
            topics = probes.Topics.of(fits[1:], fits[:1], rng)
            found["twins"] = probes.placebo(
                fitted(model, renamed), twins, topics, len(twins), level
            )
    if simulate and isinstance(model, PairModel) and not is_informed:
        found["simulation"] = _simulation(model, model.checked(data), fits[0], fitted, level, rng)
    return CalibrationCheck(_summary(found), level)


def _summary(found: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat([table.assign(test=test) for test, table in found.items()], ignore_index=True)
    rows["band"] = band_of(rows["count"]).cat.add_categories(_ANY).fillna(_ANY)
    for name in "test", "statistic":
        rows[name] = pd.Categorical(rows[name], rows[name].unique())
    rows = rows.assign(covered=rows["gap"] <= rows["reach"], width=2 * rows["reach"])
    # Two intervals of one width allow a gap of that width over the square root of 2.
    rows.loc[rows["test"] == "split-half", "width"] /= 2**0.5
    return rows.groupby(["test", "statistic", "band"], observed=True).agg(
        coverage=("covered", "mean"), width=("width", "median"), probes=("covered", "size")
    )


def _simulation(
    model: PairModel,
    data: PairData,
    half: Fit,
    fitted: Callable[[Model, Dataset], Fit],
    level: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    totals = data.counts().word_totals
    model = replace(model, prior=model.prior.static)
    truth = replace(model, prior=half.model.prior.static, energy=half.model.energy).simulate(
        data.words, round(totals.sum()), frequencies=totals + 0.5, seed=int(rng.integers(2**31))
    )
    some = probes.spread_over_counts(data.word_counts, len(BANDS) * _WORDS_PER_BAND, rng)
    some = some[np.argsort(data.word_counts[some])]
    words = np.tile(some, 8)  # each with four contexts of like count, and four of any
    shuffled = (rng.permutation(some) for _ in range(4))
    contexts = np.concatenate([*(np.roll(some, k) for k in range(1, 5)), *shuffled])
    true = np.log(truth.probabilities(some)[np.arange(len(words)) % len(some), contexts])
    refit = fitted(model, truth.counts)
    found = queries.estimate_pairs(queries.log_probability, refit, words, contexts, level)
    columns = {
        "count": np.minimum(data.word_counts[words], data.word_counts[contexts]),
        "gap": abs(true - (found.low + found.high) / 2),
        "reach": (found.high - found.low) / 2,
    }
    return pd.DataFrame(columns).assign(statistic="log probability")
