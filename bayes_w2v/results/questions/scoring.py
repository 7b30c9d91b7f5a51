"""The one held-out score."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_w2v.data.corpus import corpus_of
from bayes_w2v.data.counts import PairData
from bayes_w2v.data.text.text import Tokens
from bayes_w2v.kernels.logits import Logits, Tables
from bayes_w2v.kernels.normalizers import log_probabilities
from bayes_w2v.models.model import log_shares
from bayes_w2v.posterior.belief import Belief, slice_parameters
from bayes_w2v.results.questions import items

_MOST_CLUSTERS = 50  # a standard error is then good to a tenth, and each cluster costs a matrix
_NO_PAIRS = "The data holds no pair of words that the fit knows"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each fit's scores of the same cells or occasions, with their weights and clusters.

    A cluster is one independent unit of the data, or a few of them. A bare matrix is one cluster.
    ``baseline`` is the score of frequency alone.
    """

    scores: list[np.ndarray]
    baseline: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray

    def mean_and_error(self, values: np.ndarray) -> tuple[float, float]:
        """The standard error is across clusters or, if there is only one, across pairs."""
        sizes = self._sizes
        sums, count = np.bincount(self.clusters, self.weights * values), np.count_nonzero(sizes)
        mean = float(sums.sum() / sizes.sum())
        if count < 2:
            return mean, float(np.sqrt(self.weights @ (values - mean) ** 2) / sizes.sum())
        residuals = sums - mean * sizes
        return mean, float(np.sqrt(residuals @ residuals * count / (count - 1)) / sizes.sum())

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.clusters, self.weights)


def held_out_scores(
    fits: list[Belief], test: PairData | items.Values, most_clusters: int = _MOST_CLUSTERS
) -> HeldOut:
    first = fits[0]
    if first.conditional is not None:
        values = items.observed(first, test)
        sums, baselines, sizes = zip(*(items.occasion_scores(f, values) for f in fits), strict=True)
        each = 1 / np.maximum(sizes[0], 1e-9)
        return HeldOut([own * each for own in sums], baselines[0] * each, sizes[0], values.units)
    shares, found = log_shares(first.parameters.contexts.totals).double().numpy(), []
    for number, (there, data, count) in enumerate(_by_slice(fits, _pair_data(test))):
        # A slice with one document is one cluster; only a whole test set is cut into passages.
        most = 1 if count > 1 and data.n_units == 1 else -(-most_clusters // count)
        counts = _matrix(first, data) if most == 1 else _side_by_side(first, data, most)
        if counts.nnz:
            clusters, contexts = np.divmod(counts.indices, len(shares))
            words = np.repeat(np.arange(counts.shape[0], dtype=np.int32), np.diff(counts.indptr))
            scores = (_log_probabilities(fit, words, contexts) for fit in there)
            found.append(
                (
                    shares[contexts],
                    counts.data,
                    clusters + np.int64(number * most_clusters),
                    *scores,
                )
            )
    if not found:
        raise ValueError(_NO_PAIRS)
    joined = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
    baseline, weights, clusters, *by_fit = joined
    return HeldOut(by_fit, baseline, weights, clusters)


def test_counts(fit: Belief, test: PairData) -> sparse.csr_array:
    """``test`` in the fit's rows and columns, and under its weights where the text is known."""
    matrix = _matrix(fit, _pair_data(test))
    if not matrix.data.any():
        raise ValueError(_NO_PAIRS)
    return matrix


def _pair_data(given: object) -> PairData:
    if not isinstance(given, PairData):
        raise TypeError(f"Expected a Corpus or PairCounts, not {type(given).__name__}")
    return given


def _by_slice(fits: list[Belief], test: PairData) -> Iterator[tuple[list[Belief], PairData, int]]:
    """Documents that share their slice under every fit, with the fits there, and how many such."""
    sliced = {k: fit.sliced for k, fit in enumerate(fits) if fit.sliced is not None}
    if not sliced:
        yield fits, test, 1
        return
    if (corpus := corpus_of(test)) is None:
        raise ValueError(
            "This fit varies by time or group, and bare counts do not say which slice they are "
            "from. Pass a Corpus with time= or groups=, or score one slice: fit.at(label)."
        )
    numbers = np.column_stack([corpus.slice_ids(slices.axes) for slices in sliced.values()])
    kinds, members = np.unique(numbers, axis=0, return_inverse=True)
    for kind, row in enumerate(kinds):
        there = list(fits)
        for (k, slices), number in zip(sliced.items(), row, strict=True):
            parameters = slice_parameters(fits[k].parameters, slices, number)
            there[k] = replace(fits[k], parameters=parameters, device=None)
        yield there, corpus.with_text(corpus.text.select(members.ravel() == kind)), len(kinds)


def _log_probabilities(fit: Belief, words: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    logits = fit.parameters.logits
    if fit.device is not None:
        energy = copy.deepcopy(logits.energy).to(fit.device)
        logits = Logits(energy, Tables(*(table.to(fit.device) for table in logits.raw)))
    return log_probabilities(logits, words, contexts, fit.parameters.known_log_masses)


def _reweighted(fit: Belief, test: PairData) -> PairData:
    """``test`` itself, or its text under the fit's words and weights if those differ."""
    if fit.weighting is None or (corpus := corpus_of(test)) is None:
        return test
    wanted = fit.words[: len(fit.weighting.keep)], fit.contexts, fit.weighting  # no added words
    alike = (corpus.words, corpus.contexts, corpus.weighting) == wanted
    return test if alike else corpus.with_words(*wanted, fit.tokenizer)


def _side_by_side(fit: Belief, test: PairData, most: int) -> sparse.csr_array:
    """The matrices of up to ``most`` independent subsets."""
    test = _reweighted(fit, test)
    if (corpus := corpus_of(test)) is None or corpus.names != (fit.words, fit.contexts):
        return sparse.hstack([_matrix(fit, subset) for subset in test.subsets(most)], "csr")
    # Checking a large vocabulary again for each subset would take longer than counting it.
    subsets = (Tokens(text, corpus.lookup) for text in corpus.text.subsets(most))
    return sparse.hstack([corpus.weighting.count(x, corpus.names) for x in subsets], "csr")


def _matrix(fit: Belief, test: PairData) -> sparse.csr_array:
    test = _reweighted(fit, test).counts()
    if test.folds is not None and fit.weighting is not None and test.weighting != fit.weighting:
        raise ValueError("These counts are weighted unlike the fit's. Use count(paths, like=...).")
    if test.names == (fit.words, fit.contexts):
        return test.matrix
    cells = test.matrix.tocoo()
    rows, columns = (
        np.array([side.indices.get(name, -1) for name in names])[index]
        for side, names, index in zip(fit.parameters.sides, test.names, cells.coords, strict=True)
    )
    known = (rows >= 0) & (columns >= 0)
    shape = len(fit.words), len(fit.contexts)
    return sparse.csr_array((cells.data[known], (rows[known], columns[known])), shape)
