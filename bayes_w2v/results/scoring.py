"""The one held-out score."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayes_w2v.data.corpus import Corpus
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.kernels.exact import log_likelihood
from bayes_w2v.models.softmax import bias_center

if TYPE_CHECKING:
    from bayes_w2v.results.fit import Fit


def test_counts(fit: Fit, test: Corpus | PairCounts) -> sparse.csr_matrix:
    """``test`` in the fit's rows and columns, and under its weights where the text is known."""
    if not isinstance(test, Corpus | PairCounts):
        raise TypeError(f"test must be a Corpus or PairCounts, not {type(test).__name__}")
    if isinstance(test, PairCounts) and test.corpus is not None and fit.weighting is not None:
        alike = test.words == fit.words and test.weighting == fit.weighting
        test = test if alike else test.corpus
    if isinstance(test, Corpus):
        test = (test.with_words(fit.words, fit.weighting) if fit.weighting else test).counts()
    matrix = test.matrix
    if test.words != fit.words or test.contexts != fit.contexts:
        cells = matrix.tocoo()
        rows, columns = (
            np.array([side.places.get(name, -1) for name in names])[index]
            for side, names, index in zip(
                fit.parameters.sides, (test.words, test.contexts), cells.coords, strict=True
            )
        )
        known = (rows >= 0) & (columns >= 0)
        shape = len(fit.words), len(fit.contexts)
        matrix = sparse.csr_matrix((cells.data[known], (rows[known], columns[known])), shape)
    if not matrix.data.any():
        raise ValueError("The test data holds no pair of words that the fit knows")
    return matrix


def score(fit: Fit, counts: sparse.csr_matrix) -> float:
    used = np.flatnonzero(np.diff(counts.indptr))
    tables = fit.parameters.tables.rows(used)
    value, _ = log_likelihood(counts[used], tables, joint=False, gradients=False)
    return value / float(counts.data.sum())


def frequency_score(fit: Fit, counts: sparse.csr_matrix) -> float:
    """The score of predicting each context by its training frequency alone."""
    totals = np.ones(counts.shape[0]) @ counts
    return float(totals @ bias_center(fit.parameters.contexts.totals).numpy() / totals.sum())
