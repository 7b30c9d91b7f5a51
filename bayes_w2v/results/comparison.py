"""Fits side by side: on held-out text, and by how far their vectors agree."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri
lazy from matplotlib.axes import Axes
lazy from xarray import DataTree

from bayes_w2v.common.checks import check_choice, check_integer, check_share
from bayes_w2v.common.display import ShownAsTable, Table
from bayes_w2v.common.isolation import isolated_methods
from bayes_w2v.data.counts import PairData
from bayes_w2v.posterior.belief import Words, aligning_map
from bayes_w2v.posterior.calibration import BANDS, band_of
from bayes_w2v.posterior.estimate import flagged
from bayes_w2v.reading.ratings import Benchmark
from bayes_w2v.results import inference_data
from bayes_w2v.results.drawing import axes, forest, legend, style
from bayes_w2v.results.fit import Fit
from bayes_w2v.results.questions import scoring
from bayes_w2v.results.questions.items import Values
from bayes_w2v.results.questions.neighbors import nearest_words

type Benchmarks = str | Path | Iterable[str | Path] | Mapping[str, Benchmark]

# Shared neighbors are averaged over this many words. More would be slower, and a little steadier.
_PROBE_WORDS = 500
_PROBES_PER_BAND = 200
_ANOTHER_SEED = ", another seed"


@isolated_methods
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(ShownAsTable):
    """The result of ``compare``, which prints as its ``table``.

    Attributes:
        table: A row for each fit, with the best first. ``score`` is the held-out log P(context |
            word) per pair. ``gain`` is its excess over ``baseline``, and ``difference`` is its
            excess over the best fit's. Each has a standard error, which for the last two is paired
            by document. ``shared_neighbors`` is the share of a word's ten nearest neighbors that it
            also has in the best fit. With ``train=``, the last row is the best fit again, from
            another seed.
        baseline: The score of a model that knows only the contexts' frequencies.
        agreement: Each other fit against the best, by band of word frequency. It gives the mean
            cosine between a word's two aligned vectors, and the share of neighbors in common.
        fits: The fits by name, with the best first.

    >>> bw.compare({"map": point, "vi": post}, corpus).baseline < post.score(corpus)
    True
    """

    table: pd.DataFrame
    baseline: float
    agreement: pd.DataFrame
    fits: dict[str, Fit]

    @property
    def note(self) -> str:
        if len(self.fits) < 2 or len(self.table) > len(self.fits):
            return ""
        return "Two seeds of one method differ too, often as much. Pass train= to see by how much."

    def differences(self, topn: int = 10, min_count: int = 0) -> Table:
        """List the words whose aligned vectors are furthest from those of the best fit.

        Args:
            topn: How many rows to return.
            min_count: Rarer words are left out. They differ most, so this is often worth raising.

        Returns:
            A table with each ``word``, the ``fit`` in which it differs, the ``cosine`` between its
            two vectors, its ``count``, and its nearest words in both fits.

        >>> list(bw.compare({"map": point, "vi": post}, corpus).differences(3))
        ['word', 'fit', 'cosine', 'count', 'nearest', 'nearest_in_best']
        """
        (_, best), *others = self.fits.items()
        usable = np.flatnonzero(best.frequencies_from.word_counts >= max(min_count, 1e-9))
        rows = []
        for name, fit in others:
            cosines = _aligned_cosines(fit, best)
            worst = usable[np.argsort(cosines[usable])[: check_integer("topn", topn)]]
            for k, *lists in zip(worst, _nearest(fit, worst), _nearest(best, worst), strict=True):
                nearest = (", ".join(best.words[j] for j in found[:3]) for found in lists)
                absent = fit.parameters.words.lacks(k) | best.parameters.words.lacks(k)
                rows.append(
                    (best.words[k], name, cosines[k], best.word_counts[k], *nearest, absent)
                )
        columns = ["word", "fit", "cosine", "count", "nearest", "nearest_in_best", "prior_only"]
        table = Table(sorted(rows, key=lambda row: row[2])[:topn], columns=columns)
        return flagged(table, table.pop("prior_only"))

    def plot(
        self,
        kind: Literal["score", "agreement"] = "score",
        level: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the fits against the best one.

        Args:
            kind: ``"score"`` shows the differences in held-out score, with intervals.
                ``"agreement"`` shows how well the vectors agree, by word frequency.
            level: The probability that an interval covers.
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        >>> bw.compare({"map": point, "vi": post}, corpus).plot("agreement").get_xlabel()
        'Occurrences'
        """
        check_choice("kind", kind, ("score", "agreement"))
        best = self.table.index[0]
        if kind == "score":
            gap = self.table["difference"]
            reach = ndtri(0.5 + check_share("level", level) / 2) * self.table["difference_se"]
            ax = forest(ax, self.table.index, gap, gap - reach, gap + reach)
            ax.axvline(0, color="gray", linestyle=":")
            ax.locator_params("x", nbins=5)
            ax.set_xlabel(f"Held-out nats per pair, with {level:.0%} interval")
        else:
            ax = axes(ax)
            for series, (name, rows) in enumerate(self.agreement.groupby("fit", sort=False)):
                x = [list(BANDS).index(band) for band in rows.index.get_level_values("band")]
                ax.plot(x, rows["cosine"], label=f"{name}: cosine", **style(series))
                shared = rows["shared_neighbors"]
                ax.plot(x, shared, "--", label=f"{name}: shared neighbors", **style(series))
            ax.set_xticks(range(len(BANDS)), list(BANDS))
            ax.set(xlabel="Occurrences", ylabel="Agreement", ylim=(0, 1.03))
            if len(self.table) > 1:
                legend(ax)
        ax.set_title(f"Against “{best}”", parse_math=False)
        return ax

    def to_arviz(self, words: Words = (), pairs: inference_data.Pairs = ()) -> DataTree:
        """Export the draws of all fits for ArviZ, with their vectors aligned.

        Args:
            words: The words whose vectors to export.
            pairs: Pairs of words. If neither is given, ten words are paired with their nearest
                neighbors.

        Returns:
            The ``DataTree`` of ``Fit.to_arviz``, with one more dimension, ``fit``. Its
            ``constant_data`` also holds reference values such as ``similarity_reference``. They are
            those of the MAP fit, or of the best fit if there is none.

        >>> both = bw.compare({"map": point, "vi": post}, corpus).to_arviz(pairs=[("cat", "dog")])
        >>> both.posterior["similarity"].dims
        ('chain', 'draw', 'fit', 'pair')
        """
        best = next(iter(self.fits.values()))
        indices, pairs = best.parameters.words.find(words).ravel(), list(pairs)
        if not len(indices) and not pairs:
            ranked = _ranked(best)
            probes = ranked[np.unique(np.geomspace(1, len(ranked), 10).astype(int)) - 1]
            found = zip(probes, _nearest(best, probes)[:, 0], strict=True)
            pairs = [(best.words[word], best.words[other]) for word, other in found]
        return inference_data.fits_to_arviz(self.fits, indices, pairs)


