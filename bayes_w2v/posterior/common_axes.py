"""A quick form of skip-gram's Gaussian posterior, in which all words have the same axes.

A word's own curvature takes dim x dim numbers for each sampled context. Its diagonal along the
axes of the average word's curvature takes dim. This serves only as the floor under refits, which
binds for rare words, whose precision is mostly the prior's and so is diagonal along any axes.
"""

import numpy as np

from bayes_w2v.kernels.strata import evenly_by_weight, frequent_rows
from bayes_w2v.posterior.frame import Frame
from bayes_w2v.posterior.normals import Normals
from bayes_w2v.posterior.parameters import Parameters

LEAST_RANK = 32  # below this, Normals would be off by more than the noise of 1,000 draws
_CONTEXTS = 1024  # sampled; a diagonal needs fewer than a whole matrix does
_TYPICAL_WORDS = 100  # whose mean curvature gives the axes


class CommonAxes:
    """For a softmax of dot products, with one prior precision for each word."""

    def __init__(self, parameters: Parameters, frame: Frame, precisions: np.ndarray) -> None:
        self._words, self._frame, self._precisions = parameters.words, frame, precisions
        rows, weights = frequent_rows(parameters.contexts.totals, _CONTEXTS)
        contexts = parameters.contexts.vectors[rows]
        self._contexts = contexts - contexts.mean(axis=0)  # keeps float32's digits for the spread
        self._offsets = (parameters.contexts.bias[rows] + np.log(weights)).astype(np.float32)
        shares = self._shares(evenly_by_weight(self._words.totals > 0, _TYPICAL_WORDS))
        means = shares @ self._contexts
        squares = self._contexts.T * shares.sum(axis=0) @ self._contexts
        axes = np.linalg.eigh(squares - means.T @ means).eigenvectors
        turned = self._contexts @ axes
        self._axes, self._powers = axes.T @ frame.maps[0], np.hstack([turned, turned**2])

    def normals(self, words: np.ndarray) -> Normals:
        """In the frame."""
        distinct, back = np.unique(words, return_inverse=True)
        means, squares = np.hsplit(self._shares(distinct) @ self._powers, 2)
        curvatures = self._words.totals[distinct, None] * (squares - means**2).clip(0)
        variances = 1 / (self._precisions[distinct, None] + curvatures)
        vectors = self._frame.view_array(self._words.vectors[words])
        return Normals(vectors, self._axes, variances[back].astype(np.float32))

    def _shares(self, words: np.ndarray) -> np.ndarray:
        """Of each word's pairs, for each sampled context."""
        shares = self._words.vectors[words] @ self._contexts.T
        shares += self._offsets
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares
