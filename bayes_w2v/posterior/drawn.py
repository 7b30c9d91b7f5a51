"""Stored draws: the posterior from NUTS, a bootstrap or an autoguide."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.logits import Energy, Logits, Tables
from bayes_w2v.models.model import BIAS_SITES, VECTOR_SITES
from bayes_w2v.posterior.posterior import Posterior, in_blocks, pair_logits


@dataclass(frozen=True, eq=False)
class DrawnPosterior(Posterior):
    """Each array starts with the draw. Every draw has its own frame, turned to match the fit's."""

    word_vectors: np.ndarray
    context_vectors: np.ndarray
    word_bias: np.ndarray
    context_bias: np.ndarray
    centers: np.ndarray
    maps: np.ndarray
    chains: int
    energy: Energy
    kind = "drawn"

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", len(self.word_vectors))

    def vector_draws(self, words: np.ndarray) -> Tensor:
        raw = self.word_vectors[:, words]
        shown = np.exp(raw) if self.energy.exponential else raw
        centered = torch.from_numpy(shown - self.centers[:, None])
        return (centered @ torch.from_numpy(self.maps)).transpose(0, 1)

    def covariances(self, words: np.ndarray) -> Tensor:
        draws = self.vector_draws(words).double()
        draws -= draws.mean(dim=1, keepdim=True)
        return draws.mT @ draws / (self.draws - 1)

    def variances(self, words: np.ndarray) -> np.ndarray:
        each = self.word_vectors[:, 0].size
        return in_blocks(lambda block: self.vector_draws(block).var(dim=1).sum(dim=1), words, each)

    def logit_draws(self, words: np.ndarray, count: int) -> Iterator[Tensor]:
        for k in np.linspace(0, self.draws - 1, count).astype(int):
            yield self._logits(k).rows(words)

    def pair_draws(self, words: np.ndarray, contexts: np.ndarray, which: int) -> np.ndarray:
        each = map(self._logits, range(self.draws))
        return np.stack([pair_logits(logits, words, contexts, which) for logits in each])

    def stored_sites(self) -> dict[str, np.ndarray]:
        arrays = self.word_vectors, self.context_vectors, self.word_bias, self.context_bias
        return dict(zip(VECTOR_SITES + BIAS_SITES, arrays, strict=True))

    def _logits(self, draw: int) -> Logits:
        tables = (torch.from_numpy(array[draw]) for array in self.stored_sites().values())
        return Logits(self.energy, Tables(*tables))
