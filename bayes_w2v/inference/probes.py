"""Statistics to compare between two fits, spread evenly over word frequencies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from bayes_w2v.results import queries
from bayes_w2v.results.fit import Fit

FEWEST_WORDS = 10
_LEAST_COUNT = 2
_GROUP = 60
_NEIGHBORS = 10


def spread_over_counts(counts: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct places in random order, about as many from each doubling of the count."""
    usable = np.flatnonzero(counts >= _LEAST_COUNT)
    octaves = np.log2(counts[usable]).astype(int)
    chances = 1 / np.bincount(octaves)[octaves]
    if not len(usable):
        return usable
    chosen = rng.choice(usable, min(size, len(usable)), replace=False, p=chances / chances.sum())
    return rng.permutation(chosen)


def probe_pairs(
    fits: tuple[Fit, Fit], size: int, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Blocks of "cosine" and "log probability" pairs. A block reuses few words, to stay cheap.

    Pairs are random, or of like count, or of near neighbors. Neighbors are picked by both fits
    together, which leaves the fits' difference unbiased.
    """
    counts = [np.minimum(*(fit.parameters.sides[side].counts for fit in fits)) for side in (0, 1)]
    words, contexts = (spread_over_counts(side, size, rng) for side in counts)
    if min(len(words), len(contexts)) < FEWEST_WORDS:
        return
    usable = np.flatnonzero(counts[0] >= _LEAST_COUNT)
    units = torch.from_numpy(np.hstack([fit.unit_vectors[usable] for fit in fits]))
    blocks = -(-min(len(words), len(contexts)) // _GROUP)
    for group, context_group in zip(
        *(np.array_split(x, blocks) for x in (words, contexts)), strict=True
    ):
        group = group[np.argsort(counts[0][group], kind="stable")]
        cosines = units[np.searchsorted(usable, group)] @ units.T
        nearest = cosines.topk(min(_NEIGHBORS, len(usable) // 4) + 1).indices.numpy()
        picks = rng.integers(1, nearest.shape[1], len(group))
        neighbors = usable[nearest[np.arange(len(group)), picks]]
        like = [(group[:-gap], group[gap:]) for gap in (1, 2, 3, 4)]
        mixed = [(group, rng.permutation(group)) for _ in range(2)]
        first, second = np.hstack([*like, *mixed, (group, neighbors)])
        yield "cosine", first[first != second], second[first != second]

        ranked = context_group[np.argsort(counts[1][context_group], kind="stable")]
        alike = ranked[np.linspace(0, len(ranked) - 1, len(group)).astype(int)]
        first, second = np.hstack(
            [
                (group, alike),
                (group[1:], alike[:-1]),
                *((group, rng.permutation(alike)) for _ in range(2)),
            ]
        )
        yield "log probability", first, second


def replicate(fits: tuple[Fit, Fit], size: int, rng: np.random.Generator) -> pd.DataFrame:
    """A row per probe: its statistic and places, both fits' counts, values and standard deviations.

    Values are on the statistic's own scale, and ``z`` compares them on its unbounded scale.
    """
    tables = []
    for statistic, first, second in probe_pairs(fits, size, rng):
        side = int(statistic != "cosine")
        query = queries.log_probability if side else queries.similarity
        columns: dict[str, object] = {"statistic": statistic, "first": first, "second": second}
        centers, variance = [], 0.0
        for name, fit in zip("ab", fits, strict=True):
            draws = query(fit, first, second)
            assert draws.deviations is not None
            columns[f"first_count_{name}"] = fit.word_counts[first]
            columns[f"second_count_{name}"] = fit.parameters.sides[side].counts[second]
            columns[f"value_{name}"], columns[f"sd_{name}"] = draws.summary(0.9)[:2]
            centers.append(draws.center)
            variance += draws.deviations.var(axis=0, ddof=1)
        columns["z"] = (centers[0] - centers[1]) / np.sqrt(variance + 1e-18)
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
