"""Which words have which features, and the regression of the words' vectors on those."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from bayes_w2v.kernels.ridge import descend_

_TELLING_COUNT = 20  # uses at which a word's data weighs about as much as its prior
_PSEUDO_EVIDENCE = 0.05  # keeps a scale that no word informs typical; 0.3 predicts text worse


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The features ``names``, each of which two or more of ``words`` share.

    ``support`` is how many well-known words' worth of data each feature has.
    """

    features_of: Callable[[str], list[str]]
    words: list[str]
    names: list[str]
    support: np.ndarray

    @classmethod
    def of(
        cls, features_of: Callable[[str], list[str]], words: list[str], counts: np.ndarray
    ) -> FeatureTable:
        rows, features = _pairs(features_of, words)
        columns, names = pd.factorize(features)
        is_shared = np.bincount(columns, minlength=len(names)) > 1
        kept = np.where(is_shared, np.cumsum(is_shared) - 1, -1)
        design = _design(rows, kept[columns], (len(words), int(is_shared.sum())))
        support = (counts / (counts + _TELLING_COUNT)) @ design.power(2)
        table = cls(features_of, words, names[is_shared].tolist(), support.astype(np.float32))
        vars(table)["design"] = design  # a loaded fit makes it only when its model is run
        return table

    @cached_property
    def design(self) -> sparse.csr_array:
        return self.rows(self.words)

    def rows(self, words: list[str]) -> sparse.csr_array:
        """(words, features), with rows of length 1, or of 0 for a word that has none of them."""
        rows, features = _pairs(self.features_of, words)
        return _design(rows, self._index.get_indexer(features), (len(words), len(self.names)))

    @cached_property
    def has_features(self) -> Tensor:
        return torch.from_numpy(np.diff(self.design.indptr) > 0)

    def sums(self, features: Tensor) -> Tensor:
        """Each word's weighted sum, (..., words, dim), of ``features`` (..., features, dim)."""
        by_feature = features.movedim(-2, 0)
        sums = _product(self.design, by_feature.flatten(1))
        return sums.unflatten(1, by_feature.shape[1:]).movedim(0, -2)

    def regress_(self, features: Tensor, words: Tensor, ridge: Tensor, sweeps: int) -> None:
        """Move ``features`` toward the ridge regression of ``words`` on them."""
        sums = self.sums(features)
        residuals = torch.sub(words, sums, out=sums)
        descend_(features.numpy(), residuals.numpy(), self._transposed, ridge.numpy(), sweeps)

    def relevance(self, features: Tensor, earlier: Tensor, ridge: Tensor) -> Tensor:
        """Each feature's scale beside a typical one's, by MacKay's (1992) update of the evidence.

        A stem that its words agree on grows, and letters that words share by chance shrink.
        """
        support = torch.from_numpy(self.support)
        determined = support / (support + ridge)
        squares = torch.linalg.vector_norm(features, dim=1).square()
        typical = (squares / earlier.square()).sum() / determined.sum()
        variances = (squares / (typical + 1e-30) + _PSEUDO_EVIDENCE) / (
            determined + _PSEUDO_EVIDENCE
        )
        return (variances * self._weights.sum() / (variances @ self._weights)).sqrt()

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.names, dtype=object)

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self.design.T.tocsr()

    @cached_property
    def _weights(self) -> Tensor:
        return torch.from_numpy(self._transposed.power(2).sum(axis=1))


def _pairs(
    features_of: Callable[[str], list[str]], words: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each word's number beside each of its distinct features."""
    each = [dict.fromkeys(features_of(word)) for word in words]
    features = np.array([feature for own in each for feature in own], object)
    return np.repeat(np.arange(len(words)), list(map(len, each))), features


def _design(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Without the pairs whose column is -1. Every word's sum then has the same prior variance."""
    rows, columns = rows[columns >= 0], columns[columns >= 0]
    weights = np.bincount(rows)[rows].astype(np.float32) ** -0.5
    return sparse.csr_array((weights, (rows, columns)), shape)


def _product(matrix: sparse.csr_array, table: Tensor) -> Tensor:
    """Several times as fast as SciPy's, and differentiable."""
    indices, starts, weights = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    weights = weights.to(table.dtype)
    return embedding_bag(indices, table, starts[:-1], mode="sum", per_sample_weights=weights)
