"""Sampled pair counts for any energy: the cells are gathered, and torch differentiates."""

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.data.counts import PairData
from bayes_w2v.kernels.logits import NUMBERS_PER_BLOCK, Logits
from bayes_w2v.kernels.sweeps.panels import column_shares
from bayes_w2v.models.families import cell_spreads
from bayes_w2v.models.likelihoods.exact_counts import CountModel
from bayes_w2v.models.likelihoods.sampled import in_blocks
from bayes_w2v.models.likelihoods.sampled_counts import SampledCounts

_MOST_CELLS = 5_000_000  # each is gathered, with both of its vectors, at every step
_COLUMN_SHARE = 0.25  # a cell costs far more here than in the kernel


class GatheredCounts(SampledCounts):
    is_compiled = False

    def __init__(
        self, data: PairData, model: CountModel, columns: float, rng: np.random.Generator
    ) -> None:
        counts = data.counts()
        if counts.matrix.nnz > _MOST_CELLS:
            raise ValueError(
                f"An energy without features takes at most {_MOST_CELLS:,} distinct pairs, and "
                f"this data has {counts.matrix.nnz:,}. Raise min_count, or subclass "
                "energies.Bilinear."
            )
        super().__init__(counts, model, columns, rng)
        seen = counts.matrix.tocoo()
        self._keys = seen.row.astype(np.int64) * self.shape[1] + seen.col
        self._values = seen.data
        self._chances = column_shares(self.context_totals) / self.shape[1]

    def log_prob(self, logits: Logits) -> Tensor:
        unseen, stand_for = self._unseen()
        rows, columns = np.divmod(np.concatenate([self._keys, unseen]), self.shape[1])
        counts = torch.from_numpy(np.pad(self._values, (0, len(unseen))))
        weights = torch.from_numpy(np.pad(stand_for, (len(self._keys), 0), constant_values=1))
        step = max(NUMBERS_PER_BLOCK // logits.raw.left.shape[1], 1)
        blocks = [slice(start, start + step) for start in range(0, len(rows), step)]
        log_rates = torch.cat(in_blocks(lambda at: logits.cells(rows[at], columns[at]), blocks))
        log_rates = log_rates.double() + self.normalizer.expand(self.shape[0])[rows]
        spreads = cell_spreads(self.spreads, rows, columns)

        gradients = (weights * self.family.gradient(counts, log_rates.detach(), spreads)).numpy()
        self.residuals = [
            np.bincount(at, gradients, size)
            for at, size in zip((rows, columns), self.shape, strict=True)
        ]
        return weights @ self.family.log_prob(counts, log_rates, spreads) + self.constant

    def _unseen(self) -> tuple[np.ndarray, np.ndarray]:
        """A stratified sample of each row's empty cells, and how many each stands for."""
        height, width = self.shape
        if self.columns >= width:
            keys, weights = np.arange(height * width), np.ones(height * width)
        else:
            count = max(int(self.columns * _COLUMN_SHARE), 1)
            marks = (np.arange(count) + self.rng.random((height, 1))) / count
            columns = np.searchsorted(np.cumsum(self._chances)[:-1], marks)
            keys = (np.arange(height)[:, None] * width + columns).ravel()
            weights = 1 / (count * self._chances[columns.ravel()])
        empty = self._keys[np.searchsorted(self._keys[:-1], keys)] != keys
        return keys[empty], weights[empty]
