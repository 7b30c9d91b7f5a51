"""What a cosine is taken between: a fit's words, and vectors that the user brings."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_w2v.posterior.belief import Belief
from bayes_w2v.posterior.common_axes import CommonAxes
from bayes_w2v.posterior.frame import unit_length
from bayes_w2v.posterior.normals import Normals

type Term = str | ArrayLike
type Terms = Term | Iterable[Term]

# Between unit vectors. Rescaling a word's own vector in float32 moves it by less than this.
_ROUNDING = 1e-6


class Directions:
    """Gives words and vectors an index in one list, so that a query treats them alike.

    A word keeps its index in the fit. So does a word's own vector, which thereby keeps the word's
    uncertainty. Any other vector is a constant, and gets an index after the words. If
    ``corrected``, ``corrections`` allow for each word's noise, where the fit has refits.
    """

    def __init__(self, fit: Belief, *, corrected: bool = False) -> None:
        self.fit, self._corrected = fit, corrected
        self._constants = np.zeros((0, fit.dim), np.float32)

    def find(self, given: Terms) -> np.ndarray:
        """The index of one word or vector, as a scalar array, or of each of several."""
        terms, is_single = self.terms(given)
        words = [term for term in terms if isinstance(term, str)]
        asked = words[0] if is_single and words else words
        known = iter(self.fit.parameters.words.find(asked).flat)
        found = [next(known) if isinstance(term, str) else self._index(term) for term in terms]
        return np.array(found[0] if is_single else found, np.int64)

    def find_lists(self, **lists: Terms) -> list[np.ndarray]:
        """The indices of each named list. One error names every word that is missing."""
        listed = [self.terms(given)[0] for given in lists.values()]
        for name, terms in zip(lists, listed, strict=True):
            if not terms:
                raise ValueError(f"{name} must hold at least one word")
        indices = self.find([term for terms in listed for term in terms])
        return np.split(indices, np.cumsum([len(terms) for terms in listed])[:-1])

    def terms(self, given: object) -> tuple[list[str | np.ndarray], bool]:
        """``given`` as a list of words and checked vectors, and whether it was one by itself."""
        items = items_of(given)
        if items is None:
            return [str(given)], True
        if self._is_vector(items):
            return [self._vector(items)], True
        return [str(x) if (row := items_of(x)) is None else self._vector(row) for x in items], False

    def units(self, indices: np.ndarray) -> np.ndarray:
        """The fitted directions: (n, dim)."""
        units, constant = self.fit.unit_vectors[self.words(indices)], indices >= len(self.fit)
        units[constant] = self._constants[indices[constant] - len(self.fit)]
        return units

    def draws(self, indices: np.ndarray) -> np.ndarray:
        """Their ``Sampling.vector_draws``: (n, draws, dim). A fit without intervals has none."""
        if (sampling := self.fit.sampling) is None:
            return np.zeros((len(indices), 0, self.fit.dim), np.float32)
        return self.holding_constants(indices, sampling.vector_draws(self.words(indices)).numpy())

    def refits(self, indices: np.ndarray, *, completed: bool = False) -> np.ndarray:
        """(n, refits, dim), if there are any. If ``completed``, a slice adds its own draws."""
        sampling, words = self.fit.sampling, self.words(indices)
        if sampling is None or (vectors := sampling.refitted(words)) is None:
            return np.zeros((len(indices), 0, self.fit.dim), np.float32)
        vectors = sampling.model.completing(words, vectors) if completed else vectors
        return self.holding_constants(indices, vectors)

    def normals(self, floor: CommonAxes, indices: np.ndarray) -> Normals:
        found, constant = floor.normals(self.words(indices)), indices[:, None] >= len(self.fit)
        means = np.where(constant, self.units(indices), found.means)
        return replace(found, means=means, variances=found.variances * ~constant)

    def corrections(self, indices: np.ndarray) -> np.ndarray:
        """The factors on their cosines: (n,). A constant's is 1."""
        sampling = self.fit.sampling if self._corrected else None
        found = sampling.corrections(self.words(indices)) if sampling else None
        return np.where(indices < len(self.fit), 1.0 if found is None else found, 1.0)

    def holding_constants(self, indices: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The directions of ``draws`` of ``words(indices)``, with each constant put back."""
        draws, constant = unit_length(draws), indices >= len(self.fit)
        draws[constant] = self.units(indices[constant])[:, None]
        return draws

    def words(self, indices: np.ndarray) -> np.ndarray:
        """Indices among the words alone. The best known word stands in for a constant."""
        if (constant := indices >= len(self.fit)).any():
            return np.where(constant, self.fit.word_counts.argmax(), indices)
        return indices

    def prior_only(self, indices: np.ndarray) -> np.ndarray:
        return (indices < len(self.fit)) & self.fit.parameters.words.lacks(self.words(indices))

    def names(self, indices: np.ndarray) -> list[str]:
        words = self.fit.words
        return [words[k] if k < len(words) else f"vector {k - len(words) + 1}" for k in indices]

    def counts(self, indices: np.ndarray) -> np.ndarray:
        counts, constant = self.fit.word_counts[self.words(indices)], indices >= len(self.fit)
        return np.where(constant, np.nan, counts) if constant.any() else counts

    def _is_vector(self, items: list[object]) -> bool:
        """Numbers can also be the names of items, such as product codes."""
        if not items or not all(isinstance(item, Real) for item in items):
            return False
        if all(isinstance(item, int | np.integer) for item in items):
            return len(items) == self.fit.dim and not any(item in self.fit for item in items)
        return not all(item in self.fit for item in items)

    def _vector(self, items: list[object]) -> np.ndarray:
        if not all(isinstance(item, Real) for item in items):
            raise TypeError(f"Expected a word or a vector of numbers, not {items!r:.60}")
        vector = np.array(items, np.float64)
        if len(vector) != self.fit.dim:
            raise ValueError(
                f"A vector must have the fit's {self.fit.dim} dimensions, and this one has "
                f"length {len(vector)}"
            )
        if not (np.isfinite(vector).all() and vector.any()):
            raise ValueError("A vector must be finite and not all zero, or it has no direction")
        return vector

    def _index(self, vector: np.ndarray) -> int:
        unit, first = (vector / np.linalg.norm(vector)).astype(np.float32), 0
        for table in self.fit.unit_vectors, self._constants:
            near = np.flatnonzero(np.abs(table[:, 0] - unit[0]) < _ROUNDING)
            if len(same := near[np.abs(table[near] - unit).max(axis=1) < _ROUNDING]):
                return first + int(same[0])
            first += len(table)
        self._constants = np.vstack([self._constants, unit])
        return first


@runtime_checkable
class _Array(Protocol):
    """Of NumPy or of torch."""

    def tolist(self) -> object: ...


def items_of(given: object) -> list[object] | None:
    """What a collection holds, as plain values; ``None`` for a single name."""
    if isinstance(given, str | bytes):
        return None
    if isinstance(given, pd.DataFrame):  # a vector in each row, as from read_vectors
        given = given.to_numpy()
    if isinstance(given, _Array):
        given = given.tolist()
    return [*given] if isinstance(given, Iterable) and not isinstance(given, str) else None
