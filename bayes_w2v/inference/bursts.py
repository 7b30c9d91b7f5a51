"""How unevenly each word is spread over documents, beside other words of its count."""

from typing import Any

import numpy as np

from bayes_w2v.data.corpus import Corpus

_MOST_PARTS = 128


def word_bursts(data: Any) -> np.ndarray:
    """The log of each word's dispersion, less the usual one at its count; 0 without documents."""
    if isinstance(data, Corpus):
        parts = np.unique(data.text.units, return_inverse=True)[1] % _MOST_PARTS
        texts = (data.text.select(parts == part) for part in range(parts.max() + 1))
        counts = np.stack([data.with_text(text).word_counts for text in texts], dtype=np.float32)
    elif (folds := getattr(data, "folds", None)) is not None:
        counts = folds.counts
    else:
        return np.zeros(data.shape[0], np.float32)
    found, sizes = np.log(dispersion(counts).clip(1)), np.log2(counts.sum(axis=0).clip(1))
    _, octaves, members = np.unique(sizes.astype(int), return_inverse=True, return_counts=True)
    centers, usual = (np.bincount(octaves, x) / members for x in (sizes, found))
    return (found - np.interp(sizes, centers, usual)).astype(np.float32)


def dispersion(counts: np.ndarray) -> np.ndarray:
    """The variance of each word's count over a Poisson's, from (parts, words).

    It stays the same when independent parts are merged or left out, so halves and the whole agree.
    """
    totals = counts.sum(axis=0, dtype=np.float64)
    shares = counts.sum(axis=1, dtype=np.float64) / totals.sum()
    squares = sum((row - share * totals) ** 2 for row, share in zip(counts, shares, strict=True))
    return np.asarray(squares / np.maximum(totals * (1 - shares @ shares), 1e-9))