def comparison(
    fits: Mapping[str, Fit],
    test: PairData | Values,
    word_pairs: Benchmarks,
    analogies: Benchmarks,
    with_another_seed: Callable[[Fit], Fit] | None,
) -> Comparison:
    """See ``compare``."""
    _check_comparable(fits)
    held_out = scoring.held_out_scores(list(fits.values()), test)
    values, frequency = dict(zip(fits, held_out.scores, strict=True)), held_out.baseline
    given = {name: fits[name] for name in sorted(fits, key=lambda k: -values[k] @ held_out.weights)}
    (best_name, best), fits = next(iter(given.items())), dict(given)
    if with_another_seed is not None:
        fits[name := f"{best_name}{_ANOTHER_SEED}"] = with_another_seed(best)
        _check_comparable({best_name: best, "train": fits[name]})
        values[name] = scoring.held_out_scores([fits[name]], test).scores[0]
    ranked = _ranked(best)
    probes = ranked[:: -(-len(ranked) // _PROBE_WORDS)]
    rows, shared = {}, _SharedNeighbors(best)
    for name, fit in fits.items():
        row = {"method": fit.settings["method"]}
        for column, base in ("score", 0), ("gain", frequency), ("difference", values[best_name]):
            row[column], row[f"{column}_se"] = held_out.mean_and_error(values[name] - base)
        row["shared_neighbors"] = shared(fit, probes)
        row["seconds"] = fit.settings["seconds"]
        for sets, run in (word_pairs, fit.evaluate_word_pairs), (analogies, fit.evaluate_analogies):
            row |= {label: run(source)["score"] for label, source in _named(sets).items()}
        rows[name] = row
    table = Table(list(rows.values()), pd.Index(list(rows), name="fit"))
    return Comparison(table, held_out.mean_and_error(frequency)[0], _agreement(fits, shared), given)


def _check_comparable(fits: Mapping[str, Fit]) -> None:
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise ValueError("compare takes named fits, as in {'map': point, 'vi': post}")
    (first_name, first), *others = fits.items()
    for name, fit in others:
        if (fit.words, fit.contexts) != (first.words, first.contexts):
            raise ValueError(
                f"{first_name!r} and {name!r} have different vocabularies, so their scores cannot "
                "be ranked. Fit both on one corpus, or fix the words with vocabulary=."
            )
        if _cells(fit) != _cells(first):
            raise ValueError(
                f"{first_name!r} and {name!r} score different things (family, zero_weight or "
                "neighbors), so they cannot be ranked. Compare their predictions."
            )
        if fit.weighting != first.weighting:
            raise ValueError(
                f"The pairs of {first_name!r} and {name!r} were weighted differently (window, "
                "subsample or training text), so their scores cannot be ranked."
            )


def _cells(fit: Fit) -> object:
    """What an EFE scores, as a value to compare."""
    found = fit.conditional
    return found and (found.gaussian or (found.zero_weight, np.asarray(found.targets).tolist()))


def _named(sets: Benchmarks) -> Mapping[str, Benchmark]:
    if isinstance(sets, Mapping):
        return sets
    return {Path(path).stem: path for path in ([sets] if isinstance(sets, str | Path) else sets)}


def _agreement(fits: dict[str, Fit], shared: _SharedNeighbors) -> Table:
    (_, best), *others = fits.items()
    ranked = _ranked(best)
    bands, rows = band_of(best.frequencies_from.word_counts[ranked]), []
    for name, fit in others:
        cosines = _aligned_cosines(fit, best)
        for band, words in pd.Series(ranked).groupby(bands, observed=True):
            indices = words.to_numpy(copy=True)
            probes = indices[:: -(-len(indices) // _PROBES_PER_BAND)]
            rows.append((name, band, len(indices), cosines[indices].mean(), shared(fit, probes)))
    table = Table(rows, columns=["fit", "band", "words", "cosine", "shared_neighbors"])
    return table.set_index(["fit", "band"])


def _ranked(fit: Fit) -> np.ndarray:
    counts = fit.frequencies_from.word_counts
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def _aligned_cosines(fit: Fit, best: Fit) -> np.ndarray:
    return (fit.unit_vectors @ aligning_map(fit, best) * best.unit_vectors).sum(axis=1)


def _nearest(fit: Fit, words: np.ndarray) -> np.ndarray:
    units = torch.from_dlpack(fit.unit_vectors)  # from_numpy warns of a read-only array
    return nearest_words(units, words, np.where(fit.frequencies_from.word_counts, 0, np.inf))


class _SharedNeighbors:
    """The mean share of some words' nearest neighbors that a fit has in common with the best."""

    def __init__(self, best: Fit) -> None:
        self._best, self._in_best = best, cache(lambda words: _nearest(best, np.array(words)))

    def __call__(self, fit: Fit, words: np.ndarray) -> float:
        if fit is self._best:
            return 1.0
        own, others = _nearest(fit, words), self._in_best(tuple(words))
        return float((own[:, :, None] == others[:, None, :]).any(axis=2).mean())
