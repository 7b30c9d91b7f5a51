"""Statistics of a few words' vectors: cosines, semantic axes, WEAT, and the user's own."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from bayes_w2v.common.display import Table
from bayes_w2v.posterior.belief import Belief, Words
from bayes_w2v.posterior.estimate import (
    Bounds,
    Draws,
    Estimate,
    as_estimate,
    flagged,
    interval_columns,
)
from bayes_w2v.posterior.posterior import blocks_of
from bayes_w2v.results.questions import cosines, queries
from bayes_w2v.results.questions.directions import Directions, Term, Terms

_PERMUTATIONS = 19_999  # all of them for two lists of 8; beyond, a p of 0.05 is good to 0.002


@dataclass(frozen=True, eq=False, repr=False)
class Weat(Estimate):
    """The result of ``Fit.weat``, which is an ``Estimate`` of the effect size with a p-value.

    It answers two questions. The interval and ``p_positive`` say whether other text would show the
    same, for these very words. ``p_value`` says whether the two target lists differ by more than
    their words do among themselves, and takes the vectors as exact.

    Attributes:
        p_value: The one-sided permutation test of Caliskan et al. (2017). It is the share of all
            ways to deal the target words into two lists that separate them at least as much.

    >>> post.weat(["cat", "dog"], ["rice", "soup"], ["goat"], ["bread"]).p_value  # 1 way in 6
    0.166...
    """

    p_value: float = np.nan

    def __repr__(self) -> str:
        return f"{super().__repr__()}; permuting the target words gives p = {self.p_value:.2g}"


def similarity(fit: Belief, first: Terms, second: Terms, level: float, corrected: bool) -> Estimate:
    directions = Directions(fit, corrected=corrected)
    a, b = queries.paired(directions.find(first), directions.find(second))
    if corrected and (fit.sampling is None or fit.sampling.corrections(a.ravel()[:0]) is None):
        raise ValueError("corrected=True needs a fit with refits: fit again, with calibrate=True")
    runs = cosines.blocks(fit, np.arange(a.size))
    draws = (cosines.pairs(directions, a.flat[at], b.flat[at]) for at in runs)
    found = as_estimate(draws, a.shape, level, directions.prior_only(a) | directions.prior_only(b))
    factors = directions.corrections(a.ravel()) * directions.corrections(b.ravel())
    return _scaled(found, np.where(a == b, 1, factors.reshape(a.shape))) if corrected else found


def closer(
    fit: Belief, word: Term, first: Term, second: Term, level: float, corrected: bool
) -> Estimate:
    directions = Directions(fit, corrected=corrected)
    indices = np.concatenate(directions.find_lists(word=word, first=first, second=second))
    if len(indices) != 3:
        raise ValueError("closer takes three words or vectors. For lists, use project or weat.")
    both = queries.cosines(directions, indices[[0, 0]], indices[1:])
    lengths = directions.corrections(indices)
    weights = lengths[0] * lengths[1:, None] * [[1], [-1]]
    raw = None if both.deviations is None else both.recentered @ weights
    limit = np.abs(weights).sum()
    draws = Draws.of(both.value @ weights, raw, (-limit, limit))
    return as_estimate([draws], (), level, directions.prior_only(indices).any(), signed=True)


def project(
    fit: Belief, words: Terms, positive: Terms, negative: Terms, level: float, corrected: bool
) -> Table:
    directions = Directions(fit, corrected=corrected)
    indices, *ends = directions.find_lists(words=words, positive=positive, negative=negative)
    if set(ends[0]) == set(ends[1]):
        raise ValueError("The two ends of an axis must differ")
    poles = np.concatenate(ends)
    shares = np.concatenate(
        [np.full(len(end), sign / len(end)) for end, sign in zip(ends, (1, -1), strict=True)]
    )
    axis = cosines.Sum(directions, poles, shares * directions.corrections(poles))
    draws = (axis.cosines(block, signed=False) for block in cosines.blocks(fit, indices))
    absent = directions.prior_only(indices) | directions.prior_only(poles).any()
    found = as_estimate(draws, indices.shape, level, absent)
    found = _scaled(found, directions.corrections(indices))
    columns = {"word": directions.names(indices), **interval_columns("projection", found)}
    table = Table(columns).assign(p_positive=found.p_positive, count=directions.counts(indices))
    return flagged(table, absent)


def weat(fit: Belief, level: float, corrected: bool, **lists: Terms) -> Weat:
    directions = Directions(fit, corrected=corrected)
    x, y, a, b = directions.find_lists(**lists)
    if set(a) == set(b) or set(x) == set(y):
        raise ValueError("WEAT needs two different target lists and two different attribute lists")
    contrast = _mean_unit(directions, a) - _mean_unit(directions, b)
    blocks = queries.blocks(fit, np.r_[x, y])
    leanings = np.concatenate([np.vecdot(_units(directions, block), contrast) for block in blocks])
    first, second = np.split(leanings.astype(np.float64), [len(x)])
    sizes, indices = effect_size(first, second)[:, None], np.concatenate([x, y, a, b])
    # The size is at most this, which it reaches when each list's words all lean alike.
    limit = (len(leanings) * (len(leanings) - 1) / (len(x) * len(y))) ** 0.5 + 1e-6
    words = directions.words(indices)[:, None]
    draws = queries.of_vectors(fit, sizes[0], sizes[1:], (-limit, limit), words)
    found = as_estimate([draws], (), level, directions.prior_only(indices).any(), signed=True)
    return Weat(**vars(found), p_value=_permutation_test(first[:, 0], second[:, 0]))


def effect_size(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """WEAT's, from the leanings of each target list's words along the first axis."""
    spread = np.concatenate([first, second]).std(axis=0, ddof=1)
    return (first.mean(axis=0) - second.mean(axis=0)) / np.maximum(spread, 1e-30)


def _permutation_test(first: np.ndarray, second: np.ndarray) -> float:
    """The share of deals that give ``first`` as high a sum. scipy's refuses a list of one."""
    both, size = np.concatenate([first, second]), len(first)
    if math.comb(len(both), size) <= _PERMUTATIONS:
        sums = np.array(list(map(sum, itertools.combinations(both.tolist(), size))))
    else:
        rng = np.random.default_rng(0)
        blocks = blocks_of(np.arange(_PERMUTATIONS), len(both))
        deals = (rng.permuted(np.tile(both, (len(block), 1)), axis=1) for block in blocks)
        sums = np.hstack([first.sum(), *(deal[:, :size].sum(axis=1) for deal in deals)])
    return float(np.mean(sums >= first.sum() - 1e-12))


