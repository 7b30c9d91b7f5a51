"""The canonical frame, in which cosines mean something.

The likelihood cannot tell the word vectors from any linear map of them that the context vectors
undo, nor from a shift that an offset absorbs. The frame centers both tables, and maps them so
that their weighted covariances are equal and diagonal. It is a view: energies and probabilities
come from the raw parameters.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy import torch
lazy from torch import Tensor

from bayes_w2v.posterior.parameters import Parameters
lazy from bayes_w2v.kernels.curvature import moments

WEIGHT_POWER = 0.75  # on counts; the power of word2vec's noise (Mikolov et al. 2013)
# Directions with less are dropped. A lower limit keeps more of them, and magnifies their noise.
_LEAST_SHARE_OF_TOP_VARIANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Frame:
    """Side ``k`` is seen as ``(vectors - centers[k]) @ maps[k]``.

    Columns past the fit's rank are zero. If ``exponential``, the raw vectors are logarithms.
    """

    centers: np.ndarray
    maps: np.ndarray
    exponential: bool = False

    @classmethod
    def identity(cls, dim: int) -> Frame:
        return cls(np.zeros((2, dim), np.float32), np.stack([np.eye(dim, dtype=np.float32)] * 2))

    @classmethod
    def of(cls, parameters: Parameters) -> Frame:
        """The frame that the energy's symmetries allow. A rotation would change no cosine."""
        energy, words = parameters.energy, parameters.words
        symmetry = energy.symmetry
        if symmetry == "linear":
            return cls.canonical(parameters)
        frame = replace(cls.identity(words.vectors.shape[1]), exponential=energy.exponential)
        if symmetry == "rigid" or (energy.tied and all(map(parameters.has_offset, (0, 1)))):
            frame.centers[:] = np.average(words.vectors, axis=0, weights=words.counts**WEIGHT_POWER)
        return frame

    @classmethod
    def canonical(cls, parameters: Parameters) -> Frame:
        centers, roots = [], []
        for index, side in enumerate(parameters.sides):
            weights = torch.from_numpy(side.counts.astype(np.float32) ** WEIGHT_POWER)
            center, covariance = moments(torch.from_numpy(side.vectors), weights / weights.sum())
            if not parameters.has_offset(1 - index):
                covariance += torch.outer(center, center)
                center = torch.zeros_like(center)
            variances, axes = torch.linalg.eigh(covariance.double())
            centers.append(center)
            roots.append(axes * variances.clamp(min=0).sqrt())
        p, variances, qt = torch.linalg.svd(roots[0].T @ roots[1])
        kept = variances > variances[0] * _LEAST_SHARE_OF_TOP_VARIANCE
        scales = torch.where(kept, variances.rsqrt(), 0)
        maps = torch.stack([roots[1] @ qt.T, roots[0] @ p]) * scales
        return cls(torch.stack(centers).numpy(), maps.float().numpy())

    @classmethod
    def keeping_first(cls, parameters: Parameters) -> Frame:
        """The first dimension as it is, and the canonical frame of the others."""
        words, contexts = (replace(side, vectors=side.vectors[:, 1:]) for side in parameters.sides)
        others = cls.canonical(replace(parameters, words=words, contexts=contexts))
        frame = cls.identity(parameters.words.vectors.shape[1])
        frame.centers[:, 1:], frame.maps[:, 1:, 1:] = others.centers, others.maps
        return frame

    @property
    def rank(self) -> int:
        return int(self.maps[0].any(axis=0).sum())

    def view(self, vectors: Tensor, side: int = 0) -> Tensor:
        vectors = vectors.exp() if self.exponential else vectors
        return (vectors - torch.from_numpy(self.centers[side])) @ torch.from_numpy(self.maps[side])

    def view_array(self, vectors: np.ndarray, side: int = 0) -> np.ndarray:
        """``view``, without torch."""
        vectors = np.exp(vectors) if self.exponential else vectors
        return (vectors - self.centers[side]) @ self.maps[side]


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Each vector along the last axis, scaled to length 1. Zeros stay zeros."""
    return vectors / np.sqrt(np.vecdot(vectors, vectors)).clip(1e-12)[..., None]


def rotation(source: Tensor, target: Tensor) -> Tensor:
    """The orthogonal matrix that takes ``source`` closest to ``target`` (Procrustes)."""
    p, _, qt = torch.linalg.svd(source.T @ target, full_matrices=False)
    return p @ qt
