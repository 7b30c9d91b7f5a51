"""Draws of cosines: between pairs of terms, and between words and a weighted sum of terms.

Where a fit has a ``quick_floor``, the model's part of a cosine's spread comes in closed form. Those
draws are right for each cosine by itself, but only ``queries.cosines`` are right together.
"""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from bayes_w2v.posterior.belief import Belief
from bayes_w2v.posterior.common_axes import CommonAxes
from bayes_w2v.posterior.estimate import Draws, normal_quantiles, unbounded
from bayes_w2v.posterior.frame import unit_length
from bayes_w2v.posterior.normals import Normals
from bayes_w2v.posterior.posterior import blocks_of
from bayes_w2v.results.questions import queries
from bayes_w2v.results.questions.directions import Directions
from bayes_w2v.results.questions.queries import COSINE

_NUMBERS_PER_DRAW = 32  # in closed form; blocks of this size stay in the cache


def blocks(fit: Belief, indices: np.ndarray) -> list[np.ndarray]:
    """``indices`` in runs that ``pairs`` and ``Sum.cosines`` answer in little memory."""
    if fit.sampling is None or fit.sampling.quick_floor is None:
        return queries.blocks(fit, indices)
    return blocks_of(indices, _NUMBERS_PER_DRAW * max(fit.sampling.model.draws, fit.dim))


def pairs(directions: Directions, first: np.ndarray, second: np.ndarray) -> Draws:
    sampling = directions.fit.sampling
    if sampling is None or (floor := sampling.quick_floor) is None:
        return queries.cosines(directions, first, second)
    refits = np.vecdot(directions.refits(first), directions.refits(second)).T
    sds = directions.normals(floor, first).cosine_sds(directions.normals(floor, second))
    values = _with_normal_draws(refits, sds * (first != second), sampling.model.draws)
    center = unbounded(np.vecdot(directions.units(first), directions.units(second)), COSINE)
    return Draws(center, sampling.deviations(values, np.stack([first, second])), COSINE)


class Sum:
    """The direction of a weighted sum of the unit vectors of some ``terms``."""

    def __init__(self, directions: Directions, terms: np.ndarray, weights: np.ndarray) -> None:
        self.directions, self.terms, self.weights = directions, terms, weights.astype(np.float32)
        self.total = self.weights @ directions.units(terms)
        self.unit = unit_length(self.total)
        # Each is wanted again for every block of words.
        self._refits, self._normal = cache(self._summed_refits), cache(self._summed_normals)

    def of(self, units: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(draws, dim), from a function that gives draws (n, draws, dim) of any terms."""
        runs = queries.blocks(self.directions.fit, np.arange(len(self.terms)))
        sums = (np.einsum("t,tnd->nd", self.weights[at], units(self.terms[at])) for at in runs)
        return unit_length(sum(sums, np.zeros((), np.float32)))

    def refits(self, words: np.ndarray, *, completed: bool = False) -> np.ndarray:
        """(refits, n): the cosines with ``words``, in each of ``Directions.refits``."""
        return np.vecdot(
            self.directions.refits(words, completed=completed), self._refits(completed)
        ).T

    def cosines(self, words: np.ndarray, *, signed: bool = True) -> Draws:
        """With each of ``words``. Unless ``signed``, a low cosine counts as a close one."""
        directions, sampling = self.directions, self.directions.fit.sampling
        value = directions.units(words) @ self.unit
        if sampling is None:
            return Draws.of(value, None, COSINE)
        if (floor := sampling.quick_floor) is None:
            values = self._drawn(words)
        else:
            sds = directions.normals(floor, words).cosine_sds(self._normal(floor))
            values = _with_normal_draws(self.refits(words), sds, sampling.model.draws)
            # A word that is also a term is not independent of the sum.
            for at in queries.blocks(directions.fit, np.flatnonzero(np.isin(words, self.terms))):
                values[:, at] = self._drawn(words[at])
        involved = directions.words(np.stack(np.broadcast_arrays(words, *self.terms)))
        deviations = sampling.deviations(values, involved, value if signed else np.abs(value))
        return Draws(unbounded(value, COSINE), deviations, COSINE)

    def _summed_refits(self, completed: bool) -> np.ndarray:
        return self.of(lambda terms: self.directions.refits(terms, completed=completed))

    def _drawn(self, words: np.ndarray) -> np.ndarray:
        return unbounded(np.vecdot(self._unit_draws(words), self._draws).T, COSINE)

    @cached_property
    def _draws(self) -> np.ndarray:
        return self.of(self._unit_draws)

    def _unit_draws(self, indices: np.ndarray) -> np.ndarray:
        """``Directions.draws``, but from the ``quick_floor`` if there is one."""
        directions, sampling = self.directions, self.directions.fit.sampling
        if sampling is None or (floor := sampling.quick_floor) is None:
            return directions.draws(indices)
        own = directions.normals(floor, indices).draws(indices, sampling.model.draws)
        return np.hstack([directions.refits(indices), unit_length(own)])

    def _summed_normals(self, floor: CommonAxes) -> Normals:
        terms, back = np.unique(self.terms, return_inverse=True)
        return self.directions.normals(floor, terms).sum_of_units(np.bincount(back, self.weights))


def _with_normal_draws(refits: np.ndarray, sds: np.ndarray, count: int) -> np.ndarray:
    """On the unbounded scale: the refits' cosines, and then ``count`` draws with these sds."""
    normal = np.random.default_rng(1).permutation(normal_quantiles(count))
    return np.vstack([unbounded(refits, COSINE), np.outer(normal, sds)])
