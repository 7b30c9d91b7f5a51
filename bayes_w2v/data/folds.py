"""Counts kept apart for a few random sets of documents, which stand in for the text itself."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayes_w2v.data.blocks import stacked, summed
from bayes_w2v.data.text.window import Weighting
from bayes_w2v.data.units import split_rows

FOLDS = 8  # more folds give more ways to halve the text, and each holds its own cells


def added(fold: sparse.csr_array, more: sparse.csr_array) -> sparse.csr_array:
    return stacked(summed([fold, more]), room=2 / FOLDS)


@dataclass(frozen=True, eq=False)
class Folds:
    """A matrix and a row of word ``counts`` for each fold. No ``unit`` of text is in two."""

    matrices: list[sparse.csr_array]
    counts: np.ndarray
    weighting: Weighting
    settings: dict[str, Any]

    @property
    def unit(self) -> str:
        return str(self.settings["unit"])

    @property
    def units(self) -> np.ndarray:
        """The folds that hold anything."""
        return np.flatnonzero(self.counts.any(axis=1))

    @property
    def n_units(self) -> int:
        return len(self.units)

    @property
    def word_counts(self) -> np.ndarray:
        return self.counts.sum(axis=0)

    def summing_to(self, whole: sparse.csr_array) -> Folds:
        """With the pairs of ``whole`` that no fold holds, since they cross a cut between two.

        The folds share a cell in the ratio of their own counts. One that none has goes to one fold.
        """
        total = stacked(summed(self.matrices))
        scale = whole * total.power(-1)
        rest = (whole - whole * total.sign()).tocoo()
        owners = (rest.row + rest.col) % len(self.matrices)
        matrices = [
            matrix * scale + sparse.csr_array((rest.data * (owners == k), rest.coords), whole.shape)
            for k, matrix in enumerate(self.matrices)
        ]
        return replace(self, matrices=matrices)

    def split(self, share: float, rng: np.random.Generator) -> tuple[Folds, Folds]:
        chosen = split_rows(self.units, self.counts[self.units].sum(axis=1), share, rng)
        return self.select(self.units[~chosen]), self.select(self.units[chosen])

    def select(self, folds: np.ndarray | list[int]) -> Folds:
        return replace(self, matrices=[self.matrices[k] for k in folds], counts=self.counts[folds])

    def __add__(self, other: Folds) -> Folds:
        return replace(self, matrices=list(self.matrices)).__iadd__(other)

    def __iadd__(self, other: Folds) -> Folds:
        """Replaces one matrix at a time, so that they are never all held twice."""
        matrices, counts = self.matrices, self.counts.copy()
        for k, (matrix, row) in enumerate(zip(other.matrices, other.counts, strict=True)):
            matrices[k % len(matrices)] = added(matrices[k % len(matrices)], matrix)
            counts[k % len(matrices)] += row
        sizes = {
            name: self.settings.get(name, 0) + other.settings.get(name, 0)
            for name in ("tokens", "documents", "copies")
        }
        return Folds(matrices, counts, self.weighting, self.settings | sizes)