def statistic(
    fit: Belief,
    function: Callable[[np.ndarray], ArrayLike],
    words: Words,
    bounds: Bounds,
    level: float,
) -> Estimate:
    indices = fit.parameters.words.find(words).ravel()
    value = np.asarray(function(fit.vectors[indices]), np.float64)
    draws = Draws.of(value.ravel(), None, bounds)
    if (sampling := fit.sampling) is not None:
        what, numbers = f"The draws of {len(indices):,} words", len(indices) * fit.dim
        remedy = "Name only the words that the statistic needs."
        queries.check_size(what, numbers * sampling.model.draws, remedy)
        blocks = queries.blocks(fit, indices)
        vectors = np.concatenate([sampling.vector_draws(block).numpy() for block in blocks])
        raw = [np.ravel(function(draw)) for draw in vectors.swapaxes(0, 1)]
        draws = queries.of_vectors(fit, value.ravel(), raw, bounds, indices[:, None])
    return as_estimate([draws], value.shape, level, fit.parameters.words.lacks(indices).any())


def _scaled(found: Estimate, factors: np.ndarray) -> Estimate:
    """Cosines times ``factors``, and still between -1 and 1."""
    ends = (np.clip(x * factors, -1, 1) for x in (found.value, found.low, found.high))
    value, low, high, sd = (x if x.ndim else float(x) for x in (*ends, found.sd * factors))
    return replace(found, value=value, sd=sd, low=low, high=high)


def _units(directions: Directions, indices: np.ndarray) -> np.ndarray:
    """(n, 1 + draws, dim): the fitted unit vectors and then their draws, times any correction."""
    units = np.hstack([directions.units(indices)[:, None], directions.draws(indices)])
    return units * directions.corrections(indices).astype(np.float32)[:, None, None]


def _mean_unit(directions: Directions, indices: np.ndarray) -> np.ndarray:
    sums = [_units(directions, b).sum(axis=0) for b in queries.blocks(directions.fit, indices)]
    return np.sum(sums, axis=0) / len(indices)
