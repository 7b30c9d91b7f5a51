"""Samples of a table's rows that favor the frequent ones. They need no torch."""

import numpy as np

SAMPLE_SIZE = 3072  # rows; time grows with it, and the sampling error falls
_POWER = 0.7  # near word2vec's 0.75: between sampling by count and sampling evenly


def frequent_rows(totals: np.ndarray, size: int = SAMPLE_SIZE) -> tuple[np.ndarray, np.ndarray]:
    """A fixed sample, stratified by total: frequent rows for certain, rare ones thinly.

    Returns the rows, and their inverse inclusion probabilities.
    """
    order = np.argsort(-totals, kind="stable")
    shares = (totals[order] + 0.5) ** _POWER
    inclusion = np.ones(len(totals))
    if len(totals) > size:
        factors = (size - np.arange(size)) / np.cumsum(shares[::-1])[::-1][:size]
        inclusion = np.minimum(shares * factors[np.argmax(shares[:size] * factors < 1)], 1)
    taken = systematic(inclusion)
    return order[taken], 1 / inclusion[taken]


def systematic(inclusion: np.ndarray) -> np.ndarray:
    """The mask of a systematic sample with these inclusion probabilities."""
    return np.diff(np.floor(np.cumsum(inclusion) + 0.5), prepend=0) > 0


def evenly_by_weight(weights: np.ndarray, count: int) -> np.ndarray:
    """``count`` rows, each as often as its weight says."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())
